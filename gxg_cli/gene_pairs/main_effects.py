"""Main effects of genes: their tests, their forward selection, and each gene's predicted effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.gene_pairs.gene_reader import GeneGenotypes, GeneReader, count_leading_components
from gxg_cli.gene_pairs.gene_set import GeneSet
from gxg_cli.gene_pairs.projection import Rows, compute_row_axes, extend_basis, residualize_rows
from gxg_cli.gene_pairs.residual_model import MIN_RESIDUAL_VARIANCE, ResidualModel
from gxg_cli.runtime.executor import Executor, run_job
from gxg_cli.runtime.job import Block, BlockResult, Job, MemoryEstimate
from gxg_cli.runtime.summary import record_detail
from gxg_cli.stats.tails import compute_chi2_neg_log10_p

MAX_BASIS_FRACTION = 0.25  # Of the residual degrees of freedom, for each gene.
SELECTION_ALPHA = 0.05
MAX_SCORE_P = 1e-3  # Without main effects, unequal variances inflate the test of the product of scores.
PRIOR_HERITABILITY = 0.01  # Of a gene, in the ridge regression that gives its score.
SAMPLES_PER_TERM = 10
MAX_TERM_COUNT = 300
MAX_CANDIDATE_COUNT = 200
MAX_CANDIDATE_SAMPLE_PRODUCT = 1 << 22  # Each candidate holds up to 18 vectors.
BATCH_VALUE_COUNT = 1 << 20


class GeneBasis(NamedTuple):
    """A gene's whitened variants, and the principal axes of what they add to the covariates."""

    whitened: Rows
    eigenvalues: NDArray[np.float64]
    axes: Rows

    @property
    def leading_axes(self) -> Rows:
        """The axes of the gene's main-effect test."""
        return self.axes[: count_leading_components(self.eigenvalues, self.eigenvalues.sum())]


def compute_gene_bases(model: ResidualModel, genes: Sequence[Rows]) -> list[GeneBasis]:
    """Return the basis of each gene's standardized variants."""
    max_count = int(MAX_BASIS_FRACTION * (model.sample_count - len(model.covariate_basis)))
    return [
        GeneBasis(rows, *compute_row_axes(rows, model.covariate_basis, max_count))
        for rows in model.whiten_rows(genes)
    ]


