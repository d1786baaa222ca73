"""The pair search of one trait, from its configuration to its tables."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.background.model import BackgroundModel
from gxg_cli.checkpoint.format_v1 import ANCHORS_VALUE_NAME
from gxg_cli.config.analysis import BackgroundMode
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.pairs import Correction, PairScanConfig, PairTestName
from gxg_cli.data.cohort import UNPLACED, TraitCohort
from gxg_cli.data.schemas.pairs import CELL_SCHEMA, PAIR_SCHEMA
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.errors import ConfigurationError, GxgError, ResourceLimitError
from gxg_cli.io.gene_maps import read_gene_map
from gxg_cli.io.variant_lists import read_effect_alleles, read_pair_list, read_screen, read_variant_list
from gxg_cli.loading.variant_lookup import (
    orient_alleles,
    resolve_pair_list,
    resolve_screen_table,
    resolve_variant_list,
)
from gxg_cli.pairs.confirmation import estimate_confirmation_memory
from gxg_cli.pairs.effective_tests import estimate_effective_test_count
from gxg_cli.pairs.findings import estimate_findings_memory
from gxg_cli.pairs.jobs import ListedPairJob, PairScanJob
from gxg_cli.pairs.memory import estimate_scan_memory
from gxg_cli.pairs.pair_set import PairSet, select_anchors
from gxg_cli.pairs.postprocess import postprocess_pairs
from gxg_cli.pairs.sampled_pairs import compute_sampled_neg_log10_p
from gxg_cli.pairs.scan import PairScan, PairScanResult, build_pair_test
from gxg_cli.pipeline.context import AnalysisContext
from gxg_cli.pipeline.gene_annotator import GeneAnnotator
from gxg_cli.pipeline.pair_summary import (
    record_ambiguous_strands,
    record_findings,
    record_pair_set,
    record_residual_tails,
    record_skipped_pairs,
)
from gxg_cli.pipeline.pair_tables import PairTables
from gxg_cli.pipeline.screen import run_screen
from gxg_cli.runtime.executor import run_job
from gxg_cli.runtime.job import Job
from gxg_cli.runtime.summary import record_detail, record_info, record_values, record_warning
from gxg_cli.screens.latent_model import compute_latent_curve
from gxg_cli.screens.screen import compute_screen_statistics
from gxg_cli.stats.fit_result import ERROR_CODES

EFFECTIVE_TEST_COUNT_VALUE_NAME = "effective test count"
MAX_ROW_COUNT = 100_000_000
BYTES_PER_ROW = 300
FOLLOW_UP_MEMORY_FRACTION = 0.25
ERROR_CODE_HINTS = {
    "ABSENT": "an ID is not in the fileset; give two SNP IDs a line, or a pairs table with its header",
    "FILTERED": "a SNP fails `maf` or another filter",
    "AMBIGUOUS": "several SNPs have the ID",
    "SAME_SNP": "both IDs name one SNP",
    "WITHIN_GAP": "lower `gap`",
    "FEW_JOINT": "lower `min_joint`",
    "FEW_EFFECTIVE": "fewer than five effective samples",
}


class PairAnalysis:
    """The `Analysis` of `gxg_cli.scan_pairs`. It reads the lists and the gene map once for all traits."""

    stem = PAIR_SCHEMA.stem

    def __init__(self, config: PairScanConfig, is_merge: bool = False) -> None:
        self.config = config
        self.gene_map = read_gene_map(config.gene_map, config.gene_map_format) if config.gene_map else None
        # In a merge, the shards hold the screen's anchors.
        self.screen = read_screen(config.screen) if config.screen and not is_merge else None
        self.anchors = read_variant_list(*config.anchors) if config.anchors else None
        self.partners = read_variant_list(*config.partners) if config.partners else None
        self.pair_list = read_pair_list(*config.pair_list) if config.pair_list else None
        self.effect_alleles = read_effect_alleles(*config.a1_allele) if config.a1_allele else None
        self._annotator: GeneAnnotator | None = None

    def list_table_stems(self, execution: ExecutionConfig) -> list[str]:
        """Return the stems of the tables that `analyze_trait` writes."""
        stems = [self.stem, CELL_SCHEMA.stem] if execution.writes_tables else []
        return [*stems, SCREEN_SCHEMA.stem] if self.config.runs_screen and not execution.parallel else stems

    def analyze_trait(self, context: AnalysisContext) -> None:
        """Search the pairs of one trait, or of one shard, or only compute what the shards share."""
        cohort = context.cohort
        if cohort.is_binary and self.config.test == PairTestName.RANK:
            raise GxgError(f"`test=rank` needs a quantitative trait, and {cohort.trait_name} is binary.")
        orientation = orient_alleles(cohort, self.effect_alleles)
        tables = PairTables(context, self.config.test, orientation, self._get_annotator(cohort))
        if context.scans_locally:  # Raise before the model and the screen have taken their time.
            memory = estimate_scan_memory(
                cohort.sample_count,
                cohort.covariates.shape[1],
                len(cohort.variants),
                cohort.genotypes.has_dosages,
            )
            context.resources.compute_thread_count(*memory, "The pair scan")
        record_ambiguous_strands(cohort, orientation)
        if self.pair_list is None:
            self._scan_pair_set(context, tables)
        else:
            self._test_listed_pairs(context, tables)

    def _get_annotator(self, cohort: TraitCohort) -> GeneAnnotator | None:
        if self.gene_map and (self._annotator is None or self._annotator.variants is not cohort.variants):
            self.gene_map.assign_variants(
                cohort.variants, self.config.window
            )  # Raises if the map does not fit.
            self._annotator = GeneAnnotator(self.gene_map, cohort.variants, self.config.window)
        return self._annotator

    def _scan_pair_set(self, context: AnalysisContext, tables: PairTables) -> None:
        cohort, pairs = context.cohort, self._build_pair_set(context)
        record_pair_set(pairs)
        test_count = self._count_tests(context, pairs)
        max_p = self.config.compute_max_reported_p(test_count)
        _check_row_count(context, pairs.test_count * max_p)
        background = self._select_scan_background(context)
        curves = self._fit_latent_curves(cohort, background, pairs.anchors)
        scan = PairScan.from_cohort(cohort, background, pairs, replace(self.config, max_p=max_p), curves)
        call_count = int(cohort.variants.genotype_counts.sum(dtype=np.int64))
        job = PairScanJob(scan, has_missing_calls=call_count < len(cohort.variants) * cohort.sample_count)
        results = _run_pair_job(context, job)
        if not context.execution.writes_tables:
            return
        result = PairScanResult.concatenate_results([scan.make_empty_result(), *results])
        _check_any_pair_tested(pairs.test_count, _count_error_codes(result.outcome_counts))
        table = _postprocess_rows(context, result.rows, test_count, self.config)
        findings = tables.build_findings(
            table, _count_follow_up_threads(context, estimate_findings_memory(cohort))
        )
        if context.outputs.prefix:  # For the QQ plot of the report.
            sampled = compute_sampled_neg_log10_p(scan.test, pairs, context.resources.thread_count)
            record_values(sampled_pair_neg_log10_p=sampled.round(3))
        tables.write_tables(tables.iter_labeled_rows(table), findings)
        record_skipped_pairs(result.outcome_counts, are_all_fitted=not scan.test.chi2_thresholds.any())
        record_findings(cohort, self.config, findings, test_count, len(table))
        record_residual_tails(cohort, background, self.config)

    def _test_listed_pairs(self, context: AnalysisContext, tables: PairTables) -> None:
        """Test each distinct pair once, and write a row for every line of the list."""
        assert self.pair_list is not None
        cohort, config = context.cohort, replace(self.config, pair_list=(), max_p=1.0)
        sides = resolve_pair_list(cohort, self.pair_list)
        first, second = sides[0].variant_indices, sides[1].variant_indices
        _check_row_count(context, len(first))
        all_pairs = PairSet.from_variants(cohort.variants, config.gap)
        is_within_gap = (
            np.abs(all_pairs.genome_positions[first] - all_pairs.genome_positions[second]) < all_pairs.gap_bp
        )
        codes = np.where(sides[0].error_codes == "", sides[1].error_codes, sides[0].error_codes)
        codes = np.select(
            [codes != "", first == second, is_within_gap], [codes, "SAME_SNP", "WITHIN_GAP"], ""
        )
        line_errors = Counter(codes[codes != ""].tolist())
        _check_any_pair_tested(len(codes), line_errors)
        pairs = np.column_stack([first, second])[codes == ""]
        pairs = pairs[np.unique(np.sort(pairs, axis=1), axis=0, return_index=True)[1]]
        record_detail("Search: listed pairs", search="list")
        record_info(f"Pairs in the search: {len(pairs):,}", pair_count=len(pairs))
        if error_count := line_errors.total():
            record_info(
                f"Listed pairs not testable: {error_count:,} (see ERRCODE)", untestable_pair_count=error_count
            )
        background = self._select_scan_background(context)
        curves = self._fit_latent_curves(cohort, background, np.unique(pairs[:, 0]))
        test = build_pair_test(cohort, background, config, latent_curves=curves)
        results = _run_pair_job(context, ListedPairJob(test, pairs))
        if not context.execution.writes_tables:
            return
        result = PairScanResult.concatenate_results([PairScanResult.from_rows(test(*pairs[:0].T)), *results])
        _check_any_pair_tested(
            error_count + len(pairs), line_errors + _count_error_codes(result.outcome_counts)
        )
        table = _postprocess_rows(context, result.rows, len(pairs), config)
        findings = tables.build_findings(
            table, _count_follow_up_threads(context, estimate_findings_memory(cohort))
        )
        tables.write_tables(tables.iter_listed_rows(table, sides, codes), findings)
        record_skipped_pairs(result.outcome_counts, are_all_fitted=True)
        record_findings(cohort, config, findings, len(pairs), len(table))
        record_residual_tails(cohort, background, config)

    def _count_tests(self, context: AnalysisContext, pairs: PairSet) -> int:
        """Return the number of tests that P_ADJ corrects for."""
        if self.config.correction == Correction.BONFERRONI:
            return pairs.test_count
        genotypes, thread_count = context.cohort.genotypes, context.resources.thread_count
        test_count = context.checkpoint.load_or_compute(
            EFFECTIVE_TEST_COUNT_VALUE_NAME,
            lambda: estimate_effective_test_count(genotypes, pairs, self.config.alpha, thread_count),
        )
        record_values(effective_test_count=test_count)
        return test_count

    def _select_scan_background(self, context: AnalysisContext) -> BackgroundModel:
        """Return the model of the scan. PLINK's test omits the mixed model unless it is requested."""
        config = self.config
        record_info(f"Pair test: {config.test}", pair_test=str(config.test))
        is_automatic = config.background == BackgroundMode.AUTO and not config.grm
        if config.test == PairTestName.PLINK and is_automatic and context.background.is_polygenic:
            record_warning(
                "relatedness_ignored",
                "`test=plink` ignores relatedness, as PLINK does, so P is too small here. P_CHECKED allows "
                "for it; `background=polygenic` makes P do so too.",
            )
            return fit_covariate_model(context.cohort)
        return context.background

    def _fit_latent_curves(
        self, cohort: TraitCohort, background: BackgroundModel, anchors: NDArray[np.int64]
    ) -> NDArray[np.float64] | None:
        return (
            fit_latent_curves(cohort, background, anchors) if self.config.test == PairTestName.PAPER else None
        )

    def _build_pair_set(self, context: AnalysisContext) -> PairSet:
        cohort = context.cohort
        partners = None if self.partners is None else resolve_variant_list(cohort, self.partners)
        anchors = None if self.config.all_pairs else self._select_anchors(context)
        if anchors is None:
            record_detail("Search: all pairs", search="all")
        else:
            record_detail("Search: anchors against partners", search="anchors")
            record_info(f"Anchors: {len(anchors):,}", anchor_count=len(anchors))
        pairs = PairSet.from_variants(cohort.variants, self.config.gap, anchors, partners)
        if pairs.test_count or not len(pairs.anchors):  # A search without anchors has an empty result.
            return pairs
        if pairs.within_gap_count:
            raise GxgError(
                f"`gap` leaves no pair to test: in all {pairs.within_gap_count:,}, the SNPs lie less than "
                f"{pairs.gap_bp / 1000:,g} kb apart. Pass `gap=0` to test them."
            )
        raise GxgError(
            "No pair can be tested: the search has only one SNP. Check `anchors`, `partners` and the filters."
        )

    def _select_anchors(self, context: AnalysisContext) -> NDArray[np.int64]:
        def select_from_table() -> NDArray[np.int64]:
            assert self.screen is not None
            return self._apply_anchor_rule(*resolve_screen_table(context.cohort, self.screen))

        if self.anchors is not None:
            return resolve_variant_list(context.cohort, self.anchors)
        if self.config.cis_window is not None:
            return _select_cis_anchors(context.cohort, self.config.cis_window)
        if self.config.screen is not None:
            return context.checkpoint.load_or_store_for_merge(ANCHORS_VALUE_NAME, select_from_table)
        writes_table = not context.execution.parallel and context.outputs.accepts_table(SCREEN_SCHEMA.stem)
        test_name = "paper" if self.config.test == PairTestName.PAPER else "latent"
        neg_log10_p = run_screen(context, test_name, writes_table, is_shared=True)
        # The screen cannot test a variant that is a covariate.
        is_conditioned = context.cohort.variants.labels["ID"].is_in(context.cohort.condition_ids)
        return np.union1d(
            self._apply_anchor_rule(np.arange(len(neg_log10_p)), neg_log10_p), np.flatnonzero(is_conditioned)
        )

    def _apply_anchor_rule(
        self, variant_indices: NDArray[np.int64], neg_log10_p: NDArray[np.float64]
    ) -> NDArray[np.int64]:
        selected, passing_count = select_anchors(neg_log10_p, self.config)
        if passing_count > self.config.max_anchors:
            record_warning(
                "anchor_limit",
                f"{passing_count:,} SNPs reach `anchor_p`; `max_anchors` keeps the best "
                f"{self.config.max_anchors:,}.",
            )
        return variant_indices[selected]


