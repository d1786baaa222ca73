"""Text of the summary at the top of the report: the input, the findings and the inflation diagnosis."""

from dataclasses import dataclass

import polars as pl

from gxg_cli.report.cells import CellStatistics
from gxg_cli.report.inflation_text import (
    INFLATION_WARNING_CODES,
    MISSING_SUMMARY_MESSAGE,
    InflationDiagnosis,
    diagnose_pair_inflation,
    diagnose_screen_inflation,
)
from gxg_cli.report.notation import (
    format_count,
    format_gene_names,
    format_hint,
    format_p_value,
    format_pair_name,
    format_variant_name,
    join_sentences,
    truncate_label,
)
from gxg_cli.report.provenance import Run
from gxg_cli.report.results import AnalysisResults, GenePairResults, PairResults, ScreenResults
from gxg_cli.runtime.summary import RunSummary

IMPLAUSIBLE_INTERACTION_COUNT = 50
MAX_WARNING_COUNT = 10
MAX_NAMED_GENE_PAIR_COUNT = 3
RANK_TEST_TEXT = "That test uses the ranks of each pair's residuals, so outliers have little weight."
# What each screen tests, and what a small P value in it means. {covariate} is that of `interact`.
DEFAULT_SCREEN_TEXTS = (
    "Each SNP was tested alone, by the {test} test.",
    "A small P here is not yet an interaction: plain additive SNPs pass too.",
)
SCREEN_TEXTS = {
    "variance": (
        "Each SNP was tested for an effect on the trait's variance.",
        "A variance effect can come from an interaction with any SNP or exposure, or from a main effect on a "
        "skewed trait. To look for the partners, pass this table to `screen` in a pair search.",
    ),
    "interaction": (
        "Each SNP was tested for an interaction with the covariate {covariate}.",
        "A small P means that the SNP's effect changes with {covariate}.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class SectionSummary:
    """The summary of one analysis. `anchor` is the HTML id of its section."""

    anchor: str
    title: str
    run: Run
    headline: str
    has_interactions: bool = False
    input_text: str
    scale_text: str = ""
    findings_text: str
    inflation: InflationDiagnosis
    cautions: list[str]


def summarize_pairs(pairs: PairResults) -> SectionSummary:
    """Summarize a SNP pair scan."""
    summary, interaction_count = pairs.summary, pairs.count_calls("interaction")
    headline = (
        f"{format_count(interaction_count, 'interaction')} found"
        if interaction_count
        else "No interaction found"
    )
    findings_text = _describe_pair_findings(pairs)
    if summary.get("pair_count") == 0 or len(pairs.untested) == len(pairs.rows) > 0:
        headline, findings_text = "No pair was tested", "Nothing, since no pair could be tested."
    cautions = [*format_warnings(summary), *describe_modified_tables(pairs)]
    if interaction_count >= IMPLAUSIBLE_INTERACTION_COUNT and not pairs.is_pair_list:
        cautions.append("So many findings are rare. Look for a batch effect, relatives or a skewed trait.")
    if not pairs.is_complete:
        headline += " in part of the results"
        cautions.append(
            f"The table holds {len(pairs.rows):,} of the {summary['row_count']:,} rows that the run wrote, "
            "and the page shows only those. The run itself found "
            f"{format_count(summary.get('interaction_count', 0), 'distinct interaction')}."
        )
    return SectionSummary(
        anchor="pairs",
        title="SNP pairs",
        run=pairs.run,
        headline=headline,
        has_interactions=interaction_count > 0,
        input_text=join_sentences(_describe_cohort(summary), _describe_search(summary))
        or MISSING_SUMMARY_MESSAGE,
        scale_text=_describe_scale(summary) or _describe_quantitative_scale(pairs),
        findings_text=findings_text,
        inflation=diagnose_pair_inflation(pairs.run),
        cautions=cautions,
    )


def _describe_search(summary: RunSummary) -> str:
    if (pair_count := summary.get("pair_count")) is None:
        return ""
    scope = {"all": ", with no screen", "list": " from a list"}.get(summary.get("search"), "")
    if (anchor_count := summary.get("anchor_count")) is not None:
        scope = f", of {format_count(anchor_count, 'anchor SNP')} with their partners"
    within_gap_count, rare_count = summary.get("within_gap_pair_count"), summary.get("few_joint_pair_count")
    return join_sentences(
        f"The search covered {format_count(pair_count, 'pair')}{scope}, "
        f"by the {summary.get('pair_test')} test.",
        RANK_TEST_TEXT if summary.get("pair_test") == "rank" else "",
        f"Of those, {rare_count:,} had too few double carriers to test." if rare_count else "",
        f"Another {within_gap_count:,} lay too close together." if within_gap_count else "",
    )


def _describe_pair_findings(pairs: PairResults) -> str:
    sentences = []
    if interaction_count := pairs.count_calls("interaction"):
        top_row = pairs.clumps.row(0, named=True)
        sentences.append(
            f"{'The strongest is ' if interaction_count > 1 else ''}{format_pair_name(top_row)}, "
            f"with P = {format_p_value(top_row['P'])}{_describe_genes(top_row)}. "
            f"{'Each' if interaction_count > 1 else 'It'} is significant over the whole search and "
            "survived the follow-up checks."
        )
    if linked_count := pairs.count_calls("linked"):
        sentences.append(
            "An untyped variant near both SNPs could lie behind "
            f"{format_count(linked_count, 'significant signal')} (linked)."
        )
    if explained_count := pairs.count_calls("explained"):
        sentences.append(
            "Other effects could account for "
            f"{format_count(explained_count, 'significant signal')} (explained)."
        )
    if unchecked_count := len(pairs.unclumped.filter(ERRCODE="NOT_CHECKED")):
        sentences.append(f"{format_count(unchecked_count, 'more significant pair')} went unchecked.")
    if not sentences:
        sentences.append("No pair is significant once the number of tests is allowed for.")
        if len(pairs.unclumped):
            top_row = pairs.unclumped.row(0, named=True)
            sentences.append(
                f"The best is {format_pair_name(top_row)}, with P = {format_p_value(top_row['P'])}."
            )
    if len(pairs.untested):
        sentences.append(f"{format_count(len(pairs.untested), 'listed pair')} could not be tested.")
    return join_sentences(*sentences)


def _describe_genes(row: dict) -> str:
    names = [format_gene_names(row, side, max_count=1) for side in "12"]
    return f", and the nearest genes are {' and '.join(names)}" if all(names) else ""


def summarize_screen(screen: ScreenResults, is_first_stage: bool) -> SectionSummary:
    """Summarize a single-SNP screen. If `is_first_stage`, the summary of the pairs has the run's warnings."""
    summary = screen.summary
    headline = (
        format_count(screen.significant_count, "significant SNP")
        if screen.significant_count
        else "No significant SNP"
    )
    if screen.threshold is None:
        headline = f"{format_count(len(screen.variants), 'SNP')} in the table"
    test, covariate = summary.get("screen_test"), truncate_label(summary.options.get("interact") or "", 60)
    test_text, meaning_text = (
        format_hint(text).format(test=test, covariate=covariate)
        for text in SCREEN_TEXTS.get(test, DEFAULT_SCREEN_TEXTS)
    )
    findings_text = "No SNP has a P value."
    if len(screen.variants):
        top_row = screen.get_top_variants(1).row(0, named=True)
        findings_text = (
            f"The best is {truncate_label(format_variant_name(top_row), 40)}, "
            f"with P = {format_p_value(top_row['P'])}. {meaning_text}"
        )
    cautions = [*([] if is_first_stage else format_warnings(summary)), *describe_modified_tables(screen)]
    if not screen.is_complete and len(screen.variants):
        cautions.append(
            _describe_filtered_table(len(screen.variants), summary.get("tested_variant_count"), "SNPs")
        )
    return SectionSummary(
        anchor="screen",
        title=screen.title,
        run=screen.run,
        headline=headline,
        input_text=join_sentences(_describe_cohort(summary), test and test_text) or MISSING_SUMMARY_MESSAGE,
        scale_text=_describe_scale(summary) if test == "interaction" else "",
        has_interactions=test == "interaction" and screen.significant_count > 0,
        findings_text=findings_text,
        inflation=diagnose_screen_inflation(screen.run, screen.inflation),
        cautions=cautions,
    )


def summarize_gene_pairs(genes: GenePairResults) -> SectionSummary:
    """Summarize a gene-pair fit or scan."""
    summary, interaction_count = genes.summary, genes.count_calls("interaction")
    headline = (
        format_count(interaction_count, "interacting gene pair")
        if interaction_count
        else "No interacting gene pair"
    )
    terms_text = ""
    if (pair_count := summary.get("gene_pair_count")) is not None:
        pathway_count = summary.get("pathway_count")
        source = f" from {format_count(pathway_count, 'pathway')}" if pathway_count else ""
        genes_text = format_count(summary.get("gene_count", 0), "gene")
        terms_text = f"{genes_text}{source} made {format_count(pair_count, 'pair')}."
    inflation = diagnose_pair_inflation(genes.run)
    if (gene_inflation := summary.get("gene_pair_inflation")) is not None:
        addition = f"Over the gene pairs themselves, true effects included, λ is {gene_inflation:.2f}."
        inflation = inflation._replace(text=f"{inflation.text} {addition}")
    cautions = [*format_warnings(summary), *describe_modified_tables(genes)]
    if not genes.is_scan and not genes.is_complete and (genes.run.path or len(genes.pairs)):
        cautions.append(
            _describe_filtered_table(genes.pair_terms["P"].count(), genes.tested_pair_count, "gene pairs")
        )
    return SectionSummary(
        anchor=genes.anchor,
        title=genes.title,
        run=genes.run,
        headline=headline,
        has_interactions=interaction_count > 0,
        input_text=join_sentences(_describe_cohort(summary), terms_text) or MISSING_SUMMARY_MESSAGE,
        scale_text=_describe_scale(summary),
        findings_text=_describe_gene_findings(genes),
        inflation=inflation,
        cautions=cautions,
    )


def _describe_gene_findings(genes: GenePairResults) -> str:
    interactions = genes.pairs.filter(pl.col("CALL") == "interaction")
    names = [
        f"{truncate_label(first)} × {truncate_label(second)} (P = {format_p_value(neg_log10_p)})"
        for first, second, neg_log10_p in interactions.head(MAX_NAMED_GENE_PAIR_COUNT)
        .select("GENE1", "GENE2", "P")
        .rows()
    ]
    remainder_text = (
        f", and {len(interactions) - len(names):,} more" if len(interactions) > len(names) else ""
    )
    sentences = [
        f"{', '.join(names)}{remainder_text}." if names else "No pair passed both the test and its checks."
    ]
    if linked_count := genes.count_calls("linked"):
        sentences.append(
            f"An untyped variant could lie behind {format_count(linked_count, 'pair')} (linked)."
        )
    if unconfirmed_count := genes.count_calls("unconfirmed"):
        sentences.append(
            f"Other effects could explain {format_count(unconfirmed_count, 'pair')} (unconfirmed)."
        )
    if main_effect_count := int(genes.main_effects["is_significant"].sum()):
        sentences.append(f"The main effect of {format_count(main_effect_count, 'gene')} is significant.")
    return join_sentences(*sentences)


def _describe_cohort(summary: RunSummary) -> str:
    sample_count, variant_count = summary.get("sample_count"), summary.get("variant_count")
    if sample_count is None:
        return ""
    trait = truncate_label(summary.get("trait_name", "The trait"), 60)
    if transform := summary.get("transform"):
        trait += f" ({transform})"
    samples_text = format_count(sample_count, "sample")
    if (case_count := summary.get("case_count")) is not None:
        samples_text = f"{case_count:,} cases and {sample_count - case_count:,} controls"
    covariates = truncate_label(", ".join(summary.get("covariate_names", [])), 120)
    covariates_text = f"covariates {covariates}" if covariates else "no covariates"
    if variant_count is None:  # A trait of combined tables.
        return f"{trait} in {samples_text}."
    return f"{trait} in {samples_text}, at {format_count(variant_count, 'SNP')}, with {covariates_text}."


def _describe_scale(summary: RunSummary) -> str:
    if not summary.get("is_binary"):
        return ""
    return format_hint(
        "Log odds: an interaction is a departure from multiplicative odds. To test for a departure from "
        "additive risks, rerun with `trait=quantitative`."
    )


def _describe_quantitative_scale(pairs: PairResults) -> str:
    cell_rows = next(iter(pairs.cells.values()), None)
    if pairs.run.path and cell_rows is not None and CellStatistics.from_rows(cell_rows).is_binary:
        return (
            "Risk, since this 0/1 trait was analysed as quantitative: an interaction is a departure from "
            "additive risks."
        )
    if not (count := pairs.summary.get("scale_dependent_count")):
        return ""
    return (
        f"A rank-normal transform of the trait removes {format_count(count, 'interaction')}, "
        "which may therefore reflect the trait's scale or a few outliers."
    )


def _describe_filtered_table(row_count: int, tested_count: int | None, plural_noun: str) -> str:
    extent = (
        "seems filtered to small P values"
        if tested_count is None
        else f"holds {row_count:,} of the {tested_count:,} {plural_noun} tested"
    )
    return f"The table {extent}. The page shows only those, and leaves out the QQ plot."


def describe_modified_tables(results: AnalysisResults) -> list[str]:
    """Return a caution for each table whose digest differs from the one that its run recorded."""
    return [
        f"{file.path.name} differs from the file that the run wrote: it was filtered, edited or saved again. "
        "The description of the run refers to the original."
        for file in results.files
        if file.is_modified
    ]


def format_warnings(summary: RunSummary) -> list[str]:
    """Return the run's warnings, except those that the diagnosis of inflation states."""
    warnings = [warning for warning in summary.warnings if warning.code not in INFLATION_WARNING_CODES]
    return [
        truncate_label(f"The run warned: {warning.message}", 600) for warning in warnings[:MAX_WARNING_COUNT]
    ]
