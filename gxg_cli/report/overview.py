"""The overview page of several traits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gxg_cli.report.inflation_text import PAIR_INFLATION_HINTS, POLYGENIC_HINT, InflationDiagnosis
from gxg_cli.report.notation import format_count, format_hint, join_sentences
from gxg_cli.report.provenance import Run
from gxg_cli.report.rendering import write_html
from gxg_cli.report.study import Study
from gxg_cli.report.summary import SectionSummary, describe_modified_tables, format_warnings

# The title of each analysis, and the noun for what it finds.
ANALYSIS_LABELS = {
    "pairs": ("SNP pairs", "interaction"),
    "pathgxg": ("Gene pairs", "interaction"),
    "gene_pairs": ("Gene-pair scan", "interaction"),
    "screen": ("Single-SNP screen", "significant SNP"),
}
SCREEN_INFLATION_HINTS = {"inflated_screen": POLYGENIC_HINT}


@dataclass(frozen=True)
class OverviewSection:
    """One analysis of several traits. `traits` has the columns of `TRAIT_SCHEMA`."""

    stem: str
    traits: pl.DataFrame
    study: Study | None = None

    @property
    def finding_noun(self) -> str:
        """What `finding_count` counts."""
        return ANALYSIS_LABELS[self.stem][1]

    @property
    def traits_with_findings(self) -> pl.DataFrame:
        """The traits that have a finding, or no summary that says otherwise."""
        return self.traits.filter(pl.col("finding_count").ne_missing(0))

    @property
    def run_ids(self) -> list[str | None]:
        """The distinct runs that wrote the traits' tables."""
        return self.traits["run_id"].unique(maintain_order=True).to_list()


def write_overview(
    prefix: str, sections: list[OverviewSection], page_names: dict[str, str], stale_names: list[str]
) -> Path:
    """Write `prefix.html`.

    Parameters
    ----------
    page_names
        The file name of each trait's page, by the trait's `file_part`.
    stale_names
        The names of tables under `prefix` that belong to none of the `sections`.
    """
    path = Path(f"{prefix}.html")
    write_html(
        path,
        "overview.html",
        name=Path(prefix).name,
        sections=sections,
        summaries=list(map(_summarize_section, sections)),
        page_names=page_names,
        stale_names=stale_names,
    )
    return path


def _summarize_section(section: OverviewSection) -> SectionSummary:
    traits, study = section.traits, section.study
    found_count = len(traits.filter(pl.col("finding_count") > 0))
    headline = f"{found_count:,} of {format_count(len(traits), 'trait')} with findings"
    findings_text = (
        f"{format_count(int(traits['finding_count'].sum()), section.finding_noun)} in all. The thresholds "
        "allow for the tests of one trait, not for the number of traits, so chance can give a few."
    )
    cautions, has_interactions = [], found_count > 0 and section.stem != "screen"
    if study and study.has_findings:
        study_wide_count = int(study.interactions["is_study_wide"].sum())
        has_interactions = study_wide_count > 0
        headline = (
            format_count(study_wide_count, "study-wide interaction")
            if has_interactions
            else "No study-wide interaction"
        )
        findings_text = _describe_study_findings(study)
    if study:
        cautions = [*format_warnings(study.summary), *describe_modified_tables(study)]
    elif len(section.run_ids) > 1:
        cautions.append(
            f"These traits come from {len(section.run_ids):,} separate runs that share an output prefix. "
            "Their samples and options can differ, so the table names each trait's run."
        )
    binary_count = int(traits["is_binary"].sum())
    return SectionSummary(
        anchor=section.stem,
        title=ANALYSIS_LABELS[section.stem][0],
        run=study.run if study else Run(),
        headline=headline,
        has_interactions=has_interactions,
        input_text=_describe_traits(traits),
        scale_text=f"Log odds for {format_count(binary_count, 'binary trait')}." if binary_count else "",
        findings_text=findings_text,
        inflation=_diagnose_inflation(section),
        cautions=cautions,
    )


def _describe_traits(traits: pl.DataFrame) -> str:
    counts = traits["sample_count"].drop_nulls().sort()
    sample_range = " to ".join(dict.fromkeys(f"{count:,}" for count in [*counts.head(1), *counts.tail(1)]))
    return format_count(len(traits), "trait") + (f", in {sample_range} samples." if sample_range else ".")


def _describe_study_findings(study: Study) -> str:
    study_wide, trait_count = study.interactions.filter("is_study_wide"), len(study.traits)
    subject = "No interaction"
    if len(study_wide):
        found_count = study_wide["TRAIT"].n_unique()
        subject = f"{format_count(len(study_wide), 'interaction')} in {format_count(found_count, 'trait')}"
    text = f"{subject} passed the correction for all pairs of all {trait_count:,} traits."
    if other_count := len(study.interactions) - len(study_wide):
        text += (
            f" Another {other_count:,} passed only the threshold of a single trait. On average, chance alone "
            f"does that in up to {trait_count * 10**-study.alpha_threshold:,.1f} of the traits."
        )
    return text


def _diagnose_inflation(section: OverviewSection) -> InflationDiagnosis:
    is_screen = section.stem == "screen"
    tests = "single-SNP tests" if is_screen else "pair tests"
    inflation, codes = section.traits["inflation"].drop_nulls().to_numpy(), section.traits["warning_codes"]
    if codes.list.contains("uncalibrated_test").any():
        return InflationDiagnosis("The paper's tests are not calibrated: trust the calls, not P.", True)
    if not len(inflation):
        return InflationDiagnosis("Not measured.")
    measurement = f"λ has a median of {np.median(inflation):.2f} and a maximum of {inflation.max():.2f}"
    problems = [
        f"They may be inflated for {format_count(count, 'trait')}, "
        f"marked “{code.replace('_', ' ')}” below. {format_hint(hint)}"
        for code, hint in (SCREEN_INFLATION_HINTS if is_screen else PAIR_INFLATION_HINTS).items()
        if (count := int(codes.list.contains(code).sum()))
    ]
    if problems:
        return InflationDiagnosis(join_sentences(f"For the {tests}, {measurement}.", *problems), True)
    return InflationDiagnosis(f"No trait's {tests} are inflated beyond chance: {measurement}.")
