"""The .bed encoding: two bits per call, 00 for two ALT alleles, 10 for one, 11 for none, 01 if missing."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.runtime.jit import compile_inline, compile_kernel

BED_MAGIC = b"\x6c\x1b\x01"
SAMPLE_MAJOR_BED_MAGIC = b"\x6c\x1b\x00"
LOW_BITS = 0x01010101  # Of the four calls in a word.


def compute_bed_row_bytes(sample_count: int) -> int:
    """Return the size of one variant's row."""
    return (sample_count + 3) // 4


def encode_bed_rows(calls: NDArray[np.int8]) -> NDArray[np.uint8]:
    """Return the concatenated rows of `calls`, shape (variant_count, sample_count)."""
    if padding := -calls.shape[1] % 4:
        calls = np.pad(calls, ((0, 0), (0, padding)), constant_values=2)  # Padding bits are 00.
    return _pack_words(calls.reshape(-1).view(np.int32))


def decode_bed_rows(
    rows: NDArray[np.uint8], sample_count: int, row_indices: NDArray[np.intp] | None = None
) -> NDArray[np.int8]:
    """Return the calls (variants, samples) in `rows` (variants, row_bytes), or in those of `row_indices`."""
    row_indices = np.arange(len(rows)) if row_indices is None else row_indices
    calls = np.empty((len(row_indices), min(sample_count, 4 * rows.shape[1])), np.int8)
    words = np.empty(rows.shape[1], np.uint32)
    _decode_rows(np.require(rows, requirements=["C", "W"]), row_indices, words, words.view(np.int8), calls)
    return calls


@compile_kernel
def _decode_rows(
    rows: NDArray[np.uint8],
    row_indices: NDArray[np.intp],
    words: NDArray[np.uint32],
    word_bytes: NDArray[np.int8],
    calls: NDArray[np.int8],
) -> None:
    """Expand each byte to a word of four calls. `word_bytes` is a view of the buffer `words`."""
    for variant in range(len(calls)):
        row = np.uintp(row_indices[variant])
        for offset in range(len(words)):
            byte = rows[row, offset]
            codes = np.uint32(byte | byte << 6 | byte << 12 | byte << 18)
            low, high = codes & LOW_BITS, codes >> 1 & LOW_BITS
            words[offset] = np.uint32(2 * LOW_BITS - high - (low & high)) | np.uint32(
                (low & ~high) * (MISSING & 0xFF)
            )
        for sample in range(calls.shape[1]):
            calls[variant, sample] = word_bytes[sample]


@compile_kernel
def _pack_words(words: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Encode each word of four int8 calls as one byte."""
    packed = np.empty(len(words), np.uint8)
    for index in range(len(words)):
        calls = words[index]
        missing = (calls >> 7) & LOW_BITS
        high = ~((calls >> 1) | missing) & LOW_BITS
        low = (~(calls | (calls >> 1)) | missing) & LOW_BITS
        codes = 2 * high + low
        packed[index] = (codes | (codes >> 6) | (codes >> 12) | (codes >> 18)) & 0xFF
    return packed


@compile_inline
def _count_low_bits(byte: np.uint8) -> np.uint8:
    """Return the population count of a byte whose odd bits are clear."""
    nibbles = np.uint8(byte + (byte >> 2)) & np.uint8(0x33)
    return np.uint8(nibbles + (nibbles >> 4)) & np.uint8(0x0F)


@compile_kernel
def count_bed_genotypes(
    rows: NDArray[np.uint8], sample_mask: NDArray[np.uint8], sample_count: int
) -> NDArray[np.int32]:
    """Count the calls 0, 1 and 2 in each row. `sample_mask` sets the low bit of `sample_count` samples."""
    counts = np.empty((len(rows), 3), np.int32)
    for row in range(len(rows)):
        low = high = both = np.int32(0)
        for offset in range(len(sample_mask)):
            byte, mask = rows[row, offset], sample_mask[offset]
            low_bits, high_bits = byte & mask, np.uint8(byte >> 1) & mask
            low = np.int32(low + _count_low_bits(low_bits))
            high = np.int32(high + _count_low_bits(high_bits))
            both = np.int32(both + _count_low_bits(low_bits & high_bits))
        counts[row, 0], counts[row, 1], counts[row, 2] = both, high - both, sample_count - low - high + both
    return counts
