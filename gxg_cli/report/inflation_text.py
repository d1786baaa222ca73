"""The report's diagnosis of inflation: which tests it refers to, and what to do about it."""

from typing import NamedTuple

import numpy as np

from gxg_cli.report.notation import format_hint
from gxg_cli.report.provenance import Run
from gxg_cli.runtime.summary import RunSummary
from gxg_cli.stats.inflation import LAMBDA_WARNING_THRESHOLD, compute_inflation_factor

LOW_INFLATION = 0.8
LAMBDA_NULL_DEVIATION = 2.33  # The standard deviation of λ times the root of the number of independent tests.
MISSING_SUMMARY_MESSAGE = "Unknown: no run summary matches this table."
POLYGENIC_HINT = "Rerun with `background=polygenic`, which models relatives and ancestry."
INTERACTION_SCREEN_HINT = (
    "Many true effects can be the cause, and so can groups of samples that differ in ancestry. "
    "Add principal components and any batch or site to `covar`, and rerun."
)
# What to do about each warning on the pair tests.
PAIR_INFLATION_HINTS = {
    "relatedness_ignored": "This test ignores relatedness. Use the checked P, or `background=polygenic`.",
    "residual_inflation": "Add any batch, site or other grouping of the samples to `covar`, and rerun.",
    "inflation_uncorrected": "Rerun with `background=auto`, which models relatives and ancestry.",
    "too_few_variants_for_relationships": "On a small panel, true signal can be the cause. To rule out "
    "relatives and ancestry, pass `grm` from genome-wide SNPs, or principal components with `covar`.",
}
# The diagnosis states these warnings, so the page does not repeat them.
INFLATION_WARNING_CODES = {*PAIR_INFLATION_HINTS, "inflated_screen", "uncalibrated_test"}


class InflationDiagnosis(NamedTuple):
    """`is_inflated` means that the P values are anti-conservative."""

    text: str
    is_inflated: bool = False


def diagnose_pair_inflation(run: Run) -> InflationDiagnosis:
    """Describe the calibration of the pair tests. The verdict follows the run's warnings rather than λ."""
    summary = run.summary
    if summary.get("pair_test") == "paper":
        return InflationDiagnosis("The paper's pair test is not calibrated: trust the calls, not P.", True)
    code = next(filter(summary.has_warning, PAIR_INFLATION_HINTS), None)
    hint = format_hint(PAIR_INFLATION_HINTS[code]) if code else ""
    before, after = summary.get("pair_inflation_before"), summary.get("pair_inflation_after")
    if before is None:
        text = "Too few unlinked pairs to measure it." if run.path else MISSING_SUMMARY_MESSAGE
        return InflationDiagnosis(f"{text} {hint}".strip(), code is not None)
    inflation = before if after is None or code == "relatedness_ignored" else after
    measurement = f"λ is {inflation:.2f} over a sample of unlinked SNP pairs"
    if after is not None and code != "relatedness_ignored":
        measurement += f" under a model of relatedness and ancestry, and {before:.2f} without it"
    variant_inflation = summary.get("variant_inflation_before")
    if code and inflation <= LAMBDA_WARNING_THRESHOLD and variant_inflation is not None:
        measurement += f", but {variant_inflation:.2f} over single SNPs"
        return InflationDiagnosis(f"The pair tests may be inflated: {measurement}. {hint}", True)
    if code:
        return InflationDiagnosis(
            f"The pair tests are inflated, so P is too small: {measurement}. {hint}", True
        )
    if inflation > LAMBDA_WARNING_THRESHOLD:
        return InflationDiagnosis(
            f"Unclear for the pair tests: {measurement}, which chance can give on so few SNPs."
        )
    text = f"The pair tests are {_describe_calibration(inflation)}: {measurement}."
    if excess_text := _describe_sampled_excess(summary):
        return InflationDiagnosis(f"Across the genome, t{text[1:]} {excess_text}", True)
    return InflationDiagnosis(text)


def _describe_sampled_excess(summary: RunSummary) -> str:
    """Describe an excess of small P values among the search's own pairs; empty if chance explains it."""
    neg_log10_p = np.array(summary.get("sampled_pair_neg_log10_p", []), dtype=np.float64)
    if not len(neg_log10_p):
        return ""
    inflation = compute_inflation_factor(neg_log10_p)
    if not inflation > max(LAMBDA_WARNING_THRESHOLD, 1 + 3 * LAMBDA_NULL_DEVIATION / len(neg_log10_p) ** 0.5):
        return ""
    return (
        f"Among the pairs that this search tested, λ is {inflation:.2f}, as their QQ plot shows. A SNP of "
        "large effect can interact weakly with many loci, or change the trait's variance. Rely on the "
        "calls, which have further checks, and not on P alone."
    )


def diagnose_screen_inflation(run: Run, inflation: float | None) -> InflationDiagnosis:
    """Describe the calibration of the single-SNP tests, whose inflation factor is `inflation`."""
    summary = run.summary
    if summary.get("screen_test") == "paper":
        return InflationDiagnosis(
            "The paper's screen is not calibrated: it finds significant SNPs in pure noise.", True
        )
    if inflation is None:
        return InflationDiagnosis(MISSING_SUMMARY_MESSAGE)
    measurement = f"λ is {inflation:.2f} over all SNPs"
    if inflation <= LAMBDA_WARNING_THRESHOLD:
        return InflationDiagnosis(
            f"The single-SNP tests are {_describe_calibration(inflation)}: {measurement}."
        )
    text = f"The single-SNP tests are inflated: {measurement}."
    if summary.get("screen_test") in ("variance", "interaction"):
        return InflationDiagnosis(f"{text} {format_hint(INTERACTION_SCREEN_HINT)}", True)
    if summary.get("background") == "polygenic":
        text += " Relatives and ancestry are in the model, so true effects of many SNPs are the likely cause."
    else:
        text += " True effects, relatives, mixed ancestry or, on a small panel, chance can be the cause."
    if summary.get("pair_test") and not diagnose_pair_inflation(run).is_inflated:
        return InflationDiagnosis(
            f"{text} The findings need no action: the screen only chooses the anchors, and the pair tests "
            "have their own λ, above."
        )
    if summary.get("background") == "polygenic":
        return InflationDiagnosis(f"{text} {format_hint(PAIR_INFLATION_HINTS['residual_inflation'])}", True)
    return InflationDiagnosis(f"{text} {format_hint(POLYGENIC_HINT)}", True)


def _describe_calibration(inflation: float) -> str:
    return "not inflated, and perhaps conservative" if inflation < LOW_INFLATION else "not inflated"
