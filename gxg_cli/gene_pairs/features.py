"""Features that summarize the genotypes of a gene or a gene pair, independently of the trait."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import GenotypeValues
from gxg_cli.gene_pairs import product_pca
from gxg_cli.gene_pairs.tiles import (
    compute_inner_products,
    compute_principal_axes,
    tile_rows,
    transpose_tiles,
)

PC80_VARIANCE_FRACTION = 0.8


@dataclass(frozen=True)
class GeneFeature:
    """The allele counts of one gene's SNPs, and their first principal component."""

    sample_count: int
    sample_mask: NDArray[np.float32]  # A tiled vector of ones, with zeros in the padding.
    allele_counts: NDArray[np.float32]  # Tiled, one vector per SNP; missing calls are mean-imputed.
    mean: NDArray[np.float64]  # Mean allele count of each SNP.
    scale: NDArray[np.float64]  # 1 / standard deviation; 0 for a constant SNP.
    loadings: NDArray[np.float64]  # Unit-norm loadings on the standardized SNPs.
    feature: NDArray[np.float32]  # One tiled vector of scores, with mean 0 and variance 1.
    explained_fraction: float  # Of the standardized SNPs' variance; NaN if all are constant.


@dataclass(frozen=True)
class PairFeatures:
    """The interaction features of a gene pair; empty if all products are constant."""

    features: NDArray[np.float32]  # Tiled, one vector per component, with mean 0 and variance 1.
    explained_fractions: NDArray[np.float64]  # Explained fractions of the standardized products' variance.


def _standardize_counts(
    allele_counts: NDArray[np.float32],
    mean: NDArray[np.float64],
    scale: NDArray[np.float64],
    sample_mask: NDArray[np.float32],
) -> NDArray[np.float32]:
    standardized = allele_counts - mean.astype(np.float32)[:, None]
    standardized *= scale.astype(np.float32)[:, None]
    standardized[-1] *= sample_mask[-1]
    return standardized


def compute_gene_feature(values: GenotypeValues) -> GeneFeature:
    """Compute the first principal component of a gene from `values` (variant_count, sample_count)."""
    sample_count, called_values = values.shape[1], np.maximum(values, 0)
    missing_counts = np.count_nonzero(values == MISSING, axis=1)
    sums = called_values.sum(axis=1, dtype=np.float64)
    mean = sums / np.maximum(sample_count - missing_counts, 1)
    variance = (
        np.einsum("ij,ij->i", called_values, called_values, dtype=np.float64) - mean * sums
    ) / sample_count
    scale = np.divide(
        1, np.sqrt(np.abs(variance)), out=np.zeros(len(values)), where=variance > 0.1 / sample_count
    )
    allele_counts, sample_mask = tile_rows(values), tile_rows(np.ones((1, sample_count)))
    if missing_counts.any():
        np.copyto(allele_counts, mean.astype(np.float32)[:, None], where=allele_counts == MISSING)

    standardized = _standardize_counts(allele_counts, mean, scale, sample_mask)
    eigenvalues, axis = compute_principal_axes(standardized, 1, 0.5)
    if not len(eigenvalues):
        return GeneFeature(
            sample_count, sample_mask, allele_counts, mean, scale, scale, 0 * sample_mask, np.nan
        )
    loadings = compute_inner_products(standardized, axis)[:, 0] / np.sqrt(eigenvalues[0])
    # The loadings of two SNPs in negative LD sum to 0; the first SNP then determines the sign.
    sign = 1 if loadings.sum() + 1e-4 * np.sign(loadings[0]) >= 0 else -1
    explained_fraction = eigenvalues[0] / (sample_count * np.count_nonzero(scale))
    feature = axis * np.float32(sign * np.sqrt(sample_count))
    return GeneFeature(
        sample_count, sample_mask, allele_counts, mean, scale, sign * loadings, feature, explained_fraction
    )


def compute_pair_features(
    first_genes: Sequence[GeneFeature], second: GeneFeature, summary: str
) -> list[PairFeatures]:
    """Compute the features of the pair that `second` forms with each of `first_genes`.

    `summary` is `pc1` (first principal component of the SNP products), `pc80` (the components that explain
    80% of their variance) or `product` (product of the two gene features).
    """
    second_transposed = transpose_tiles(second.allele_counts)
    return [_summarize_products(first, second, second_transposed, summary) for first in first_genes]


def _summarize_products(
    first: GeneFeature, second: GeneFeature, second_transposed: NDArray[np.float32], summary: str
) -> PairFeatures:
    mean, scale, nonconstant_count = product_pca.compute_product_moments(
        first.allele_counts, second_transposed, len(second.mean), first.sample_count
    )
    if not nonconstant_count:
        return PairFeatures(first.feature[:, :0], np.empty(0))
    if summary == "product":
        return _multiply_gene_features(first, second, scale, nonconstant_count)
    product_matrix = (
        first.allele_counts,
        second.allele_counts,
        first.sample_mask,
        first.sample_count,
        mean,
        scale,
        second_transposed,
    )
    if summary == "pc1":
        components = product_pca.compute_leading_component(product_matrix, first.loadings, second.loadings)
    else:
        variances, loadings, scores = product_pca.compute_leading_components(
            product_matrix, first.loadings, second.loadings, PC80_VARIANCE_FRACTION * nonconstant_count
        )
        components = (
            np.ascontiguousarray(variances),
            np.ascontiguousarray(loadings),
            np.ascontiguousarray(scores),
        )
    product_pca.standardize_scores(components)
    return PairFeatures(components[2], components[0] / nonconstant_count)


def _multiply_gene_features(
    first: GeneFeature, second: GeneFeature, scale: NDArray[np.float64], nonconstant_count: int
) -> PairFeatures:
    """Return the standardized product of two gene features.

    Its explained fraction is its mean squared correlation with the nonconstant SNP products.
    """
    sample_count = first.sample_count
    feature = first.feature * second.feature
    feature -= first.sample_mask * np.float32(feature.sum(dtype=np.float64) / sample_count)
    standard_deviation = np.sqrt(np.square(feature).sum(dtype=np.float64) / sample_count)
    component_count = int(standard_deviation**2 > product_pca.MIN_RELATIVE_VARIANCE)
    feature = feature[:, :component_count] / np.float32(standard_deviation)
    explained_fractions = np.empty(component_count)
    if component_count:
        explained_fractions[0] = (
            np.square(
                compute_inner_products(first.allele_counts, second.allele_counts * feature)
                * scale
                / sample_count
            ).sum()
            / nonconstant_count
        )
    return PairFeatures(feature, explained_fractions)
