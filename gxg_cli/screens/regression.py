"""The regression of the null model's residuals on each variant's class terms, over its called samples."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.genotype_values import GenotypeValues, round_dosages
from gxg_cli.screens.class_sums import (
    compute_class_products,
    count_genotypes,
    sum_dosage_terms,
)
from gxg_cli.screens.projection import MissingCalls, project_out_covariates
from gxg_cli.stats.class_summer import ClassSummer
from gxg_cli.stats.null_model import NullModel, compute_weighted_basis


class GenotypeSums(NamedTuple):
    """Sums for a batch of variants that depend on the covariates and weights, but not on the trait."""

    moments: NDArray[np.float64]  # (3, variant_count): Σ1, Σx and Σx² over the called samples.
    gram: NDArray[np.float64]  # (variant_count, 2, 2): the weighted inner products of the class terms.
    products: NDArray[np.float64]  # (variant_count, 2, column_count): those with the covariate basis.
    missing: MissingCalls


class ResponseSums(NamedTuple):
    """Inner products of the response r over each variant's called samples; variants are the first axis."""

    class_products: NDArray[np.float64]  # (variant_count, 2)
    basis_products: NDArray[np.float64]  # (variant_count, column_count)
    square_sums: NDArray[np.float64]  # (variant_count,)


class VariantFit(NamedTuple):
    """The fields of `VariantSums` that the regression on the covariates gives."""

    score: NDArray[np.float64]
    gram: NDArray[np.float64]
    coefficients: NDArray[np.float64]
    rank: NDArray[np.int64]
    refitted_square_sum: NDArray[np.float64]

    @classmethod
    def from_gram(
        cls, gram: NDArray[np.float64], coefficients: NDArray[np.float64], rank: NDArray[np.int64]
    ) -> VariantFit:
        """Return the fit, given the `gram` (variant_count, 3, 3) of the residual class terms and response."""
        gram = np.ascontiguousarray(gram.transpose(1, 2, 0))
        return cls(gram[:2, 2].copy(), gram[:2, :2].copy(), coefficients.transpose(1, 2, 0), rank, gram[2, 2])


@dataclass(frozen=True)
class VariantSums:
    """The sufficient statistics of each variant, over its called samples. Variants are the last axis.

    The covariates are projected out of the two class terms, which `class_sums` defines.
    """

    called_count: NDArray[np.float64]
    dosage_sum: NDArray[np.float64]
    dosage_square_sum: NDArray[np.float64]
    score: NDArray[np.float64]  # (2, variant_count): the products of the terms with the residuals r.
    gram: NDArray[np.float64]  # (2, 2, variant_count): their weighted inner products.
    coefficients: NDArray[np.float64]  # (2, column_count, variant_count): their regression on the basis.
    rank: NDArray[np.int64]  # Of the basis.
    residual_square_sum: NDArray[np.float64]  # Σr², for the null model of all samples.
    refitted_square_sum: NDArray[np.float64]  # Σr², for a linear null model of the called samples.
    weight_sum: NDArray[np.float64]
    trait_sum: NDArray[np.float64]
    residual_sum: NDArray[np.float64]
    diagonal_sum: NDArray[np.float64]  # Of the polygenic model's relative precision diagonal.

    def select_variants(self, mask: NDArray[np.bool_]) -> VariantSums:
        """Return the sums of the variants in `mask`."""
        indices = np.flatnonzero(mask)
        return VariantSums(*(getattr(self, field.name)[..., indices] for field in fields(self)))

    @staticmethod
    def concatenate_sums(batches: list[VariantSums]) -> VariantSums:
        """Join consecutive `batches` of variants."""
        names = [field.name for field in fields(VariantSums)]
        return VariantSums(
            *(np.concatenate([getattr(sums, name) for sums in batches], axis=-1) for name in names)
        )


