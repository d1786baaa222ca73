"""Transposition of calls into strips, in which one vector holds a sample's calls at `STRIP_SIZE` variants."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.runtime.simd import (
    Buffer,
    Value,
    allocate_aligned,
    compile_vector_function,
    iter_range,
    transpose_vectors,
)

STRIP_SIZE = 64
BLOCK_SIZE = 16  # A square block of bytes is transposed in registers.


@compile_vector_function
def _transpose_strip(
    calls: Buffer, sample_count: Value, strips: Buffer, strip: Value, row_count: Value
) -> None:
    for sample in iter_range(0, sample_count, BLOCK_SIZE):
        for variant in iter_range(0, STRIP_SIZE, BLOCK_SIZE):
            source = calls + ((strip * STRIP_SIZE + variant) * sample_count + sample)
            rows = [source.load_vector(index * sample_count, BLOCK_SIZE) for index in range(BLOCK_SIZE)]
            for index, row in enumerate(transpose_vectors(rows)):
                strips.store_vector((strip * row_count + sample + index) * STRIP_SIZE + variant, row)


@compile_kernel
def _transpose_strips(calls: NDArray[np.int8], sample_count: int, strips: NDArray[np.int8]) -> None:
    for strip in range(len(strips)):
        _transpose_strip(calls, sample_count, strips, strip, strips.shape[1])


def transpose_calls(calls: NDArray[np.int8]) -> NDArray[np.int8]:
    """Return `calls` (variants, samples) as (strips, rows, STRIP_SIZE), padded with zeros.

    Row i is sample i. The last row is zero, and those between are undefined.
    """
    strip_count, sample_count = -(-len(calls) // STRIP_SIZE), calls.shape[1]
    padding = np.zeros(strip_count * STRIP_SIZE * sample_count - calls.size + BLOCK_SIZE, dtype=np.int8)
    strips = allocate_aligned((strip_count, sample_count + BLOCK_SIZE, STRIP_SIZE), np.int8)
    _transpose_strips(np.concatenate([calls.ravel(), padding]), sample_count, strips)
    strips[:, -1] = 0
    return strips
