"""The null model of one trait, scaled and ordered for the matrix products."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class ScaledTrait:
    """Per-sample float32 arrays in the namespace `xp`, with the positive residuals first.

    Weights W have mean 1, residuals r have variance W, and covariates c have mean(W·c²) = 1.

    Parameters
    ----------
    residuals, weights : (samples,)
        Of the null model. Weights are positive.
    basis : (samples, 1 + covariates)
        Orthonormal under `weights`. Column 0 is constant.
    case_probabilities : (samples,) or None
        The null model's means for a binary trait; None for a quantitative one.
    """

    def __init__(
        self,
        xp: Any,
        residuals: NDArray[np.float64],
        weights: NDArray[np.float64],
        basis: NDArray[np.float64],
        case_probabilities: NDArray[np.float64] | None,
    ) -> None:
        self.xp = xp
        self.is_binary = case_probabilities is not None
        self.sample_count, self.covariate_count = len(residuals), basis.shape[1] - 1
        self.positive_count = int(np.count_nonzero(residuals > 0))
        order = np.argsort(residuals <= 0, kind="stable")
        total_weight = float(weights.sum())
        unit = np.sqrt(weights.mean() if self.is_binary else np.mean(residuals**2))
        residuals, weights = residuals[order] / unit, weights[order] / weights.mean()
        basis = basis[order] * np.sqrt(total_weight)
        means = np.full(len(order), 0.5) if case_probabilities is None else case_probabilities[order]
        self.log_odds_scale = total_weight**-0.5
        self.asymmetry = float(np.sqrt(np.mean(weights * (1 - 2 * means) ** 2)))

        # Σ r·u·v over the positive and over the negative residuals each estimate mean(W·u·v), up to a factor.
        # These multipliers give the combination of the two that is uncorrelated with the score.
        is_positive, root_count = residuals > 0, self.sample_count**0.5
        positive_fraction = np.sum(residuals[is_positive] ** 2) / np.sum(residuals**2)
        multipliers = np.array([1 - positive_fraction, -positive_fraction]) / residuals[is_positive].sum()
        self.positive_multiplier, self.negative_multiplier = (multipliers * root_count).tolist()
        errors = np.where(is_positive, *multipliers) * residuals - weights / self.sample_count
        self.correlation_error_sd = float(np.linalg.norm(errors))

        def to_device(values: NDArray[np.float64]) -> Any:
            return xp.asarray(np.ascontiguousarray(values, dtype=np.float32))

        covariates = basis[:, 1:]
        weighted_covariates = covariates * weights[:, None]
        covariate_squares = covariates * weighted_covariates
        self.order = xp.asarray(order)
        self.weights, self.means = to_device(weights), to_device(means)
        self.score_weights = to_device(residuals / root_count)
        # A column times each of these matrices gives: its z score, then its correlations with the covariates;
        self.projection = to_device(
            np.column_stack([residuals * root_count, weighted_covariates]) / len(order)
        )
        # Σr², then the z scores of the covariates, among the samples that the column indicates;
        self.residual_products = to_device(
            np.column_stack([residuals, covariates / root_count]) * residuals[:, None]
        )
        # its covariances with the squares of the covariates.
        self.square_projection = to_device((covariate_squares - weights[:, None]) / len(order))
