"""Regression of the trait on the covariates alone, fitted once and shared by all tests."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.errors import GxgError
from gxg_cli.stats.gram_schmidt import orthonormalize_rows

MAX_NEWTON_ITERATIONS = 100
MIN_LOGISTIC_WEIGHT = 1e-10  # μ(1 - μ) tends to 0 in a covariate level that has only cases or only controls.


@dataclass(frozen=True)
class NullModel:
    """A fitted regression without genetic terms. Every array has one row per sample.

    Attributes
    ----------
    trait
        The response of the tests: the trait or its polygenic residual.
    binary
        True for a logistic model, False for a linear model.
    basis
        Orthonormal basis of the intercept (column 0) and the covariates, shape
        (sample_count, 1 + covariate_count).
    linear_predictor
        Fitted values, on the log-odds scale if `binary`.
    residuals
        Trait minus fitted mean μ.
    weights
        μ(1 - μ) if `binary`, otherwise 1.
    """

    trait: NDArray[np.float64]
    binary: bool
    basis: NDArray[np.float64]
    linear_predictor: NDArray[np.float64]
    residuals: NDArray[np.float64]
    weights: NDArray[np.float64]


def compute_orthonormal_basis(covariates: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return an orthonormal basis of the intercept and `covariates`, whose column 0 is a positive constant.

    `covariates` has full rank and shape (sample_count, covariate_count); the result has one more column.
    """
    rows = np.vstack([np.ones(len(covariates)), (covariates - covariates.mean(axis=0)).T])
    return np.ascontiguousarray(orthonormalize_rows(rows)[0].T)


def compute_weighted_basis(null_model: NullModel) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return positive weights W, and a basis B of the span of `null_model.basis` with BᵀWB = I.

    Column 0 of B is constant.
    """
    if not null_model.binary:
        return null_model.weights, null_model.basis
    weights = np.maximum(null_model.weights, MIN_LOGISTIC_WEIGHT)
    weighted_rows = orthonormalize_rows(null_model.basis.T * np.sqrt(weights))[0]
    return weights, np.ascontiguousarray((weighted_rows / np.sqrt(weights)).T)


def fit_null_model(trait: NDArray[np.float64], covariates: NDArray[np.float64], binary: bool) -> NullModel:
    """Regress `trait` on an intercept and full-rank `covariates` of shape (sample_count, covariate_count).

    The regression is logistic if `binary`, and then raises `GxgError` on complete separation.
    """
    basis = compute_orthonormal_basis(covariates)
    if not binary:
        centered_trait = trait - trait.mean()
        residuals = centered_trait - basis @ (basis.T @ centered_trait)
        return NullModel(trait, False, basis, trait - residuals, residuals, np.ones(len(trait)))
    predictor = _fit_logistic_predictor(trait, basis)
    mean = special.expit(predictor)
    return NullModel(trait, True, basis, predictor, trait - mean, mean * (1 - mean))


def _fit_logistic_predictor(trait: NDArray[np.float64], basis: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the maximum-likelihood log odds, by Newton's method with step halving."""

    def compute_deviance(predictor: NDArray[np.float64]) -> float:
        return 2 * float(np.logaddexp(0, (1 - 2 * trait) * predictor).sum())

    predictor = np.full(len(trait), special.logit(trait.mean()))
    for _ in range(MAX_NEWTON_ITERATIONS):
        mean = special.expit(predictor)
        score = basis.T @ (trait - mean)
        coefficient_step = np.linalg.lstsq((basis.T * (mean * (1 - mean))) @ basis, score)[0]
        predictor_step, previous_deviance = basis @ coefficient_step, compute_deviance(predictor)
        while compute_deviance(predictor + predictor_step) > previous_deviance + 1e-8:
            predictor_step /= 2
        predictor = predictor + predictor_step
        if score @ coefficient_step < 1e-12:
            break
    if compute_deviance(predictor) < 1e-3:
        raise GxgError(
            "The covariates separate cases from controls completely, so the logistic model has no finite "
            "estimate. Remove the covariates that determine the trait."
        )
    return predictor
