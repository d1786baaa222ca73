"""The polygenic model y ~ N(Xb, σ²V), V = h²K + (1 - h²)I, fitted by restricted maximum likelihood."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.eigendecomposition import RelationshipEigendecomposition

# Bounds of the ratio h²/(1 - h²). Ancestry in a large cohort matters at a very small h².
RATIO_BOUNDS = (1e-6, 99.0)
GRID_POINT_COUNT = 21
GRID_REFINEMENT_COUNT = 5
# Added to XᵀV⁻¹X, where a principal component leaves less than the eigenvalues' single-precision error.
RIDGE = 1e-5
LEADING_AXIS_COUNT = 20
MIN_OUTLIER_CHI2 = 9.0
FIXED_EFFECT_VARIANCE = 1e4  # Large enough to act as a fixed effect.


@dataclass(frozen=True)
class PolygenicCovariance:
    """V = I + `ratio`·K, the covariance in units of the environmental variance.

    The eigenvectors of K with the indices `fixed_effect_axes` have FIXED_EFFECT_VARIANCE in addition.
    """

    relationships: RelationshipEigendecomposition
    ratio: float
    fixed_effect_axes: tuple[int, ...] = ()

    @property
    def ratios(self) -> NDArray[np.float64]:
        """The genetic variance ratio of each eigenvector."""
        eigenvalues, axes = self.relationships.eigenvalues, list(self.fixed_effect_axes)
        ratios = np.full(len(eigenvalues), self.ratio)
        ratios[axes] += FIXED_EFFECT_VARIANCE / eigenvalues[axes]
        return ratios

    @property
    def variances(self) -> NDArray[np.float64]:
        """The eigenvalues of V."""
        return 1 + self.ratios * self.relationships.eigenvalues

    @property
    def shrinkage(self) -> NDArray[np.float64]:
        """The vector g in V⁻¹ = I - L·diag(g)·Lᵀ."""
        return self.ratios / self.variances

    def predict_genetic_values(self, columns: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return (I - V⁻¹) @ `columns`, the best linear prediction of their genetic part."""
        return self._apply_spectral_weights(self.shrinkage, columns)

    def whiten_columns(self, columns: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return V^(-1/2) @ `columns`, with the symmetric root."""
        root = np.sqrt(self.variances)
        return columns - self._apply_spectral_weights(self.ratios / (root * (1 + root)), columns)

    def _apply_spectral_weights(
        self, weights: NDArray[np.float64], columns: NDArray[np.floating]
    ) -> NDArray[np.floating]:
        projected = self.relationships.project_columns(columns)
        return self.relationships.expand_coefficients(weights[:, None].astype(columns.dtype) * projected)


@dataclass(frozen=True)
class PolygenicFit:
    """A REML fit. With P = V⁻¹ - V⁻¹X(XᵀV⁻¹X)⁻¹XᵀV⁻¹, the residuals Py have covariance `variance`·P."""

    covariance: PolygenicCovariance
    deviations: NDArray[np.float64]  # y - Xb.
    genetic_values: NDArray[np.float64]
    variance: float  # Environmental.
    fixed_effect_factor: NDArray[np.float64]  # (sample_count, 1 + covariate_count): A in P = V⁻¹ - AAᵀ.
    # These two refer to the model without `fixed_effect_axes`.
    heritability: float
    deviance: float  # -2·log L, up to a constant that K does not change.

    @property
    def residuals(self) -> NDArray[np.float64]:
        """The vector Py."""
        return self.deviations - self.genetic_values

    def apply_precision(self, columns: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return P @ `columns`."""
        return (
            columns
            - self.covariance.predict_genetic_values(columns)
            - self.fixed_effect_factor @ (self.fixed_effect_factor.T @ columns)
        )

    def compute_information(self, groups: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return CᵀPC for each group C of columns.

        `groups` has shape (group_size, group_count, sample_count), and the result has shape
        (group_size, group_size, group_count).
        """
        group_size, group_count, sample_count = groups.shape
        columns = groups.reshape(-1, sample_count).T
        genetic = np.sqrt(self.covariance.shrinkage)[:, None] * self.covariance.relationships.project_columns(
            columns
        )
        absorbed = np.vstack([genetic, self.fixed_effect_factor.T @ columns]).reshape(
            -1, group_size, group_count
        )
        gram = np.einsum("agn,bgn->abg", groups, groups, dtype=np.float64)
        return gram - np.einsum("kag,kbg->abg", absorbed, absorbed)

    def predict_leave_one_out(self, thread_count: int) -> NDArray[np.float64]:
        """Return each sample's genetic value as predicted from the other samples.

        The mean of the others must not leak the sample's own trait value. So b is held fixed, and the
        constant vector, which has no variance under a centered K, gets the mean shrinkage of the other axes.
        """
        leverages = self.covariance.relationships.compute_diagonal(self.covariance.shrinkage, thread_count)
        leverages += leverages.mean() / (len(leverages) - 1)
        return (self.genetic_values - leverages * self.deviations) / (1 - leverages)


def fit_polygenic_model(
    trait: NDArray[np.float64], basis: NDArray[np.float64], relationships: RelationshipEigendecomposition
) -> PolygenicFit:
    """Fit the model by REML, with the orthonormal `basis` as X.

    Populations can differ in a trait far more than drift explains. A single variance for K then leaves part
    of the difference in the residual, which inflates the most differentiated variants. So each leading
    eigenvector along which the trait is an outlier becomes a fixed effect, and the model is refitted.
    """
    fit = initial_fit = _maximize_likelihood(trait, basis, relationships, ())
    eigenvalues = relationships.eigenvalues
    leading_axes = np.flatnonzero(eigenvalues > 1)[-LEADING_AXIS_COUNT:]
    while True:
        scores = relationships.project_columns(fit.residuals[:, None])[leading_axes, 0]
        statistics = (
            scores**2 * fit.covariance.variances[leading_axes] / (fit.variance * eigenvalues[leading_axes])
        )
        outlier_axes = set(leading_axes[statistics > MIN_OUTLIER_CHI2].tolist()) - set(
            fit.covariance.fixed_effect_axes
        )
        if not outlier_axes:
            return replace(fit, heritability=initial_fit.heritability, deviance=initial_fit.deviance)
        fit = _maximize_likelihood(
            trait, basis, relationships, (*fit.covariance.fixed_effect_axes, *sorted(outlier_axes))
        )


def _maximize_likelihood(
    trait: NDArray[np.float64],
    basis: NDArray[np.float64],
    relationships: RelationshipEigendecomposition,
    fixed_effect_axes: tuple[int, ...],
) -> PolygenicFit:
    """Maximize the restricted likelihood over the variance ratio.

    With σ² profiled out, -2·log L = log|V| + log|XᵀV⁻¹X| + (n - rank X)·log(yᵀPy). The last two terms come
    from the Cholesky factor of [X y]ᵀV⁻¹[X y]. The search refines a grid, since there can be two maxima.
    """
    residual_df = len(trait) - basis.shape[1] - len(fixed_effect_axes)
    centered = trait - basis @ (basis.T @ trait)
    projected = relationships.project_columns(np.column_stack([basis, centered / np.linalg.norm(centered)]))

    def compute_deviance(ratio: float) -> float:
        trial = PolygenicCovariance(relationships, ratio, fixed_effect_axes)
        gram = (1 + RIDGE) * np.eye(projected.shape[1]) - (projected.T * trial.shrinkage) @ projected
        pivots = 2 * np.log(np.linalg.cholesky(gram).diagonal())
        return np.log(trial.variances).sum() + pivots[:-1].sum() + residual_df * pivots[-1]

    low, high = RATIO_BOUNDS
    for _ in range(GRID_REFINEMENT_COUNT):
        grid = np.geomspace(low, high, GRID_POINT_COUNT)
        best = int(np.argmin([compute_deviance(ratio) for ratio in grid]))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, GRID_POINT_COUNT - 1)]
    ratio = float(grid[best])
    covariance = PolygenicCovariance(relationships, ratio, fixed_effect_axes)

    predicted = covariance.predict_genetic_values(np.column_stack([basis, centered]))
    solved_basis = basis - predicted[:, :-1]
    information = basis.T @ solved_basis + RIDGE * np.eye(basis.shape[1])
    effects = np.linalg.solve(information, solved_basis.T @ centered)
    deviations = centered - basis @ effects
    genetic = predicted[:, -1] - predicted[:, :-1] @ effects
    fixed_effect_factor = np.linalg.solve(np.linalg.cholesky(information), solved_basis.T).T
    variance = float(deviations @ (deviations - genetic)) / residual_df
    return PolygenicFit(
        covariance,
        deviations,
        genetic,
        variance,
        fixed_effect_factor,
        ratio / (1 + ratio),
        compute_deviance(ratio),
    )
