"""Genomic inflation λ, the median χ² over its null value, and its estimate for single variants.

The statistics are score tests with mean-imputed genotypes. Each uses the residual variance of its called
samples. Time is linear in the sample count.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.eigendecomposition import iter_tiles
from gxg_cli.background.markers import read_standardized_markers, sample_markers
from gxg_cli.background.score_test import ScoreTest
from gxg_cli.data.cohort import UNPLACED, GenotypeSource, VariantTable
from gxg_cli.runtime.threads import map_on_threads

VARIANT_MARKER_COUNT = 2048
MIN_TEST_COUNT = 20
VALUES_PER_TASK = 1 << 19

MEDIAN_CHI2 = 0.45494
LAMBDA_STANDARD_DEVIATION = 2.333  # Of λ, multiplied by the square root of the effective test count.
LAMBDA_FIT_THRESHOLD = 1.1
NULL_BOUND_Z_SCORE = 3.0


@dataclass(frozen=True)
class Inflation:
    """An estimate of λ."""

    value: float  # NaN with fewer than MIN_TEST_COUNT tests.
    null_upper_bound: float  # NULL_BOUND_Z_SCORE standard errors above 1.

    @classmethod
    def from_statistics(cls, statistics: NDArray[np.floating], redundancy: float = 1.0) -> Inflation:
        """Return λ of χ²₁ `statistics`, of which every `redundancy` count as one independent test."""
        if len(statistics) < MIN_TEST_COUNT:
            return cls(np.nan, np.inf)
        standard_error = LAMBDA_STANDARD_DEVIATION * np.sqrt(redundancy / len(statistics))
        value = float(np.median(statistics)) / MEDIAN_CHI2
        return cls(value, float(np.exp(NULL_BOUND_Z_SCORE * standard_error)))

    def exceeds_threshold(self, threshold: float) -> bool:
        """Return True if λ is above both `threshold` and its null upper bound."""
        return self.value > max(threshold, self.null_upper_bound)

    def __str__(self) -> str:
        """Return λ to two decimals, or NA."""
        return "NA" if np.isnan(self.value) else f"{self.value:.2f}"


def estimate_variant_inflation(
    test: ScoreTest,
    variants: VariantTable,
    genotypes: GenotypeSource,
    thread_count: int,
    cache: GenotypeCache = NO_CACHE,
) -> tuple[Inflation, bool]:
    """Return λ of single variants, and whether population structure or relatedness contributes to it.

    Two populations of equal size inflate single variants but not pairs, and so do many true effects. To
    distinguish them, each half of the genome predicts each sample's trait from the other samples. The two
    predictions are independent under true effects, and correlated under structure.
    """
    statistics, predictions = compute_variant_statistics(test, variants, genotypes, thread_count, cache)
    design = np.column_stack([test.covariates / _clip_weights(test.weights), test.scores]).astype(np.float64)
    coefficients = np.linalg.lstsq(design.T @ design, design.T @ predictions.T)[0]
    agreement = np.prod(predictions.T - design @ coefficients, axis=1)
    is_structured = agreement.sum() > NULL_BOUND_Z_SCORE * np.linalg.norm(agreement)
    return Inflation.from_statistics(statistics), bool(is_structured)


def compute_variant_statistics(
    test: ScoreTest,
    variants: VariantTable,
    genotypes: GenotypeSource,
    thread_count: int,
    cache: GenotypeCache = NO_CACHE,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the χ² of sampled variants, and the prediction (2, sample_count) from each genome half."""

    def read_batch(
        markers: NDArray[np.intp],
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.float32]]:
        x, is_called = read_standardized_markers(variants, genotypes, markers)
        # Without missing calls, one row of the mask stands for all.
        return x, is_called[:1].copy() if is_called.all() else is_called, np.einsum("vn,vn->n", x, x)

    def test_batch(markers: NDArray[np.intp]) -> tuple[NDArray[np.floating], NDArray[np.float32]]:
        key = markers.tobytes()
        x, is_called, diagonal = cache.get_or_compute(
            genotypes, ("markers", key), lambda: read_batch(markers)
        )
        information = test.get_or_compute(
            cache, genotypes, ("information", key), lambda: test.compute_information(x)
        )
        scores, is_testable = x @ test.scores, information > test.min_information
        variances = (information * test.compute_called_dispersion(is_called)).astype(np.float32)
        return scores[is_testable] ** 2 / variances[is_testable], scores @ x - diagonal * test.scores

    halves = cache.get_or_compute(
        genotypes,
        "genome halves",
        lambda: _split_genome(variants, sample_markers(variants, VARIANT_MARKER_COUNT)),
    )
    batch_size = max(8, VALUES_PER_TASK // genotypes.sample_count)
    statistics: list[NDArray[np.floating]] = [np.empty(0)]
    predictions = np.zeros((2, genotypes.sample_count))
    for prediction, half in zip(predictions, halves, strict=True):
        batches = (half[tile] for tile in iter_tiles(len(half), batch_size))
        for batch_statistics, batch_prediction in map_on_threads(test_batch, batches, thread_count):
            statistics.append(batch_statistics)
            prediction += batch_prediction
    return np.concatenate(statistics), predictions


def _clip_weights(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.maximum(weights, np.finfo(np.float32).tiny)[:, None]


def _split_genome(
    variants: VariantTable, markers: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Split `markers` at a chromosome boundary near the middle, or else return the outer thirds."""
    markers = np.sort(markers)
    markers = markers[np.lexsort((variants.positions[markers], variants.chromosome_codes[markers]))]
    chromosomes = variants.chromosome_codes[markers]
    boundaries = 1 + np.flatnonzero((np.diff(chromosomes) != 0) & (chromosomes[:-1] != UNPLACED))
    third = len(markers) // 3
    central_boundaries = boundaries[np.abs(boundaries - len(markers) / 2) <= third]
    if not len(central_boundaries):
        return markers[:third], markers[len(markers) - third :]
    boundary = central_boundaries[np.argmin(np.abs(central_boundaries - len(markers) / 2))]
    return markers[:boundary], markers[boundary:]
