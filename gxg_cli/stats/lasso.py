"""An active-set solver for the linear and logistic group lasso; the lasso has groups of one column.

It minimizes  loss(β)/n + Σ_g penalty_g·‖β_g‖,  where the loss is half the residual sum of squares or the
negative log-likelihood. A group with penalty 0, such as the intercept, is unpenalized.

Proximal Newton steps fit a small working set of groups. Every other group must then satisfy the KKT
condition ‖X_gᵀr‖/n ≤ penalty_g at the residuals r. A pass over all columns is the most expensive step, so
the scores of the last pass, at r₀, are cached: the bound ‖X_gᵀr‖ ≤ ‖X_gᵀr₀‖ + ‖X_g‖·‖r - r₀‖ verifies most
groups without reading their columns.
"""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.stats import lasso_kernels as kernels

KKT_TOLERANCE = 1e-6  # For columns and a trait with variances near 1.
MAX_NEWTON_ITERATIONS = 100
GROUP_BATCH_SIZE = 40
SAMPLE_BATCH_SIZE = 4096


@dataclass(frozen=True)
class GroupedDesignMatrix:
    """A design matrix whose columns are partitioned into consecutive groups.

    Attributes
    ----------
    columns
        C-contiguous, shape (column_count, sample_count).
    starts
        Shape (group_count + 1,); group g is `columns[starts[g] : starts[g + 1]]`.
    """

    columns: NDArray[np.float32]
    starts: NDArray[np.intp]

    @cached_property
    def group_sizes(self) -> NDArray[np.intp]:
        """Number of columns in each group."""
        return np.diff(self.starts)

    @cached_property
    def spectral_norm_bounds(self) -> NDArray[np.float64]:
        """Upper bound of ‖X_gᵀu‖/n over unit vectors u, for each group g."""
        squared_norms = np.einsum("ij,ij->i", self.columns, self.columns)[self.starts[:-1]].astype(np.float64)
        for group in np.flatnonzero(self.group_sizes > 1):
            block = self.columns[self.starts[group] : self.starts[group + 1]]
            squared_norms[group] = np.abs(block @ block.T).sum(axis=1).max()
        return np.sqrt(squared_norms) * (1.001 / self.columns.shape[1])

    def get_column_indices(
        self, group_indices: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the column indices of `group_indices`, and the group boundaries within that array."""
        if len(self.group_sizes) == len(self.columns):
            return group_indices, np.arange(len(group_indices) + 1)
        sizes = self.group_sizes[group_indices]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        return np.repeat(self.starts[group_indices] - starts[:-1], sizes) + np.arange(starts[-1]), starts


def compute_group_norms(values: NDArray[np.float64], starts: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return the Euclidean norm of `values[starts[g] : starts[g + 1]]` for each group g."""
    if len(values) == len(starts) - 1:
        return np.abs(values)
    return np.sqrt(np.add.reduceat(np.square(values), starts[:-1]))


class LassoSolver:
    """A warm-started solver. Its initial state is the fit of the unpenalized groups alone.

    Parameters
    ----------
    design
        The predictors.
    trait
        The response, shape (sample_count,).
    binary
        Fit a logistic model if True, otherwise a linear model.
    is_unpenalized
        Mask of the groups whose penalty is always 0.

    Attributes
    ----------
    groups, columns
        Indices in `design` of the groups and the columns of the working set.
    starts, beta
        Group boundaries and coefficients of the working set's columns.
    residuals, deviance
        Trait minus fitted mean; residual sum of squares, or -2 log-likelihood if `binary`.
    score_norms
        ‖X_gᵀr₀‖/n for every group, as of the last pass over all columns.
    """

    def __init__(
        self,
        design: GroupedDesignMatrix,
        trait: NDArray[np.float64],
        binary: bool,
        is_unpenalized: NDArray[np.bool],
    ) -> None:
        self.design, self.trait, self.binary = design, trait, binary
        self.groups = self._unpenalized_groups = np.flatnonzero(is_unpenalized)
        self.columns, self.starts = design.get_column_indices(self.groups)
        self.beta = np.zeros(len(self.columns))
        self._hessian: NDArray[np.float64] | None = None
        self._update_residuals()
        self._fit_working_set(np.zeros(len(self.groups)))
        self._update_score_norms()

    def copy(self) -> LassoSolver:
        """Return an independent solver. A shallow copy suffices, because no array is modified in place."""
        return copy.copy(self)

    def get_coefficients(self) -> NDArray[np.float64]:
        """Return the coefficients of all columns of `design`."""
        coefficients = np.zeros(len(self.design.columns))
        coefficients[self.columns] = self.beta
        return coefficients

    def fit_coefficients(self, penalties: NDArray[np.float64], max_group_count: float = np.inf) -> bool:
        """Fit with one penalty per group, and return True.

        Stop early and return False if more than `max_group_count` penalized groups are nonzero while other
        groups still violate the KKT conditions.
        """
        while True:
            self._fit_working_set(penalties[self.groups])
            violating_groups = self._find_violating_groups(penalties)
            if not len(violating_groups):
                return True
            is_active = (compute_group_norms(self.beta, self.starts) > 0) | (penalties[self.groups] == 0)
            if is_active.sum() - len(self._unpenalized_groups) > max_group_count:
                return False
            # Remove zero-coefficient groups only when there are at least 3 * GROUP_BATCH_SIZE, to prevent
            # cycling.
            keep_inactive = is_active.sum() + 3 * GROUP_BATCH_SIZE > len(is_active)
            self._update_working_set(is_active | keep_inactive, violating_groups)

    def _update_working_set(self, keep_mask: NDArray[np.bool], new_groups: NDArray[np.intp]) -> None:
        kept_beta = self.beta[np.repeat(keep_mask, np.diff(self.starts))]
        self.groups = np.concatenate([self.groups[keep_mask], new_groups])
        self.columns, self.starts = self.design.get_column_indices(self.groups)
        self.beta = np.concatenate([kept_beta, np.zeros(len(self.columns) - len(kept_beta))])
        self._hessian = None
        self._score = self._compute_scores(self.columns)

    def _update_residuals(self) -> None:
        """Recompute `residuals`, `deviance` and the scores of the working set from `beta`."""
        predictor = kernels.compute_linear_combination(self.design.columns, self.columns, self.beta)
        if self.binary:
            self.residuals = self.trait - special.expit(predictor)
            self.deviance = -2 * float(np.log(np.maximum(1 - np.abs(self.residuals), 1e-300)).sum())
        else:
            self.residuals = self.trait - predictor
            self.deviance = float(self.residuals @ self.residuals)
        self._score = self._compute_scores(self.columns)

    def _compute_scores(self, column_indices: NDArray[np.intp]) -> NDArray[np.float64]:
        products = kernels.compute_inner_products(self.design.columns, column_indices, self.residuals)
        return products / len(self.trait)

    def _compute_hessian(self) -> NDArray[np.float64]:
        sample_count = len(self.trait)
        hessian = np.zeros((len(self.columns), len(self.columns)))
        for start in range(0, sample_count, SAMPLE_BATCH_SIZE):
            batch = slice(start, start + SAMPLE_BATCH_SIZE)
            block = self.design.columns[self.columns, batch]
            if self.binary:
                absolute_residuals = np.abs(self.residuals[batch])
                weights = np.maximum(absolute_residuals * (1 - absolute_residuals), 1e-6)  # μ(1 - μ)
                block *= np.sqrt(weights, dtype=np.float32)
            hessian += block @ block.T
        # The ridge compensates for float32 rounding. It shortens the steps but does not change the optimum.
        hessian.flat[:: len(hessian) + 1] *= 1 + 1e-6
        return hessian / sample_count

    def _compute_objective(self, penalties: NDArray[np.float64]) -> float:
        return self.deviance / (2 * len(self.trait)) + float(
            penalties @ compute_group_norms(self.beta, self.starts)
        )

    def _fit_working_set(self, penalties: NDArray[np.float64]) -> None:
        """Take Newton steps, reusing the Hessian while each step reduces the KKT violation tenfold."""
        previous_violation = np.inf
        for _ in range(MAX_NEWTON_ITERATIONS):
            violation = kernels.compute_kkt_violation(self._score, self.beta, self.starts, penalties)
            if violation <= KKT_TOLERANCE:
                return
            if self._hessian is None or (self.binary and violation > previous_violation / 10):
                self._hessian = self._compute_hessian()
            previous_violation, previous_beta = violation, self.beta
            previous_objective = self._compute_objective(penalties) if self.binary else np.inf
            self.beta = previous_beta.copy()
            tolerance = max(KKT_TOLERANCE / 2, violation / 100 * self.binary)
            kernels.run_coordinate_descent(
                self._hessian, self._score.copy(), self.beta, self.starts, penalties, tolerance
            )
            self._update_residuals()
            while self.binary and self._compute_objective(penalties) > previous_objective + 1e-12:
                self.beta = (previous_beta + self.beta) / 2
                self._update_residuals()

    def _update_score_norms(self) -> None:
        scores = self.design.columns @ (self.residuals / len(self.trait)).astype(np.float32)
        self.score_norms = compute_group_norms(scores.astype(np.float64), self.design.starts)
        self._score_norm_residuals = self.residuals

    def _find_violating_groups(self, penalties: NDArray[np.float64]) -> NDArray[np.intp]:
        """Return up to `GROUP_BATCH_SIZE` groups outside the working set that violate the KKT conditions.

        The groups are sorted by the ratio of score norm to penalty, largest first.
        """
        residual_change = self.residuals - self._score_norm_residuals
        max_norm_changes = self.design.spectral_norm_bounds * np.sqrt(residual_change @ residual_change)
        is_candidate = self.score_norms + max_norm_changes > penalties
        is_candidate[self.groups] = False
        candidates = np.flatnonzero(is_candidate)
        if not len(candidates):
            return candidates
        if 4 * self.design.group_sizes[candidates].sum() > len(self.design.columns):
            self._update_score_norms()
            norms = self.score_norms[candidates]
        else:
            column_indices, starts = self.design.get_column_indices(candidates)
            norms = compute_group_norms(self._compute_scores(column_indices), starts)
        is_violating = norms > penalties[candidates] + KKT_TOLERANCE
        violating_groups = candidates[is_violating]
        order = np.argsort(penalties[violating_groups] / norms[is_violating], kind="stable")
        return violating_groups[order[:GROUP_BATCH_SIZE]]