def _test_axes(axes: Sequence[Rows], residuals: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return -log10 P of each of the orthonormal `axes`, by the larger of classical and sandwich variance."""
    squares = np.square(residuals)
    statistics = [(np.square(rows @ residuals) / (np.square(rows) @ squares).clip(1)).sum() for rows in axes]
    return compute_chi2_neg_log10_p(statistics, [max(len(rows), 1) for rows in axes])


@dataclass(frozen=True)
class MainEffectJob(Job):
    """Tests each gene's main effect, adjusted for the covariates. The grid has one row per gene."""

    genes: GeneSet
    reader: GeneReader
    model: ResidualModel

    name = "gene main effects"
    label, unit = "Main effects", "genes"
    is_divisible = False

    def plan_blocks(self) -> list[Block]:
        """Return consecutive ranges of genes."""
        ranges = self.genes.split_genes(BATCH_VALUE_COUNT // self.model.sample_count)
        return [Block(genes.start, genes.stop, 0, 1, len(genes)) for genes in ranges]

    def compute_digest(self) -> str:
        """Hash the variants of each gene."""
        return self.genes.compute_digest()

    def estimate_memory(self) -> MemoryEstimate:
        """Return the memory that running the blocks takes."""
        return self.genes.estimate_memory(self.model.sample_count, 6 * BATCH_VALUE_COUNT)

    def run_block(self, block: Block) -> BlockResult:
        """Return NEG_LOG10_P of each gene in `block`."""
        genes = [
            self.reader.read_gene(index).standardized for index in range(block.row_start, block.row_stop)
        ]
        axes = [basis.leading_axes for basis in compute_gene_bases(self.model, genes)]
        rows = pl.DataFrame({"NEG_LOG10_P": _test_axes(axes, self.model.residuals)})
        return BlockResult(rows, np.empty(0, np.int64))


@dataclass(frozen=True)
class MainEffects:
    """The model from which the significant main effects of genes are subtracted.

    Attributes
    ----------
    neg_log10_p
        Of each gene, adjusted for the covariates alone.
    has_score
        Mask of the genes whose main effect reaches `MAX_SCORE_P`.
    chromosome_codes
        Of each gene's first variant.
    chromosome_effects
        The subtracted effects by chromosome code, whitened.
    """

    model: ResidualModel
    neg_log10_p: NDArray[np.float64]
    has_score: NDArray[np.bool_]
    chromosome_codes: NDArray[np.int32]
    chromosome_effects: dict[int, NDArray[np.float32]]

    def compute_gene_trait(self, gene_index: int) -> NDArray[np.float32]:
        """Return the residuals plus the effects on the gene's chromosome, which include its own."""
        return self.model.residuals + self.chromosome_effects.get(int(self.chromosome_codes[gene_index]), 0)

    def predict_score(self, gene_index: int, gene: GeneGenotypes, basis: GeneBasis) -> NDArray[np.float32]:
        """Return the gene's effect by ridge regression, without each sample's own residual; not whitened."""
        model, variant_count = self.model, len(gene.standardized)
        weight = float(np.square(basis.whitened).mean())
        denominators = (basis.eigenvalues + weight * variant_count / PRIOR_HERITABILITY).astype(np.float32)
        dual = (basis.axes @ self.compute_gene_trait(gene_index) / denominators) @ basis.axes
        leverages = (basis.eigenvalues.astype(np.float32) / denominators) @ np.square(basis.axes)
        own_residuals = residualize_rows(model.residuals[None], basis.axes)[0]
        own_residuals /= model.root_weights if model.is_binary else np.sqrt(weight)
        return (basis.whitened @ dual) @ gene.standardized - leverages * own_residuals


def fit_main_effects(
    genes: GeneSet, reader: GeneReader, model: ResidualModel, executor: Executor
) -> MainEffects:
    """Test all genes, and subtract additive and dominance effects by forward selection among the best."""
    results = run_job(MainEffectJob(genes, reader, model), executor)
    neg_log10_p = pl.concat(result.rows for result in results)["NEG_LOG10_P"].to_numpy()
    candidate_count = min(MAX_CANDIDATE_COUNT, max(MAX_CANDIDATE_SAMPLE_PRODUCT // model.sample_count, 10))
    candidates = np.argsort(-neg_log10_p, kind="stable")[:candidate_count]
    terms = list(_iter_candidate_terms(genes, reader, model, candidates))
    selected = _select_forward(model, terms, -np.log10(SELECTION_ALPHA / len(genes)))
    selected_genes = candidates[np.array(selected, int) // 2]
    gene_count = len(set(selected_genes.tolist()))
    record_detail(f"Genes whose main effects are subtracted: {gene_count:,}", adjusted_gene_count=gene_count)

    has_score = neg_log10_p >= -np.log10(MAX_SCORE_P)
    if not selected:
        return MainEffects(model, neg_log10_p, has_score, genes.chromosome_codes, {})
    adjusted_model, effects = model.subtract_effects(
        np.concatenate([terms[index].rows for index in selected])
    )
    codes = np.repeat(genes.chromosome_codes[selected_genes], [len(terms[index].rows) for index in selected])
    chromosome_effects = {code: effects[codes == code].sum(axis=0) for code in set(codes.tolist())}
    main_effects = MainEffects(
        adjusted_model, neg_log10_p, has_score, genes.chromosome_codes, chromosome_effects
    )
    # Other chromosomes' effects no longer count as noise, so more genes may reach MAX_SCORE_P.
    weight_ratios = adjusted_model.root_weights / model.root_weights
    for gene_index, additive in zip(candidates.tolist(), terms[::2], strict=True):
        axes = extend_basis(adjusted_model.covariate_basis, additive.axes * weight_ratios)
        (adjusted,) = _test_axes(
            [axes[len(adjusted_model.covariate_basis) :]], main_effects.compute_gene_trait(gene_index)
        )
        has_score[gene_index] |= adjusted >= -np.log10(MAX_SCORE_P)
    return main_effects


class _CandidateTerms(NamedTuple):
    """A gene's additive or dominance effect: its leading axes, then its most associated variant."""

    rows: Rows

    @property
    def axes(self) -> Rows:
        return self.rows[:-1]


def _iter_candidate_terms(
    genes: GeneSet, reader: GeneReader, model: ResidualModel, gene_indices: NDArray[np.intp]
) -> Iterator[_CandidateTerms]:
    """Yield the additive terms, then the dominance terms, of each gene."""
    for batch in genes.split_indices(gene_indices, BATCH_VALUE_COUNT // model.sample_count):
        parts = [
            rows
            for gene in map(reader.read_gene, batch)
            for rows in (gene.standardized, gene.compute_dominance_terms())
        ]
        for basis in compute_gene_bases(model, parts):
            best_variant = basis.whitened[np.abs(basis.whitened @ model.residuals).argmax()]
            yield _CandidateTerms(np.vstack([basis.leading_axes, best_variant / model.sample_count**0.5]))


def _select_forward(model: ResidualModel, terms: list[_CandidateTerms], min_neg_log10_p: float) -> list[int]:
    """Return the indices of the `terms` that enter, in order."""
    basis, residuals = model.covariate_basis, model.residuals
    max_rank = len(basis) + min(
        MAX_TERM_COUNT, model.trait_model.informative_sample_count // SAMPLES_PER_TERM
    )
    selected: list[int] = []
    while True:
        neg_log10_p = _test_axes([candidate.axes for candidate in terms], residuals)
        neg_log10_p[selected] = 0
        best = int(neg_log10_p.argmax())
        if (
            neg_log10_p[best] < min_neg_log10_p
            or len(basis := extend_basis(basis, terms[best].rows)) > max_rank
        ):
            return selected
        selected.append(best)
        residuals = residualize_rows(model.residuals[None], basis)[0]
        if not model.is_binary:
            variance = np.square(residuals).sum() / (model.sample_count - len(basis))
            residuals /= np.sqrt(max(variance, MIN_RESIDUAL_VARIANCE))