def fit_latent_curves(
    cohort: TraitCohort, background: BackgroundModel, anchors: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return the curves (variants, 3) that the test "paper" needs: the screen's fit for `anchors`, else 0."""
    disequilibria = compute_screen_statistics(cohort.genotypes, background, anchors)["D_LATENT"].to_numpy()
    frequencies = cohort.variants.labels["A1_FREQ"].to_numpy()[anchors]
    curves = np.zeros((len(cohort.variants), 3))
    curves[anchors] = compute_latent_curve(frequencies, np.nan_to_num(disequilibria))
    return curves


def _select_cis_anchors(cohort: TraitCohort, window_kb: float) -> NDArray[np.int64]:
    """Return the variants within `window_kb` of the trait's gene."""
    if cohort.trait_interval is None:
        raise ConfigurationError(
            f"`cis_window` needs the position of the trait {cohort.trait_name}. Give `pheno` in the BED "
            "layout of tensorQTL or QTLtools, with a gene in each row."
        )
    chromosome, start_bp, end_bp = cohort.trait_interval
    variants = cohort.variants
    is_on_chromosome = (variants.labels["CHROM"] == chromosome).to_numpy() & (
        variants.chromosome_codes != UNPLACED
    )
    distances_bp = np.maximum(start_bp - variants.positions, variants.positions - end_bp)
    anchors = np.flatnonzero(is_on_chromosome & (distances_bp <= round(window_kb * 1000)))
    if not len(anchors):
        record_warning(
            "empty_cis_window",
            f"no SNP lies within {window_kb:,g} kb of {cohort.trait_name} ({chromosome}:{start_bp}-{end_bp}),"
            " so no pair is tested. Check the genome build and `cis_window`.",
        )
    return anchors


def _run_pair_job(context: AnalysisContext, job: Job) -> list[PairScanResult]:
    """Run this process's part of `job`. A shard stores its rows and returns none."""
    if context.execution.prepare:
        return []
    results, row_count = [], 0
    for result in run_job(job, context.create_executor()):
        row_count += len(result.rows)
        _check_row_count(context, row_count)  # Strong signal or inflation gives far more than expected.
        if context.execution.writes_tables:
            results.append(PairScanResult(result.rows, result.counts))
    return results


def _postprocess_rows(
    context: AnalysisContext, rows: pl.DataFrame, test_count: int, config: PairScanConfig
) -> pl.DataFrame:
    thread_count = _count_follow_up_threads(context, estimate_confirmation_memory(context.cohort))
    return postprocess_pairs(context.cohort, context.background, rows, test_count, config, thread_count)


def _count_follow_up_threads(context: AnalysisContext, bytes_per_thread: int) -> int:
    max_thread_count = FOLLOW_UP_MEMORY_FRACTION * context.resources.memory_bytes / bytes_per_thread
    return int(np.clip(max_thread_count, 1, context.resources.thread_count))


def _count_error_codes(outcome_counts: NDArray[np.int64]) -> Counter[str]:
    counts = zip(ERROR_CODES, outcome_counts.tolist(), strict=True)
    return Counter({code: count for code, count in counts if count and code != "."})


def _check_any_pair_tested(pair_count: int, error_counts: Counter[str]) -> None:
    """Raise an error if every pair has an ERRCODE, since "no findings" would then be misleading."""
    if 0 < pair_count <= error_counts.total():
        reasons = "; ".join(
            f"{count:,} {code} ({ERROR_CODE_HINTS.get(code, 'the model cannot be fitted')})"
            for code, count in error_counts.most_common()
        )
        raise GxgError(f"No pair can be tested: {reasons}.")


def _check_row_count(context: AnalysisContext, row_count: float) -> None:
    if row_count > MAX_ROW_COUNT:
        raise ResourceLimitError(f"The table would pass the limit of {MAX_ROW_COUNT:,} rows. Lower `max_p`.")
    if context.execution.writes_tables:
        context.resources.check_memory(
            row_count * BYTES_PER_ROW,
            f"A table of {row_count:,.0f} rows, which a lower `max_p` would shorten,",
        )
