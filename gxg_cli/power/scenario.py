"""The two-locus model of the power analysis, and the LIMEpi paper's t statistics under it.

The trait is y = β·x·z + ε, where ε is standard normal and x and z are the minor allele counts of two
variants with equal minor allele frequency and linkage disequilibrium D, under random mating.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.errors import ConfigurationError
from gxg_cli.screens.latent_model import compute_paper_statistic, fit_latent_model

GENOTYPES_X, GENOTYPES_Z = np.divmod(np.arange(9.0), 3)  # x and z of the nine two-locus genotypes.
ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True)
class PowerScenario:
    """A study with one interacting pair. The defaults are those of the LIMEpi paper's simulations.

    Attributes
    ----------
    sample_count, variant_count
        Size of the study.
    h2
        Heritability, var(β·x·z) / var(y).
    maf
        Minor allele frequency of both variants.
    ld
        Linkage disequilibrium coefficient D between them.
    """

    sample_count: int = 2000
    variant_count: int = 3395
    h2: float = 0.02
    maf: float = 0.2
    ld: float = 0.0


def compute_genotype_frequencies(maf: float, ld: float) -> NDArray[np.float64]:
    """Return the frequencies of the nine two-locus genotypes, in the order of `GENOTYPES_X`.

    Raise `ConfigurationError` if `ld` is outside the range that `maf` allows.
    """
    min_ld, max_ld = -(maf**2), maf * (1 - maf)
    if not min_ld - ROUNDING_TOLERANCE <= ld <= max_ld + ROUNDING_TOLERANCE:
        raise ConfigurationError(
            f"`ld` {ld:g} is impossible: between two SNPs with `maf` {maf:g}, "
            f"D lies between {min_ld:g} and {max_ld:g}."
        )
    allele_frequencies = np.array([1 - maf, maf])
    equilibrium_frequencies = np.outer(allele_frequencies, allele_frequencies)
    haplotype_frequencies = np.maximum(equilibrium_frequencies + ld * np.array([[1, -1], [-1, 1]]), 0)
    genotype_frequencies = np.zeros((3, 3))
    for (x, z), frequency in np.ndenumerate(haplotype_frequencies):
        genotype_frequencies[x : x + 2, z : z + 2] += frequency * haplotype_frequencies
    return genotype_frequencies.ravel()


def compute_product_variance(maf: float, ld: float) -> float:
    """Return var(x·z)."""
    return float(np.cov(GENOTYPES_X * GENOTYPES_Z, aweights=compute_genotype_frequencies(maf, ld), ddof=0))


def compute_effect_size(scenario: PowerScenario) -> float:
    """Return the β that gives the heritability `scenario.h2`."""
    return float(
        np.sqrt(scenario.h2 / (1 - scenario.h2) / compute_product_variance(scenario.maf, scenario.ld))
    )


def compute_centered_indicators(genotypes: NDArray[np.float64], maf: float) -> NDArray[np.float64]:
    """Return heterozygote and minor-homozygote indicators minus their means, shape (2, len(genotypes))."""
    return np.stack([(genotypes == 1) - 2 * maf * (1 - maf), (genotypes == 2) - maf**2])


def compute_paper_t_statistics(scenario: PowerScenario) -> tuple[float, float, float]:
    """Return the paper's latent, marginal and exhaustive t statistics at the population moments.

    With the paper's standard error, a predictor u with slope b has t² = n·b²·var(u)² / (E[u²]·σ²), where
    σ² = var(y) - b²·var(u). The latent test derives the moments of u from the fitted D and a partner of
    frequency 1/2.
    """
    frequencies = compute_genotype_frequencies(scenario.maf, scenario.ld)
    trait_means = compute_effect_size(scenario) * GENOTYPES_X * GENOTYPES_Z
    trait_variance = 1 / (1 - scenario.h2)

    def compute_t(predictor: NDArray[np.float64]) -> float:
        (variance, covariance), _ = np.cov(predictor, trait_means, aweights=frequencies, ddof=0)
        residual_variance = trait_variance - covariance**2 / variance
        mean_square = frequencies @ predictor**2
        return float(np.sqrt(scenario.sample_count * covariance**2 / (mean_square * residual_variance)))

    indicators, maf = compute_centered_indicators(GENOTYPES_X, scenario.maf), np.array([scenario.maf])
    weighted_indicators = indicators * frequencies
    score, information = weighted_indicators @ trait_means, weighted_indicators @ indicators.T
    fit = fit_latent_model(maf, score[:, None], information[:, :, None], np.array([True]))
    latent_t = np.sqrt(
        compute_paper_statistic(scenario.sample_count, maf, fit.d, fit.beta, np.array([trait_variance]))
    )
    return float(latent_t[0]), compute_t(GENOTYPES_X), compute_t(GENOTYPES_X * GENOTYPES_Z)
