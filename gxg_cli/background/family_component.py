"""A second variance component, for non-additive covariance between close relatives.

Litter, household, dominance and polygenic epistasis make siblings covary more than K predicts. Products of
variants covary between samples as the elementwise square K∘K, so this excess inflates pair tests under the
additive model, and K∘K as a second component removes the inflation.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.eigendecomposition import decompose_matrix
from gxg_cli.background.reml import PolygenicFit, fit_polygenic_model

PROBE_COUNT = 64
MIN_FAMILY_Z_SCORE = 2.0


def fit_family_component(
    additive_fit: PolygenicFit, trait: NDArray[np.float64], basis: NDArray[np.float64]
) -> PolygenicFit:
    """Return the fit of the best mixture of K and K∘K, or `additive_fit` if K∘K is not significant."""
    relationships = additive_fit.covariance.relationships.build_matrix()
    squared = np.square(relationships)
    (noise, genetic, family), family_error = _estimate_variance_components(
        additive_fit, relationships.dot, squared.dot
    )
    family += min(noise, 0.0)  # K∘K is near the identity, so its estimate can exceed the noise variance.
    if not family > MIN_FAMILY_Z_SCORE * family_error:
        return additive_fit
    if not _is_significant_given_call_counts(additive_fit, relationships, squared):
        return additive_fit
    relationships *= np.float32(max(genetic, 0.0) / family)
    relationships += squared
    del squared
    mixture_fit = fit_polygenic_model(trait, basis, decompose_matrix(relationships))
    return mixture_fit if mixture_fit.deviance < additive_fit.deviance else additive_fit


def _is_significant_given_call_counts(
    fit: PolygenicFit, relationships: NDArray[np.float32], squared: NDArray[np.float32]
) -> bool:
    """Return whether K∘K stays significant when its off-diagonal row sums are a component of rank 1.

    Between unrelated samples K² is sampling noise, which is larger where fewer variants are called. If the
    trait decides which samples are typed, K∘K predicts the trait through that alone.
    """
    row_sums = squared.sum(axis=1) - squared.diagonal()
    axis = (row_sums - row_sums.mean())[:, None]
    axis /= max(float(np.linalg.norm(axis)), float(np.finfo(np.float32).tiny))
    components, family_error = _estimate_variance_components(
        fit, relationships.dot, lambda columns: axis @ (axis.T @ columns), squared.dot
    )
    return bool(components[-1] > MIN_FAMILY_Z_SCORE * family_error)


def _estimate_variance_components(
    fit: PolygenicFit, *products: Callable[[NDArray[np.float32]], NDArray[np.float32]]
) -> tuple[NDArray[np.float64], float]:
    """Return the variance components of I and of the matrices Kᵢ, and the null standard error of the last.

    Each of `products` multiplies columns by one Kᵢ.
    This is MINQUE, one scoring step of REML from `fit`: with r = Py, E[rᵀKᵢr] = Σⱼ tr(PKᵢPKⱼ)·σⱼ².
    The traces are means of (KᵢPz)ᵀ(PKⱼz) over random sign vectors z.
    """

    def multiply_by_each(columns: NDArray[np.floating]) -> NDArray[np.float32]:
        columns = columns.astype(np.float32)
        return np.stack([columns, *(multiply(columns) for multiply in products)])

    residuals = fit.residuals / np.sqrt(fit.variance)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), size=(len(residuals), PROBE_COUNT))
    left = multiply_by_each(fit.apply_precision(signs))
    right = np.stack([fit.apply_precision(columns) for columns in multiply_by_each(signs)])
    inverse = np.linalg.pinv(np.einsum("inp,jnp->ij", left, right) / PROBE_COUNT, rtol=1e-6)
    return inverse @ (multiply_by_each(residuals) @ residuals), float(np.sqrt(2 * abs(inverse[-1, -1])))
