"""The bit-plane prefilter: a tile's partners are encoded once, and its anchors are processed in batches."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.absorbed_test import AbsorbedPairTest
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.models import CONSERVATIVE
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.base import MAX_BATCH_PAIR_COUNT, CandidateBatch
from gxg_cli.pairs.prefilter.bit_plane.bound import BoundKind, BoundThresholds
from gxg_cli.pairs.prefilter.bit_plane.chunks import (
    GROUP_COUNT,
    AnchorChunks,
    ResidualQuantization,
    build_anchor_chunks,
)
from gxg_cli.pairs.prefilter.bit_plane.covariate_products import (
    BLOCK_BYTES,
    CovariateProductDetector,
)
from gxg_cli.pairs.prefilter.bit_plane.kernel import (
    CANDIDATE_COUNT,
    CELL_COUNT,
    TABLE_SIZE,
    AnchorBatch,
    KernelBuffers,
    KernelParameters,
    PartnerPanels,
    build_prefilter_kernel,
)
from gxg_cli.pairs.prefilter.bit_plane.pair_tables import EncodedVariants, PairTableFilter
from gxg_cli.pairs.prefilter.bit_plane.panels import LANE_COUNT, PANEL_SIZE, PLANE_COUNT, pack_panels
from gxg_cli.pairs.prefilter.bit_plane.profile_cache import ProfileCache, count_read_variants
from gxg_cli.pairs.prefilter.bit_plane.profiles import (
    AbsorbedLevels,
    TraitProfile,
    VariantProfile,
)
from gxg_cli.pairs.prefilter.bit_plane.tables import SEGMENT_SCRATCH_SIZE
from gxg_cli.pairs.prefilter.matrix.blocks import iter_slices
from gxg_cli.pairs.prefilter.search_keys import SearchKeys
from gxg_cli.pairs.prefilter.transposition import STRIP_SIZE, transpose_calls
from gxg_cli.runtime.simd import allocate_aligned, allocate_aligned_zeros

MAX_BATCH_GENOTYPE_COUNT = 1 << 23
MIN_BATCH_ANCHOR_COUNT = 8
MAX_BATCH_ANCHOR_COUNT = 128  # Their chunks and two panels fit in the second-level cache.
LISTED_BYTES, MAX_LISTED_PAIR_COUNT = 1 << 26, 1 << 16  # Of one call of `PairTableFilter`.


class BitPlanePrefilter:
    """A `PairPrefilter` for hard calls that applies the bound to the 3×3 table of every pair."""

    slab_sample_count = 1 << 14
    min_refined_count = 2000  # Fewer candidates go to the exact test without `PairTableFilter`.

    def __init__(self, test: PairTest, pairs: PairSet) -> None:
        self._test, self._pairs = test, pairs
        levels = None
        if isinstance(test, AbsorbedPairTest):
            levels = AbsorbedLevels(test.level_indices, test.absorbed_values[:-1])
        self._trait = trait = TraitProfile(test.background.null, levels)
        chi2_thresholds = tuple(test.chi2_thresholds[1:].astype(np.float32))
        self._thresholds = BoundThresholds(chi2_thresholds, np.float32(test.min_joint_count))
        self._kind = BoundKind(
            test.model.name == "genotypic", test.model.name == "plink", bool(trait.is_binary)
        )
        self._quantization = ResidualQuantization.from_trait(trait)
        self._detector = (
            CovariateProductDetector(test.genotypes, trait, pairs) if trait.covariate_count else None
        )
        self._cache = ProfileCache(test.genotypes, trait, self._detector, self._kind.is_additive)
        self._last_anchor_batch: AnchorBatch | None = None

    @staticmethod
    def supports_model(test: PairTest) -> bool:
        """Return whether `test` uses hard calls and has a threshold that rejects pairs."""
        return bool(test.chi2_thresholds.any()) and not test.uses_dosages

    @staticmethod
    def estimate_memory(sample_count: int, covariate_count: int, partner_count: int) -> int:
        """Return the bytes of the panels, one read of calls, listed pairs, and the covariate products."""
        read_bytes = 2 * count_read_variants(sample_count, PANEL_SIZE) * sample_count
        panel_bytes = PLANE_COUNT * partner_count * sample_count // 8
        return panel_bytes + read_bytes + LISTED_BYTES + (BLOCK_BYTES if covariate_count else 0)

    def find_candidates(
        self, anchor_indices: NDArray[np.int64], partner_indices: NDArray[np.int64]
    ) -> Iterator[CandidateBatch]:
        """Yield the pairs whose bound reaches the threshold."""
        is_flagged, key_factor = self._cache.is_flagged, len(self._pairs.ranks)
        yielded_keys = []  # Of the pairs of flagged variants.
        for batch in self._search_tile(anchor_indices, partner_indices):
            anchors, partners, _ = batch
            yielded_keys.append((anchors * key_factor + partners)[is_flagged[anchors] & is_flagged[partners]])
            yield batch
        if self._detector is None:
            return
        keys, covariate_r2 = (
            np.concatenate(yielded_keys),
            VariantProfile.from_array(self._cache.profiles).covariate_r2,
        )
        anchors, partners = (indices[is_flagged[indices]] for indices in (anchor_indices, partner_indices))
        for pairs in self._detector.iter_pairs(anchors, partners, covariate_r2):
            is_new = ~np.isin(pairs.anchor_indices * key_factor + pairs.partner_indices, keys)
            if is_new.any():
                # The pairs below `min_joint` are already in a `low_joint_count`.
                yield self._filter_pairs(*(field[is_new] for field in pairs))

    @cached_property
    def _pair_filter(self) -> PairTableFilter:
        is_robust = self._test.model.variance_estimator == CONSERVATIVE
        return PairTableFilter(self._trait, self._thresholds, self._kind, is_robust)

    def _encode_listed_variants(self, indices: NDArray[np.int64]) -> EncodedVariants:
        variants = self._pair_filter.allocate_variants(len(indices))
        for rows in iter_slices(len(indices), count_read_variants(len(self._trait.residuals), STRIP_SIZE)):
            calls, profiles = self._cache.read_variants(indices[rows])
            encoded = self._pair_filter.encode_strips(transpose_calls(calls), profiles)
            variants.words[rows], variants.features[rows] = encoded
        return variants

    def _filter_pairs(
        self, anchors: NDArray[Any], partners: NDArray[Any], covariate_r2: NDArray[Any] | None = None
    ) -> CandidateBatch:
        """Return the pairs that pass `PairTableFilter`."""
        is_candidate = np.empty(len(anchors), dtype=np.bool_)
        for pairs in iter_slices(
            len(anchors), min(LISTED_BYTES // len(self._trait.residuals), MAX_LISTED_PAIR_COUNT)
        ):
            indices, rows = np.unique([anchors[pairs], partners[pairs]], return_inverse=True)
            variants = self._encode_listed_variants(indices)
            pair_r2 = None if covariate_r2 is None else covariate_r2[pairs]
            is_candidate[pairs], _ = self._pair_filter.classify_pairs(
                variants, variants, rows[0], rows[1], pair_r2
            )
        return CandidateBatch(anchors[is_candidate], partners[is_candidate])

    def _encode_partners(self, indices: NDArray[np.int64]) -> PartnerPanels:
        """Return the panels. Rare partners are grouped, so that whole vectors are below `min_joint`."""
        panel_count, sample_count = -(-len(indices) // PANEL_SIZE), len(self._quantization.order)
        indices, plane_counts = indices.copy(), np.empty(panel_count, dtype=np.int64)
        panels = allocate_aligned((panel_count, PLANE_COUNT, sample_count + 1, LANE_COUNT), np.int16)
        panels[:, :, -1] = 0
        for rows in iter_slices(len(indices), count_read_variants(sample_count, PANEL_SIZE)):
            calls, profiles = self._cache.read_variants(indices[rows])
            counts, order = VariantProfile.from_array(profiles).counts, np.arange(len(calls))
            if not self._pairs.is_reordered:  # Otherwise they are in order of frequency already.
                carrier_percentages = 100 * (counts[0] + counts[1]) / sample_count
                order = carrier_percentages.astype(np.uint8).argsort(kind="stable")
            indices[rows], selected = (
                indices[rows][order],
                slice(rows.start // PANEL_SIZE, -(-rows.stop // PANEL_SIZE)),
            )
            missing_counts = np.add.reduceat(counts[2][order], range(0, len(order), PANEL_SIZE))
            plane_counts[selected] = 2 + (missing_counts > 0)
            pack_panels(calls, order, self._sample_ranks, plane_counts[selected], panels[selected])
        keys = SearchKeys.from_partners(self._pairs, indices, PANEL_SIZE)
        max_ranks = keys.ranks.reshape(panel_count, PANEL_SIZE).max(axis=1)
        profiles = self._cache.profiles.take(indices.take(np.arange(len(keys.ranks)), mode="clip"), axis=1)
        return PartnerPanels(panels, plane_counts, max_ranks, profiles, keys, indices)

    @cached_property
    def _sample_ranks(self) -> NDArray[np.uint32]:
        return np.argsort(self._quantization.order).astype(np.uint32)

    def _encode_anchors(self, indices: NDArray[np.int64]) -> AnchorBatch:
        """Return the encoded batch. The last one is cached for the other tiles of a two-stage search."""
        last_batch = self._last_anchor_batch
        if last_batch is not None and np.array_equal(last_batch.indices, indices):
            return last_batch
        chunks = AnchorChunks.allocate_arrays(len(indices), self._quantization)
        calls, profiles = self._cache.read_variants(indices)
        counts = VariantProfile.from_array(profiles).counts
        has_heterozygous_reference = counts[0] > calls.shape[1] - counts.sum(axis=0)  # The more common one.
        group_ranks = np.empty((GROUP_COUNT, calls.shape[1] + 1), dtype=np.uint32)
        build_anchor_chunks(calls, has_heterozygous_reference, self._quantization, group_ranks, chunks)
        keys = SearchKeys.from_anchors(self._pairs, indices)
        batch = AnchorBatch(*chunks, indices.copy(), has_heterozygous_reference, profiles.T.copy(), keys)
        self._last_anchor_batch = batch
        return batch

    def _search_tile(
        self, anchor_indices: NDArray[np.int64], partner_indices: NDArray[np.int64]
    ) -> Iterator[CandidateBatch]:
        """Yield one or more batches of the candidates, apart from those of `CovariateProductDetector`."""
        trait, quantization = self._trait, self._quantization
        sample_count = len(quantization.order)
        batch_size = max(MIN_BATCH_ANCHOR_COUNT, MAX_BATCH_GENOTYPE_COUNT // sample_count)
        batch_size = min(batch_size, MAX_BATCH_ANCHOR_COUNT, len(anchor_indices))
        parameters = KernelParameters(
            trait.statistics,
            self._thresholds,
            quantization.residual_step,
            quantization.weight_step,
            has_variable_weights=bool(trait.is_binary and trait.covariate_count),
            gap_bp=self._pairs.gap_bp,
            slab_count=-(-sample_count // self.slab_sample_count),
        )
        buffers = KernelBuffers(
            scratch=allocate_aligned_zeros((SEGMENT_SCRATCH_SIZE,), np.int16),
            tables=allocate_aligned_zeros(
                (batch_size if parameters.slab_count > 1 else 1, TABLE_SIZE), np.float32
            ),
            is_cell_zero=np.ones(CELL_COUNT, dtype=np.bool_),
            candidates=np.empty(
                (MAX_BATCH_PAIR_COUNT + batch_size * len(partner_indices), 2), dtype=np.int32
            ),
            counters=np.zeros(2, dtype=np.int64),
        )
        search_panels, partners = build_prefilter_kernel(self._kind), self._encode_partners(partner_indices)
        for rows in iter_slices(len(anchor_indices), batch_size):
            search_panels(self._encode_anchors(anchor_indices[rows]), partners, parameters, buffers)
            if buffers.counters[CANDIDATE_COUNT] > MAX_BATCH_PAIR_COUNT or rows.stop == len(anchor_indices):
                candidate_count, low_joint_count = buffers.counters.tolist()
                buffers.counters[:] = 0
                pairs = buffers.candidates[:candidate_count].astype(np.int64)
                batch = CandidateBatch(pairs[:, 0], pairs[:, 1])
                if candidate_count > self.min_refined_count:
                    batch = self._filter_pairs(batch.anchor_indices, batch.partner_indices)
                yield batch._replace(low_joint_count=low_joint_count)
