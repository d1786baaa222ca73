"""The kernel that tabulates and classifies the pairs of a batch of anchors with all panels of partners."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.prefilter.bit_plane.bound import (
    BoundKind,
    BoundThresholds,
    GroupTotals,
    QuantizationErrors,
    can_reach_threshold,
    has_few_joint_carriers,
)
from gxg_cli.pairs.prefilter.bit_plane.chunks import CHUNK_CUMULATIVE_BOUND, GROUP_COUNT
from gxg_cli.pairs.prefilter.bit_plane.panels import LANE_COUNT, PANEL_SIZE, PLANE_COUNT
from gxg_cli.pairs.prefilter.bit_plane.profiles import PROFILE_SIZE, TraitStatistics, VariantProfile
from gxg_cli.pairs.prefilter.bit_plane.tables import (
    CELL_SIZE,
    MAX_SEGMENT_CHUNK_COUNT,
    MAX_SEGMENT_SUM,
    QUANTITY_COUNT,
    accumulate_segment,
)
from gxg_cli.pairs.prefilter.search_keys import SearchKeys, is_pair_searched
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.runtime.simd import (
    FLOAT_LANE_COUNT,
    Value,
    compile_vector_function,
    execute_if,
    iter_range,
    iter_set_bits,
    prefetch_range,
)

CELL_COUNT = GROUP_COUNT * PLANE_COUNT
TABLE_SIZE = CELL_COUNT * CELL_SIZE
CANDIDATE_COUNT, LOW_JOINT_COUNT = range(2)  # The elements of `KernelBuffers.counters`.


class AnchorBatch(NamedTuple):
    """The arrays of `AnchorChunks`, and others with one row for each anchor."""

    chunks: Any
    group_starts: Any
    errors: Any
    indices: Any
    has_heterozygous_reference: Any
    profiles: Any  # (anchors, PROFILE_SIZE).
    keys: SearchKeys


class PartnerPanels(NamedTuple):
    """The partners of a tile. The last panel is padded with variants that match no anchor."""

    panels: Any  # (panels, PLANE_COUNT, samples + 1, LANE_COUNT).
    plane_counts: Any  # 2 for a panel without missing calls.
    max_ranks: Any  # Of each panel's keys.
    profiles: Any  # (PROFILE_SIZE, partners).
    keys: SearchKeys
    indices: Any


class KernelParameters(NamedTuple):
    """The scalar arguments of the kernel."""

    trait: TraitStatistics
    thresholds: BoundThresholds
    residual_step: Any
    weight_step: Any
    has_variable_weights: Any
    gap_bp: Any
    slab_count: Any  # A slab is a range of samples. All anchors use it while it is in the cache.


class KernelBuffers(NamedTuple):
    """The scratch space and the output of the kernel."""

    scratch: Any  # (SEGMENT_SCRATCH_SIZE,).
    tables: Any  # (anchors, TABLE_SIZE), or one table for a single slab. Initially zero.
    is_cell_zero: Any  # (CELL_COUNT,), for a single slab.
    candidates: Any  # (capacity, 2): the variant indices of an anchor and a partner.
    counters: Any


@compile_vector_function
def _classify_panel(
    anchors: AnchorBatch,
    anchor: Value,
    partners: PartnerPanels,
    partner_count: Value,
    panel: Value,
    table_offset: Value,
    parameters: KernelParameters,
    buffers: KernelBuffers,
    *kind: bool,
) -> None:
    """Append the candidates among the pairs of one anchor with one panel to `buffers`."""
    anchor_profile = np.array(
        [anchors.profiles[anchor * PROFILE_SIZE + field] for field in range(PROFILE_SIZE)]
    )
    error_count = 4 * GROUP_COUNT
    errors = np.array([anchors.errors[anchor * error_count + index] for index in range(error_count)])
    has_heterozygous_reference = anchors.has_heterozygous_reference[anchor] != 0
    for lane in iter_range(0, PANEL_SIZE, FLOAT_LANE_COUNT):
        partner, table = panel * PANEL_SIZE + lane, buffers.tables + (table_offset + lane)
        rows = [table.load_vector(offset, FLOAT_LANE_COUNT) for offset in range(0, TABLE_SIZE, PANEL_SIZE)]
        counts, sums, weights = (
            np.array(rows).reshape(GROUP_COUNT, PLANE_COUNT, QUANTITY_COUNT).transpose(2, 0, 1)
        )
        fields = [
            partners.profiles.load_vector(field * partner_count + partner, FLOAT_LANE_COUNT)
            for field in range(PROFILE_SIZE)
        ]
        partner_profile = VariantProfile.from_array(np.array(fields))
        is_searched = is_pair_searched(
            SearchKeys(*(keys[anchor] for keys in anchors.keys)),
            SearchKeys(*(keys.load_vector(partner, FLOAT_LANE_COUNT) for keys in partners.keys)),
            parameters.gap_bp,
        )
        is_low_joint = has_few_joint_carriers(
            counts, has_heterozygous_reference, partner_profile, parameters.thresholds
        )
        testable_bits = (is_searched & ~is_low_joint).pack_bits()
        with execute_if(testable_bits != 0):
            is_candidate = can_reach_threshold(
                GroupTotals(counts, sums * parameters.residual_step, weights * parameters.weight_step),
                VariantProfile.from_array(anchor_profile),
                has_heterozygous_reference,
                QuantizationErrors(*errors.reshape(4, GROUP_COUNT)),
                partner_profile,
                parameters.trait,
                parameters.thresholds,
                BoundKind(*kind),
            )
            for bit in iter_set_bits(is_candidate.pack_bits() & testable_bits):
                candidate = buffers.candidates + 2 * buffers.counters[CANDIDATE_COUNT]
                candidate[0], candidate[1] = anchors.indices[anchor], partners.indices[partner + bit]
                buffers.counters[CANDIDATE_COUNT] += 1
        # A store before the branch would keep LLVM from moving the loads into it.
        buffers.counters[LOW_JOINT_COUNT] += (is_low_joint & is_searched).pack_bits().count_set_bits()


@cache
def build_prefilter_kernel(kind: BoundKind) -> Callable[..., None]:
    """Return the kernel for `kind`, which appends candidates to its `buffers`."""
    is_genotypic, is_additive, is_binary = kind

    def search_panels(
        anchors: AnchorBatch, partners: PartnerPanels, parameters: KernelParameters, buffers: KernelBuffers
    ) -> None:
        chunks: NDArray[np.int32] = anchors.chunks
        panels, plane_counts, group_starts = partners.panels, partners.plane_counts, anchors.group_starts
        scratch, tables, is_cell_zero = buffers.scratch, buffers.tables, buffers.is_cell_zero
        anchor_count, slab_count = len(anchors.indices), parameters.slab_count
        plane_size = panels.shape[2] * LANE_COUNT
        prefetch_size = plane_size // (slab_count * anchor_count)
        for step in range(len(panels) * slab_count):
            panel, slab = step // slab_count, step % slab_count
            next_panel, next_slab = (step + 1) // slab_count, (step + 1) % slab_count
            for anchor in range(anchor_count):
                if partners.max_ranks[panel] <= anchors.keys.ranks[anchor]:
                    continue
                # Each anchor prefetches a part of the next slab, whose rows are accessed in no regular order.
                for plane in range(plane_counts[next_panel] if next_panel < len(panels) else 0):
                    offset = (next_panel * PLANE_COUNT + plane) * plane_size
                    prefetch_range(
                        panels, offset + (next_slab * anchor_count + anchor) * prefetch_size, prefetch_size
                    )
                table_offset = anchor * TABLE_SIZE if slab_count > 1 else 0
                for cell in range(CELL_COUNT):
                    group, plane = anchor * GROUP_COUNT + cell // PLANE_COUNT, cell % PLANE_COUNT
                    first = group_starts[group]
                    count = group_starts[group + 1] - first if plane < plane_counts[panel] else 0
                    if count == 0 and is_cell_zero[cell]:
                        continue
                    is_cell_zero[cell] = count == 0 and slab_count == 1
                    start, stop = first + count * slab // slab_count, first + count * (slab + 1) // slab_count
                    is_weighted = parameters.has_variable_weights or cell == CELL_COUNT - 1
                    is_first = slab == 0
                    while is_first or start < stop:
                        length = (
                            stop - start
                            if stop - start < MAX_SEGMENT_CHUNK_COUNT
                            else MAX_SEGMENT_CHUNK_COUNT
                        )
                        base = chunks[start - 1, CHUNK_CUMULATIVE_BOUND] if start else 0
                        while (
                            length
                            and np.int32(chunks[start + length - 1, CHUNK_CUMULATIVE_BOUND] - base)
                            > MAX_SEGMENT_SUM
                        ):
                            length = length * 3 // 4
                        plane_offset = (panel * PLANE_COUNT + plane) * plane_size
                        cell_offset = table_offset + cell * CELL_SIZE
                        accumulate_segment(
                            panels,
                            plane_offset,
                            chunks,
                            start,
                            length,
                            is_weighted,
                            is_first,
                            scratch,
                            tables,
                            cell_offset,
                        )
                        start, is_first = start + length, False
                if slab == slab_count - 1:
                    _classify_panel(
                        anchors,
                        anchor,
                        partners,
                        len(panels) * PANEL_SIZE,
                        panel,
                        table_offset,
                        parameters,
                        buffers,
                        is_genotypic,
                        is_additive,
                        is_binary,
                    )

    return compile_kernel(search_panels)
