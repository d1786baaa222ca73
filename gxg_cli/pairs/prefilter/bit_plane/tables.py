"""Counts and sums of one group of an anchor's chunks against one plane of a panel.

Carry-save adders count the 15 rows of a chunk for all partners at once, as four bit planes. These are
transposed to four registers of 4-bit counts, which are multiplied by the chunk's residual and accumulated.
No population count instruction is needed.
"""

from collections.abc import Callable

import numpy as np

from gxg_cli.pairs.prefilter.bit_plane.chunks import CHUNK_FIELD_COUNT, CHUNK_RESIDUAL, CHUNK_WEIGHT
from gxg_cli.pairs.prefilter.bit_plane.panels import LANE_COUNT, PANEL_SIZE
from gxg_cli.runtime.simd import (
    Buffer,
    Value,
    Variable,
    add_carry_save,
    compile_vector_function,
    execute_if,
    iter_range,
    make_zeros,
)

MAX_SEGMENT_CHUNK_COUNT = 64  # The chunks whose 4-bit counts are stored at a time.
MAX_SEGMENT_SUM = 32_767
SEGMENT_SCRATCH_SIZE = MAX_SEGMENT_CHUNK_COUNT * 4 * LANE_COUNT
COUNTS, SUMS, WEIGHTS, QUANTITY_COUNT = range(4)
CELL_SIZE = QUANTITY_COUNT * PANEL_SIZE


def _swap_bits(low: Value, high: Value, distance: int, mask: int) -> tuple[Value, Value]:
    """Exchange the bits of `high` in `mask` with the bits of `low` that are `distance` above them."""
    return low & mask | (high << distance) & ~mask, (low >> distance) & mask | high & ~mask


def _count_seven_rows(load_row: Callable[[int], Value], start: int) -> tuple[Value, Value, Value]:
    ones, first_carry = add_carry_save(load_row(start), load_row(start + 1), load_row(start + 2))
    ones, second_carry = add_carry_save(ones, load_row(start + 3), load_row(start + 4))
    ones, third_carry = add_carry_save(ones, load_row(start + 5), load_row(start + 6))
    return ones, *add_carry_save(first_carry, second_carry, third_carry)


def _count_chunk(plane: Buffer, chunk: Buffer) -> tuple[Value, ...]:
    """Return four registers. The count for bit 4·t + k of a lane is nibble t of that lane in register k."""

    def load_row(index: int) -> Value:
        return plane.load_vector(chunk[index], LANE_COUNT)

    first, second = _count_seven_rows(load_row, 0), _count_seven_rows(load_row, 7)
    ones, carry = add_carry_save(first[0], second[0], load_row(14))
    twos, carry = add_carry_save(first[1], second[1], carry)
    fours, eights = add_carry_save(first[2], second[2], carry)
    ones, twos = _swap_bits(ones, twos, 1, 0x5555)
    fours, eights = _swap_bits(fours, eights, 1, 0x5555)
    ones, fours = _swap_bits(ones, fours, 2, 0x3333)
    twos, eights = _swap_bits(twos, eights, 2, 0x3333)
    return ones, twos, fours, eights


def _sum_nibbles(
    nibbles: Buffer, chunks: Buffer, chunk_count: Value, quantities: list[int], is_first: Value, cell: Buffer
) -> None:
    """Add the totals of `quantities` over one of the four registers of each chunk to `cell`."""
    # Total t includes the nibbles above t. They are subtracted at the end, which saves a mask per chunk.
    totals = {
        quantity: [Variable(make_zeros(np.int16, LANE_COUNT)) for _ in range(4)] for quantity in quantities
    }
    for index in iter_range(0, chunk_count):
        counts, chunk = (
            nibbles.load_vector(4 * LANE_COUNT * index, LANE_COUNT),
            chunks + index * CHUNK_FIELD_COUNT,
        )
        factors = {COUNTS: 1, SUMS: chunk[CHUNK_RESIDUAL], WEIGHTS: chunk[CHUNK_WEIGHT]}
        for quantity in quantities:
            for nibble, total in enumerate(totals[quantity]):
                total.value += (counts >> 4 * nibble) * factors[quantity]
    increments = {}
    for quantity in quantities:
        values = [total.value for total in totals[quantity]]
        for nibble, value in enumerate(values):
            offset = quantity * PANEL_SIZE + 4 * nibble * LANE_COUNT
            increments[offset] = value - (values[nibble + 1] << 4) if nibble < 3 else value
    with execute_if(is_first):
        for offset, increment in increments.items():
            cell.store_vector(offset, increment)
    with execute_if(~is_first):
        for offset, increment in increments.items():
            cell.store_vector(offset, increment + cell.load_vector(offset, LANE_COUNT))


@compile_vector_function
def accumulate_segment(
    panels: Buffer,
    plane_offset: Value,
    chunks: Buffer,
    first_chunk: Value,
    chunk_count: Value,
    is_weighted: Value,
    is_first: Value,
    scratch: Buffer,
    tables: Buffer,
    cell_offset: Value,
) -> None:
    """Add the totals over a segment of chunks, in quantization steps, to a cell (QUANTITY_COUNT, PANEL_SIZE).

    The cell is overwritten if `is_first`. Weights are summed only if `is_weighted`.
    """
    chunks += first_chunk * CHUNK_FIELD_COUNT
    for index in iter_range(0, chunk_count):
        for register, counts in enumerate(
            _count_chunk(panels + plane_offset, chunks + index * CHUNK_FIELD_COUNT)
        ):
            scratch.store_vector((4 * index + register) * LANE_COUNT, counts)
    for offset in iter_range(0, 4 * LANE_COUNT, LANE_COUNT):
        cell = tables + (cell_offset + offset)
        _sum_nibbles(scratch + offset, chunks, chunk_count, [COUNTS, SUMS], is_first, cell)
        with execute_if(is_weighted):
            _sum_nibbles(scratch + offset, chunks, chunk_count, [WEIGHTS], is_first, cell)
