"""Forward selection of the variants whose additive effects could tag an untyped causal variant."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.data.chromosomes import UNKNOWN_CHROMOSOME
from gxg_cli.data.cohort import GenotypeSource, TraitCohort
from gxg_cli.data.genotype_values import read_centered_genotypes
from gxg_cli.pairs.adjusted_test import AdjustedTest
from gxg_cli.pairs.clumps import split_into_read_blocks
from gxg_cli.runtime.threads import map_on_threads

MAX_TAG_COUNT = 10
ENTRY_CHI2_THRESHOLD = float(special.chdtri(1, 1e-3))
CANDIDATE_COUNT = 24
MAX_SELECTIONS_PER_ROUND = 3  # After that, the candidates are ranked again.
VARIANCE_TOLERANCE = 1e-4  # A fraction of a variant's variance.
CACHED_BLOCK_COUNT = 8

type Partition = tuple[GenotypeSource, list[NDArray[np.int64]]]
type CenteredBlock = tuple[NDArray[np.float32], NDArray[np.float32]]  # Genotypes and their squared norms.


def estimate_selection_shrinkage(sample_count: int) -> float:
    """Return the fraction of a true pair's χ² that MAX_TAG_COUNT tags, selected by chance, would remove."""
    return MAX_TAG_COUNT * ENTRY_CHI2_THRESHOLD / sample_count


def compute_row_basis(rows: NDArray[Any]) -> NDArray[np.float64]:
    """Return orthonormal rows with the span of `rows`."""
    scaled = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled @ scaled.T)
    is_nonzero = eigenvalues > 1e-9
    return (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T @ scaled


class AdditiveTagSelector:
    """Ranks whole chromosomes approximately, then selects exactly among the best candidates, in rounds.

    The selection uses least squares for a binary trait too.
    """

    def __init__(self, test: AdjustedTest, thread_count: int = 1) -> None:
        self._test, self._thread_count = test, thread_count
        self._get_cached_partition = cache(partial(_partition_chromosome, test.cohort))
        self._get_cached_block = lru_cache(CACHED_BLOCK_COUNT)(
            partial(_read_block, self._get_cached_partition)
        )

    def select_tags(self, pair: NDArray[np.int64], model_columns: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return whitened variants (tags, samples) of `pair`'s chromosomes that add to `model_columns`."""
        test, cohort = self._test, self._test.cohort
        chromosomes = sorted(set(cohort.variants.labels["CHROM"][pair]))
        basis = compute_row_basis(np.vstack([test.covariates, model_columns]))
        residuals = test.trait - (basis @ test.trait) @ basis
        model_genotypes = read_centered_genotypes(cohort.genotypes, pair)
        tags = np.empty((0, cohort.sample_count))
        while len(tags) < MAX_TAG_COUNT:
            scores = test.whiten_columns(residuals[None])[0]
            candidates = self._select_candidates(chromosomes, scores, model_genotypes)
            whitened = test.whiten_columns(candidates)
            projected = whitened - (whitened @ basis.T) @ basis
            min_squared_norms = VARIANCE_TOLERANCE * (whitened**2).sum(axis=1) + 1e-300
            previous_count = len(tags)
            while len(tags) < min(MAX_TAG_COUNT, previous_count + MAX_SELECTIONS_PER_ROUND):
                squared_norms = (projected**2).sum(axis=1)
                gains = (projected @ residuals) ** 2 / np.maximum(squared_norms, min_squared_norms)
                gains[squared_norms <= min_squared_norms] = 0
                best, residual_df = int(gains.argmax()), len(residuals) - len(basis)
                if gains[best] * residual_df <= ENTRY_CHI2_THRESHOLD * (residuals @ residuals):
                    break
                direction = projected[best] / np.sqrt(squared_norms[best])
                residuals = residuals - (direction @ residuals) * direction
                projected -= np.outer(projected @ direction, direction)
                basis, tags = np.vstack([basis, direction]), np.vstack([tags, whitened[best]])
                model_genotypes = np.vstack([model_genotypes, candidates[best]])
            if len(tags) == previous_count:
                break
        return tags

    def _select_candidates(
        self, chromosomes: list[str], scores: NDArray[np.float64], model_genotypes: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Return the centered genotypes with the largest score statistics, given `model_genotypes`."""
        model_basis = compute_row_basis(model_genotypes.astype(np.float64))
        targets = np.vstack([scores / np.linalg.norm(scores), model_basis]).T.astype(np.float32)

        def rank_block(key: tuple[str, int]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
            centered, squared_norms = self._get_cached_block(*key)
            products = (centered @ targets) ** 2
            variances = squared_norms - products[:, 1:].sum(axis=1)
            gains = products[:, 0] / np.maximum(variances, 1e-20)
            gains[variances <= VARIANCE_TOLERANCE * squared_norms] = 0
            best = np.argsort(-gains, kind="stable")[:CANDIDATE_COUNT]
            return centered[best], gains[best]

        keys = [
            (name, index) for name in chromosomes for index in range(len(self._get_cached_partition(name)[1]))
        ]
        candidates, gains = np.empty((0, len(scores)), np.float32), np.empty(0)
        for block_candidates, block_gains in map_on_threads(rank_block, keys, self._thread_count):
            candidates, gains = np.vstack([candidates, block_candidates]), np.append(gains, block_gains)
            best = np.argsort(-gains, kind="stable")[:CANDIDATE_COUNT]
            candidates, gains = candidates[best], gains[best]
        return candidates


def _partition_chromosome(cohort: TraitCohort, chromosome: str) -> Partition:
    """Return a source and read blocks for `chromosome`, including variants that the search excludes.

    UNKNOWN_CHROMOSOME selects all variants.
    """
    sources = []
    for variants, genotypes in [(cohort.variants, cohort.genotypes), cohort.load_autosomal_genotypes()]:
        is_member = (variants.labels["CHROM"] == chromosome) | (chromosome == UNKNOWN_CHROMOSOME)
        sources.append((np.flatnonzero(is_member), genotypes))
    variant_indices, genotypes = max(sources, key=lambda source: len(source[0]))
    return genotypes, split_into_read_blocks(variant_indices, genotypes)


def _read_block(
    get_partition: Callable[[str], Partition], chromosome: str, block_index: int
) -> CenteredBlock:
    genotypes, blocks = get_partition(chromosome)
    centered = read_centered_genotypes(genotypes, blocks[block_index])
    return centered, np.einsum("ij,ij->i", centered, centered)
