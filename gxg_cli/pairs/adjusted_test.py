"""The test of one pair with additional terms in its model, by exact GLS if the samples are related."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.genotype_values import center_genotypes, read_genotype_values, round_dosages
from gxg_cli.pairs.design_kernels import (
    RESULT_FIELDS,
    expand_cell_columns,
    expand_dosage_columns,
    tabulate_cells,
)
from gxg_cli.pairs.exact_test import compute_initial_predictor, compute_pair_neg_log10_p
from gxg_cli.pairs.linear_fit import UNCALLED_CELL, apply_robust_variance, fit_classical_linear
from gxg_cli.pairs.models import EXCLUDED_CELL, PairModel
from gxg_cli.pairs.rank_kernels import fit_rank_terms
from gxg_cli.pairs.rank_residuals import draw_tie_noise
from gxg_cli.runtime.threads import map_on_threads
from gxg_cli.stats.cholesky import factor_cholesky
from gxg_cli.stats.fit_result import NO_THRESHOLDS, TESTED, FitResult
from gxg_cli.stats.logistic_fit import fit_logistic_terms
from gxg_cli.stats.ranks import compute_normal_quantiles

# In array elements. Whitening twenty columns at once costs about as much as whitening one.
WHITENING_BATCH_SIZE = 1 << 21


class AdjustedFit(NamedTuple):
    """The result of `AdjustedTest.fit_pair`."""

    effect: float  # Of the last tested column.
    standard_error: float
    statistic: float  # On the χ² scale.
    residual_df: int
    neg_log10_p: float


@dataclass(frozen=True)
class PairTerms:
    """The whitened design columns of one pair, each of shape (columns, samples)."""

    columns: NDArray[np.float64]  # The tested columns are last.
    tested_column_count: int
    cells: NDArray[np.uint8]  # For a sample without a cell: EXCLUDED_CELL, or UNCALLED_CELL under GLS.
    covariate_products: NDArray[np.float64]  # Each variant times each requested covariate.

    @property
    def main_effects(self) -> NDArray[np.float64]:
        """The columns that are not tested."""
        return self.columns[: -self.tested_column_count]


@dataclass(frozen=True)
class AdjustedTest:
    """The test `model` on explicit design matrices. Thread-safe."""

    cohort: TraitCohort
    background: BackgroundModel
    model: PairModel

    def whiten_columns(self, columns: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return `columns` (columns, samples) times V^(-1/2), or unchanged without a covariance V."""
        values, covariance = np.asarray(columns, dtype=np.float64), self.background.covariance
        if covariance is None or not len(values):
            return values
        return np.asarray(covariance.whiten_columns(values.T).T, dtype=np.float64)

    @cached_property
    def covariates(self) -> NDArray[np.float64]:
        """The whitened intercept and covariates, of shape (1 + covariates, samples)."""
        return np.ascontiguousarray(self.whiten_columns(self.background.null.basis.T))

    @cached_property
    def trait(self) -> NDArray[np.float64]:
        """The trait; centered and whitened if quantitative."""
        trait = self.cohort.trait
        return trait if self.cohort.is_binary else self.whiten_columns((trait - trait.mean())[None])[0]

    @cached_property
    def _tie_noise(self) -> NDArray[np.float64]:
        return draw_tie_noise(self.cohort.trait)

    def iter_pair_terms(self, pairs: NDArray[np.integer], covariate_count: int = 0) -> Iterator[PairTerms]:
        """Yield the terms of `pairs` (pairs, 2), with products of the first `covariate_count` covariates."""
        covariates = self.cohort.covariates[:, :covariate_count].T
        covariates = np.subtract(covariates, covariates.mean(axis=1, keepdims=True), order="C")
        product_count = 2 * len(covariates)
        elements_per_pair = self.cohort.sample_count * (product_count + len(self.model.columns))
        batch_size = max(1, WHITENING_BATCH_SIZE // elements_per_pair)
        for start in range(0, len(pairs), batch_size):
            batch = [self._build_columns(pair, covariates) for pair in pairs[start : start + batch_size]]
            whitened = self.whiten_columns(np.vstack([columns for columns, _ in batch]))
            stops = np.cumsum([len(columns) for columns, _ in batch])
            for columns, (_, cells) in zip(np.split(whitened, stops[:-1]), batch, strict=True):
                products, pair_columns = columns[:product_count], columns[product_count:].copy()
                yield PairTerms(pair_columns, self.model.tested_column_count, cells, products)

    def map_pairs[Result](
        self, function: Callable[[PairTerms], Result], pairs: NDArray[np.integer], thread_count: int
    ) -> list[Result]:
        """Return `function` of the terms of each of `pairs` (pairs, 2)."""
        return list(map_on_threads(function, self.iter_pair_terms(pairs), thread_count))

    def _build_columns(
        self, pair: NDArray[np.integer], covariates: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        """Return the unwhitened covariate products and columns of `pair`, and its cells.

        Whitening mixes samples, so GLS keeps those without a cell, with their own mean and variance.
        """
        model, genotypes = self.model, self.cohort.genotypes
        values = read_genotype_values(genotypes, pair)
        cells = np.empty(genotypes.sample_count, dtype=np.uint8)
        tabulate_cells(*round_dosages(values), model.min_cell_count, cells, np.empty(len(RESULT_FIELDS)))
        pair_columns = np.empty((len(model.columns), len(cells)))
        if genotypes.has_dosages and model.uses_dosages:
            expand_dosage_columns(model.columns, *values, pair_columns, 0)
        else:
            expand_cell_columns(model.columns, cells, pair_columns, 0)
        is_excluded = cells == EXCLUDED_CELL
        pair_columns[:, is_excluded] = 0
        products = [variant * covariates for variant in center_genotypes(values)]
        if self.background.covariance is not None:
            cells[is_excluded] = UNCALLED_CELL
        return np.vstack([*products, *([is_excluded] if is_excluded.any() else []), pair_columns]), cells

    def compute_neg_log10_p(self, pair: PairTerms, *extra_columns: NDArray[np.float64]) -> float:
        """Return -log10 P of `fit_pair`, or 0 if the pair cannot be tested."""
        fit = self.fit_pair(pair, *extra_columns)
        return 0.0 if fit is None else fit.neg_log10_p

    def build_design(self, pair: PairTerms, *extra_columns: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the covariates, `extra_columns`, the pair's columns and the trait, as rows."""
        # Any other memory order would compile the kernels a second time.
        return np.ascontiguousarray(np.vstack([self.covariates, *extra_columns, pair.columns, self.trait]))

    def fit_pair(self, pair: PairTerms, *extra_columns: NDArray[np.float64]) -> AdjustedFit | None:
        """Return the fit with the whitened `extra_columns` in the model; None if the pair is untestable."""
        design = self.build_design(pair, *extra_columns)
        outcome, effect, standard_error, statistic, tested_df, residual_df = self._fit_design(design, pair)
        if outcome != TESTED:
            return None
        arrays = np.array([[statistic], [tested_df], [residual_df]])
        neg_log10_p = compute_pair_neg_log10_p(arrays[0], arrays[1], arrays[2], self.cohort.is_binary)[0]
        return AdjustedFit(effect, standard_error, statistic, residual_df, float(neg_log10_p))

    def _fit_design(self, design: NDArray[np.float64], pair: PairTerms) -> FitResult:
        size, weights = len(design) - 1, (pair.cells != EXCLUDED_CELL).astype(np.float64)
        first_tested, basis = size - pair.tested_column_count, np.empty_like(design)
        if self.cohort.is_binary:
            offsets = compute_initial_predictor(self.background.null)
            return fit_logistic_terms(
                design, first_tested, size, weights, weights * self.trait, offsets, True, NO_THRESHOLDS, basis
            )
        if self.model.uses_ranks:
            quantiles = compute_normal_quantiles(int(weights.sum()))
            return fit_rank_terms(design, pair.cells, self._tie_noise, quantiles, NO_THRESHOLDS, basis)
        design *= weights
        lower = design @ design.T
        factor_cholesky(lower, size + 1)
        fit = fit_classical_linear(lower, first_tested, size, int(weights.sum()), NO_THRESHOLDS)
        estimator = self.model.variance_estimator
        return apply_robust_variance(fit, design, lower, first_tested, size, pair.cells, estimator, basis)
