"""The gene-pair fit of one trait: features, lasso selection, the combined test and its follow-up."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.gene_pairs import GenePairConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.genotype_values import read_genotype_values
from gxg_cli.data.schemas.gene_pairs import TERM_SCHEMA, TUNING_SCHEMA
from gxg_cli.errors import GxgError, ResourceLimitError
from gxg_cli.gene_pairs.call_groups import find_uncalled_samples, make_call_group
from gxg_cli.gene_pairs.feature_scan import FeatureJob, TermScanResult, check_feature_memory, scan_terms
from gxg_cli.gene_pairs.findings import WeightedBonferroni, annotate_findings, build_result_table
from gxg_cli.gene_pairs.pair_set import GenePairSet, plan_gene_pairs
from gxg_cli.gene_pairs.residual_model import ResidualModel
from gxg_cli.gene_pairs.scan import build_combined_test, run_combined_test
from gxg_cli.gene_pairs.selection import LassoSelector, Selection, check_ols_dimensions
from gxg_cli.gene_pairs.terms import ModelTerms, build_terms
from gxg_cli.gene_pairs.trait_model import TraitModel, fit_trait_model
from gxg_cli.runtime.executor import Executor, ThreadExecutor
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import record_warning
from gxg_cli.stats.tails import compute_normal_neg_log10_p

MAX_GENE_COUNT = 1000  # Unless the pairs are listed.
MAX_PAIR_COUNT = MAX_GENE_COUNT * (MAX_GENE_COUNT - 1) // 2


@dataclass(frozen=True)
class GenePairFit:
    """The result tables of a gene-pair fit."""

    table: pl.DataFrame  # One row per term.
    tuning: pl.DataFrame  # One row per point of the tuning grid.


def fit_gene_pair_model(
    cohort: TraitCohort,
    background: BackgroundModel,
    genes: Mapping[str, NDArray[np.int64]],
    pathways: Sequence[Collection[str]] = (),
    settings: GenePairConfig = GenePairConfig(),  # noqa: B008  The dataclass is frozen.
    resources: Resources = Resources(),  # noqa: B008
    executor: Executor | None = None,
) -> GenePairFit:
    """Test and select the interacting gene pairs of one trait.

    Parameters
    ----------
    cohort
        Genotypes, trait and covariates.
    background
        The null model of the trait.
    genes
        Variant indices by gene name, at least one per gene.
    pathways
        The gene names of each pathway.
    settings
        Feature, weight and filter parameters.
    resources
        Thread and memory limits.
    executor
        Runs the jobs. By default they run on local threads.
    """
    pair_set = plan_gene_pairs(cohort.variants, genes, pathways, settings.gap, settings.min_support)
    terms = plan_gene_pair_fit(cohort, pair_set, settings, resources)
    return fit_terms(
        cohort, background, pair_set, terms, settings, resources, executor or ThreadExecutor(resources)
    )


def check_fit_size(gene_count: int, listed_pair_count: int | None) -> None:
    """Raise `ResourceLimitError` for too many genes or, if the pairs are listed, too many pairs."""
    if listed_pair_count is None and gene_count > MAX_GENE_COUNT:
        problem = f"{gene_count:,} candidate genes have SNPs, and the limit is {MAX_GENE_COUNT:,} genes."
    elif listed_pair_count is not None and listed_pair_count > MAX_PAIR_COUNT:
        problem = f"{listed_pair_count:,} gene pairs are listed, and the limit is {MAX_PAIR_COUNT:,} pairs."
    else:
        return
    raise ResourceLimitError(
        f"{problem} The command 'gxg pathgxg scan' (scan_gene_pairs in Python) runs the same test on any "
        "number, without the lasso. Or choose fewer with `pathway_regex`, `pathway`, `genes` or "
        "`gene_pairs`; `list_pathways` shows the sizes of pathways."
    )


def plan_gene_pair_fit(
    cohort: TraitCohort, pair_set: GenePairSet, settings: GenePairConfig, resources: Resources
) -> ModelTerms:
    """Enumerate the terms, and raise `GxgError` if their fit would exceed a memory or size limit."""
    terms = build_terms(pair_set)
    check_feature_memory(terms, cohort.sample_count, resources)
    if "effect" in settings.weights and settings.effect_weights == "ols":
        column_count = len(terms) + cohort.covariates.shape[1] + 1
        check_ols_dimensions(column_count, cohort.sample_count)
        resources.check_memory(
            4 * column_count * cohort.sample_count + 24 * column_count**2, "`effect_weights=ols`"
        )
    return terms


def fit_terms(
    cohort: TraitCohort,
    background: BackgroundModel,
    pair_set: GenePairSet,
    terms: ModelTerms,
    settings: GenePairConfig,
    resources: Resources,
    executor: Executor,
) -> GenePairFit:
    """Select, test and confirm the `terms` that `plan_gene_pair_fit` returned for `pair_set`."""
    model = fit_trait_model(cohort, background)
    test = build_combined_test(cohort, model, pair_set, executor)
    pair_tests = run_combined_test(pair_set, test, 1.0, executor).sort("first", "second")
    selection_table, selection = _select_terms(cohort, model, terms, settings, resources, executor)

    gene_count = len(terms.genes)
    pair_rows = pair_tests.hstack(selection_table[gene_count:].drop("P")).with_columns(
        is_reported=pl.col("SELECTED") == 1
    )
    correction = WeightedBonferroni(pair_set, settings.alpha, "path" in settings.weights)
    pair_rows = annotate_findings(cohort, background, test, correction, pair_rows, resources.thread_count)
    is_selected = pl.col("SELECTED") == 1
    pair_rows = pair_rows.with_columns(
        TERM=pl.lit("pair"),
        CALL=pl.when(is_selected, CALL=".").then(pl.lit("unconfirmed")).otherwise("CALL"),
    )
    gene_rows = selection_table[:gene_count].with_columns(
        first=pl.int_range(gene_count, dtype=pl.Int32),
        TERM=pl.lit("gene"),
        PATHWAY_CT=terms.pathway_support[:gene_count],
        P_ADJ=(pl.col("P") - pl.col("P").is_not_nan().sum().log10()).clip(0),
        CALL=pl.when(is_selected).then(pl.lit("main")).otherwise(pl.lit(".")),
        is_lead=False,
    )
    table = build_result_table(terms.genes, pl.concat([pair_rows, gene_rows], how="diagonal"), ~is_selected)
    table = table.with_columns(pl.col(TERM_SCHEMA.p_value_columns).fill_null(np.nan))
    return GenePairFit(table.select(TERM_SCHEMA.column_names), _build_tuning_table(selection))


def _select_terms(
    cohort: TraitCohort,
    model: TraitModel,
    terms: ModelTerms,
    settings: GenePairConfig,
    resources: Resources,
    executor: Executor,
) -> tuple[pl.DataFrame, Selection]:
    """Return the lasso's columns for each term, with P for the genes. The features are freed on return."""
    scan = scan_terms(FeatureJob(cohort.genotypes, terms, settings.summary, model), resources, executor)
    if not (scan.group[terms.is_pair] >= 0).any():
        raise GxgError("All SNP products of all gene pairs are constant. Choose genes with more common SNPs.")
    selector = LassoSelector(scan, terms.is_pair, model, resources.thread_count)
    weights = selector.compute_weights(terms, settings.weights, settings.effect_weights)
    selection = selector.select_terms(np.prod(list(weights.values()), axis=0))
    columns = {
        "VAR_EXPLAINED": scan.variance_fraction,
        **weights,
        "SELECTED": (selection.beta != 0).astype(np.int8),
        "BETA": selection.beta * model.trait_scale,
        "P": _test_gene_features(cohort, model, terms, scan),
    }
    return pl.DataFrame(columns), selection


