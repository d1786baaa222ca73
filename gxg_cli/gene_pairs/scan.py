"""The scan of any number of gene pairs for one trait: the combined test and its follow-up."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import DEFAULT_MAX_P
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.schemas.gene_pairs import GENE_PAIR_SCHEMA
from gxg_cli.errors import ResourceLimitError
from gxg_cli.gene_pairs.combined_test import CombinedTest
from gxg_cli.gene_pairs.findings import WeightedBonferroni, annotate_findings, build_result_table
from gxg_cli.gene_pairs.gene_reader import GeneReader
from gxg_cli.gene_pairs.gene_set import BASE_MEMORY
from gxg_cli.gene_pairs.main_effects import fit_main_effects
from gxg_cli.gene_pairs.pair_set import GenePairSet
from gxg_cli.gene_pairs.residual_model import ResidualModel
from gxg_cli.gene_pairs.scan_jobs import MAX_PREFILTERED_P, create_test_job
from gxg_cli.gene_pairs.trait_model import TraitModel, fit_trait_model
from gxg_cli.runtime.executor import Executor, ThreadExecutor, run_job
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import record_detail, record_values

MAX_ROW_COUNT = 10_000_000
BYTES_PER_ROW = 400


def build_combined_test(
    cohort: TraitCohort, model: TraitModel, pair_set: GenePairSet, executor: Executor
) -> CombinedTest:
    """Fit the main effects of the genes on `executor`, and return the test that is adjusted for them."""
    reader = GeneReader(cohort.genotypes, pair_set.genes.variant_indices)
    return CombinedTest(
        reader, fit_main_effects(pair_set.genes, reader, ResidualModel.from_trait_model(model), executor)
    )


def run_combined_test(
    pair_set: GenePairSet, test: CombinedTest, max_p: float, executor: Executor
) -> pl.DataFrame:
    """Return the rows of `CombinedTest.test_pairs` with P up to `max_p`, in no particular order."""
    results = list(run_job(create_test_job(pair_set, test, max_p), executor))
    exact_count = sum(int(result.counts[0]) for result in results)
    record_detail(f"Gene pairs with an exact test: {exact_count:,}", exact_test_count=exact_count)
    return pl.concat([test.test_pairs(np.empty((0, 2), np.int64)), *(result.rows for result in results)])


@dataclass(frozen=True)
class GenePairScan:
    """A scan that reports the pairs with P up to `max_p`."""

    correction: WeightedBonferroni
    max_p: float
    resources: Resources

    @classmethod
    def from_pair_set(
        cls, pair_set: GenePairSet, alpha: float, max_p: float | None, resources: Resources
    ) -> GenePairScan:
        """Return the scan of `pair_set`, or raise `ResourceLimitError` if its table would be too large.

        By default `max_p` is the larger of `DEFAULT_MAX_P` and the most lenient significance threshold.
        """
        correction = WeightedBonferroni(pair_set, alpha)
        if max_p is None:
            max_support = int(np.flatnonzero(pair_set.support_histogram)[-1])
            max_p = max(DEFAULT_MAX_P, correction.compute_threshold(max_support))
        row_count = len(pair_set) * (1 if max_p > MAX_PREFILTERED_P else max_p)
        if row_count > MAX_ROW_COUNT:
            raise ResourceLimitError(
                f"`max_p` {max_p:g} needs {row_count:,.0f} exact tests, and the limit is "
                f"{MAX_ROW_COUNT:,}. Lower it."
            )
        resources.check_memory(
            BASE_MEMORY + BYTES_PER_ROW * max_p * len(pair_set), "The table at this `max_p`"
        )
        record_detail(f"Gene pairs written: P up to {max_p:.3g}", max_p=max_p)
        return cls(correction, max_p, resources)

    def compute_table(
        self, cohort: TraitCohort, background: BackgroundModel, test: CombinedTest, rows: pl.DataFrame
    ) -> pl.DataFrame:
        """Return the table of `GENE_PAIR_SCHEMA` for the `rows` of `run_combined_test`."""
        genes, neg_log10_p = self.correction.pair_set.genes, test.main_effects.neg_log10_p
        order = np.argsort(-neg_log10_p, kind="stable")
        significant = order[neg_log10_p[order] >= -np.log10(self.correction.alpha / len(genes))]
        record_values(main_effect_genes={genes.names[index]: neg_log10_p[index] for index in significant})
        rows = rows.with_columns(is_reported=pl.col("P").is_not_nan())
        rows = annotate_findings(cohort, background, test, self.correction, rows, self.resources.thread_count)
        return build_result_table(genes, rows).select(GENE_PAIR_SCHEMA.column_names)


def scan_gene_pair_set(
    cohort: TraitCohort,
    background: BackgroundModel,
    pair_set: GenePairSet,
    alpha: float = 0.05,
    max_p: float | None = None,
) -> pl.DataFrame:
    """Run all steps of a scan on one thread, and return its table with P values as -log10 P."""
    executor = ThreadExecutor()
    scan = GenePairScan.from_pair_set(pair_set, alpha, max_p, executor.resources)
    test = build_combined_test(cohort, fit_trait_model(cohort, background), pair_set, executor)
    return scan.compute_table(
        cohort, background, test, run_combined_test(pair_set, test, scan.max_p, executor)
    )
