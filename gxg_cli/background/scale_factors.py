"""Scale factors that make a least-squares scan of the polygenic residual approximate GLS.

For a tested column w, the scan assumes that wᵀr has variance s²·wᵀw, where s² is the variance of r = Py.
Its true variance is σ²·wᵀPw. With r rescaled by c = σ²/s², GLS differs from the scan only in having c·wᵀPw
for wᵀw, in both the effect and χ². Their ratio varies little between products of variants, so its sample
mean serves for all pairs with similar called samples (see call_patterns.py). It varies widely between
single variants.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.call_patterns import CallPatterns, average_over_called, fit_call_patterns
from gxg_cli.background.eigendecomposition import iter_tiles
from gxg_cli.background.markers import are_unlinked, read_standardized_markers, sample_markers
from gxg_cli.background.reml import PolygenicFit
from gxg_cli.background.score_test import MIN_RESIDUAL_FRACTION
from gxg_cli.data.cohort import GenotypeSource, VariantTable
from gxg_cli.runtime.threads import map_on_threads
from gxg_cli.stats.null_model import NullModel, fit_null_model

SAMPLED_PAIR_COUNT = 256
SAMPLED_VARIANT_COUNT = 128
VARIANT_BATCH_SIZE = 64
DIAGONAL_PROBE_COUNT = 64
MIN_RELATIVE_DIAGONAL = 0.01


def fit_residual_model(fit: PolygenicFit, covariates: NDArray[np.float64]) -> tuple[NullModel, float]:
    """Return the null model whose trait is c·r, and c."""
    residual_df = len(covariates) - covariates.shape[1] - 1
    rescaling = fit.variance * residual_df / float(fit.residuals @ fit.residuals)
    return fit_null_model(rescaling * fit.residuals, covariates, binary=False), rescaling


def estimate_precision_diagonal(fit: PolygenicFit) -> NDArray[np.float32]:
    """Return the diagonal of P (samples,) scaled to mean 1, by Hutchinson's estimator."""
    shape = len(fit.residuals), DIAGONAL_PROBE_COUNT
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), size=shape)
    diagonal = (signs * fit.apply_precision(signs)).mean(axis=1)
    diagonal = np.maximum(diagonal, MIN_RELATIVE_DIAGONAL * diagonal.mean())
    return (diagonal / diagonal.mean()).astype(np.float32)


def estimate_pair_scales(
    fit: PolygenicFit,
    rescaling: float,
    basis: NDArray[np.float64],
    variants: VariantTable,
    genotypes: GenotypeSource,
    thread_count: int,
) -> CallPatterns:
    """Return the variance ratios of x·z beside x and z, from unlinked pairs, or from any if those are few.

    `rescaling` is c, and `basis` (samples, 1 + k) spans the covariates.
    """
    diagonal = estimate_precision_diagonal(fit)
    markers = sample_markers(variants, 2 * SAMPLED_PAIR_COUNT)
    pairs = np.random.default_rng(0).choice(markers, (2, SAMPLED_PAIR_COUNT if len(markers) else 0))
    pairs = pairs[:, pairs[0] != pairs[1]]
    unlinked_pairs = pairs[:, are_unlinked(variants, *pairs)]
    if unlinked_pairs.shape[1] >= VARIANT_BATCH_SIZE:
        pairs = unlinked_pairs

    def compute_batch_ratios(batch: slice) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
        (x, is_x_called), (z, is_z_called) = (
            read_standardized_markers(variants, genotypes, side) for side in pairs[:, batch]
        )
        is_called = is_x_called & is_z_called
        x, z, product = (center_on_called(rows, is_called) for rows in (x, z, x * z))
        first = _orthonormalize_rows(x, basis)
        precisions = fit.compute_information(
            _orthonormalize_rows(product, basis, first, _orthonormalize_rows(z, basis, first))[None]
        )[0, 0]
        is_called, precisions = is_called[precisions > 0], precisions[precisions > 0]
        ratios = rescaling * precisions / average_over_called(diagonal, is_called)
        return np.packbits(is_called, axis=1), ratios

    empty = np.packbits(np.empty((0, len(basis)), dtype=bool), axis=1), np.empty(0)
    results = map_on_threads(
        compute_batch_ratios, iter_tiles(pairs.shape[1], VARIANT_BATCH_SIZE), thread_count
    )
    called_masks, ratios = map(np.concatenate, zip(empty, *results, strict=True))
    return fit_call_patterns(called_masks, ratios, diagonal)


def estimate_variant_precisions(
    fit: PolygenicFit,
    diagonal: NDArray[np.float32],
    basis: NDArray[np.float64],
    variants: VariantTable,
    genotypes: GenotypeSource,
    thread_count: int,
) -> NDArray[np.float64]:
    """Return the mean wᵀPw / (δ·wᵀw) of a SNP's additive column, and of its dominance column.

    δ is the mean of `diagonal` over the SNP's called samples.
    """
    markers = sample_markers(variants, SAMPLED_VARIANT_COUNT)

    def compute_batch_precisions(batch: slice) -> NDArray[np.float64]:
        x, is_called = read_standardized_markers(variants, genotypes, markers[batch])
        additive = _orthonormalize_rows(x, basis)
        dominance = _orthonormalize_rows(center_on_called(x * x, is_called), basis, additive)
        precisions = fit.compute_information(np.stack([additive, dominance])).diagonal()
        return precisions / average_over_called(diagonal, is_called)[:, None]

    results = map_on_threads(
        compute_batch_precisions, iter_tiles(len(markers), VARIANT_BATCH_SIZE), thread_count
    )
    return np.array([_average_precisions(column) for column in np.vstack([np.empty((0, 2)), *results]).T])


def center_on_called(rows: NDArray[np.float32], is_called: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Return `rows` with mean 0 where `is_called`, and 0 elsewhere."""
    return (rows - average_over_called(rows, is_called).astype(np.float32)[:, None]) * is_called


def _orthonormalize_rows(
    rows: NDArray[np.float32], basis: NDArray[np.floating], *others: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Project `basis` and the same row of `others` out of each row, and scale it to norm 1, or else 0."""
    basis = basis.astype(np.float32)
    rows = rows - (rows @ basis) @ basis.T
    for other in others:
        rows -= other * (other * rows).sum(axis=1, keepdims=True)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    norms[norms**2 <= MIN_RESIDUAL_FRACTION * len(basis)] = np.inf
    rows /= norms
    return rows


def _average_precisions(precisions: NDArray[np.float64]) -> float:
    """Return the mean of the positive `precisions`, or the conservative value 1 if there are none."""
    return float(precisions[precisions > 0].mean()) if precisions.any() else 1.0