class VariantRegression:
    """Computes `VariantSums` for one null model.

    Attributes
    ----------
    basis : (column_count, sample_count)
        The intercept and covariates B, orthonormal under `weights` W.
    weighted_rows : (sample_count, column_count)
        W^(1/2)·B.
    """

    def __init__(self, null: NullModel, precision_diagonal: NDArray[np.float32] | None = None) -> None:
        self.weights, rows = compute_weighted_basis(null)
        self.residuals, self.basis = null.residuals, np.ascontiguousarray(rows.T)
        self.weighted_rows = np.ascontiguousarray(rows * np.sqrt(self.weights)[:, None])
        self._summed_basis = self._select_summed_basis()
        self._weighted_basis = np.ascontiguousarray(self._summed_basis * self.weights)
        self._class_summer = ClassSummer(self._weighted_basis, (1, 2), np.float64)
        self._residual_terms = np.ascontiguousarray(
            (np.vstack([self.residuals, self._summed_basis]) * self.residuals).T
        )
        diagonal = np.ones(len(rows)) if precision_diagonal is None else precision_diagonal
        self._sample_terms: NDArray[np.float64] = np.column_stack(
            [self.weights, null.trait, self.residuals, diagonal]
        )
        self._sample_totals = self._sample_terms.sum(axis=0)
        self.weight_sum, self.residual_square_sum = self._sample_totals[0], self._residual_terms[:, 0].sum()

    def _select_summed_basis(self) -> NDArray[np.float64]:
        """Return the rows whose products with each variant are summed. The first is constant."""
        return self.basis

    def sum_genotypes(self, values: GenotypeValues) -> GenotypeSums:
        """Return the trait-independent sums of `values` (variant_count, sample_count)."""
        moments, gram = np.zeros((3, len(values))), np.zeros((len(values), 2, 2))
        if values.dtype == np.float32:
            sum_dosage_terms(values, self.weights, moments, gram)
            products = compute_class_products(values, self._weighted_basis)
        else:
            calls = round_dosages(values)
            count_genotypes(calls, moments)
            if len(self.basis) == 1:  # Without covariates, all samples have the same weight.
                products = moments[1:].T[:, :, None] * self._weighted_basis[0, 0]
            else:
                products = self._class_summer.compute_sums(calls)
            gram[:, [0, 1], [0, 1]] = products[:, :, 0] / self.basis[0, 0]
            moments = np.array([[1.0, 1, 1], [0, 1, 2], [0, 1, 4]]) @ moments
        missing = MissingCalls.from_values(values, moments[0])
        return GenotypeSums(moments, gram, np.ascontiguousarray(products), missing)

    def sum_response(self, values: GenotypeValues, missing: MissingCalls) -> ResponseSums:
        """Return the sums of the residuals, which are orthogonal to the basis over all samples."""
        class_products = compute_class_products(values, self.residuals[None])[:, :, 0]
        missing_sums = missing.sum_rows(self._residual_terms)
        return ResponseSums(
            class_products, -missing_sums[:, 1:], self.residual_square_sum - missing_sums[:, 0]
        )

    def compute_sums(self, values: GenotypeValues, genotype_sums: GenotypeSums) -> VariantSums:
        """Return the sufficient statistics of `values`, given their `sum_genotypes`."""
        missing = genotype_sums.missing
        response = self.sum_response(values, missing)
        called_count, dosage_sum, dosage_square_sum = genotype_sums.moments
        weight_sum, trait_sum, residual_sum, diagonal_sum = (
            self._sample_totals[:, None] - missing.sum_rows(self._sample_terms).T
        )
        return VariantSums(
            called_count=called_count,
            dosage_sum=dosage_sum,
            dosage_square_sum=dosage_square_sum,
            **self._fit_variants(values, genotype_sums, response)._asdict(),
            residual_square_sum=response.square_sums,
            weight_sum=weight_sum,
            trait_sum=trait_sum,
            residual_sum=residual_sum,
            diagonal_sum=diagonal_sum,
        )

    def _fit_variants(self, values: GenotypeValues, sums: GenotypeSums, response: ResponseSums) -> VariantFit:
        if not len(sums.missing.sample_indices) and not response.basis_products.any():
            # The basis is orthonormal and orthogonal to the response, so no system needs to be solved.
            coefficients = np.ascontiguousarray(sums.products.transpose(1, 2, 0))
            explained = np.einsum("acv,bcv->abv", coefficients, coefficients)
            gram = np.subtract(sums.gram.transpose(1, 2, 0), explained, order="C")
            rank = np.full(len(values), len(self.basis))
            return VariantFit(
                response.class_products.T.copy(), gram, coefficients, rank, response.square_sums
            )
        products, gram = np.empty((len(values), 3, len(self.basis))), np.empty((len(values), 3, 3))
        products[:, :2], products[:, 2] = sums.products, response.basis_products
        gram[:, :2, :2], gram[:, :2, 2], gram[:, 2, 2] = (
            sums.gram,
            response.class_products,
            response.square_sums,
        )
        rank = project_out_covariates(sums.missing, self.weighted_rows, products, gram)
        return VariantFit.from_gram(gram, products[:, :2], rank)
