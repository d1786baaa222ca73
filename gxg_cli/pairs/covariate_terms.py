"""Selection of the locus × covariate terms for the follow-up of a pair of variants or genes.

A term x·c is needed if the covariate c modifies the effect of locus x. If c merely contains the other locus
z, as a polygenic score does, x·c contains the pair's own term and would absorb a true interaction. The two
cases differ in x·e, where e is the residual of c given z: it has an effect only in the first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.errors import GxgError
from gxg_cli.pairs.additive_tags import compute_row_basis
from gxg_cli.stats.null_model import MIN_LOGISTIC_WEIGHT, fit_null_model

TERM_ALPHA = 0.05
MIN_PROXY_R2 = 0.1  # A covariate of which a locus explains more is a proxy for that locus.
MIN_RESIDUAL_FRACTION = 1e-3  # Of a term's sum of squares; with less, the model already spans the term.
RANK_TOLERANCE = 1e-8

type FloatArray = NDArray[Any]  # float32 or float64.


@dataclass(frozen=True)
class BaseModel:
    """The regression to which terms would be added. Under the mixed model its arrays are whitened."""

    design: FloatArray  # (columns, samples): the intercept, the covariates, and the pair's own terms.
    trait: FloatArray
    is_binary: bool
    sample_mask: NDArray[np.bool_]
    whiten_columns: Callable[[FloatArray], FloatArray]  # For (columns, samples).


class TermScoreTest:
    """F tests, or score tests for a binary trait, of subsets of `terms` (terms, samples) given `model`."""

    def __init__(self, model: BaseModel, terms: FloatArray, unit_squares: FloatArray) -> None:
        """`unit_squares` holds the sum of squares that MIN_RESIDUAL_FRACTION refers to, for each term."""
        design, terms, residuals = (
            rows.compress(model.sample_mask, axis=-1).astype(np.float64, copy=False)
            for rows in (model.design, terms, model.trait)
        )
        basis = compute_row_basis(design)
        projections = terms @ basis.T
        residual_squares = _compute_squares(terms) - _compute_squares(projections)
        self.is_testable = residual_squares > MIN_RESIDUAL_FRACTION * unit_squares
        if model.is_binary:
            residuals, root_weights = _compute_pearson_residuals(residuals, design)
            basis, terms = compute_row_basis(basis * root_weights), terms * root_weights
            projections = terms @ basis.T
        gram, residuals = terms @ terms.T - projections @ projections.T, _residualize_rows(residuals, basis)
        norms = np.sqrt(gram.diagonal().clip(1e-300))
        self._gram, self._scores = gram / np.outer(norms, norms), terms @ residuals / norms
        self._is_binary = model.is_binary
        explained, rank = self._compute_explained(self.is_testable)
        self._residual_df = max(len(residuals) - len(basis) - rank, 1)
        self._variance = max(float(residuals @ residuals) - explained, 1e-300) / self._residual_df

    def _compute_explained(self, mask: NDArray[np.bool_]) -> tuple[float, int]:
        """Return the sum of squares that the terms in `mask` explain, and their rank."""
        values, vectors = np.linalg.eigh(self._gram[np.ix_(mask, mask)])
        is_nonzero = values > RANK_TOLERANCE
        projections = self._scores[mask] @ vectors[:, is_nonzero]
        return float(np.sum(projections**2 / values[is_nonzero])), int(is_nonzero.sum())

    def compute_p_value(self, tested: NDArray[np.bool_], adjusted: NDArray[np.bool_] | None = None) -> float:
        """Return P for the terms in the mask `tested`, with those in the mask `adjusted` in the model."""
        adjusted = np.zeros_like(tested) if adjusted is None else adjusted
        full, reduced = self._compute_explained(tested | adjusted), self._compute_explained(adjusted)
        explained, df = max(full[0] - reduced[0], 0), full[1] - reduced[1]
        if df == 0:
            return 1.0
        if self._is_binary:
            return float(special.chdtrc(df, explained))
        return float(special.fdtrc(df, self._residual_df, explained / df / self._variance))


def _compute_squares(rows: FloatArray) -> FloatArray:
    return np.einsum("ij,ij->i", rows, rows)


def _residualize_rows(rows: FloatArray, basis: FloatArray) -> FloatArray:
    return rows - (rows @ basis.T) @ basis


def _center_rows(rows: FloatArray) -> FloatArray:
    return rows - rows.mean(axis=1, keepdims=True, dtype=np.float64)


def _center_called_values(rows: FloatArray, is_called: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return `rows` minus their means over the samples in `is_called`, and 0 for the other samples."""
    centered = np.subtract(rows, (rows @ (is_called / is_called.sum()))[:, None], order="C")
    centered *= is_called
    return centered


def _compute_pearson_residuals(trait: FloatArray, design: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the Pearson residuals and root weights of the logistic fit of `trait` on `design`."""
    centered = _center_rows(design)
    is_varying = _compute_squares(centered) > RANK_TOLERANCE * _compute_squares(design)
    try:
        fit = fit_null_model(trait, compute_row_basis(centered[is_varying]).T, binary=True)
    except GxgError:  # Complete separation: no residual is left for a term to explain.
        return np.zeros(len(trait)), np.ones(len(trait))
    root_weights = np.sqrt(fit.weights.clip(MIN_LOGISTIC_WEIGHT))
    return fit.residuals / root_weights, root_weights


def select_covariate_terms(
    model: BaseModel,
    covariates: FloatArray,
    loci: FloatArray,
    locus_predictors: Sequence[FloatArray],
    is_called: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    """Return a mask of the locus × covariate terms that the data support.

    No term is selected unless the terms reach TERM_ALPHA jointly, or one does after Bonferroni's correction.
    Otherwise all are, except each term of a proxy covariate that misses TERM_ALPHA given the others.

    Parameters
    ----------
    covariates : (covariates, samples)
    loci : (2, samples)
        The centered genotype or score of each locus.
    locus_predictors : two arrays (predictors, samples)
        For each locus, the functions of its genotypes that a covariate may contain.
    is_called : (samples,)
        The samples with genotypes at both loci.

    Returns
    -------
    (2 * covariates,)
        The terms of the first locus, then those of the second.
    """
    if not len(covariates) or not is_called.any():
        return np.zeros(2 * len(covariates), dtype=np.bool_)
    covariates = _center_called_values(covariates, is_called)
    terms = np.empty((2, *covariates.shape))
    for locus, predictors in enumerate(locus_predictors[::-1]):
        terms[locus] = _residualize_rows(
            covariates, compute_row_basis(_center_called_values(predictors, is_called))
        )
    residual_fractions = (np.vecdot(terms, terms) / _compute_squares(covariates).clip(1e-300)).ravel()
    terms *= loci[:, None]
    terms = model.whiten_columns(terms.reshape(-1, len(is_called)))

    test = TermScoreTest(model, terms, _compute_squares(terms) / residual_fractions.clip(1e-300))
    selected = test.is_testable & (residual_fractions > MIN_RESIDUAL_FRACTION)
    single_terms = np.eye(len(terms), dtype=np.bool_)
    single_p = min(map(test.compute_p_value, single_terms[selected]), default=1.0)
    if min(test.compute_p_value(selected), single_p * max(selected.sum(), 1)) >= TERM_ALPHA:
        return np.zeros_like(selected)
    for index in np.argsort(residual_fractions, kind="stable"):
        if selected[index] and 1 - residual_fractions[index] > MIN_PROXY_R2:
            term = single_terms[index]
            selected[index] = test.compute_p_value(term, selected & ~term) < TERM_ALPHA
    return selected
