"""Genomic inflation λ of the pair test, over the unlinked pairs of a fixed sample of variants.

Genotypes are mean-imputed, so a few matrix products give all score statistics. In variable names, x and z
are the variants of a pair, p is their product, and two letters denote an inner product.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.call_patterns import CallPatterns
from gxg_cli.background.eigendecomposition import iter_tiles
from gxg_cli.background.inflation import VALUES_PER_TASK, Inflation
from gxg_cli.background.markers import are_unlinked, sample_markers
from gxg_cli.background.score_test import ScoreTest
from gxg_cli.data.cohort import MISSING, GenotypeSource, VariantTable
from gxg_cli.data.genotype_values import GenotypeValues, read_genotype_values, standardize_genotypes
from gxg_cli.runtime.threads import map_on_threads

PAIR_MARKER_COUNT = 200  # 19,900 pairs.
MAX_UNLINKED_R2 = 0.2
# Covariates explain little of a product's variance, but each costs a matrix product. So that fraction is
# estimated from a subset of the samples, and from random combinations of the covariates, beyond these counts.
PROJECTION_SAMPLE_COUNT = 4096
PROJECTION_COLUMN_COUNT = 32


class _Markers(NamedTuple):
    """Sampled variants, with `values` of shape (marker_count, sample_count)."""

    variants: VariantTable
    indices: NDArray[np.intp]
    values: GenotypeValues
    is_complete: bool

    def sum_over_samples(
        self,
        compute_sums: Callable[[NDArray[np.float32], slice], list[NDArray[np.float32]]],
        thread_count: int,
        stride: int = 1,
    ) -> list[NDArray[np.float64]]:
        """Add up `compute_sums(standardized_values, samples)` over tiles of every `stride`-th sample."""

        def compute_tile_sums(tile: slice) -> list[NDArray[np.float32]]:
            samples = slice(tile.start, tile.stop, stride)
            standardized = standardize_genotypes(self.values[:, samples], self.variants, self.indices)
            return compute_sums(standardized, samples)

        tiles = iter_tiles(self.values.shape[1], stride * (VALUES_PER_TASK // PAIR_MARKER_COUNT))
        results = map_on_threads(compute_tile_sums, tiles, thread_count)
        totals = [sums.astype(np.float64) for sums in next(results)]
        for tile_sums in results:
            totals = [total + sums for total, sums in zip(totals, tile_sums, strict=True)]
        return totals


class _PairDesign(NamedTuple):
    """The testable pairs, as indices `x` and `z` of markers, and the regression of p on their markers."""

    x: NDArray[np.intp]
    z: NDArray[np.intp]
    x_coefficients: NDArray[np.float64]
    z_coefficients: NDArray[np.float64]
    information: NDArray[np.float64]
    mean_ld_score: float


def estimate_pair_inflation(
    test: ScoreTest,
    variants: VariantTable,
    genotypes: GenotypeSource,
    thread_count: int,
    scale: float = 1.0,
    call_patterns: CallPatterns | None = None,
    cache: GenotypeCache = NO_CACHE,
) -> Inflation:
    """Return λ of the product x·z, adjusted for x, z and the covariates, with χ² multiplied by `scale`.

    The statistics of two pairs correlate as the product of their variants' correlations. With ℓ the mean LD
    score of the markers, the effective number of tests is therefore the pair count divided by ℓ².
    """
    markers = cache.get_or_compute(genotypes, "pair markers", lambda: _read_markers(variants, genotypes))
    if len(markers.indices) < 2:
        return Inflation.from_statistics(np.empty(0))
    design = test.get_or_compute(
        cache, genotypes, "pair design", lambda: _build_pair_design(test, markers, thread_count)
    )

    def compute_score_sums(values: NDArray[np.float32], samples: slice) -> list[NDArray[np.float32]]:
        scores = test.scores[samples]
        sums = [values @ scores, (values * scores) @ values.T]
        if not markers.is_complete:
            mask = (markers.values[:, samples] != MISSING).astype(np.float32)
            sums += [(mask * terms) @ mask.T for terms in (scores**2, test.weights[samples])]
        return sums

    marker_scores, product_scores, *called_sums = markers.sum_over_samples(compute_score_sums, thread_count)
    x, z, information = design.x, design.z, design.information
    scores = product_scores[x, z] - design.x_coefficients * marker_scores[x]
    scores -= design.z_coefficients * marker_scores[z]
    if called_sums:
        information = information * test.compute_dispersion(*(sums[x, z] for sums in called_sums))
    if call_patterns is not None:
        masks = np.packbits(markers.values != MISSING, axis=1)
        scales = np.array([call_patterns.compute_relative_scales(mask & masks) for mask in masks])
        information = information / scales[x, z]
    return Inflation.from_statistics(scale * scores**2 / information, redundancy=design.mean_ld_score**2)


def _read_markers(variants: VariantTable, genotypes: GenotypeSource) -> _Markers:
    indices = np.sort(sample_markers(variants, PAIR_MARKER_COUNT))
    values = read_genotype_values(genotypes, indices)
    return _Markers(variants, indices, values, not (values == MISSING).any())


def _build_covariate_sketch(column_count: int) -> NDArray[np.float32]:
    """Return S with at most PROJECTION_COLUMN_COUNT columns and E[SSᵀ] = I, which keeps the intercept."""
    sketch = np.eye(column_count, min(column_count, PROJECTION_COLUMN_COUNT), dtype=np.float32)
    if column_count > PROJECTION_COLUMN_COUNT:
        signs = np.random.default_rng(0).choice([-1, 1], sketch[1:, 1:].shape)
        sketch[1:, 1:] = signs / np.sqrt(signs.shape[1])
    return sketch


def _build_pair_design(test: ScoreTest, markers: _Markers, thread_count: int) -> _PairDesign:
    sample_count, column_count = test.covariates.shape
    sketch = _build_covariate_sketch(column_count)

    def compute_moments(values: NDArray[np.float32], samples: slice) -> list[NDArray[np.float32]]:
        weighted = values * test.weights[samples]
        squares = weighted * values
        projections = (values @ test.covariates[samples]).T
        return [weighted @ values.T, squares @ values.T, squares @ (values * values).T, projections]

    def project_products(values: NDArray[np.float32], samples: slice) -> list[NDArray[np.float32]]:
        return [
            np.stack([(values * covariate) @ values.T for covariate in (test.covariates[samples] @ sketch).T])
        ]

    xz, xp, pp, marker_projections = markers.sum_over_samples(compute_moments, thread_count)
    stride = max(1, sample_count // PROJECTION_SAMPLE_COUNT)
    product_projections = stride * markers.sum_over_samples(project_products, thread_count, stride)[0]
    sampling_variance = (stride - 1) * column_count / sample_count * pp

    r2 = xz**2 / np.outer(xz.diagonal(), xz.diagonal())
    is_unlinked = r2 < MAX_UNLINKED_R2
    is_distant = are_unlinked(markers.variants, markers.indices[:, None], markers.indices)
    if is_distant.any():  # Otherwise the genome is tiny or its positions are placeholders: use r² only.
        is_unlinked &= is_distant
    x, z = np.nonzero(np.triu(is_unlinked))

    # Project out the covariates, then x, then the residual of z.
    xz = xz - marker_projections.T @ marker_projections
    xp = xp - np.einsum("cx,cxz->xz", sketch.T @ marker_projections, product_projections)
    pp = pp - np.einsum("cxz,cxz->xz", product_projections, product_projections) + sampling_variance
    xx = np.maximum(xz[x, x], test.min_information)
    zz = np.maximum(xz[z, z] - xz[x, z] ** 2 / xx, test.min_information)
    z_coefficients = (xp[z, x] - xz[x, z] * xp[x, z] / xx) / zz
    x_coefficients = (xp[x, z] - xz[x, z] * z_coefficients) / xx
    information = pp[x, z] - xp[x, z] ** 2 / xx - z_coefficients**2 * zz
    is_testable = information > test.min_information
    return _PairDesign(
        x[is_testable],
        z[is_testable],
        x_coefficients[is_testable],
        z_coefficients[is_testable],
        information[is_testable],
        mean_ld_score=r2[~is_unlinked].sum() / len(markers.indices),
    )
