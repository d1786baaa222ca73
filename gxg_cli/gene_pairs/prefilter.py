"""Rejection of gene pairs that cannot reach `max_p`, from matrix products of many genes at once.

The combined P is at least that of the best component, so a pair passes if any component may reach `max_p`.
Scores are (X∘r)·Zᵀ, with r the score weights of the whole model. They differ from the exact scores by the
pair's own main effects, so each z gets a margin of `MARGIN_SD_COUNT`·δ, where

    δ² = (χ² of both genes' main effects) · (1/n + the largest r² of their leading components)

The first tier assumes a lower bound on each product's variance. The second computes it for those that pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.gene_pairs.combined_test import CombinedTest
from gxg_cli.gene_pairs.gene_reader import MAX_COMPONENT_COUNT
from gxg_cli.gene_pairs.prefilter_kernels import ScorePanel, flag_component_sums, flag_tag_pairs
from gxg_cli.gene_pairs.projection import Rows, sum_row_squares

MARGIN_SD_COUNT = 3.5
VARIANCE_SAFETY_FACTOR = 0.92
LD_COMPONENT_COUNT = 2
# Main effects explain about r²·kurtosis of a product. Pairs beyond either limit always pass.
MAX_UNLINKED_R2 = 0.05
MAX_EXPLAINED_FRACTION = 0.6
PANEL_TAG_COUNT = 1024
PILOT_GENE_COUNT = 64


@dataclass(frozen=True)
class GeneStack:
    """The vectors of several genes, stacked. Gene g has the rows from `starts[g]` to `starts[g + 1]`."""

    tags: Rows
    tag_starts: NDArray[np.intp]
    components: Rows
    component_starts: NDArray[np.intp]
    component_weights: NDArray[np.float64]
    leading_components: NDArray[np.float32]  # (LD_COMPONENT_COUNT, gene_count, sample_count), zero-padded.
    mean_squares: Rows  # Over each gene's tags.
    # One entry per gene:
    effective_tag_counts: NDArray[np.float64]
    weight_power_sums: NDArray[np.float64]  # (2, gene_count): Σω² and Σω³.
    largest_weights: NDArray[np.float64]
    main_chi2: NDArray[np.float64]  # Of the components.
    minor_ranks: NDArray[np.float64]  # The further dimensions of the gene's basis.
    kurtosis: NDArray[np.float32]  # Of the first component.
    has_score: NDArray[np.bool_]


class GenePairPrefilter:
    """Finds a superset of the pairs whose combined P is at most `max_p`. Picklable and thread-safe."""

    def __init__(self, test: CombinedTest, max_p: float) -> None:
        model = test.main_effects.model
        self._test, self._max_p = test, max_p
        self._residuals = model.score_weights
        self._squares = np.square(self._residuals)
        self._variances = (
            np.square(model.root_weights)
            if model.is_binary
            else np.full_like(self._squares, self._squares.mean())
        )
        self._variance_factor = VARIANCE_SAFETY_FACTOR * self._estimate_whitening_factor()
        self._effective_sample_count = (
            2 * float(self._variances.sum()) if model.is_binary else model.sample_count
        )
        # Standardized critical values of χ², by degrees of freedom.
        self._df_grid = np.geomspace(1, MAX_COMPONENT_COUNT**2, 64)
        self._critical_values = (special.chdtri(self._df_grid, max_p) - self._df_grid) / np.sqrt(
            2 * self._df_grid
        )

    def _estimate_whitening_factor(self) -> float:
        """Return the least ratio of mixed-model variance to ordinary variance, over sampled products."""
        reader, model = self._test.reader, self._test.main_effects.model
        if model.trait_model.covariance is None:
            return 1.0
        gene_count = len(reader.gene_variant_indices)
        gene_indices = np.unique(np.linspace(0, gene_count - 1, PILOT_GENE_COUNT).astype(int)).tolist()
        rows = np.array([reader.read_gene(index).standardized[0].copy() for index in gene_indices])
        products = np.concatenate([rows * np.roll(rows, shift, axis=0) for shift in (1, 2, len(rows) // 2)])
        unwhitened = np.square(products) @ self._variances
        return float(
            np.min(
                sum_row_squares(model.whiten_rows([products])[0]) / unwhitened.clip(1e-30),
                initial=1.0,
                where=unwhitened > 0,
            )
        )

    def stack_genes(self, gene_indices: Sequence[int]) -> GeneStack:
        """Read and stack genes."""
        sample_count, gene_count = len(self._residuals), len(gene_indices)
        variant_count = sum(len(self._test.reader.gene_variant_indices[index]) for index in gene_indices)
        tags = np.empty((variant_count, sample_count), np.float32)
        components = np.empty(
            (min(variant_count, MAX_COMPONENT_COUNT * gene_count), sample_count), np.float32
        )
        leading_components = np.zeros((LD_COMPONENT_COUNT, gene_count, sample_count), np.float32)
        mean_squares = np.empty((gene_count, sample_count), np.float32)
        tag_starts, component_starts, structures = [0], [0], []
        for offset, gene_index in enumerate(gene_indices):
            gene = self._test.reader.read_gene(gene_index)
            structures.append(structure := gene.structure)
            tag_starts.append(tag_starts[-1] + len(structure.tag_rows))
            component_starts.append(component_starts[-1] + len(structure.loadings))
            gene_tags = tags[tag_starts[-2] : tag_starts[-1]] = gene.standardized[structure.tag_rows]
            gene_components = components[component_starts[-2] : component_starts[-1]] = (
                gene.compute_components()
            )
            leading_components[: len(gene_components), offset] = gene_components[:LD_COMPONENT_COUNT]
            mean_squares[offset] = np.einsum("ij,ij->j", gene_tags, gene_tags) / max(len(gene_tags), 1)
        components, component_counts = components[: component_starts[-1]], np.diff(component_starts)
        weights, owners = (
            np.concatenate([s.component_weights for s in structures]),
            np.repeat(np.arange(gene_count), component_counts),
        )
        chi2 = np.square(components @ self._residuals) / (self._variance_factor * self._variances.sum())
        return GeneStack(
            tags[: tag_starts[-1]],
            np.array(tag_starts),
            components,
            np.array(component_starts),
            weights,
            leading_components,
            mean_squares,
            np.array([structure.effective_tag_count for structure in structures]),
            np.array([np.bincount(owners, weights**power, gene_count).clip(1e-9) for power in (2, 3)]),
            np.array([structure.component_weights.max(initial=0) for structure in structures]),
            np.bincount(owners, chi2, gene_count),
            np.array([structure.loadings.shape[1] for structure in structures], float) - component_counts,
            (sum_row_squares(np.square(leading_components[0])) / sample_count).clip(1),
            self._test.main_effects.has_score[gene_indices],
        )

    def find_candidates(
        self, first: GeneStack, second: GeneStack, is_pair: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Return which of the pairs in the mask `is_pair` (first genes, second genes) may reach `max_p`."""
        sample_count = len(self._residuals)
        correlations = first.leading_components[:, None] @ second.leading_components.transpose(0, 2, 1)
        r2 = np.square(correlations / sample_count).max(axis=(0, 1))
        max_r2 = np.minimum(
            MAX_EXPLAINED_FRACTION / np.add.outer(first.kurtosis, second.kurtosis), MAX_UNLINKED_R2
        )
        is_candidate = is_pair & ((r2 > max_r2) | np.outer(first.has_score, second.has_score))
        main_chi2 = np.add.outer(first.main_chi2, second.main_chi2) + 2
        total_chi2 = main_chi2 + np.add.outer(first.minor_ranks, second.minor_ranks)
        margins = MARGIN_SD_COUNT * np.sqrt(total_chi2 / self._effective_sample_count + main_chi2 * r2)

        # Samples that lack calls may have another variance than the rest, so compare both estimates.
        sandwich, classical = (
            ((first.mean_squares * variances) @ second.mean_squares.T).clip(1e-30)
            for variances in (self._squares, self._variances)
        )
        classical_factors = np.minimum(sandwich / classical, 1)
        typical_variances = classical_factors * classical
        pair_p = -np.log1p(-self._max_p) / np.outer(first.effective_tag_counts, second.effective_tag_counts)
        tag_limits = self._variance_factor * np.square((-special.ndtri(pair_p / 2) - margins).clip(0))
        sum_margins = margins * np.sqrt(np.outer(first.largest_weights, second.largest_weights))
        sum_limits = self._variance_factor * np.square(
            (np.sqrt(self._compute_critical_sums(first, second)) - sum_margins).clip(0)
        )

        panel_starts = np.flatnonzero(np.diff(first.tag_starts[:-1] // PANEL_TAG_COUNT, prepend=-1)).tolist()
        for start, stop in pairwise([*panel_starts, len(is_pair)]):
            panel = slice(start, stop)
            if not len(columns := np.flatnonzero(is_pair[panel].any(axis=0))):
                continue
            variance_terms = (
                self._squares,
                self._variances,
                classical_factors[panel],
                typical_variances[panel],
            )
            flag_tag_pairs(
                self._multiply_panel(
                    first.tags, first.tag_starts[start : stop + 1], second.tags, second.tag_starts, columns
                ),
                variance_terms,
                tag_limits[panel],
                is_pair[panel],
                is_candidate[panel],
            )
            flag_component_sums(
                self._multiply_panel(
                    first.components,
                    first.component_starts[start : stop + 1],
                    second.components,
                    second.component_starts,
                    columns,
                ),
                (first.component_weights, second.component_weights),
                variance_terms,
                sum_limits[panel],
                is_pair[panel],
                is_candidate[panel],
            )
        return is_candidate

    def _multiply_panel(
        self,
        first: Rows,
        first_starts: NDArray[np.intp],
        second: Rows,
        second_starts: NDArray[np.intp],
        columns: NDArray[np.intp],
    ) -> ScorePanel:
        """Return the scores of the genes at `first_starts` with the span of the second genes `columns`."""
        offset, stop = int(second_starts[columns[0]]), second_starts[columns[-1] + 1]
        scores = (first[first_starts[0] : first_starts[-1]] * self._residuals) @ second[offset:stop].T
        return scores, offset, first, first_starts, second, second_starts

    def _compute_critical_sums(self, first: GeneStack, second: GeneStack) -> NDArray[np.float64]:
        """Return the Q at which P is `max_p`, from three moments of Σω·χ² for uncorrelated products."""
        squares, cubes = first.weight_power_sums[:, :, None] * second.weight_power_sums[:, None]
        return 1 + np.sqrt(2 * squares) * np.interp(
            squares**3 / cubes**2, self._df_grid, self._critical_values
        )
