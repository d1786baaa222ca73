"""Large-sample approximations of the default test statistics under a `PowerScenario`.

Each statistic is a smooth function of a few sample means. Its class provides `contributions`, one sample's
contribution to each mean, of shape (mean_count, outcome_count), and computes the statistic from `errors`,
the sampling errors of those means multiplied by √n, of shape (mean_count, point_count).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.power.scenario import (
    GENOTYPES_X,
    GENOTYPES_Z,
    ROUNDING_TOLERANCE,
    PowerScenario,
    compute_centered_indicators,
    compute_effect_size,
    compute_genotype_frequencies,
)
from gxg_cli.screens.latent_model import compute_curve_angle, compute_latent_curve


@dataclass(frozen=True)
class SampleDistribution:
    """Discrete joint distribution of one sample's genotypes and noise; arrays have shape (outcome_count,).

    The noise takes the nodes of a Gauss-Hermite rule, which is exact for the moments used here.
    """

    probabilities: NDArray[np.float64]
    x: NDArray[np.float64]
    z: NDArray[np.float64]
    noise: NDArray[np.float64]

    @classmethod
    def from_scenario(cls, scenario: PowerScenario) -> SampleDistribution:
        """Return the distribution for the MAF and LD of `scenario`."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(3)
        genotype_frequencies = compute_genotype_frequencies(scenario.maf, scenario.ld)
        return cls(
            np.outer(genotype_frequencies, weights / weights.sum()).ravel(),
            np.repeat(GENOTYPES_X, len(nodes)),
            np.repeat(GENOTYPES_Z, len(nodes)),
            np.tile(nodes, len(GENOTYPES_X)),
        )


class ScreenStatistic:
    """The single-variant tests of the variant whose value in each outcome is `genotypes`.

    The three means are the allele count and the trait's correlations with two orthonormal genotype
    codings, of which the first is additive.
    """

    def __init__(
        self, scenario: PowerScenario, distribution: SampleDistribution, genotypes: NDArray[np.float64]
    ) -> None:
        probabilities, self._maf = distribution.probabilities, scenario.maf
        trait = compute_effect_size(scenario) * distribution.x * distribution.z + distribution.noise
        trait = (trait - probabilities @ trait) * np.sqrt(1 - scenario.h2)
        indicators = compute_centered_indicators(genotypes, scenario.maf)
        information = (indicators * probabilities) @ indicators.T
        self.angle = compute_curve_angle(np.array([scenario.maf]), information[:, :, None])

        codings = np.array([[1.0, 2.0], [1.0, 0.0]])  # Additive and heterozygote.
        whitening = np.linalg.solve(np.linalg.cholesky(codings @ information @ codings.T), codings)
        boundary_curves = compute_latent_curve(scenario.maf, np.array([-0.5, 0.5]) * scenario.maf)
        # At a MAF near 1/2, the minor allele of the sample can be the major allele of the population.
        self._boundaries, self._flipped_boundaries = (
            (curves[:, 1:] - curves[:, :1]) @ np.linalg.inv(whitening)
            for curves in (boundary_curves, boundary_curves[:, ::-1])
        )

        basis = whitening @ indicators
        self._correlations = (basis * probabilities) @ trait
        # Delta method: a sample correlation also depends on the two sample variances.
        variance_terms = basis * (self._correlations @ basis) + np.outer(self._correlations, trait**2)
        self.contributions = np.vstack([genotypes, basis * trait - variance_terms / 2])

    def compute_scores(self, sample_count: float, errors: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the z scores of the two codings, shape (2, point_count)."""
        return np.sqrt(sample_count) * self._correlations[:, None] + errors[1:]

    def compute_latent_statistic(
        self, sample_count: float, errors: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return the latent statistic T, shape (point_count,)."""
        scores = self.compute_scores(sample_count, errors)
        is_flipped = 2 * self._maf + errors[0] / np.sqrt(sample_count) > 1
        statistic = _compute_max_squared_projection(scores, self._boundaries)
        statistic[is_flipped] = _compute_max_squared_projection(
            scores[:, is_flipped], self._flipped_boundaries
        )
        return statistic


def _compute_max_squared_projection(
    scores: NDArray[np.float64], boundaries: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return each column's largest squared projection on a line between the two rows of `boundaries`."""
    first_coordinate, second_coordinate = np.linalg.inv(boundaries.T) @ scores
    is_interior = first_coordinate * second_coordinate > 0
    boundary_projections = (boundaries @ scores) ** 2 / (boundaries**2).sum(axis=1, keepdims=True)
    return np.where(is_interior, (scores**2).sum(axis=0), boundary_projections.max(axis=0))


class PairStatistic:
    """The conditional interaction test with the largest of three variance estimates.

    Let w be the standardized residual of x·z regressed on the genotype classes of both variants. The four
    means are the score w·ε, w², and the HC3 and the per-genotype-class variance estimates relative to the
    classical one.

    Attributes
    ----------
    is_testable
        False if w is zero, because one variant determines the other.
    """

    def __init__(self, scenario: PowerScenario, distribution: SampleDistribution) -> None:
        probabilities, product = distribution.probabilities, distribution.x * distribution.z
        indicators = np.vstack(
            [np.equal.outer(range(3), genotypes) for genotypes in (distribution.x, distribution.z)]
        ).astype(np.float64)
        weighted_indicators = indicators * probabilities
        gram_inverse = np.linalg.pinv(weighted_indicators @ indicators.T, hermitian=True, rtol=1e-10)
        projection = indicators.T @ gram_inverse
        w = product - projection @ weighted_indicators @ product
        residual_variance = probabilities @ w**2
        self.is_testable = residual_variance > ROUNDING_TOLERANCE
        w = w / np.sqrt(residual_variance) if self.is_testable else np.zeros_like(w)
        self._noncentrality_per_sample = compute_effect_size(scenario) ** 2 * residual_variance
        # Leverages multiplied by the sample size, averaged with weights w².
        self._main_effect_leverage = probabilities @ (w**2 * (projection * indicators.T).sum(axis=1))
        self._interaction_leverage = probabilities @ w**4
        class_means = (weighted_indicators @ w**2 / weighted_indicators.sum(axis=1)) @ indicators
        centered_squared_noise = distribution.noise**2 - 1
        self.contributions = np.stack(
            [
                w * distribution.noise,
                w**2,
                (w**2 - 1) * centered_squared_noise,
                (class_means - 2) * centered_squared_noise,
            ]
        )

    def compute_t_squared(self, sample_count: float, errors: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return t², shape (point_count,). The three variance ratios are lognormal, and so positive."""
        score, relative_errors = errors[0] / np.sqrt(sample_count), errors[1:] / np.sqrt(sample_count)
        variances = np.maximum(relative_errors.var(axis=1, keepdims=True), ROUNDING_TOLERANCE)
        log_scale_variances = np.log1p(variances)
        information_ratio, hc3_ratio, class_ratio = np.exp(
            relative_errors * np.sqrt(log_scale_variances / variances) - log_scale_variances / 2
        )
        information_ratio /= 1 + self._main_effect_leverage / sample_count
        hc3_ratio *= 1 + (self._main_effect_leverage + self._interaction_leverage) / sample_count
        effect = np.sqrt(self._noncentrality_per_sample * information_ratio)
        classical_t_squared = sample_count * (effect + score) ** 2
        return classical_t_squared / np.maximum(1, np.maximum(hc3_ratio, class_ratio))
