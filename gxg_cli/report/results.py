"""The tables and the summary of each analysis, and the quantities that the report derives from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from gxg_cli.report.provenance import Run, TableFile
from gxg_cli.runtime.summary import RunSummary
from gxg_cli.stats.inflation import compute_inflation_factor

CALL_ORDER = ("interaction", "linked", "explained", "unconfirmed", "main", "suggestive")
CALL_SORT_KEY = pl.col("CALL").replace_strict(CALL_ORDER, range(len(CALL_ORDER)), default=len(CALL_ORDER))
DEFAULT_ALPHA = 0.05
MAX_NULL_NEG_LOG10_P = 6.0  # A table with a less probable lack of large P values is taken as filtered.


def sort_by_p_value(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with the most significant first. P holds -log10 P."""
    return rows.sort("P", descending=True, nulls_last=True, maintain_order=True)


def _is_complete(neg_log10_p: pl.Series, test_count: int | None) -> bool:
    """Return True if `neg_log10_p` appears to contain all the tests of a run.

    Without `test_count`, assume a filtered table if large P values are implausibly absent.
    """
    if test_count is not None:
        return len(neg_log10_p) == test_count
    min_neg_log10_p = neg_log10_p.to_numpy().min(initial=np.inf)
    return bool(
        len(neg_log10_p)
        and (min_neg_log10_p < 0.3 or min_neg_log10_p * len(neg_log10_p) < MAX_NULL_NEG_LOG10_P)
    )


@dataclass(frozen=True)
class AnalysisResults:
    """The tables of one analysis, all from one run. The first of `files` is the main table."""

    files: list[TableFile]

    @property
    def run(self) -> Run:
        """The run that wrote the tables."""
        return self.files[0].run

    @property
    def summary(self) -> RunSummary:
        """The summary of `run`; empty if it is unknown."""
        return self.run.summary

    @property
    def alpha_threshold(self) -> float:
        """The run's family-wise error rate as -log10, for comparison with adjusted P values."""
        return float(-np.log10(self.summary.options.get("alpha", DEFAULT_ALPHA)))


@dataclass(frozen=True)
class ScreenResults(AnalysisResults):
    """The results of a single-SNP screen."""

    variants: pl.DataFrame  # Only the rows with a P value.

    @property
    def title(self) -> str:
        """The heading of the section."""
        titles = {"variance": "Variance screen", "interaction": "SNP × covariate screen"}
        return titles.get(self.summary.get("screen_test"), "Single-SNP screen")

    @cached_property
    def is_complete(self) -> bool:
        """Whether the table has all the tested variants, as opposed to a filtered subset."""
        return _is_complete(self.variants["P"], self.summary.get("tested_variant_count"))

    @cached_property
    def threshold(self) -> float | None:
        """The Bonferroni threshold as -log10 P, or None if it is unknown."""
        default_threshold = (
            DEFAULT_ALPHA / len(self.variants) if self.is_complete and len(self.variants) else None
        )
        p_threshold = self.summary.get("screen_threshold") or default_threshold
        return p_threshold and float(-np.log10(p_threshold))

    @cached_property
    def significant_count(self) -> int:
        """Number of significant variants; from the summary if possible, as the table is rounded."""
        recorded_count = self.summary.get("significant_variant_count")
        if self.is_complete and recorded_count is not None:
            return int(recorded_count)
        return int((self.variants["P"] >= (self.threshold or np.inf)).sum())

    @cached_property
    def inflation(self) -> float | None:
        """The inflation factor λ from the summary, or else computed from a complete table."""
        recorded_inflation = self.summary.get("screen_inflation")
        if recorded_inflation is not None or not self.is_complete or self.variants.is_empty():
            return recorded_inflation
        return compute_inflation_factor(self.variants["P"].to_numpy())

    def get_top_variants(self, chromosome_count: int) -> pl.DataFrame:
        """Return the most significant variant of each chromosome, for the top `chromosome_count`."""
        peaks = self.variants.filter(pl.col("P") == pl.col("P").max().over("CHROM"))
        return sort_by_p_value(peaks.unique("CHROM", keep="first", maintain_order=True)).head(
            chromosome_count
        )


