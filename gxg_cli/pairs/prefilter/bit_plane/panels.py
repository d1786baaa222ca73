"""Partners encoded as bit planes: for each sample, one register with a bit for each of `PANEL_SIZE` partners.

The three planes mark heterozygous, A1 homozygous and missing calls. Partner p is bit p // LANE_COUNT of the
16-bit lane p % LANE_COUNT. Samples are in increasing order of residual, followed by one row of zeros.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.runtime.simd import (
    REGISTER_BYTES,
    Buffer,
    Value,
    compile_vector_function,
    iter_range,
    make_zeros,
    pad_columns,
    select_values,
    transpose_vectors,
)

LANE_COUNT = REGISTER_BYTES // 2
PANEL_SIZE = 16 * LANE_COUNT
PLANE_COUNT = 3
PASS_SAMPLE_COUNT = 64  # One cache line of each variant.
TRANSPOSED_SIZE = 8
PACK_SCRATCH_SIZE = PLANE_COUNT * LANE_COUNT * PASS_SAMPLE_COUNT


def _pack_matches(rows: list[Buffer], offset: Value, genotype: Value) -> Value:
    """Return bytes whose bit i is set where row i of eight has `genotype`."""
    packed = make_zeros(np.int8, REGISTER_BYTES)
    for bit, row in enumerate(rows):
        packed |= select_values(
            row.load_vector(offset, REGISTER_BYTES) == genotype,
            make_zeros(np.int8, REGISTER_BYTES) + (1 << bit),
            0,
        )
    return packed


@compile_vector_function
def _pack_samples(
    calls: Buffer,
    variants: Buffer,
    first_variant: Value,
    row_size: Value,
    sample_count: Value,
    start: Value,
    ranks: Buffer,
    scratch: Buffer,
    panels: Buffer,
    panel_offset: Value,
    plane_count: Value,
) -> None:
    for lane in iter_range(0, LANE_COUNT):
        call_rows = [
            calls + (variants[first_variant + bit * LANE_COUNT + lane] * row_size + start)
            for bit in range(16)
        ]
        for offset in iter_range(0, PASS_SAMPLE_COUNT, REGISTER_BYTES):
            for plane_index in iter_range(0, plane_count):
                genotype = select_values(plane_index < 2, plane_index + 1, MISSING)
                low, high = (_pack_matches(half, offset, genotype) for half in (call_rows[:8], call_rows[8:]))
                words = low.astype(np.int16) & 0xFF | high.astype(np.int16) << 8
                scratch.store_vector((plane_index * LANE_COUNT + lane) * PASS_SAMPLE_COUNT + offset, words)
    for plane_index in iter_range(0, plane_count):
        rows = scratch + plane_index * LANE_COUNT * PASS_SAMPLE_COUNT
        plane = panels + (panel_offset + plane_index * (sample_count + 1) * LANE_COUNT)
        for offset in iter_range(0, PASS_SAMPLE_COUNT, TRANSPOSED_SIZE):
            for first_lane in iter_range(0, LANE_COUNT, TRANSPOSED_SIZE):
                block = [
                    rows.load_vector((first_lane + row) * PASS_SAMPLE_COUNT + offset, TRANSPOSED_SIZE)
                    for row in range(TRANSPOSED_SIZE)
                ]
                for index, words in enumerate(transpose_vectors(block)):
                    plane.store_vector(ranks[start + offset + index] * LANE_COUNT + first_lane, words)


@compile_kernel
def _pack_panels(
    calls: NDArray[np.int8],
    variants: NDArray[np.intp],
    ranks: NDArray[np.uint32],
    plane_counts: NDArray[np.int64],
    scratch: NDArray[np.int16],
    panels: NDArray[np.int16],
) -> None:
    sample_count, row_size = panels.shape[2] - 1, calls.shape[1]
    for panel in range(len(panels)):
        offset = panel * PLANE_COUNT * (sample_count + 1) * LANE_COUNT
        for start in range(0, row_size, PASS_SAMPLE_COUNT):
            _pack_samples(
                calls,
                variants,
                panel * PANEL_SIZE,
                row_size,
                sample_count,
                start if start + PASS_SAMPLE_COUNT < row_size else row_size - PASS_SAMPLE_COUNT,
                ranks,
                scratch,
                panels,
                offset,
                plane_counts[panel],
            )


def pack_panels(
    calls: NDArray[np.int8],
    variants: NDArray[np.intp],
    ranks: NDArray[np.uint32],
    plane_counts: NDArray[np.int64],
    panels: NDArray[np.int16],
) -> None:
    """Encode the rows `variants` of `calls` in `panels` (panels, PLANE_COUNT, samples + 1, LANE_COUNT).

    Sample i goes to row `ranks[i]`. Only the first `plane_counts` planes of each panel are written. The last
    variant is repeated to fill its panel.
    """
    scratch = np.empty(PACK_SCRATCH_SIZE, dtype=np.int16)
    padded_variants = variants.take(np.arange(len(panels) * PANEL_SIZE), mode="clip")
    # The zeros that pad a small cohort go to the row of zeros.
    padded_ranks = np.append(ranks, np.full(max(0, PASS_SAMPLE_COUNT - len(ranks)), len(ranks), ranks.dtype))
    _pack_panels(
        pad_columns(calls, PASS_SAMPLE_COUNT), padded_variants, padded_ranks, plane_counts, scratch, panels
    )
