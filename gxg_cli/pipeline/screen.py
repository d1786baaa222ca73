"""The single-SNP screen of a trait, from its job to its table and summary."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gxg_cli.config.analysis import BackgroundMode
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.errors import GxgError
from gxg_cli.io.result_writer import format_rows, round_to_table_precision
from gxg_cli.pipeline.context import AnalysisContext
from gxg_cli.runtime.job import Block, BlockResult
from gxg_cli.runtime.summary import record_info, record_warning
from gxg_cli.screens.job import VariantScreenJob
from gxg_cli.screens.screen import load_screen_class
from gxg_cli.stats.inflation import LAMBDA_WARNING_THRESHOLD, compute_inflation_factor

MIN_INFLATION_VARIANT_COUNT = 5000  # With fewer, λ is too noisy to warn about.


@dataclass
class ScreenAnalysis:
    """The `Analysis` of `gxg_cli.screen_variants`."""

    config: ScreenConfig
    stem = SCREEN_SCHEMA.stem

    def list_table_stems(self, execution: ExecutionConfig) -> list[str]:
        """Return the stems of the tables that `analyze_trait` writes."""
        return [self.stem] if execution.writes_tables else []

    def analyze_trait(self, context: AnalysisContext) -> None:
        """Screen all variants, or those of one shard, or only fit the model that the shards share."""
        screen_class, config = load_screen_class(self.config.test), self.config
        cohort = screen_class.prepare_cohort(context.cohort, config)
        if config.background == BackgroundMode.AUTO and screen_class.needs_mixed_model(cohort, context.cache):
            config = replace(config, background=BackgroundMode.POLYGENIC)
        context = replace(context, cohort=cohort, config=config)
        background = context.background
        if context.execution.parallel:
            job = VariantScreenJob(cohort, background, self.config, context.cache)
            list(context.create_executor().map_blocks(job, job.plan_blocks(), lambda *_: None))
        elif not context.execution.prepare:
            _run_configured_screen(context, self.config, writes_table=True, is_shared=False)


def run_screen(
    context: AnalysisContext, test: str, writes_table: bool, is_shared: bool
) -> NDArray[np.float64]:
    """Screen every variant, and return NEG_LOG10_P as the table prints it, with NaN for NA.

    `is_shared` is that of `AnalysisContext.create_executor`.
    """
    return _run_configured_screen(context, ScreenConfig(test=test), writes_table, is_shared)


def _run_configured_screen(
    context: AnalysisContext, config: ScreenConfig, writes_table: bool, is_shared: bool
) -> NDArray[np.float64]:
    job = VariantScreenJob(context.cohort, context.background, config, context.cache)
    labels, schema = context.cohort.variants.labels, job.screen.schema
    neg_log10_p, error_codes = np.empty(len(labels)), set[str]()

    def format_block(block: Block, result: BlockResult) -> bytes:
        variants = slice(block.row_start, block.row_stop)
        neg_log10_p[variants] = round_to_table_precision(result.rows["NEG_LOG10_P"].to_numpy())
        if np.isnan(neg_log10_p[variants]).all():
            error_codes.update(result.rows["ERRCODE"])
        if not writes_table:
            return b""
        return format_rows(labels[variants].hstack(result.rows), schema.p_value_columns)

    formatted_blocks = context.create_executor(is_shared).map_blocks(job, job.plan_blocks(), format_block)
    with context.outputs.open_table(schema) if writes_table else nullcontext() as writer:
        for lines in formatted_blocks:
            if writer is not None:
                writer.write_lines(lines)
        if np.isnan(neg_log10_p).all():
            raise GxgError(
                f"None of the {len(labels):,} SNPs can be tested (ERRCODE {', '.join(sorted(error_codes))}). "
                "Check the filters and the covariates."
            )
    _record_screen_summary(context, config.test, neg_log10_p)
    return neg_log10_p


def _record_screen_summary(context: AnalysisContext, test: str, neg_log10_p: NDArray[np.float64]) -> None:
    tested = neg_log10_p[~np.isnan(neg_log10_p)]
    record_info(f"Screen test: {test}", screen_test=test)
    record_info(f"SNPs tested: {len(tested):,}", tested_variant_count=len(tested))
    if untested_count := len(neg_log10_p) - len(tested):
        record_info(
            f"SNPs not testable: {untested_count:,} (see the screen's ERRCODE)",
            untested_variant_count=untested_count,
        )
    alpha = context.config.alpha
    threshold, inflation = alpha / len(tested), compute_inflation_factor(tested)
    significant_count = np.count_nonzero(tested >= -np.log10(threshold))
    best_index = int(np.nanargmax(neg_log10_p))
    best_id = context.cohort.variants.labels["ID"][best_index]
    record_info(
        f"Screen threshold: {threshold:.3g} (Bonferroni, alpha {alpha:g})", screen_threshold=threshold
    )
    record_info(f"Significant SNPs: {significant_count:,}", significant_variant_count=significant_count)
    record_info(
        f"Best SNP: {best_id} (-log10 P {neg_log10_p[best_index]:.2f})",
        best_variant_id=best_id,
        best_variant_neg_log10_p=neg_log10_p[best_index],
    )
    record_info(f"Screen inflation: {inflation:.3f}", screen_inflation=inflation)
    if test == "paper":
        record_warning(
            "uncalibrated_test", "`test=paper` is not calibrated: it finds significant SNPs in pure noise."
        )
    elif inflation > LAMBDA_WARNING_THRESHOLD and len(tested) >= MIN_INFLATION_VARIANT_COUNT:
        hint = "" if context.background.is_polygenic else " Consider `background=polygenic`."
        record_warning(
            "inflated_screen",
            f"the screen is inflated, by a polygenic trait, relatives or mixed ancestry.{hint}",
        )
