"""Term selection by a weighted lasso, with its gene and pair penalties tuned by BIC."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.errors import ConfigurationError
from gxg_cli.gene_pairs import weights
from gxg_cli.gene_pairs.feature_scan import TermScanResult
from gxg_cli.gene_pairs.terms import ModelTerms
from gxg_cli.gene_pairs.trait_model import TraitModel
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.threads import map_on_threads
from gxg_cli.stats.lasso import GroupedDesignMatrix, LassoSolver, compute_group_norms

PENALTY_RATIOS = (1.0, 0.5, 2.0, 0.25, 4.0)  # λ2/λ1. Ties in BIC go to the earliest ratio.
PENALTY_FRACTIONS = np.geomspace(1, 1e-3, 50)  # λ1 / the λ1 at which the first term becomes nonzero.
MAX_TERM_COUNT = 100
MIN_SAMPLES_PER_COEFFICIENT = 4
MAX_ADAPTIVE_ITERATION_COUNT = 4
BIC_TOLERANCE = 1e-4
MIN_PARALLEL_DESIGN_SIZE = 1 << 24  # Columns × samples. Smaller fits are limited by the GIL.


class GridPoint(NamedTuple):
    """The penalties and fit statistics of one model, in the column order of the tuning table."""

    ratio: float
    step: int
    gene_penalty: float
    pair_penalty: float
    gene_count: int
    pair_count: int
    df: float
    deviance: float  # -2 log-likelihood.
    bic: float


@dataclass(frozen=True)
class Selection:
    """The tuning grid, and the model with the minimum BIC."""

    grid: list[GridPoint]
    best_point: GridPoint
    beta: NDArray[np.float64]  # Per term, on the scale of the fit; for a multi-column term, the L2 norm.
    is_truncated: bool  # `best_point` is the last point of a path that reached the model size limit.


class LassoSelector:
    """Weighted lasso of one trait on the features of one scan, reusable with different weights.

    Parameters
    ----------
    scan
        The design matrix, and the column group of each term.
    is_pair
        Mask of the terms that are gene pairs.
    model
        The trait and its covariates.
    thread_count
        Maximum number of regularization paths to fit concurrently.
    """

    def __init__(
        self, scan: TermScanResult, is_pair: NDArray[np.bool_], model: TraitModel, thread_count: int = 1
    ) -> None:
        self._design, self._is_pair, self._sample_count = scan.design, is_pair, model.sample_count
        self._term_indices = np.flatnonzero(scan.group >= 0)
        self._group_indices = scan.group[self._term_indices]
        is_unpenalized = self._map_terms_to_groups(np.ones(len(is_pair))) == 0
        self._is_pair_group = self._map_terms_to_groups(is_pair) > 0
        trait = model.trait.astype(np.float64)
        self._null_fit = LassoSolver(scan.design, trait, model.is_binary, is_unpenalized)
        self._duplicate_labels = _find_duplicate_features(scan.design, self._group_indices)
        self._max_df = max(
            1.0, (model.informative_sample_count - is_unpenalized.sum()) / MIN_SAMPLES_PER_COEFFICIENT
        )
        self._thread_count = thread_count if scan.design.columns.size >= MIN_PARALLEL_DESIGN_SIZE else 1

    def select_terms(self, term_weights: NDArray[np.float64]) -> Selection:
        """Return the model with the minimum BIC over the tuning grid, which includes the empty model.

        `term_weights` multiplies the penalty of each term. Among terms with duplicate features, only the one
        with the lowest weight can be selected.
        """
        penalty_factors = self._map_terms_to_groups(term_weights) * np.sqrt(self._design.group_sizes)
        order = np.lexsort((penalty_factors[self._group_indices], self._duplicate_labels))
        duplicates = order[1:][np.diff(self._duplicate_labels[order]) == 0]
        penalty_factors[self._group_indices[duplicates]] = np.inf
        paths = map_on_threads(
            lambda ratio: self._fit_path(penalty_factors, ratio), PENALTY_RATIOS, self._thread_count
        )
        grid: list[GridPoint] = []
        best_point, best_fit, is_truncated = None, self._null_fit, False
        for points, point, fit in track_progress(paths, [1] * len(PENALTY_RATIOS), "Tuning", "paths"):
            grid += points
            if best_point is None or point.bic < best_point.bic - BIC_TOLERANCE:
                best_point, best_fit = point, fit
                is_truncated = point == points[-1] and 0 < point.step < len(PENALTY_FRACTIONS) - 1
        assert best_point is not None
        return Selection(
            grid, best_point, self._map_columns_to_terms(best_fit.get_coefficients()), is_truncated
        )

    def compute_weights(
        self, terms: ModelTerms, weight_names: Collection[str], effect_method: str
    ) -> dict[str, NDArray[np.float64]]:
        """Return the weights W_SIZE, W_PATH and W_EFFECT of each term, by column name.

        A weight not in `weight_names` is 1. `effect_method` is `iterative`, `ridge` or `ols`.
        """
        ones, support = np.ones(len(terms)), terms.is_pair * terms.pathway_support
        size_weight = weights.compute_size_weights(terms) if "size" in weight_names else ones
        pathway_weight = (
            weights.compute_pathway_weights(support, terms.pathway_count) if "path" in weight_names else ones
        )
        effect_weight = (
            self._estimate_effect_weights(effect_method, size_weight * pathway_weight)
            if "effect" in weight_names
            else ones
        )
        return {"W_SIZE": size_weight, "W_PATH": pathway_weight, "W_EFFECT": effect_weight}

    def _estimate_effect_weights(
        self, method: str, prior_weights: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Estimate the effect weights by `method`: `ols`, `ridge` or `iterative`.

        `iterative` starts from ridge and repeats the adaptive lasso until the selected set is unchanged.
        Every iteration includes `prior_weights` (size × pathway): a dropped term gets an effect weight of at
        least 1,000, so a factor of 2 applied only afterwards would not change the selection.
        """
        if method == "ols":
            check_ols_dimensions(len(self._design.columns), self._sample_count)
            coefficients = weights.fit_least_squares(self._null_fit)
        else:
            coefficients = weights.fit_ridge(self._null_fit)
        effect_weights = self._invert_estimates(self._map_columns_to_terms(coefficients))
        previous_mask = None
        for _ in range(MAX_ADAPTIVE_ITERATION_COUNT if method == "iterative" else 0):
            beta = self.select_terms(prior_weights * effect_weights).beta
            effect_weights = self._invert_estimates(beta)
            if previous_mask is not None and np.array_equal(previous_mask, beta != 0):
                break
            previous_mask = beta != 0
        return effect_weights

    def _invert_estimates(self, beta: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert per-term coefficients to effect weights.

        A term's estimate is the root mean square of its coefficients, summed over its duplicates.
        """
        magnitudes = np.abs(beta[self._term_indices]) / np.sqrt(self._design.group_sizes[self._group_indices])
        estimates = np.zeros(len(beta))
        totals_by_label = np.bincount(self._duplicate_labels, magnitudes)
        estimates[self._term_indices] = totals_by_label[self._duplicate_labels]
        return weights.compute_effect_weights(estimates, self._is_pair)

    def _map_terms_to_groups(self, values: NDArray[np.float64 | np.bool_]) -> NDArray[np.float64]:
        """Convert per-term `values` to per-group values, with 0 for the covariate groups."""
        group_values = np.zeros(len(self._design.group_sizes))
        group_values[self._group_indices] = values[self._term_indices]
        return group_values

    def _map_columns_to_terms(self, coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each term's coefficient, or the L2 norm of its coefficients if it has several columns."""
        design = self._design
        norms = compute_group_norms(coefficients, design.starts)
        values = np.zeros(len(self._is_pair))
        group_values = np.where(design.group_sizes > 1, norms, coefficients[design.starts[:-1]])
        values[self._term_indices] = group_values[self._group_indices]
        return values

    def _fit_path(
        self, penalty_factors: NDArray[np.float64], ratio: float
    ) -> tuple[list[GridPoint], GridPoint, LassoSolver]:
        """Fit the regularization path for λ2/λ1 = `ratio`; return all points, the best point and its fit."""
        penalty_factors = np.where(self._is_pair_group, ratio * penalty_factors, penalty_factors)
        score_norms = self._null_fit.score_norms[self._group_indices]
        max_penalty = float((score_norms / penalty_factors[self._group_indices]).max(initial=1e-12))
        fit, best_fit = self._null_fit.copy(), self._null_fit
        best_point = self._evaluate_fit(fit, max_penalty * penalty_factors, ratio, 0, max_penalty)
        points = [best_point]
        for step in range(1, len(PENALTY_FRACTIONS)):
            gene_penalty = max_penalty * PENALTY_FRACTIONS[step]
            penalties = gene_penalty * penalty_factors
            if not fit.fit_coefficients(penalties, min(MAX_TERM_COUNT, self._max_df)):
                break
            point = self._evaluate_fit(fit, penalties, ratio, step, gene_penalty)
            if point.gene_count + point.pair_count > MAX_TERM_COUNT or point.df > self._max_df:
                break
            points.append(point)
            if point.bic < best_point.bic - BIC_TOLERANCE:
                best_point, best_fit = point, fit.copy()
        return points, best_point, best_fit

    def _evaluate_fit(
        self, fit: LassoSolver, penalties: NDArray[np.float64], ratio: float, step: int, gene_penalty: float
    ) -> GridPoint:
        """Compute the deviance, degrees of freedom and BIC of `fit`.

        A selected group of m columns has 1 + (m - 1)·‖β‖/‖unpenalized β‖ df (Yuan and Lin 2006).
        """
        sample_count = self._sample_count
        norms = compute_group_norms(fit.beta, fit.starts)
        is_selected = (norms > 0) & (penalties[fit.groups] > 0)
        groups, norms = fit.groups[is_selected], norms[is_selected]
        if fit.binary:
            deviance, curvature = fit.deviance, fit.residuals @ fit.residuals / sample_count
        else:
            deviance, curvature = sample_count * (np.log(2 * np.pi * fit.deviance / sample_count) + 1), 1.0
        unpenalized_norms = norms + penalties[groups] / curvature
        df = len(groups) + float((self._design.group_sizes[groups] - 1) @ (norms / unpenalized_norms))
        pair_count = int(self._is_pair_group[groups].sum())
        bic = deviance + df * np.log(sample_count)
        return GridPoint(
            ratio,
            step,
            gene_penalty,
            ratio * gene_penalty,
            len(groups) - pair_count,
            pair_count,
            df,
            deviance,
            bic,
        )


def _find_duplicate_features(design: GroupedDesignMatrix, groups: NDArray[np.int64]) -> NDArray[np.intp]:
    """Label `groups` so that duplicate features, which overlapping genes produce, have equal labels.

    The first column of each group is compared by five fixed random projections, to three decimals.
    """
    sample_count = design.columns.shape[1]
    directions = np.random.default_rng(0).standard_normal((sample_count, 5), np.float32)
    directions /= np.float32(sample_count**0.5)
    fingerprints = np.rint(1000 * np.abs(design.columns @ directions)).astype(np.int32)[design.starts[groups]]
    return np.unique(fingerprints.view(f"V{fingerprints.strides[0]}"), return_inverse=True)[1].ravel()


def check_ols_dimensions(column_count: int, sample_count: int) -> None:
    """Raise `ConfigurationError` unless `column_count` is less than `sample_count`."""
    if column_count >= sample_count:
        raise ConfigurationError(
            f"`effect_weights=ols` needs fewer coefficients than samples, but has {column_count:,} for "
            f"{sample_count:,}. Use iterative or ridge."
        )
