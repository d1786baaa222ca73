"""Random genotypes for tests, independent of the simulator in `gxg_cli`."""

import numpy as np

from gxg_cli.data.cohort import MISSING


def draw_genotypes(
    rng, variant_count, sample_count, *, frequency_range=(0.05, 0.5), missing_rate=0.0, copy_probability=0.0
):
    """Return int8 allele counts in Hardy-Weinberg proportions, shape (variant_count, sample_count).

    Parameters
    ----------
    frequency_range
        Bounds of the uniformly distributed allele frequencies.
    missing_rate
        Probability that a genotype is `MISSING`.
    copy_probability
        Probability that a haplotype reuses its random number from the previous variant, which creates LD.
        Two variants of equal frequency that are k rows apart have the correlation `copy_probability ** k`.
    """
    uniforms = rng.random((variant_count, 2, sample_count))
    if copy_probability:
        for index in range(1, variant_count):
            is_copied = rng.random((2, sample_count)) < copy_probability
            uniforms[index] = np.where(is_copied, uniforms[index - 1], uniforms[index])
    frequencies = rng.uniform(*frequency_range, (variant_count, 1, 1))
    genotypes = (uniforms < frequencies).sum(axis=1, dtype=np.int8)
    genotypes[rng.random(genotypes.shape) < missing_rate] = MISSING
    return genotypes


def draw_dosages(rng, genotypes, r2=0.8):
    """Return float32 dosages whose squared correlation with `genotypes` is `r2` (a scalar, or per sample).

    Each haplotype gets a calibrated allele probability from the beta-Bernoulli posterior. Values are
    multiples of 2**-14, as in a .pgen.
    """
    is_missing = genotypes == MISSING
    counts = np.where(is_missing, 0, genotypes)
    frequencies = np.clip(counts.sum(axis=1) / (2 * (~is_missing).sum(axis=1)), 1e-3, 1 - 1e-3)[:, None]
    concentration = 1 / np.asarray(r2) - 1
    dosages = sum(
        rng.beta(concentration * frequencies + allele, concentration * (1 - frequencies) + ~allele)
        for allele in (counts >= 1, counts == 2)
    )
    return np.where(is_missing, MISSING, np.rint(dosages * 2**14) / 2**14).astype(np.float32)