@dataclass(frozen=True)
class PairResults(AnalysisResults):
    """The results of a SNP pair scan."""

    rows: pl.DataFrame  # Sorted by P value; one row per unordered pair, identified by `key`.
    cells: dict[str, pl.DataFrame]  # Rows of the cells table, by `key`.
    has_findings: bool = False  # Otherwise the columns that `rows` has from the findings table are null.

    @cached_property
    def clumps(self) -> pl.DataFrame:
        """The most significant row of each clump with the clump's `pair_count`, sorted by `CALL_ORDER`."""
        clumped = self.rows.drop_nulls("CLUMP").with_columns(pair_count=pl.len().over("CLUMP"))
        return clumped.unique("CLUMP", keep="first", maintain_order=True).sort(
            CALL_SORT_KEY, maintain_order=True
        )

    @cached_property
    def unclumped(self) -> pl.DataFrame:
        """The tested pairs that belong to no clump."""
        return self.rows.filter(pl.col("CLUMP").is_null(), pl.col("P").is_not_null())

    @cached_property
    def suggestive_signals(self) -> pl.DataFrame:
        """The best `unclumped` pair of each distinct signal.

        The findings table identifies the signals by LD. Without it, pairs on the same two chromosomes count
        as one signal.
        """
        if self.has_findings:
            return self.unclumped.filter("is_finding")
        chromosomes = pl.concat_list("CHROM1", "CHROM2").list.sort().list.join("\t")
        return self.unclumped.filter(chromosomes.is_first_distinct())

    @property
    def suggestive_rows(self) -> pl.DataFrame:
        """The `unclumped` pairs to show: every listed pair, or else one for each signal if LD is known."""
        return self.suggestive_signals if self.has_findings and not self.is_pair_list else self.unclumped

    @cached_property
    def untested(self) -> pl.DataFrame:
        """The pairs without a P value."""
        return self.rows.filter(pl.col("P").is_null())

    @property
    def threshold(self) -> float | None:
        """The significance threshold as -log10 P, or None if it is unknown."""
        p_threshold = self.summary.get("pair_threshold")
        return p_threshold and float(-np.log10(p_threshold))

    @property
    def is_pair_list(self) -> bool:
        """Whether the run tested an explicit list of pairs."""
        return self.summary.get("search") == "list" or len(self.untested) > 0

    @property
    def is_complete(self) -> bool:
        """Whether the table has at least the recorded row count, which can omit untested listed pairs."""
        return len(self.rows) >= (self.summary.get("row_count") or 0)

    def count_calls(self, call: str) -> int:
        """Return the number of clumps whose CALL is `call`."""
        return len(self.clumps.filter(CALL=call))


@dataclass(frozen=True)
class GenePairResults(AnalysisResults):
    """The results of a gene-pair fit or scan. A scan has neither `gene_terms` nor `tuning`."""

    pair_terms: pl.DataFrame  # Sorted by P value.
    gene_terms: pl.DataFrame | None = None
    tuning: pl.DataFrame | None = None

    @property
    def is_scan(self) -> bool:
        """Whether these are the results of `scan_gene_pairs`."""
        return self.gene_terms is None

    @property
    def anchor(self) -> str:
        """The HTML id of the section."""
        return "gene-scan" if self.is_scan else "genes"

    @property
    def title(self) -> str:
        """The heading of the section."""
        return "Gene-pair scan" if self.is_scan else "Gene pairs"

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """The best pair of each clump and the unclumped pairs, sorted by `CALL_ORDER` and then by P value.

        The columns `is_significant` and `other_genes`, the clump's genes outside its best pair, are added.
        """
        is_called = pl.col("CALL").is_in(["interaction", "linked"]).fill_null(False)
        rows = self.pair_terms.with_columns(
            is_significant=is_called | (pl.col("P_ADJ") >= self.alpha_threshold).fill_null(False)
        )
        clump_genes = (
            rows.drop_nulls("CLUMP")
            .select("CLUMP", other_genes=pl.concat_list("GENE1", "GENE2"))
            .explode("other_genes")
            .group_by("CLUMP")
            .agg(pl.col("other_genes").unique(maintain_order=True).slice(2))
        )
        leads = rows.filter(pl.col("CLUMP").is_null() | pl.col("CLUMP").is_first_distinct())
        leads = leads.join(clump_genes, "CLUMP", how="left", maintain_order="left")
        return leads.sort(CALL_SORT_KEY, maintain_order=True)

    @cached_property
    def called_pairs(self) -> pl.DataFrame:
        """The rows of `pairs` that have a call."""
        return self.pairs.filter(pl.col("CALL").is_in(CALL_ORDER))

    @cached_property
    def main_effects(self) -> pl.DataFrame:
        """The genes with a significant or selected main effect: GENE, P, is_significant and is_selected."""
        if self.gene_terms is None:
            genes = self.summary.get("main_effect_genes", {})
            columns = {"GENE": list(genes), "P": list(genes.values())}
            rows = pl.DataFrame(columns, {"GENE": pl.String, "P": pl.Float64})
            return rows.with_columns(is_significant=True, is_selected=False)
        return self.gene_terms.select(
            GENE="GENE1",
            P="P",
            is_significant=(pl.col("P_ADJ") >= self.alpha_threshold).fill_null(False),
            is_selected=pl.col("CALL").eq_missing("main") | pl.col("SELECTED").eq_missing(1),
        ).filter(pl.col("is_significant") | pl.col("is_selected"))

    @cached_property
    def is_complete(self) -> bool:
        """Whether the table has all the tested pairs, as opposed to a filtered subset."""
        return _is_complete(self.pair_terms["P"].drop_nulls(), self.tested_pair_count)

    @property
    def tested_pair_count(self) -> int | None:
        """The number of gene pairs that the run gave a P value, or None if it is unknown."""
        if (planned_count := self.summary.get("gene_pair_count")) is None:
            return None
        untestable_count = self.summary.get("untestable_pair_count", 0)
        return self.summary.get("tested_gene_pair_count", planned_count - untestable_count)

    def count_calls(self, call: str) -> int:
        """Return the number of clumps and unclumped pairs whose CALL is `call`."""
        return len(self.pairs.filter(CALL=call))
