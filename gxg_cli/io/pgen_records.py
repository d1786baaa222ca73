"""A decoder for the .pgen records that hold dense dosages, on which pgenlib is several times slower.

Such a record has two bits per hard call, optionally their phases, then a bit for each sample with a
dosage (unless all have one), then those dosages as 16-bit codes. Other records are left to pgenlib.
"""

import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import DOSAGE_UNIT
from gxg_cli.runtime.jit import compile_inline, compile_kernel

# Bits of a record type.
SPARSE_OR_MULTIALLELIC_BITS, PHASE_BIT, DOSAGE_MASK_BIT, DENSE_DOSAGE_BIT = 0x0F, 0x10, 0x20, 0x40
MISSING_CODE = 0xFFFF
VALUES_PER_BATCH = 1 << 18
VECTOR_BYTES = 16
_intrinsic: Any = intrinsic  # Its stub keeps `typing_context` in the signature of calls.
# For each mask byte: its set bits, and for each bit the set bits below it (3 bits per count).
_BIT_COUNTS = np.bitwise_count(np.arange(256))
_RANKS = np.bitwise_count(np.arange(256)[:, None] & (2 ** np.arange(8) - 1)) @ 8 ** np.arange(8)


@dataclass(frozen=True, eq=False)
class RecordIndex:
    """The type of each record of a .pgen, and its start and end offsets."""

    types: NDArray[np.uint8]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]


