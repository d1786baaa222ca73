"""The features of all terms, as a `Job`, and their assembly into the design matrix of the lasso."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.cohort import GenotypeSource
from gxg_cli.data.genotype_values import read_genotype_values
from gxg_cli.gene_pairs import product_pca
from gxg_cli.gene_pairs.features import GeneFeature, PairFeatures, compute_gene_feature, compute_pair_features
from gxg_cli.gene_pairs.gene_set import BASE_MEMORY
from gxg_cli.gene_pairs.terms import NO_GENE, ModelTerms
from gxg_cli.gene_pairs.tiles import untile_rows
from gxg_cli.gene_pairs.trait_model import TraitModel
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.runtime.executor import Executor
from gxg_cli.runtime.job import Block, BlockResult, Job, MemoryEstimate
from gxg_cli.runtime.resources import Resources
from gxg_cli.stats.lasso import GroupedDesignMatrix

WORK_PER_BLOCK = 1.2e9  # Samples × products.
PAIR_OVERHEAD_WORK = 300  # The fixed cost of a pair, in products.
MIN_BLOCK_GENE_COUNT, MAX_BLOCK_GENE_COUNT = 12, 48
MAX_CACHED_VALUE_COUNT = 1 << 24  # Genotypes of a block's first genes.
MAX_RESULT_VALUE_COUNT = 1 << 22
PILOT_PAIR_COUNT = 24
BYTES_PER_TERM = 400


@dataclass(frozen=True)
class TermScanResult:
    """The features of all terms.

    Attributes
    ----------
    design
        The covariates, each as a group of one column, then a group for each term that has a feature.
    group
        Each term's group in `design`, or -1.
    variance_fraction
        The fraction of variance that each term's features explain, or NaN.
    """

    design: GroupedDesignMatrix
    group: NDArray[np.int64]
    variance_fraction: NDArray[np.float64]


class FeatureJob(Job):
    """Computes whitened features. The grid has one row per term, in the order `term_order`."""

    name, label, unit = "gene features", "Features", "terms"
    is_divisible = False

    def __init__(self, genotypes: GenotypeSource, terms: ModelTerms, summary: str, model: TraitModel) -> None:
        self.terms, self.model = terms, model
        self._genotypes, self._summary = genotypes, summary
        self.term_order, self._block_bounds = _order_terms(terms, model.sample_count)
        self.component_count = self._estimate_component_count() if summary == "pc80" else 1.0

    def plan_blocks(self) -> list[Block]:
        """Return consecutive ranges of `term_order`."""
        return [Block(start, stop, 0, 1, stop - start) for start, stop in pairwise(self._block_bounds)]

    def compute_digest(self) -> str:
        """Hash the terms and the variants of their genes."""
        terms = self.terms
        return compute_digest(
            terms.genes.compute_digest(),
            terms.first_gene_indices[self.term_order],
            terms.second_gene_indices[self.term_order],
        )

    def estimate_memory(self) -> MemoryEstimate:
        """Return the memory that running the blocks takes, including the assembled design matrix."""
        return estimate_feature_memory(self.terms, self.model.sample_count, self.component_count)

    def run_block(self, block: Block) -> BlockResult:
        """Return each term's explained fraction and feature count, and all features as rows."""
        results = list(self._iter_features(self.term_order[block.row_start : block.row_stop]))
        features = untile_rows(
            np.concatenate([result.features for result in results], axis=1), self.model.sample_count
        )
        return BlockResult(
            pl.DataFrame({"VAR_EXPLAINED": [float(result.explained_fractions.sum()) for result in results]}),
            np.array([len(result.explained_fractions) for result in results]),
            tuple(self.model.whiten_rows([np.ascontiguousarray(features)])),
        )

    def _iter_features(self, term_indices: Sequence[int] | NDArray[np.int64]) -> Iterator[PairFeatures]:
        first_indices = self.terms.first_gene_indices[term_indices].tolist()
        first_genes = {index: self._read_gene(index) for index in set(first_indices)}
        gene_indices = zip(first_indices, self.terms.second_gene_indices[term_indices].tolist(), strict=True)
        for second_index, group in groupby(gene_indices, key=lambda pair: pair[1]):
            genes = [first_genes[first_index] for first_index, _ in group]
            if second_index == NO_GENE:
                for gene in genes:
                    feature_count = int(gene.explained_fraction > 0)
                    yield PairFeatures(
                        gene.feature[:, :feature_count], np.full(feature_count, gene.explained_fraction)
                    )
            else:
                second = first_genes.get(second_index) or self._read_gene(second_index)
                yield from compute_pair_features(genes, second, self._summary)

    def _read_gene(self, gene_index: int) -> GeneFeature:
        return compute_gene_feature(
            read_genotype_values(self._genotypes, self.terms.genes.variant_indices[gene_index])
        )

    def _estimate_component_count(self) -> float:
        """Return the mean feature count of pairs that are spread evenly over the range of sizes."""
        pair_terms = np.flatnonzero(self.terms.is_pair)
        count = min(PILOT_PAIR_COUNT, len(pair_terms))
        ranks = ((np.arange(count) + 0.5) * len(pair_terms) / count).astype(int)
        pilot_terms = pair_terms[np.argsort(self.terms.term_sizes[pair_terms], kind="stable")[ranks]]
        return float(
            np.mean([len(next(self._iter_features([term])).explained_fractions) for term in pilot_terms])
        )


