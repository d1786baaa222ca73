"""A sort for kernels. On thousands of values it is several times as fast as Numba's quicksort."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_kernel

DIGIT_BIT_COUNT, DIGIT_COUNT = 11, 3
DIGIT_MASK = (1 << DIGIT_BIT_COUNT) - 1
INDEX_BIT_COUNT = 31  # An entry holds a 32-bit key, followed by an index.


@compile_kernel
def compute_sort_order(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return the indices that sort `values`, with ties in their original order. NaN may get any rank.

    A radix sort orders the values in single precision, and an insertion sort then corrects the near ties.
    """
    entries, buffer = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    starts = np.zeros((DIGIT_COUNT, DIGIT_MASK + 1), np.uint32)
    for index in range(len(values)):
        bits = np.int64(np.float32(values[index] + 0.0).view(np.int32))  # Adding 0 removes the sign of -0.
        key = (bits ^ (bits >> 63 | 1 << 31)) & 0xFFFF_FFFF  # Increases with the value.
        entries[index] = key << INDEX_BIT_COUNT | index
        for digit in range(DIGIT_COUNT):
            starts[digit, key >> digit * DIGIT_BIT_COUNT & DIGIT_MASK] += 1
    for digit in range(DIGIT_COUNT):
        total, shift = 0, INDEX_BIT_COUNT + digit * DIGIT_BIT_COUNT
        for bucket in range(DIGIT_MASK + 1):
            total, starts[digit, bucket] = total + starts[digit, bucket], total
        for index in range(len(values)):
            bucket = entries[index] >> shift & DIGIT_MASK
            buffer[starts[digit, bucket]] = entries[index]
            starts[digit, bucket] += 1
        entries, buffer = buffer, entries
    for rank in range(len(values)):
        index, target = entries[rank] & (1 << INDEX_BIT_COUNT) - 1, rank
        while target and values[np.uintp(entries[target - 1])] > values[index]:
            entries[target] = entries[target - 1]
            target -= 1
        entries[target] = index
    return entries
