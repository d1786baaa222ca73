"""Small P values of a screen, without assuming that the score is normal.

A score is S = Σ c·r, where the contrast c is a curve of the genotype with the covariates projected out. For
a binary trait, each r is a Bernoulli residual with its own fitted mean. For a quantitative trait, the
residuals are fixed and each draws its c from the variant's contrasts, which approximates a permutation test:
drawing the residuals instead could repeat an outlier. Samples are pooled into strata of similar residuals or
means, and into levels of similar contrasts, so the cost of a saddlepoint does not depend on the sample count.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import GenotypeValues
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.stats.null_model import NullModel
from gxg_cli.stats.saddlepoint import compute_saddlepoint_neg_log10_p

STRATA_PER_UNIT = 6  # Of log odds, or of the inverse hyperbolic sine of the scaled residual.
MAX_STRATUM_LOG_ODDS = 12.0  # Samples beyond this share a stratum.
LEVELS_PER_SIDE = 4  # Of the contrast, between 0 and its largest magnitude.
MAX_JARQUE_BERA_STATISTIC = 9.21  # The 1% point of χ²₂.


def passes_normality_test(residuals: NDArray[np.float64]) -> bool:
    """Return the result of the Jarque-Bera test, in which light tails pass because they are conservative."""
    scaled = residuals / residuals.std()
    skewness, excess = np.mean(scaled**3), max(np.mean(scaled**4) - 3, 0)
    return bool(len(residuals) * (skewness**2 / 6 + excess**2 / 24) < MAX_JARQUE_BERA_STATISTIC)


class ScoreTail:
    """The null distribution of scores on `null`, whose covariates the rows of `basis` span."""

    def __init__(self, null: NullModel, basis: NDArray[np.float64]) -> None:
        self.is_binary, self.basis = null.binary, basis
        if null.binary:
            values = special.expit(null.linear_predictor)
            grades = np.clip(null.linear_predictor, -MAX_STRATUM_LOG_ODDS, MAX_STRATUM_LOG_ODDS)
        else:
            values, deviations = null.residuals, null.residuals - np.median(null.residuals)
            grades = np.arcsinh(deviations / np.abs(deviations).mean())
        self.strata = np.unique(np.rint(grades * STRATA_PER_UNIT), return_inverse=True)[1]
        self.stratum_values = np.bincount(self.strata, values) / np.bincount(self.strata)

    def compute_neg_log10_p(
        self,
        values: GenotypeValues,
        curves: NDArray[np.float64],
        coefficients: NDArray[np.float64],
        z: NDArray[np.float64],
        score_sd: NDArray[np.float64],
        trait_sum: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """Return the two-sided -log10 P of scores that are `z` standard deviations from 0.

        Parameters
        ----------
        values : (variant_count, sample_count)
        curves : (variant_count, 2)
            The weights of the heterozygote and homozygote terms in each contrast.
        coefficients : (variant_count, column_count)
            The regression of each curve on `basis`.
        z, score_sd, trait_sum : (variant_count,)
            `score_sd` is the score's standard deviation, and `trait_sum` is over the called samples.
        """
        counts = np.zeros((len(values), len(self.stratum_values), 2 * LEVELS_PER_SIDE + 1))
        sums = np.zeros_like(counts)
        curves, coefficients = np.ascontiguousarray(curves), np.ascontiguousarray(coefficients)
        _pool_contrasts(values, curves, coefficients, self.basis, self.strata, counts, sums)
        sums /= score_sd[:, None, None]
        terms = (
            self._build_bernoulli_terms(counts, sums, trait_sum)
            if self.is_binary
            else self._build_permutation_terms(counts, sums)
        )
        return compute_saddlepoint_neg_log10_p(z, *terms)

    def _build_permutation_terms(
        self, counts: NDArray[np.float64], sums: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], ...]:
        stratum_counts, level_counts = counts.sum(axis=2), counts.sum(axis=1)
        called_counts = level_counts.sum(axis=1, keepdims=True)
        mean = (stratum_counts * self.stratum_values).sum(axis=1, keepdims=True) / called_counts
        contrasts = sums.sum(axis=1) / np.maximum(level_counts, 1)
        values = (self.stratum_values - mean)[:, :, None] * contrasts[:, None, :]
        return (
            stratum_counts,
            np.broadcast_to((level_counts / called_counts)[:, None, :], values.shape).copy(),
            values,
        )

    def _build_bernoulli_terms(
        self, counts: NDArray[np.float64], sums: NDArray[np.float64], case_counts: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], ...]:
        stratum_counts = counts.sum(axis=2)
        called_counts, expected_counts = (
            stratum_counts.sum(axis=1),
            (stratum_counts * self.stratum_values).sum(axis=1),
        )
        # Calls may be missing more often in cases or in controls, which shifts the odds of the rest.
        shift = special.logit(case_counts / called_counts) - special.logit(expected_counts / called_counts)
        probabilities = special.expit(special.logit(self.stratum_values) + shift[:, None])
        probabilities = np.repeat(probabilities, counts.shape[2], axis=1)
        contrasts = (sums / np.maximum(counts, 1)).reshape(probabilities.shape)
        values = np.stack([-probabilities * contrasts, (1 - probabilities) * contrasts], axis=2)
        return (
            counts.reshape(probabilities.shape),
            np.stack([1 - probabilities, probabilities], axis=2),
            values,
        )


@compile_kernel
def _pool_contrasts(
    values: GenotypeValues,
    curves: NDArray[np.float64],
    coefficients: NDArray[np.float64],
    basis: NDArray[np.float64],
    strata: NDArray[np.intp],
    counts: NDArray[np.float64],
    sums: NDArray[np.float64],
) -> None:
    """Count and sum each variant's contrasts by stratum and level."""
    sample_count = values.shape[1]
    contrasts = np.empty(sample_count)
    for variant in range(len(values)):
        for sample in range(sample_count):
            x = max(np.float64(values[variant, sample]), 0.0)
            contrasts[sample] = curves[variant, 0] * (x * (2 - x)) + curves[variant, 1] * (x * (x - 1) * 0.5)
        for row in range(len(basis)):
            coefficient = coefficients[variant, row]
            for sample in range(sample_count):
                contrasts[sample] -= coefficient * basis[row, sample]
        max_contrast = 0.0
        for sample in range(sample_count):
            if values[variant, sample] != MISSING:
                max_contrast = max(max_contrast, abs(contrasts[sample]))
        scale = LEVELS_PER_SIDE / max_contrast
        for sample in range(sample_count):
            if values[variant, sample] != MISSING:
                level = int(contrasts[sample] * scale + LEVELS_PER_SIDE + 0.5)
                counts[variant, strata[sample], level] += 1
                sums[variant, strata[sample], level] += contrasts[sample]
