"""The follow-up of a significant gene pair: the combined test in a larger model, and the rule for linkage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import UNPLACED, TraitCohort
from gxg_cli.data.genotype_values import read_centered_genotypes
from gxg_cli.gene_pairs.combined_test import COMPONENT_COLUMNS, CombinedTest, Gene, compute_p_values
from gxg_cli.gene_pairs.gene_reader import MAX_COMPONENT_COUNT
from gxg_cli.gene_pairs.pair_set import CHROMOSOME_STRIDE, get_genome_coordinates
from gxg_cli.gene_pairs.projection import Rows, compute_row_axes, standardize_rows
from gxg_cli.pairs.covariate_terms import BaseModel, select_covariate_terms
from gxg_cli.pairs.linkage import are_loci_linked
from gxg_cli.pairs.mismapping import MismappingDetector

SAMPLES_PER_EXTRA_TERM = 10
MIN_EXTRA_TERM_COUNT = 20  # Both genes' factors, and one accepted pair.
MAX_ACCEPTED_PAIR_COUNT = 10
COMPONENT_FACTOR_COUNT = 2
MAX_DOMINANCE_FRACTION = 0.05  # Of the samples: the limit on each gene's dominance axes.
SAMPLES_PER_DOMINANCE_AXIS = 100  # For the axes that a logistic model refits.
MIN_CONTAINED_R2 = 0.5  # A covariate with a larger r² is treated as containing the variant.

type VariantPair = tuple[int, int, float]  # Two variant indices, and -log10 P.


class ConfirmationResult(NamedTuple):
    """-log10 P in the larger model, and the call: `interaction`, `linked` or `unconfirmed`."""

    neg_log10_p: float
    call: str


class _InteractionShape(NamedTuple):
    """The estimated interaction of a pair. No array is whitened."""

    factors: list[Rows]  # For each gene, the vectors whose products make it up, the most important first.
    products: Rows


class GenePairValidator:
    """Tests significant pairs again, in order of fit, with more terms in the model.

    The terms are each variant's dominance term, the products of covariates and genes that the data support,
    and the interactions that passed earlier, since one true interaction makes correlated pairs significant.
    """

    def __init__(self, cohort: TraitCohort, test: CombinedTest, is_polygenic: bool) -> None:
        self._cohort, self._test, self._is_polygenic = cohort, test, is_polygenic
        self._model = test.main_effects.model
        self._informative_count = self._model.trait_model.informative_sample_count
        self._max_term_count = max(MIN_EXTRA_TERM_COUNT, self._informative_count // SAMPLES_PER_EXTRA_TERM)
        self._covariates = standardize_rows(cohort.covariates.T[: self._max_term_count // 2])
        self._mismapping = MismappingDetector(cohort)
        self._accepted_terms: list[Rows] = []

    def confirm_pair(
        self, gene_indices: Sequence[int], top_pair: VariantPair | None, threshold: float
    ) -> ConfirmationResult:
        """Test a gene pair, which passes at -log10 P ≥ `threshold`. `top_pair` is its best SNP pair."""
        first, second = genes = self._test.load_genes(gene_indices)
        top_variants = self._covariates[:0]
        if top_pair is not None:
            top_variants = standardize_rows(
                read_centered_genotypes(self._cohort.genotypes, np.array(top_pair[:2]))
            )
        shape = self._estimate_shape(first, second)
        accepted = sorted(self._accepted_terms, key=lambda terms: -np.abs(terms @ shape.products.T).max())
        covariate_terms = self._select_covariate_terms(genes, shape, top_variants)
        parts = [*shape.factors, *accepted[:1], covariate_terms, *accepted[1:MAX_ACCEPTED_PAIR_COUNT]]
        extra_terms, *dominance_terms = self._model.whiten_rows(
            [
                np.concatenate(parts)[: self._max_term_count],
                *(gene.genotypes.compute_dominance_terms() for gene in genes),
            ]
        )
        max_axis_count = int(MAX_DOMINANCE_FRACTION * self._model.sample_count)
        axes = [
            compute_row_axes(rows, self._model.covariate_basis, max_axis_count)[1] for rows in dominance_terms
        ]
        refitted_count = min(self._informative_count // SAMPLES_PER_DOMINANCE_AXIS, MAX_COMPONENT_COUNT)
        statistics = self._test.compute_statistics(
            [(first, second)],
            (
                np.concatenate([extra_terms, *(rows[:refitted_count] for rows in axes)]),
                np.concatenate([rows[refitted_count:] for rows in axes]),
            ),
        )
        neg_log10_p = compute_p_values(statistics)["P"].item()
        if not neg_log10_p >= threshold:
            return ConfirmationResult(neg_log10_p, "unconfirmed")

        terms = [*shape.products, *(factors[0] for factors in shape.factors)]
        if top_pair is not None:
            terms += [
                top_variants[0] ** a * top_variants[1] ** b for a in range(3) for b in range(3) if a or b
            ]
        self._accepted_terms.append(standardize_rows(np.array(terms)))
        variant_indices = [self._test.reader.gene_variant_indices[index] for index in gene_indices]
        is_linked = self._are_genes_linked(variant_indices, first, second) or self._is_mismapped(
            variant_indices, top_pair
        )
        return ConfirmationResult(neg_log10_p, "linked" if is_linked else "interaction")

    def _estimate_shape(self, first: Gene, second: Gene) -> _InteractionShape:
        """Return the factors and the fitted product of each component of the test, by ascending P."""
        features = self._test.build_features(first, second)
        (statistics,) = self._test.compute_statistics([(first, second)])
        component_z, tag_z, _ = features.split_values(np.nan_to_num(statistics.z).astype(np.float32))
        component_products, tag_products, score_product = features.split_values(features.products)
        left, _, right = np.linalg.svd(
            (
                component_z.reshape(features.component_weights.shape) * np.sqrt(features.component_weights)
            ).astype(np.float32),
            full_matrices=False,
        )
        best = np.argsort(-np.abs(tag_z), kind="stable")[:1]
        parts = [
            (
                left.T[:COMPONENT_FACTOR_COUNT] @ first.components,
                right[:COMPONENT_FACTOR_COUNT] @ second.components,
                component_z[None] @ component_products,
            ),
            (
                first.tags[features.tag_pairs[best, 0]],
                second.tags[features.tag_pairs[best, 1]],
                tag_products[best],
            ),
            # A score contains its sample's own residual, so as a term it would absorb the trait.
            (first.score[:0], second.score[:0], score_product),
        ]
        neg_log10_p = compute_p_values([statistics]).select(COMPONENT_COLUMNS).row(0)
        ordered_parts = [parts[index] for index in np.argsort(np.negative(neg_log10_p), kind="stable")]
        *factors, products = (
            standardize_rows(np.concatenate(rows)) for rows in zip(*ordered_parts, strict=True)
        )
        return _InteractionShape(factors, products)

    def _select_covariate_terms(
        self, genes: list[Gene], shape: _InteractionShape, top_variants: Rows
    ) -> Rows:
        """Return the products of each gene's factors with the covariates that modify its first factor."""
        covariates, trait_model = self._covariates, self._model.trait_model
        if not len(covariates):
            return covariates
        predictors = []  # For each gene, the functions of its genotypes that a covariate may contain.
        for index, gene in enumerate(genes):
            variants, top_variant = gene.genotypes.standardized, top_variants[index : index + 1]
            is_contained = (
                np.square(variants @ covariates.T / trait_model.sample_count).max(axis=1) > MIN_CONTAINED_R2
            )
            predictors.append(
                np.concatenate([shape.factors[index], variants[is_contained], top_variant, top_variant**2])
            )

        def whiten_rows(rows: NDArray[np.floating]) -> Rows:
            return trait_model.whiten_rows([rows.astype(np.float32)])[0]

        design = [trait_model.covariate_basis, whiten_rows(np.concatenate([*predictors, shape.products]))]
        if trait_model.is_binary:
            design.append(self._model.log_odds[None])
        trait = trait_model.trait if trait_model.is_binary else self._model.residuals
        all_samples = np.ones(trait_model.sample_count, dtype=np.bool_)
        base = BaseModel(np.concatenate(design), trait, trait_model.is_binary, all_samples, whiten_rows)
        factors = np.stack(shape.factors, axis=1)
        is_selected = select_covariate_terms(base, covariates, factors[0], predictors, all_samples)
        gene_offsets, covariate_indices = np.nonzero(is_selected.reshape(2, -1))
        return np.concatenate([pair[gene_offsets] * covariates[covariate_indices] for pair in factors])

    def _is_mismapped(self, variant_indices: list[NDArray[np.int64]], top_pair: VariantPair | None) -> bool:
        """Return whether the best SNP pair, or the most correlated one, has an excessive r²."""
        if top_pair is not None and self._mismapping.flag_pairs(np.array([top_pair[:2]]))[0]:
            return True
        return self._mismapping.flag_genes(*variant_indices)

    def _are_genes_linked(self, variant_indices: list[NDArray[np.int64]], first: Gene, second: Gene) -> bool:
        """Apply the rule for SNP pairs to the nearest variants, and to the largest r² less its null mean."""
        variants, sample_count = self._cohort.variants, self._model.sample_count
        coordinates = (get_genome_coordinates(variants, indices) for indices in variant_indices)
        distance = np.abs(np.subtract.outer(*coordinates)).min(initial=CHROMOSOME_STRIDE)
        is_same_chromosome = distance < CHROMOSOME_STRIDE // 2
        is_placed = (variants.chromosome_codes[np.concatenate(variant_indices)] != UNPLACED).all()
        r2 = np.square(first.genotypes.standardized @ second.genotypes.standardized.T / sample_count)
        excess_r2 = r2.max() - 2 * np.log(r2.size) / sample_count
        return bool(
            are_loci_linked(
                is_same_chromosome, is_placed or is_same_chromosome, distance, excess_r2, self._is_polygenic
            )
        )
