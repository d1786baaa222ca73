"""The trait and its covariates, in the form that the lasso and the gene-level tests use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel, Covariance
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.gene_pairs.projection import Rows


@dataclass(frozen=True)
class TraitModel:
    """The trait and its covariates in single precision. With a polygenic `covariance`, both are whitened.

    Attributes
    ----------
    covariate_basis
        Orthonormal basis of the intercept and the covariates.
    trait
        0 and 1 if `is_binary`; otherwise the residuals from the covariates, divided by `trait_scale` to have
        variance 1.
    log_odds
        The linear predictor of the covariates, if `is_binary`.
    """

    is_binary: bool
    covariate_basis: Rows
    trait: NDArray[np.float32]
    log_odds: NDArray[np.float32]
    trait_scale: float
    covariance: Covariance | None

    @property
    def sample_count(self) -> int:
        """The number of samples."""
        return len(self.trait)

    @property
    def informative_sample_count(self) -> int:
        """The sample count or, for a binary trait, twice the size of the smaller class."""
        case_count = int(self.trait.sum())
        return 2 * min(case_count, self.sample_count - case_count) if self.is_binary else self.sample_count

    def whiten_rows(self, parts: Sequence[Rows]) -> list[Rows]:
        """Whiten several arrays by `covariance`, in one matrix product."""
        if self.covariance is None or not parts:
            return list(parts)
        whitened = self.covariance.whiten_columns(np.ascontiguousarray(np.concatenate(parts).T)).T
        boundaries = np.cumsum([len(part) for part in parts[:-1]], dtype=int)
        return np.split(np.ascontiguousarray(whitened, np.float32), boundaries)


def fit_trait_model(cohort: TraitCohort, background: BackgroundModel) -> TraitModel:
    """Return the trait of `cohort` with the covariates and the covariance of `background`."""
    basis, trait, trait_scale = background.null.basis, cohort.trait, 1.0
    covariance = None if cohort.is_binary else background.covariance
    if not cohort.is_binary:
        trait = trait - trait.mean()
        if covariance is not None:
            whitened = covariance.whiten_columns(np.column_stack([trait, basis]))
            whitened_basis = np.linalg.qr(whitened[:, 1:])[0]
            trait, basis = np.asarray(whitened[:, 0], np.float64), np.asarray(whitened_basis, np.float64)
        trait = np.subtract(trait, basis @ (basis.T @ trait), dtype=np.float64)
        trait_scale = float(np.sqrt(np.mean(trait**2)))
    return TraitModel(
        cohort.is_binary,
        np.ascontiguousarray(basis.T, np.float32),
        (trait / trait_scale).astype(np.float32),
        background.null.linear_predictor.astype(np.float32),
        trait_scale,
        covariance,
    )