def read_dense_dosages(
    path: Path,
    index: RecordIndex,
    variant_indices: NDArray[np.integer],
    file_sample_count: int,
    sample_indices: NDArray[np.uint32] | None,
    dosages: NDArray[np.float32],
) -> NDArray[np.bool_]:
    """Fill the rows of `dosages` whose records are dense and complete, and return their mask."""
    types = index.types[variant_indices]
    is_decoded = types & (SPARSE_OR_MULTIALLELIC_BITS | DENSE_DOSAGE_BIT) == DENSE_DOSAGE_BIT
    starts = index.starts[variant_indices]
    sizes = (index.stops[variant_indices] - starts) * is_decoded
    subset = np.empty(0, np.uint32) if sample_indices is None else sample_indices
    batch_size = max(1, VALUES_PER_BATCH // file_sample_count)
    # One system call reads a run of adjacent records.
    is_run_start = np.arange(len(types)) % batch_size == 0
    is_run_start[1:] |= starts[1:] != starts[:-1] + sizes[:-1]
    with path.open("rb", buffering=0) as file:
        for first, last in pairwise([*np.flatnonzero(is_run_start).tolist(), len(types)]):
            run = slice(first, last)
            size = int(sizes[run].sum())
            data = np.empty(size + VECTOR_BYTES, np.uint8)
            if size and os.preadv(file.fileno(), [data[:size].data], starts[first]) == size:
                _decode_records(
                    data, sizes[run], types[run], file_sample_count, subset, dosages[run], is_decoded[run]
                )
            else:
                is_decoded[run] = False
    return is_decoded


@compile_inline
def _count_bits(values: NDArray[np.uint8]) -> int:
    count = 0
    for index in range(len(values)):
        pairs = np.uint8(values[index] - ((values[index] >> 1) & 0x55))
        nibbles = np.uint8((pairs & 0x33) + ((pairs >> 2) & 0x33))
        count += int(np.uint8(nibbles + (nibbles >> 4)) & 0x0F)
    return count


@compile_kernel
def _skip_phases(calls: NDArray[np.uint8], rest: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Skip a flag, one bit per heterozygote and, if the flag is set, a phase for each set bit."""
    heterozygote_bits = np.empty(len(calls), np.uint8)
    for index in range(len(calls)):
        heterozygote_bits[index] = calls[index] & ~(calls[index] >> 1) & 0x55
    size = _count_bits(heterozygote_bits) // 8 + 1
    if len(rest) and rest[0] & 1:
        size += (_count_bits(rest[:size]) + 6) // 8
    return rest[size:]


@compile_kernel
def _decode_records(
    data: NDArray[np.uint8],
    sizes: NDArray[np.int64],
    types: NDArray[np.uint8],
    sample_count: int,
    sample_indices: NDArray[np.uint32],
    dosages: NDArray[np.float32],
    is_decoded: NDArray[np.bool_],
) -> None:
    """Decode consecutive records, or clear their `is_decoded`. Empty `sample_indices` select all."""
    mask_size, call_size = (sample_count + 7) // 8, (sample_count + 3) // 4
    row, offset = np.empty(8 * mask_size, np.float32), 0
    for record_index in range(len(sizes)):
        record = data[offset : offset + sizes[record_index]]
        offset += sizes[record_index]
        rest, has_mask = record[call_size:], types[record_index] & DOSAGE_MASK_BIT != 0
        if types[record_index] & PHASE_BIT:
            rest = _skip_phases(record[:call_size], rest)
        mask, codes = rest[: mask_size * has_mask], rest[mask_size * has_mask :]
        code_count = _count_bits(mask) if has_mask else sample_count
        if len(codes) < 2 * code_count or len(codes) == 0:
            is_decoded[record_index] = False
            continue
        if has_mask:
            code_offset = 0
            for group in range(mask_size):
                calls = np.int32(record[2 * group]) | np.int32(record[2 * group + 1]) << 8
                _expand_group(codes, code_offset, _RANKS[mask[group]], mask[group], calls, row, 8 * group)
                code_offset += 2 * _BIT_COUNTS[mask[group]]
        else:
            for index in range(sample_count):
                code = np.int32(np.int32(codes[2 * index]) | np.int32(codes[2 * index + 1]) << 8)
                row[index] = (
                    np.float32(MISSING)
                    if code == MISSING_CODE
                    else np.float32(code) * np.float32(DOSAGE_UNIT)
                )
        output = dosages[record_index]
        if len(sample_indices):
            for index in range(len(output)):
                output[index] = row[sample_indices[index]]
        else:
            for index in range(len(output)):
                output[index] = row[index]


@_intrinsic
def _expand_group(
    typing_context: Any,
    codes: Any,
    code_offset: Any,
    ranks: Any,
    mask: Any,
    calls: Any,
    row: Any,
    row_offset: Any,
) -> Any:
    """Store 8 samples' values in `row`: the next of `codes` where `mask` has a bit, or else their `calls`.

    LLVM does not vectorize such a loop. This reads `VECTOR_BYTES` of `codes`, however few are used.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        integer = ir.IntType(32)
        integers, floats = ir.VectorType(integer, 8), ir.VectorType(ir.FloatType(), 8)

        def get_pointer(argument_index: int, offset: Any, vector_type: Any) -> Any:
            array = context.make_array(signature.args[argument_index])(
                context, builder, arguments[argument_index]
            )
            return builder.bitcast(builder.gep(array.data, [offset]), vector_type.as_pointer())

        def shift_by_lane(value: Any, bit_count: int) -> Any:
            scalar = builder.insert_element(integers(None), builder.trunc(value, integer), integer(0))
            shifted = builder.lshr(
                builder.shuffle_vector(scalar, scalar, integers([0] * 8)),
                integers([bit_count * lane for lane in range(8)]),
            )
            return builder.and_(shifted, integers([2**bit_count - 1] * 8))

        _, code_offset, ranks, mask, calls, _, row_offset = arguments
        stored = builder.zext(
            builder.load(get_pointer(0, code_offset, ir.VectorType(ir.IntType(16), 8)), align=1), integers
        )
        lane_ranks = shift_by_lane(ranks, 3)
        expanded = integers(None)
        for lane in map(integer, range(8)):
            expanded = builder.insert_element(
                expanded, builder.extract_element(stored, builder.extract_element(lane_ranks, lane)), lane
            )
        lane_calls = shift_by_lane(calls, 2)
        lane_calls = builder.select(
            builder.icmp_signed("==", lane_calls, integers([3] * 8)), integers([MISSING] * 8), lane_calls
        )
        values = builder.select(
            builder.icmp_signed("!=", shift_by_lane(mask, 1), integers(None)),
            builder.fmul(builder.sitofp(expanded, floats), floats([DOSAGE_UNIT] * 8)),
            builder.sitofp(lane_calls, floats),
        )
        builder.store(values, get_pointer(5, row_offset, floats), align=4)

    index = numba.int64
    return numba.void(codes, index, index, index, index, row, index), generate_code
