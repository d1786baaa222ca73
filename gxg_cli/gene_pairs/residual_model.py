"""The regression whose residuals the gene-level tests use, and robust score tests of features against it.

Vectors enter *whitened*: multiplied by V^(-1/2) under the mixed model, and by √(μ(1 - μ)) for a binary trait.
Both cases then reduce to least squares. With e the residuals, h the leverages, and w a feature that is
projected off the model and normalized, the statistic is

    z = w·e / √max(s², Σ w²e² / (1 - h)²)

where s² is the residual variance, or 1 for a binary trait.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.gene_pairs.projection import Rows, extend_basis, residualize_rows, sum_row_squares
from gxg_cli.gene_pairs.tiles import compute_whitening_matrix
from gxg_cli.gene_pairs.trait_model import TraitModel

MIN_EFFECTIVE_SAMPLE_SIZE = 5.0  # 1 / Σw⁴
MIN_RESIDUAL_FRACTION = 1e-4  # Of a feature's sum of squares; with less, the model spans it.
MIN_RESIDUAL_VARIANCE = 1e-7  # Of the trait's variance: the limit of single precision.
MIN_RESIDUAL_LEVERAGE = 0.05  # The lower limit of 1 - h.
MIN_LOGISTIC_WEIGHT = 1e-8
MAX_NEWTON_STEP_COUNT = 30
MAX_STEP_LENGTH = 4.0  # In any sample's log odds.
NEWTON_TOLERANCE = 1e-4  # On the χ² of the remaining score.


class FeatureScores(NamedTuple):
    """Score statistics of features, with NaN for a feature that is not testable."""

    robust: NDArray[np.float64]
    classical: NDArray[np.float64]  # With s² alone. Measures fit, but is not calibrated.
    residual_features: Rows  # Projected off the model; not normalized.


@dataclass(frozen=True)
class ResidualModel:
    """A fit of the trait on the covariates and, after `subtract_effects`, on the main effects of genes.

    Attributes
    ----------
    covariate_basis
        Orthonormal basis of the whitened intercept and covariates.
    residuals
        Whitened, of variance 1; Pearson residuals for a binary trait.
    log_odds, root_weights
        The linear predictor and √(μ(1 - μ)) of a binary trait; otherwise 0 and 1.
    """

    trait_model: TraitModel
    covariate_basis: Rows
    residuals: NDArray[np.float32]
    log_odds: NDArray[np.float32]
    root_weights: NDArray[np.float32]

    @classmethod
    def from_trait_model(cls, model: TraitModel) -> ResidualModel:
        """Return the model with the covariates alone."""
        if model.is_binary:
            return _build_logistic_model(model, model.log_odds)
        return cls(model, model.covariate_basis, model.trait, 0 * model.trait, np.ones_like(model.trait))

    @property
    def sample_count(self) -> int:
        """The number of samples."""
        return len(self.residuals)

    @property
    def is_binary(self) -> bool:
        """Whether the model is logistic."""
        return self.trait_model.is_binary

    @cached_property
    def score_weights(self) -> NDArray[np.float32]:
        """The vector r such that x·r is the score of a feature x that is not whitened."""
        return self.whiten_rows([self.residuals[None]])[0][0]

    def whiten_rows(self, parts: Sequence[Rows]) -> list[Rows]:
        """Whiten several arrays in one call, which is much faster under the mixed model."""
        if self.is_binary:
            return [part * self.root_weights for part in parts]
        return self.trait_model.whiten_rows(parts)

    def subtract_effects(self, rows: Rows) -> tuple[ResidualModel, Rows]:
        """Fit the whitened `rows` too. Return the new model, and each row's fitted effect, whitened by it.

        The rows become an offset: tests neither refit them nor project them off their features.
        """
        if self.is_binary:
            design = np.concatenate([self.covariate_basis, rows]) / self.root_weights
            log_odds = _fit_log_odds(design, self.trait_model.trait, self.log_odds)
            model = _build_logistic_model(self.trait_model, log_odds)
            design *= model.root_weights
            fitted = (log_odds - self.log_odds) * model.root_weights
        else:
            design, fitted = np.concatenate([self.covariate_basis, rows]), self.residuals
            residuals = residualize_rows(fitted[None], extend_basis(self.covariate_basis, rows))[0]
            scale = np.sqrt(max(np.mean(residuals**2), np.float32(MIN_RESIDUAL_VARIANCE)))
            model, fitted = replace(self, residuals=residuals / scale), fitted / scale
        coefficients = np.linalg.lstsq(design.T, fitted, rcond=1e-4)[0]
        return model, (coefficients[:, None] * design)[len(self.covariate_basis) :].astype(np.float32)

    def compute_feature_scores(
        self,
        features: Rows,
        basis: Rows,
        terms: Rows,
        refitted_terms: Rows,
        is_uncalled: NDArray[np.bool_] | None = None,
    ) -> FeatureScores:
        """Test each feature on its own, adjusted for the covariates, `basis` and `terms`. All are whitened.

        Parameters
        ----------
        basis
            Orthonormal, and orthogonal to `covariate_basis`.
        refitted_terms
            For a binary trait, the part of `basis` and `terms` that is fitted by maximum likelihood. The rest
            gets one Newton step, since a fit of hundreds of SNPs would separate the cases.
        is_uncalled
            Samples that get their own s².
        """
        basis, residuals = np.concatenate([self.covariate_basis, basis]), self.residuals
        if self.is_binary:
            design = np.concatenate([self.covariate_basis, refitted_terms]) / self.root_weights
            trait = self.trait_model.trait
            root_weights, residuals = _compute_pearson_terms(
                trait, _fit_log_odds(design, trait, self.log_odds)
            )
            ratios = root_weights / self.root_weights
            features, terms, basis = features * ratios, np.concatenate([basis, terms]) * ratios, basis[:0]
        basis = extend_basis(basis, terms)
        residuals = residualize_rows(residuals[None], basis)[0]
        residual_leverages = 1 - np.einsum("ij,ij->j", basis, basis)
        variances = np.ones((3, self.sample_count), np.float32)
        variances[1] = np.square(residuals / residual_leverages.clip(MIN_RESIDUAL_LEVERAGE))
        if not self.is_binary:
            for group in [slice(None)] if is_uncalled is None else [is_uncalled, ~is_uncalled]:
                variance = np.square(residuals[group]).sum() / max(residual_leverages[group].sum(), 1)
                variances[2, group] = max(variance, MIN_RESIDUAL_VARIANCE)

        residual_features = residualize_rows(features, basis)
        squared_features = np.square(residual_features)
        squares, sandwich, classical = (squared_features @ variances.T).T.astype(np.float64)
        is_testable = squares > MIN_RESIDUAL_FRACTION * sum_row_squares(features)
        is_testable &= squares**2 >= MIN_EFFECTIVE_SAMPLE_SIZE * sum_row_squares(squared_features)
        scores = np.where(is_testable, residual_features @ residuals, np.nan)
        return FeatureScores(
            scores / np.sqrt(np.maximum(sandwich, classical)), scores / np.sqrt(classical), residual_features
        )


def _compute_pearson_terms(
    trait: NDArray[np.float32], log_odds: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return √(μ(1 - μ)) and the Pearson residuals."""
    means = special.expit(log_odds)
    root_weights = np.sqrt(np.maximum(means * (1 - means), MIN_LOGISTIC_WEIGHT))
    return root_weights, (trait - means) / root_weights


def _build_logistic_model(model: TraitModel, log_odds: NDArray[np.float32]) -> ResidualModel:
    root_weights, residuals = _compute_pearson_terms(model.trait, log_odds)
    basis = extend_basis(model.covariate_basis[:0], model.covariate_basis * root_weights)
    return ResidualModel(model, basis, residuals, log_odds, root_weights)


def _fit_log_odds(
    design: Rows, trait: NDArray[np.float32], offset: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return `offset` plus the fit of the rows of `design`, by Newton's method with bounded steps."""
    log_odds = offset
    for _ in range(MAX_NEWTON_STEP_COUNT):
        root_weights, residuals = _compute_pearson_terms(trait, log_odds)
        weighted = design * root_weights
        gram = (weighted @ weighted.T).astype(np.float64)
        whitening = compute_whitening_matrix(gram, gram.diagonal().copy())
        scores = whitening @ (weighted @ residuals)
        if scores @ scores < NEWTON_TOLERANCE:
            break
        step = (scores @ whitening).astype(np.float32) @ design
        log_odds = log_odds + step * (MAX_STEP_LENGTH / max(np.abs(step).max(), MAX_STEP_LENGTH))
    return log_odds