def _order_terms(terms: ModelTerms, sample_count: int) -> tuple[NDArray[np.int64], list[int]]:
    """Return the terms ordered by batch of first genes, then by second gene, and the block bounds."""
    variant_counts = terms.variant_counts
    pair_work = sample_count * (variant_counts.mean() ** 2 + PAIR_OVERHEAD_WORK)
    gene_count = int(np.clip(np.sqrt(WORK_PER_BLOCK / pair_work), MIN_BLOCK_GENE_COUNT, MAX_BLOCK_GENE_COUNT))
    max_term_count = max(1, min(gene_count**2, MAX_RESULT_VALUE_COUNT // sample_count))
    batches = terms.genes.split_genes(MAX_CACHED_VALUE_COUNT // sample_count, gene_count)
    term_batches = np.repeat(np.arange(len(batches)), list(map(len, batches)))[terms.first_gene_indices]
    order = np.lexsort((terms.first_gene_indices, terms.second_gene_indices, term_batches))
    bounds = [0]
    for term_count in np.bincount(term_batches).tolist():
        block_count = -(-term_count // max_term_count)
        bounds += (bounds[-1] + term_count * np.arange(1, block_count + 1) // block_count).tolist()
    return order, bounds


def scan_terms(job: FeatureJob, resources: Resources, executor: Executor) -> TermScanResult:
    """Run `job` on `executor`, and assemble the design matrix in the order of its blocks."""
    terms, sample_count = job.terms, job.model.sample_count
    check_feature_memory(terms, sample_count, resources, job.component_count)
    covariate_count = len(job.model.covariate_basis)
    expected_count = covariate_count + len(terms.genes) + int(job.component_count * terms.is_pair.sum())
    columns = np.empty((expected_count, sample_count), np.float32)
    columns[:covariate_count] = job.model.covariate_basis * np.float32(np.sqrt(sample_count))
    column_count = covariate_count
    feature_counts, fractions, group = (
        np.zeros(len(terms), int),
        np.empty(len(terms)),
        np.full(len(terms), -1),
    )
    term_order = []
    for block, result in executor.map_blocks(job, job.plan_blocks(), lambda block, result: (block, result)):
        stop = column_count + len(result.arrays[0])
        if stop > len(columns):
            resources.check_memory(BASE_MEMORY + 4 * stop * sample_count, "Holding these features")
            columns.resize((stop, sample_count), refcheck=False)
        columns[column_count:stop], column_count = result.arrays[0], stop
        term_order.append(block_terms := job.term_order[block.row_start : block.row_stop])
        feature_counts[block_terms], fractions[block_terms] = result.counts, result.rows["VAR_EXPLAINED"]

    ordered_terms = np.concatenate(term_order)
    ordered_terms = ordered_terms[feature_counts[ordered_terms] > 0]
    group[ordered_terms] = covariate_count + np.arange(len(ordered_terms))
    starts = np.cumsum([0, *[1] * covariate_count, *feature_counts[ordered_terms].tolist()])
    return TermScanResult(
        GroupedDesignMatrix(columns[:column_count], starts), group, np.where(group >= 0, fractions, np.nan)
    )


def estimate_feature_memory(terms: ModelTerms, sample_count: int, component_count: float) -> MemoryEstimate:
    """Return the memory of a `FeatureJob` whose pairs have `component_count` features on average."""
    next_largest, largest = np.sort(terms.variant_counts)[-2:].tolist()
    cached = max(
        min(MAX_CACHED_VALUE_COUNT, MAX_BLOCK_GENE_COUNT * largest * sample_count), largest * sample_count
    )
    step_count = max(product_pca.MAX_LANCZOS_STEP_COUNT, 6 * component_count)
    gene_pca = 4 * largest * sample_count + 8 * min(largest, sample_count) ** 2
    lanczos = step_count * (largest * next_largest + sample_count) + 8 * largest * next_largest
    results = 4 * component_count * min(MAX_RESULT_VALUE_COUNT, len(terms) * sample_count)
    column_count = len(terms.genes) + component_count * terms.is_pair.sum()
    return MemoryEstimate(
        float(BASE_MEMORY + 4 * column_count * sample_count + BYTES_PER_TERM * len(terms)),
        4 * (cached + max(gene_pca, lanczos) + results),
    )


def check_feature_memory(
    terms: ModelTerms, sample_count: int, resources: Resources, component_count: float = 1.0
) -> None:
    """Raise `ResourceLimitError` unless the features and one thread fit in memory."""
    resources.check_memory(
        sum(estimate_feature_memory(terms, sample_count, component_count)),
        f"A fit of {len(terms):,} genes and pairs in {sample_count:,} samples",
    )