def _test_gene_features(
    cohort: TraitCohort, trait_model: TraitModel, terms: ModelTerms, scan: TermScanResult
) -> NDArray[np.float64]:
    """Return -log10 P of each gene's feature, adjusted for the covariates; NaN for the other terms."""
    model, z = ResidualModel.from_trait_model(trait_model), np.full(len(terms), np.nan)
    for gene_index in np.flatnonzero(scan.group[: len(terms.genes)] >= 0):
        values = read_genotype_values(cohort.genotypes, terms.genes.variant_indices[gene_index])
        is_uncalled, indicator = make_call_group(find_uncalled_samples(values))
        (indicator,) = model.whiten_rows([indicator]) if len(indicator) else [indicator]
        feature = scan.design.columns[scan.design.starts[scan.group[gene_index]], None] * model.root_weights
        (z[gene_index],) = model.compute_feature_scores(
            feature, feature[:0], indicator, indicator, is_uncalled
        ).robust
    return compute_normal_neg_log10_p(z)


def _build_tuning_table(selection: Selection) -> pl.DataFrame:
    if selection.is_truncated:
        record_warning(
            "model_size_limit",
            "The minimum-BIC model is at the model size limit, so SELECTED may omit terms. "
            "P and the `interaction` calls do not depend on it.",
        )
    grid = sorted(selection.grid)
    columns = [*zip(*grid, strict=True), [int(point == selection.best_point) for point in grid]]
    return pl.DataFrame(dict(zip(TUNING_SCHEMA.column_names, map(np.array, columns), strict=True)))
