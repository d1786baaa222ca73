"""Conversion of a log of release 0.1.0, which wrote no JSON summary, into a `RunSummary`."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gxg_cli.io.text import iter_numbered_lines
from gxg_cli.runtime.summary import LogMessage, RunSummary, RunWarning

VERSION_LINE = "Version: gxg 0.1.0"
NUMBER = r"\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?"

# Each named group is a summary key. <key> stands for a group that matches a number.
LINE_TEMPLATES = (
    r"Command: (?P<command>.*)",
    r"Trait: (?P<trait_name>.*) \((?P<is_binary>binary|quantitative)\)",
    r"Transform: (?P<transform>.*)",
    r"Covariates: (?P<covariate_names>.*)",
    r"Samples analysed: <sample_count>",
    r"Cases and controls: <case_count> and <control_count>",
    r"SNPs analysed: <variant_count>",
    r"Background: (?P<background>none|polygenic)",
    r"Inflation before: <pair_inflation_before>",
    r"SNP inflation before: <variant_inflation_before>",
    r"Inflation after: <pair_inflation_after>",
    r"Screen test: (?P<screen_test>.*)",
    r"SNPs tested: <tested_variant_count>",
    r"Screen threshold: <screen_threshold>",
    r"Significant SNPs: <significant_variant_count>",
    r"Best SNP: (?P<best_variant_id>.*) \(-log10 P <best_variant_neg_log10_p>",
    r"Screen inflation: <screen_inflation>",
    r"Search: (?P<search>all|anchors|list)",
    r"Anchors: <anchor_count>",
    r"Pairs in the search: <pair_count>",
    r"Pairs skipped by --gap: <within_gap_pair_count>",
    r"Pairs skipped by --min-joint: <few_joint_pair_count>",
    r"Pair test: (?P<pair_test>.*)",
    r"Pair threshold: <pair_threshold>",
    r"Rows written: <row_count>",
    r"Findings: <interaction_count>",
    r"Pathways: <pathway_count>",
    r"Genes: <gene_count>",
    r"Gene pairs: <gene_pair_count>",
    r"Gene pairs tested: <tested_gene_pair_count>",
    r"Gene pair inflation: <gene_pair_inflation>",
    r"Calls: <interaction_count>",
    r"Penalties: .* BIC <bic>",
)
# The first substring that a warning contains determines its code.
WARNING_CODES = {
    "under the polygenic model": "residual_inflation",
    "too few to estimate relationships": "too_few_variants_for_relationships",
    "P values may be too small": "inflation_uncorrected",
    "the screen is inflated": "inflated_screen",
    "ignores relatedness": "relatedness_ignored",
    "is not calibrated": "uncalibrated_test",
}


def read_legacy_log(path: Path) -> RunSummary | None:
    """Return the summary of the log at `path`, or None unless it exists and release 0.1.0 wrote it."""
    lines = [line.strip() for _, line in iter_numbered_lines(path)] if path.is_file() else []
    return convert_legacy_lines(lines) if VERSION_LINE in lines else None


def convert_legacy_lines(lines: Iterable[str]) -> RunSummary:
    """Return the values, warnings and messages of log lines in the wording of release 0.1.0."""
    summary = RunSummary(messages=[LogMessage(logging.INFO, line) for line in lines])
    for _, line in summary.messages:
        summary.values |= _parse_values(line)
        if (message := line.removeprefix("Warning: ")) != line:
            code = next((code for text, code in WARNING_CODES.items() if text in message), "unknown")
            summary.warnings.append(RunWarning(code, message))
    return summary


def _parse_values(line: str) -> dict[str, Any]:
    for template in LINE_TEMPLATES:
        if match := re.match(re.sub(r"(?<!\?P)<(\w+)>", lambda key: f"(?P{key[0]}{NUMBER})", template), line):
            return {
                key: _parse_value(key, text, is_number=f"(?P<{key}>" not in template)
                for key, text in match.groupdict().items()
            }
    return {}


def _parse_value(key: str, text: str, is_number: bool) -> Any:
    if is_number:
        number = float(text.replace(",", ""))
        return int(number) if key.endswith("_count") else number
    if key == "covariate_names":
        return [] if text == "none" else text.split(", ")
    return text == "binary" if key == "is_binary" else text
