"""Penalty weights of the lasso terms, and the initial estimates for the effect weights."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.gene_pairs.terms import ModelTerms
from gxg_cli.stats.lasso import LassoSolver

ZERO_ESTIMATE_SUBSTITUTE = 1e-3
MAX_RIDGE_ITERATION_COUNT = 200
RIDGE_TOLERANCE = 1e-4
SAMPLE_BATCH_SIZE = 2048


def compute_size_weights(terms: ModelTerms) -> NDArray[np.float64]:
    """Return weights linear in term size, from 1 to 2, scaled separately for genes and for pairs."""
    weights = np.ones(len(terms))
    for mask in (terms.is_pair, ~terms.is_pair):
        excess_sizes = terms.term_sizes[mask] - terms.term_sizes[mask].min()
        weights[mask] += excess_sizes / max(int(excess_sizes.max()), 1)
    return weights


def compute_pathway_weights(support: NDArray[np.int64], pathway_count: int) -> NDArray[np.float64]:
    """Return the weights of gene pairs, linear in their pathway `support`: from 1 (none) to 1/2 (all)."""
    return 1 - support / (2 * max(pathway_count, 1))


def compute_effect_weights(estimates: NDArray[np.float64], is_pair: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the adaptive lasso weights, 1 / |estimate|.

    A zero estimate is replaced by `ZERO_ESTIMATE_SUBSTITUTE` or, if it is smaller, by the smallest nonzero
    magnitude among the terms of the same type (genes or pairs).
    """
    magnitudes = np.abs(estimates)
    for mask in (is_pair, ~is_pair):
        magnitudes[mask & (magnitudes == 0)] = magnitudes[mask & (magnitudes > 0)].min(
            initial=ZERO_ESTIMATE_SUBSTITUTE
        )
    return 1 / magnitudes


def _compute_sample_weights(null_fit: LassoSolver) -> NDArray[np.float64]:
    """Return the IRLS weights of `null_fit`: μ(1 - μ) for a binary trait, otherwise 1."""
    absolute_residuals = np.abs(null_fit.residuals)
    return (
        np.maximum(absolute_residuals * (1 - absolute_residuals), 1e-6)
        if null_fit.binary
        else np.ones(len(absolute_residuals))
    )


def fit_ridge(null_fit: LassoSolver) -> NDArray[np.float64]:
    """Fit ridge regression to the residuals of `null_fit`, by preconditioned conjugate gradients.

    Return one coefficient per design column; for a binary trait, those of the first Newton step. The penalty
    corresponds to a prior under which the features together explain half of the variance. Covariates are not
    penalized.
    """
    from scipy.sparse.linalg import LinearOperator, cg  # Slow to import.

    columns = null_fit.design.columns
    weights = _compute_sample_weights(null_fit)
    penalties = np.full(len(columns), (len(columns) - len(null_fit.columns)) * weights.mean())
    penalties[null_fit.columns] = 0
    # Precondition symmetrically, so that RIDGE_TOLERANCE applies to the preconditioned residual.
    scale = 1 / np.sqrt(penalties + weights.sum())

    def multiply_hessian(scaled_coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
        coefficients = scale * scaled_coefficients
        fitted = weights * (coefficients.astype(np.float32) @ columns)
        return scale * (columns @ fitted.astype(np.float32) + penalties * coefficients)

    hessian = LinearOperator((len(columns), len(columns)), multiply_hessian, dtype=np.float64)
    score = scale * (columns @ null_fit.residuals.astype(np.float32))
    return scale * cg(hessian, score, rtol=RIDGE_TOLERANCE, maxiter=MAX_RIDGE_ITERATION_COUNT)[0]


def fit_least_squares(null_fit: LassoSolver) -> NDArray[np.float64]:
    """Fit weighted least squares to the residuals of `null_fit`; return a coefficient per design column."""
    columns, weights = null_fit.design.columns, _compute_sample_weights(null_fit)
    gram, score = np.zeros((len(columns), len(columns))), np.zeros(len(columns))
    for start in range(0, len(weights), SAMPLE_BATCH_SIZE):
        batch = slice(start, start + SAMPLE_BATCH_SIZE)
        block = columns[:, batch].astype(np.float64)
        gram += (block * weights[batch]) @ block.T
        score += block @ null_fit.residuals[batch]
    # A tiny ridge penalty divides an effect equally among duplicate features.
    gram.flat[:: len(gram) + 1] *= 1 + 1e-9
    return np.linalg.solve(gram, score)
