"""Numba kernels for meiosis and genotype sampling.

Random numbers are counter-based: each is a hash of a key and an index, so any subset of variants and
samples can be generated in any order with the same result. A haplotype is a row of uint64 words with one
bit per site; rows 2i and 2i + 1 of a pool belong to parent i.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.runtime.jit import compile_kernel

_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)


@compile_kernel
def _draw_random_bits(key: np.uint64, counter: int) -> np.uint64:
    """Return output `counter` of SplitMix64 (Steele, Lea and Flood 2014) seeded with `key`."""
    bits = key + _SPLITMIX_INCREMENT * np.uint64(counter)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compile_kernel
def _draw_uniform(key: np.uint64, counter: int) -> float:
    """Return a uniform random number in the open interval (0, 1)."""
    return (np.int64(_draw_random_bits(key, counter) >> np.uint64(12)) + 0.5) * 2.0**-52


@compile_kernel
def simulate_meioses(
    haplotypes: NDArray[np.uint64],
    key: np.uint64,
    gamete_indices: NDArray[np.intp],
    first_site_by_bin: NDArray[np.int32],
    bins_per_crossover: float,
    first_word: int,
    gametes: NDArray[np.uint64],
) -> None:
    """Fill each row of `gametes` with a recombinant of the two haplotypes of a random parent.

    Parameters
    ----------
    haplotypes
        Parental haplotypes, shape (2 * parent_count, total_word_count).
    key, gamete_indices
        Random key, and the counter of each gamete.
    first_site_by_bin
        Index of the first site at or after the start of each bin.
    bins_per_crossover
        Mean distance between crossovers, which are a Poisson process along the bins.
    first_word
        Index of the haplotype word that corresponds to column 0 of `gametes`.
    gametes
        Output, shape (gamete_count, word_count).
    """
    end_site, bin_count = 64 * (first_word + gametes.shape[1]), len(first_site_by_bin)
    for row in range(len(gamete_indices)):
        meiosis_key = _draw_random_bits(key, gamete_indices[row])
        haplotype_index = int(_draw_uniform(meiosis_key, 0) * len(haplotypes))
        start, crossover_bin, counter = 64 * first_word, 0.0, 1
        while start < end_site:
            crossover_bin -= np.log(_draw_uniform(meiosis_key, counter)) * bins_per_crossover
            is_on_chromosome = crossover_bin < bin_count
            stop = min(first_site_by_bin[int(crossover_bin)], end_site) if is_on_chromosome else end_site
            if stop > start:
                source = haplotypes[haplotype_index, start >> 6 : (stop + 63) >> 6]
                target = gametes[row, (start >> 6) - first_word :]
                previous_segment_mask = (_ONE << np.uint64(start & 63)) - _ONE
                boundary_word = (target[0] & previous_segment_mask) | (source[0] & ~previous_segment_mask)
                for word in range(len(source)):
                    target[word] = source[word]
                target[0] = boundary_word
                start = stop
            haplotype_index ^= 1
            counter += 1


@compile_kernel
def count_alleles(
    maternal: NDArray[np.uint64],
    paternal: NDArray[np.uint64],
    site_indices: NDArray[np.intp],
    genotypes: NDArray[np.int8],
) -> None:
    """Fill `genotypes` (site_count, sample_count) from gametes of shape (word_count, sample_count)."""
    for row in range(len(site_indices)):
        word, bit = site_indices[row] >> 6, np.uint64(site_indices[row] & 63)
        for sample in range(genotypes.shape[1]):
            genotypes[row, sample] = ((maternal[word, sample] >> bit) & _ONE) + (
                (paternal[word, sample] >> bit) & _ONE
            )


@compile_kernel
def fill_independent_genotypes(
    keys: NDArray[np.uint64],
    frequencies: NDArray[np.float64],
    sample_indices: NDArray[np.intp],
    genotypes: NDArray[np.int8],
) -> None:
    """Fill `genotypes` (variant_count, sample_count) in Hardy-Weinberg proportions, with one key per row.

    Each of the two alleles uses 32 bits of one random number.
    """
    for row in range(len(keys)):
        key, threshold = keys[row], np.uint64(frequencies[row] * 2.0**32)
        for column in range(len(sample_indices)):
            bits = _draw_random_bits(key, sample_indices[column])
            genotypes[row, column] = np.int8(bits >> np.uint64(32) < threshold) + np.int8(
                bits & np.uint64(0xFFFFFFFF) < threshold
            )


@compile_kernel
def mask_genotypes(keys: NDArray[np.uint64], missing_rate: float, genotypes: NDArray[np.int8]) -> None:
    """Set each element of `genotypes` to `MISSING` with probability `missing_rate`, with one key per row."""
    threshold = np.uint64(missing_rate * 2.0**64)
    for row in range(len(keys)):
        key = keys[row]
        for column in range(genotypes.shape[1]):
            is_missing = _draw_random_bits(key, column) < threshold
            genotypes[row, column] = MISSING if is_missing else genotypes[row, column]


@compile_kernel
def draw_dosages(
    key: np.uint64, quantiles: NDArray[np.float32], genotypes: NDArray[np.int8], dosages: NDArray[np.float32]
) -> None:
    """Fill one variant's `dosages` by adding a random entry of `quantiles[allele]` per haplotype."""
    quantile_count, shift = np.uint64(quantiles.shape[1]), np.uint64(32)
    for column in range(len(genotypes)):
        bits, genotype = _draw_random_bits(key, column), genotypes[column]
        first = quantiles[np.uint64(genotype > 0), ((bits >> shift) * quantile_count) >> shift]
        second = quantiles[
            np.uint64(genotype > 1), ((bits & np.uint64(0xFFFFFFFF)) * quantile_count) >> shift
        ]
        dosages[column] = MISSING if genotype == MISSING else first + second
