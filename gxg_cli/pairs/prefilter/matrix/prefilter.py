"""The matrix prefilter as a `PairPrefilter`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.genotype_values import read_genotype_values
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.base import CandidateBatch
from gxg_cli.pairs.prefilter.matrix.blocks import VariantBlock, iter_slices
from gxg_cli.pairs.prefilter.matrix.chunk_sizes import (
    BLOCK_CHUNK_FACTOR,
    CPU_CHUNK_SIZES,
    MIN_CHUNK_VARIANT_COUNT,
    ChunkSizes,
)
from gxg_cli.pairs.prefilter.matrix.search import MatrixSearch, PairKeys
from gxg_cli.pairs.prefilter.matrix.trait import ScaledTrait
from gxg_cli.stats.null_model import compute_weighted_basis

# The tests of one product term, and whether their main effects include the squares.
HAS_QUADRATIC_TERMS = {"conditional": True, "plink": False}
MAX_REFERENCE_VARIANT_COUNT, MIN_REFERENCE_VARIANT_COUNT = 128, 32
REFERENCE_SIZE = 1 << 22  # Variants times samples.


def build_search(
    test: PairTest, pairs: PairSet, xp: Any = np, chunk_sizes: ChunkSizes = CPU_CHUNK_SIZES
) -> MatrixSearch:
    """Return the search for the pairs that reach `test.max_p`, in the array namespace `xp`."""
    null = test.background.null
    case_probabilities = null.trait - null.residuals if null.binary else None
    trait = ScaledTrait(xp, null.residuals, *compute_weighted_basis(null), case_probabilities)
    reference_count = np.clip(
        REFERENCE_SIZE // trait.sample_count, MIN_REFERENCE_VARIANT_COUNT, MAX_REFERENCE_VARIANT_COUNT
    )
    references = np.linspace(0, test.genotypes.variant_count - 1, reference_count).astype(np.int64)
    return MatrixSearch(
        trait,
        min_statistic=test.chi2_thresholds[1],
        has_quadratic=HAS_QUADRATIC_TERMS[test.model.name],
        min_joint=test.min_joint_count,
        gap=pairs.gap_bp,
        reference_dosages=read_genotype_values(test.genotypes, np.unique(references)),
        chunk_sizes=chunk_sizes,
    )


class MatrixPrefilter:
    """Selects candidate pairs from dosages or hard calls."""

    chunk_sizes = CPU_CHUNK_SIZES

    def __init__(self, test: PairTest, pairs: PairSet) -> None:
        self._genotypes, self._pairs = test.genotypes, pairs
        self._search = build_search(test, pairs, np, self.chunk_sizes)

    @staticmethod
    def supports_model(test: PairTest) -> bool:
        """Return whether `test` has one product term and a threshold that rejects pairs."""
        return test.model.name in HAS_QUADRATIC_TERMS and bool(test.chi2_thresholds.any())

    @staticmethod
    def estimate_memory(sample_count: int, covariate_count: int, partner_count: int) -> int:
        """Return the peak bytes of one call of `find_candidates` with `partner_count` partners."""
        return CPU_CHUNK_SIZES.estimate_memory(sample_count, partner_count)

    def find_candidates(
        self, anchor_indices: NDArray[np.int64], partner_indices: NDArray[np.int64]
    ) -> Iterator[CandidateBatch]:
        """Yield the pairs that can reach `max_p`, and the counts of pairs below `min_joint`."""
        anchor_step, partner_step = self.chunk_sizes.count_block_variants(self._genotypes.sample_count)
        for partners in np.array_split(partner_indices, -(-len(partner_indices) // partner_step)):
            yield from self._search_partners(anchor_indices, anchor_step, partners)

    def _search_partners(
        self, anchor_indices: NDArray[np.int64], anchor_step: int, partners: NDArray[np.int64]
    ) -> Iterator[CandidateBatch]:
        partner_keys = self._build_keys(partners, default_rank=len(self._pairs.ranks))
        partner_block = self._read_block(partners)
        for rows in iter_slices(len(anchor_indices), anchor_step):
            anchors = anchor_indices[rows]
            anchor_keys = self._build_keys(anchors, default_rank=-1)
            if anchor_keys.ranks.min() >= partner_keys.ranks.max():
                continue
            for found in self._search.find_candidates(
                self._read_block(anchors), anchor_keys, partner_block, partner_keys
            ):
                yield CandidateBatch(
                    anchors[found.anchor_rows], partners[found.partner_rows], found.low_joint_count
                )

    def _build_keys(self, indices: NDArray[np.int64], default_rank: int) -> PairKeys:
        """Return the keys of `indices`, with `default_rank` unless a variant is both anchor and partner."""
        pairs = self._pairs
        ranks = np.where(pairs.is_anchor_and_partner[indices], pairs.ranks[indices], default_rank)
        return PairKeys(ranks, pairs.genome_positions[indices])

    def _read_block(self, indices: NDArray[np.int64]) -> VariantBlock:
        step = BLOCK_CHUNK_FACTOR * self.chunk_sizes.elementwise_size // self._genotypes.sample_count
        step = max(step, MIN_CHUNK_VARIANT_COUNT)
        batches = (
            read_genotype_values(self._genotypes, indices[rows]) for rows in iter_slices(len(indices), step)
        )
        return self._search.prepare_block(batches, len(indices))
