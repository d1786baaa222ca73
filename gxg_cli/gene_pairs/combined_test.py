"""The combined interaction test of a gene pair.

Three components test products of one vector from each gene, adjusted for all variants of both:

- Variance component: Q = Σ ω·z² over the products of principal components, with ω = √(λᵢλⱼ).
- Variant pair: the largest z² over the products of tag variants, corrected for their effective number.
- Gene scores: z² of the product of the two predicted main effects, if both genes have one.

Their P values are combined by the Cauchy rule.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.gene_pairs.call_groups import find_uncalled_samples, make_call_group
from gxg_cli.gene_pairs.gene_reader import MAX_COMPONENT_COUNT, GeneGenotypes, GeneReader
from gxg_cli.gene_pairs.main_effects import MainEffects, compute_gene_bases
from gxg_cli.gene_pairs.projection import Rows, standardize_rows
from gxg_cli.gene_pairs.residual_model import FeatureScores
from gxg_cli.stats.p_value_combination import combine_by_cauchy, correct_minimum_p
from gxg_cli.stats.quadratic_form import compute_quadratic_form_neg_log10_p
from gxg_cli.stats.tails import compute_normal_neg_log10_p

COMPONENT_COLUMNS = ("P_VARCOMP", "P_SNP_PAIR", "P_SCORE")
MIN_JOINT_CARRIER_COUNT = 10
RANKED_PAIR_COUNT = 32  # The variant pairs whose joint carriers are counted.
TESTED_PAIR_COUNT = 3  # The variant pairs that get the exact statistic.
SAMPLES_PER_LOGISTIC_AXIS = 40
CACHED_VALUE_COUNT = 1 << 23  # Genotypes of the genes that stay loaded between batches.
BATCH_VALUE_COUNT = 1 << 21  # Features and genotypes that are whitened together.


@dataclass(frozen=True)
class Gene:
    """What the test needs of one gene. Only `basis` is whitened."""

    genotypes: GeneGenotypes
    components: Rows
    tags: Rows
    is_carrier: NDArray[np.bool_]  # Of each tag's minor allele.
    score: Rows  # One row, or none without a main effect.
    basis: Rows
    is_uncalled: NDArray[np.bool_]


class PairFeatures(NamedTuple):
    """The products of a gene pair: those of components, then of tags, then of scores."""

    products: Rows
    component_weights: NDArray[np.float64]  # ω, of shape (first component count, second component count).
    tag_pairs: NDArray[np.intp]  # Shape (pair_count, 2).
    effective_pair_count: float

    def split_values[Values: NDArray[np.floating]](self, values: Values) -> list[Values]:
        """Split `values`, which have one entry per product, by component of the test."""
        first_stop = self.component_weights.size
        second_stop = first_stop + len(self.tag_pairs)
        return [values[:first_stop], values[first_stop:second_stop], values[second_stop:]]  # type: ignore[list-item]


class PairStatistics(NamedTuple):
    """The statistics of one pair."""

    values: NDArray[np.float64]  # Robust and classical (2, 3): Q, and |z| of the other components, or NaN.
    eigenvalues: NDArray[np.float64]  # Of the null distribution of Q, padded to MAX_COMPONENT_COUNT².
    effective_pair_count: float
    z: NDArray[np.float64]  # The classical statistic of each product.


@dataclass(frozen=True)
class CombinedTest:
    """Tests gene pairs. Picklable and thread-safe."""

    reader: GeneReader
    main_effects: MainEffects

    def test_pairs(self, pairs: NDArray[np.integer]) -> pl.DataFrame:
        """Return `first`, `second` and the columns of `compute_p_values`, for `pairs` (pair_count, 2)."""
        statistics: list[PairStatistics] = []
        genes: dict[int, Gene] = {}
        cached_count = 0
        row_by_pair: dict[tuple[int, int], int] = {}
        rows = [
            row_by_pair.setdefault((first, second), len(row_by_pair))
            for first, second in self._representatives[pairs].tolist()
        ]
        for batch in self._split_pairs(list(row_by_pair)):
            gene_indices = {index for pair in batch for index in pair}
            if cached_count > CACHED_VALUE_COUNT:
                genes = {index: genes[index] for index in gene_indices & genes.keys()}
                cached_count = sum(gene.genotypes.values.size for gene in genes.values())
            new_indices = sorted(gene_indices - genes.keys())
            genes |= zip(new_indices, self.load_genes(new_indices), strict=True)
            cached_count += sum(genes[index].genotypes.values.size for index in new_indices)
            statistics += self.compute_statistics([(genes[first], genes[second]) for first, second in batch])
        return pl.DataFrame(pairs.astype(np.int32), ["first", "second"], orient="row").hstack(
            compute_p_values(statistics)[rows]
        )

    @cached_property
    def _representatives(self) -> NDArray[np.int64]:
        """For each gene, the first one with the same tests. On a sparse array, many have the same SNPs."""
        index_by_key: dict[tuple[bytes, bool], int] = {}
        keys = zip(
            map(np.ndarray.tobytes, self.reader.gene_variant_indices),
            self.main_effects.has_score.tolist(),
            strict=True,
        )
        return np.array([index_by_key.setdefault(key, index) for index, key in enumerate(keys)])

    def _split_pairs(self, pairs: list[tuple[int, int]]) -> Iterator[list[tuple[int, int]]]:
        """Yield batches to whiten together. Without the mixed model, single pairs stay in the CPU's cache."""
        model = self.main_effects.model
        max_row_count = 0 if model.trait_model.covariance is None else BATCH_VALUE_COUNT // model.sample_count
        start = row_count = 0
        for stop, pair in enumerate(pairs, 1):
            first_count, second_count = (len(self.reader.gene_variant_indices[index]) for index in pair)
            row_count += min(first_count * second_count, MAX_COMPONENT_COUNT**2) + first_count + second_count
            if row_count >= max_row_count or stop == len(pairs):
                yield pairs[start:stop]
                start, row_count = stop, 0

    def load_genes(self, gene_indices: Sequence[int]) -> list[Gene]:
        """Read genes, and whiten them together."""
        genotypes = [self.reader.read_gene(index) for index in gene_indices]
        bases = compute_gene_bases(self.main_effects.model, [gene.standardized for gene in genotypes])
        genes = []
        for index, gene, basis in zip(gene_indices, genotypes, bases, strict=True):
            score = gene.standardized[:0].copy()
            if self.main_effects.has_score[index] and len(basis.axes):
                score = standardize_rows(self.main_effects.predict_score(index, gene, basis)[None])
            values = gene.values[gene.structure.tag_rows]
            is_called = values != MISSING
            is_major = (values * is_called).sum(axis=1, keepdims=True) > is_called.sum(axis=1, keepdims=True)
            is_carrier = is_called & np.where(is_major, values < 1.5, values > 0.5)
            tags, is_uncalled = gene.standardized[gene.structure.tag_rows], find_uncalled_samples(gene.values)
            genes.append(
                Gene(gene, gene.compute_components(), tags, is_carrier, score, basis.axes, is_uncalled)
            )
        return genes

    def build_features(self, first: Gene, second: Gene) -> PairFeatures:
        """Return the products to test. They are not whitened."""
        structures = first.genotypes.structure, second.genotypes.structure
        weights = np.outer(structures[0].component_weights, structures[1].component_weights)
        tag_pairs = self._select_tag_pairs(first, second)
        score_count = min(len(first.score), len(second.score))
        products = np.empty((weights.size + len(tag_pairs) + score_count, first.tags.shape[1]), np.float32)
        features = PairFeatures(
            products,
            weights,
            tag_pairs,
            structures[0].effective_tag_count * structures[1].effective_tag_count,
        )
        of_components, of_tags, of_scores = features.split_values(products)
        np.multiply(
            first.components[:, None],
            second.components,
            out=of_components.reshape(*weights.shape, products.shape[1]),
        )
        np.multiply(first.tags[tag_pairs[:, 0]], second.tags[tag_pairs[:, 1]], out=of_tags)
        np.multiply(first.score[:score_count], second.score[:score_count], out=of_scores)
        return features

    def _select_tag_pairs(self, first: Gene, second: Gene) -> NDArray[np.intp]:
        """Return the tag pairs with enough joint carriers whose approximate statistics are largest.

        The maximum over a subset is conservative, and costs far less than projecting every product.
        """
        residuals = self.main_effects.model.score_weights
        squares = np.square(residuals)
        scores = (first.tags * residuals) @ second.tags.T
        variances = (np.square(first.tags) * (squares + squares.mean())) @ np.square(second.tags).T
        keys = -np.square(scores).ravel() / variances.ravel().clip(1e-30)
        ranked = (
            np.argpartition(keys, RANKED_PAIR_COUNT)[:RANKED_PAIR_COUNT]
            if len(keys) > RANKED_PAIR_COUNT
            else np.arange(len(keys))
        )
        pairs = []
        for index in ranked[np.argsort(keys[ranked], kind="stable")].tolist():
            row, column = divmod(index, len(second.tags))
            if np.count_nonzero(first.is_carrier[row] & second.is_carrier[column]) >= MIN_JOINT_CARRIER_COUNT:
                pairs.append((row, column))
                if len(pairs) == TESTED_PAIR_COUNT:
                    break
        return np.array(pairs, np.intp).reshape(-1, 2)

    def compute_statistics(
        self, pairs: Sequence[tuple[Gene, Gene]], extra_terms: tuple[Rows, Rows] | None = None
    ) -> list[PairStatistics]:
        """Test `pairs`, whose features are whitened together.

        `extra_terms` are whitened further terms of the model: those that a logistic model refits, and others.
        """
        model = self.main_effects.model
        features = [self.build_features(*pair) for pair in pairs]
        call_groups = [make_call_group(first.is_uncalled | second.is_uncalled) for first, second in pairs]
        whitened = model.whiten_rows(
            [*(pair.products for pair in features), *(rows for _, rows in call_groups)]
        )
        refitted_terms, other_terms = extra_terms or (model.covariate_basis[:0],) * 2
        axis_count = model.trait_model.informative_sample_count // SAMPLES_PER_LOGISTIC_AXIS
        axis_count = min(max(axis_count, 1), MAX_COMPONENT_COUNT)
        statistics = []
        for index, pair in enumerate(pairs):
            larger, smaller = sorted((gene.basis for gene in pair), key=len, reverse=True)
            shared_terms = [whitened[len(pairs) + index], refitted_terms]
            scores = model.compute_feature_scores(
                whitened[index],
                larger,
                np.concatenate([smaller, *shared_terms, other_terms]),
                np.concatenate([larger[:axis_count], smaller[:axis_count], *shared_terms])
                if model.is_binary
                else refitted_terms,
                call_groups[index][0],
            )
            statistics.append(_summarize_scores(features[index], scores))
        return statistics


