"""The look-up prefilter: a block of anchors is encoded once, and the partners are processed in batches."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.prefilter.base import MAX_BATCH_PAIR_COUNT, CandidateBatch
from gxg_cli.pairs.prefilter.bit_plane.pair_tables import EncodedVariants
from gxg_cli.pairs.prefilter.bit_plane.prefilter import BitPlanePrefilter
from gxg_cli.pairs.prefilter.bit_plane.profile_cache import count_read_variants
from gxg_cli.pairs.prefilter.lookup.layout import BLOCK_GROUP_COUNT, BLOCK_SIZE, SampleLayout
from gxg_cli.pairs.prefilter.lookup.moments import (
    FEATURE_COUNT,
    VariantFeatures,
    compute_pair_limits,
    compute_variant_features,
)
from gxg_cli.pairs.prefilter.lookup.scores import (
    EncodedAnchors,
    PartnerStrips,
    ScoreBuffers,
    ScoreParameters,
    build_score_kernel,
    encode_anchor_strips,
)
from gxg_cli.pairs.prefilter.matrix.blocks import iter_slices
from gxg_cli.pairs.prefilter.matrix.prefilter import MatrixPrefilter, build_search
from gxg_cli.pairs.prefilter.search_keys import SearchKeys
from gxg_cli.pairs.prefilter.transposition import STRIP_SIZE, transpose_calls
from gxg_cli.runtime.simd import allocate_aligned_zeros

MAX_BLOCK_ANCHOR_COUNT = 1 << 14
BYTES_PER_BLOCK_GENOTYPE = 0.5  # A table index for five samples, two bits, and the sums.
SAMPLED_VARIANT_COUNT = 64  # Of a tile's anchors, and of its partners, to estimate the surviving fraction.
TYPICAL_ROUNDING_VARIANCE = 0.025


class LookupPrefilter(BitPlanePrefilter):
    """A `PairPrefilter` for hard calls and tests of one product term, with a first tier before the bound.

    A tile for which the first tier would not save time is searched as in `BitPlanePrefilter`: one with few
    anchors, or one in which the margin is wide, as for rare variants in a small cohort or for relatives.
    """

    min_anchor_count = 512
    min_tile_pair_sample_count = 1 << 31  # Less takes about as long as the preparation.
    max_surviving_fraction = 0.1

    @staticmethod
    def supports_model(test: PairTest) -> bool:
        """Return whether both the bound and the margin apply to `test`."""
        return BitPlanePrefilter.supports_model(test) and MatrixPrefilter.supports_model(test)

    @staticmethod
    def estimate_memory(sample_count: int, covariate_count: int, partner_count: int) -> int:
        """Return the bytes of the search of a square tile, with or without the first tier."""
        block_bytes = BYTES_PER_BLOCK_GENOTYPE * min(partner_count, MAX_BLOCK_ANCHOR_COUNT) * sample_count
        return max(
            BitPlanePrefilter.estimate_memory(sample_count, covariate_count, partner_count),
            BitPlanePrefilter.estimate_memory(sample_count, covariate_count, 0) + int(block_bytes),
        )

    @cached_property
    def _parameters(self) -> ScoreParameters:
        search = build_search(self._test, self._pairs)
        multipliers = search.trait.positive_multiplier, search.trait.negative_multiplier
        return ScoreParameters(
            SampleLayout.from_residuals(self._trait.residuals, *multipliers),
            search.cohort,
            self._test.min_joint_count / search.trait.sample_count,
            self._pairs.gap_bp,
        )

    def _load_features(self, indices: NDArray[np.int64]) -> NDArray[np.float32]:
        return compute_variant_features(
            self._cache.load_profiles(indices), self._trait, self._kind.is_additive
        )

    def uses_first_tier(self, anchor_indices: NDArray[np.int64], partner_indices: NDArray[np.int64]) -> bool:
        """Return whether the first tier is expected to save time for this tile."""
        pair_sample_count = len(anchor_indices) * len(partner_indices) * len(self._trait.residuals)
        if len(anchor_indices) < self.min_anchor_count or pair_sample_count < self.min_tile_pair_sample_count:
            return False
        anchors, partners = (
            self._load_features(indices[:: -(-len(indices) // SAMPLED_VARIANT_COUNT)])
            for indices in (anchor_indices, partner_indices)
        )
        cohort = self._parameters.cohort
        min_scores, has_enough_carriers = compute_pair_limits(
            1.5 * cohort.correlation_sd,  # Typical of an estimate.
            VariantFeatures.from_array(anchors[:, :, None]),
            VariantFeatures.from_array(partners),
            cohort,
            TYPICAL_ROUNDING_VARIANCE,
            self._parameters.min_joint_fraction,
        )
        probabilities = np.where(has_enough_carriers, 2 * special.ndtr(-min_scores.clip(0)), 1.0)
        return bool(probabilities.mean() <= self.max_surviving_fraction)

    def _search_tile(
        self, anchor_indices: NDArray[np.int64], partner_indices: NDArray[np.int64]
    ) -> Iterator[CandidateBatch]:
        if not self.uses_first_tier(anchor_indices, partner_indices):
            yield from super()._search_tile(anchor_indices, partner_indices)
            return
        partner_features = self._load_features(partner_indices)
        batches: list[CandidateBatch] = []
        candidate_count = 0
        for anchors in np.array_split(anchor_indices, -(-len(anchor_indices) // MAX_BLOCK_ANCHOR_COUNT)):
            for batch in self._search_block(anchors, partner_indices, partner_features):
                batches.append(batch)
                candidate_count += len(batch.anchor_indices)
                if candidate_count > MAX_BATCH_PAIR_COUNT:
                    yield CandidateBatch.concatenate_batches(batches)
                    batches, candidate_count = [], 0
        yield CandidateBatch.concatenate_batches(batches)

    def _encode_block(self, indices: NDArray[np.int64]) -> tuple[EncodedAnchors, EncodedVariants]:
        """Return the anchors' encodings for both tiers."""
        samples, features = self._parameters.layout.samples, self._load_features(indices)
        shape = len(samples) // BLOCK_SIZE, -(-len(indices) // STRIP_SIZE), BLOCK_GROUP_COUNT, STRIP_SIZE
        codes, variants = (
            allocate_aligned_zeros(shape, np.uint8),
            self._pair_filter.allocate_variants(len(indices)),
        )
        imputed = np.zeros(shape[1] * STRIP_SIZE, dtype=np.int8)
        imputed[: len(indices)] = VariantFeatures.from_array(features).imputed_genotype
        for rows in iter_slices(len(indices), count_read_variants(len(samples), STRIP_SIZE)):
            calls, profiles = self._cache.read_variants(indices[rows])
            strips = transpose_calls(calls)
            encode_anchor_strips(strips, imputed[rows.start :], samples, rows.start // STRIP_SIZE, codes)
            variants.words[rows], variants.features[rows] = self._pair_filter.encode_strips(strips, profiles)
        return EncodedAnchors(
            codes, features.T.copy(), SearchKeys.from_anchors(self._pairs, indices)
        ), variants

    def _search_block(
        self,
        anchor_indices: NDArray[np.int64],
        partner_indices: NDArray[np.int64],
        features: NDArray[np.float32],
    ) -> Iterator[CandidateBatch]:
        anchors, anchor_variants = self._encode_block(anchor_indices)
        keys = SearchKeys.from_partners(self._pairs, partner_indices, STRIP_SIZE)
        features = np.pad(features, [(0, 0), (0, -len(partner_indices) % STRIP_SIZE)], mode="edge")
        features = features.reshape(FEATURE_COUNT, -1, STRIP_SIZE).swapaxes(0, 1).copy()
        min_later_ranks = np.minimum.accumulate(anchors.keys.ranks[::-1])[::-1]
        anchor_counts = min_later_ranks.searchsorted(keys.ranks.reshape(-1, STRIP_SIZE).max(axis=1))
        parameters, search_strips = self._parameters, build_score_kernel(self._kind.is_binary)
        buffers = ScoreBuffers.allocate_arrays(parameters.layout, len(anchor_indices))
        for rows in iter_slices(len(keys.ranks), count_read_variants(len(self._trait.residuals), STRIP_SIZE)):
            strip_rows, indices = (
                slice(rows.start // STRIP_SIZE, rows.stop // STRIP_SIZE),
                partner_indices[rows],
            )
            if not anchor_counts[strip_rows].any():
                continue
            calls, profiles = self._cache.read_variants(indices)
            strips = transpose_calls(calls)
            variants = self._pair_filter.encode_strips(strips, profiles)
            batch_keys = SearchKeys(keys.ranks[rows], keys.positions[rows])
            partners = PartnerStrips(strips, features[strip_rows], batch_keys, anchor_counts[strip_rows])
            strip = 0
            while strip < len(strips):
                strip = search_strips(anchors, partners, strip, parameters, buffers)
                first, second = buffers.survivors[: buffers.survivor_count[0]].T
                is_candidate, low_joint_count = self._pair_filter.classify_pairs(
                    anchor_variants, variants, first, second
                )
                yield CandidateBatch(
                    anchor_indices[first[is_candidate]], indices[second[is_candidate]], low_joint_count
                )
