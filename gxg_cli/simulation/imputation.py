"""Imputed dosages with a given squared correlation with the true genotypes.

A haplotype's allele probability q follows Beta(k p, k (1 - p)) for the allele frequency p, and its allele is
Bernoulli(q). The dosage, the sum of two such q, is then calibrated, and has r2 = 1 / (k + 1). Given the true
allele h, q is drawn from its posterior, Beta(k p + h, k (1 - p) + 1 - h).
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from gxg_cli.data.genotype_values import DOSAGE_UNIT, count_genotype_classes
from gxg_cli.simulation.kernels import draw_dosages

QUANTILE_COUNT = 1024
PROBABILITY_DECIMALS = 3  # As imputation servers write them.


def impute_genotypes(genotypes: NDArray[np.int8], keys: NDArray[np.uint64], r2: float) -> NDArray[np.float32]:
    """Return dosages for `genotypes` (variant_count, sample_count), with one random key per variant."""
    dosages = np.empty(genotypes.shape, np.float32)
    counts = count_genotype_classes(genotypes)
    frequencies = counts @ np.arange(3) / np.maximum(2 * counts.sum(axis=1), 1)
    for key, frequency, calls, row in zip(keys, frequencies.tolist(), genotypes, dosages, strict=True):
        draw_dosages(key, _compute_posterior_quantiles(_round_frequency(frequency), r2), calls, row)
    return dosages


def _round_frequency(frequency: float) -> float:
    """Round the minor allele's frequency to two digits, so that variants share quantile tables."""
    return float(f"{frequency:.2g}") if frequency <= 0.5 else 1 - _round_frequency(1 - frequency)


@lru_cache(maxsize=1024)
def _compute_posterior_quantiles(frequency: float, r2: float) -> NDArray[np.float32]:
    """Return the quantiles of q for the true alleles 0 and 1, shape (2, QUANTILE_COUNT)."""
    alleles = np.array([[0], [1]])
    if r2 == 1 or frequency in (0, 1):
        return np.repeat(alleles, QUANTILE_COUNT, axis=1).astype(np.float32)
    concentration = 1 / r2 - 1
    levels = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    alpha, beta = concentration * frequency + alleles, concentration * (1 - frequency) + 1 - alleles
    quantiles = betaincinv(alpha, beta, levels)
    return (np.rint(quantiles.round(PROBABILITY_DECIMALS) / DOSAGE_UNIT) * DOSAGE_UNIT).astype(np.float32)