def _summarize_scores(features: PairFeatures, scores: FeatureScores) -> PairStatistics:
    values, eigenvalues = np.full((2, 3), np.nan), np.zeros(MAX_COMPONENT_COUNT**2)
    of_components, of_tags, of_scores = features.split_values(np.abs([scores.robust, scores.classical]).T)
    values[:, 1], values[:, 2] = (np.fmax.reduce(z, initial=np.nan) for z in (of_tags, of_scores))
    is_tested = ~np.isnan(of_components[:, 0])
    eigenvalues[0] = 1
    if is_tested.any():
        weights, rows = (
            features.component_weights.ravel()[is_tested],
            scores.residual_features[: len(is_tested)],
        )
        gram = (rows @ rows.T)[is_tested][:, is_tested]
        scales = np.sqrt(weights / gram.diagonal())
        eigenvalues[: len(weights)] = np.linalg.eigvalsh(gram * scales * scales[:, None]).clip(0)
        values[:, 0] = weights @ np.square(of_components[is_tested])
    return PairStatistics(values, eigenvalues, features.effective_pair_count, scores.classical)


def compute_p_values(statistics: Sequence[PairStatistics]) -> pl.DataFrame:
    """Return -log10 P of each pair: `P`, `COMPONENT_COLUMNS`, and `CLASSICAL_P`, which ranks pairs by fit."""
    values = np.array([pair.values for pair in statistics]).reshape(-1, 3)
    eigenvalues = np.array([pair.eigenvalues for pair in statistics]).reshape(-1, MAX_COMPONENT_COUNT**2)
    pair_counts = np.repeat([pair.effective_pair_count for pair in statistics], 2)
    components = np.column_stack(
        [
            compute_quadratic_form_neg_log10_p(values[:, 0], eigenvalues.repeat(2, axis=0)),
            correct_minimum_p(compute_normal_neg_log10_p(values[:, 1]), pair_counts),
            compute_normal_neg_log10_p(values[:, 2]),
        ]
    )
    combined = combine_by_cauchy(components)
    return pl.DataFrame(
        {
            "P": combined[::2],
            **dict(zip(COMPONENT_COLUMNS, components[::2].T, strict=True)),
            "CLASSICAL_P": combined[1::2],
        }
    )
