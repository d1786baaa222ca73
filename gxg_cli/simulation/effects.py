"""Selection of the causal variants or genes of each trait model, and the form of their effects."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gxg_cli.config.simulation import GENE_MODELS, PAIR_MODELS, TraitSimulationConfig
from gxg_cli.errors import ConfigurationError
from gxg_cli.runtime.summary import record_warning
from gxg_cli.simulation.population import Population

MAIN_EFFECT_VARIANT_COUNT = 4
CAUSAL_GENE_PAIR_COUNT = 2
MAX_CANDIDATES_PER_CHROMOSOME = 200
MAF_TOLERANCE = 0.05
MAX_LD_CANDIDATE_COUNT = 20  # Candidates per chromosome for which LD is computed.
MAX_HIDDEN_VARIANT_CHROMOSOME_COUNT = 5
FREQUENCY_SAMPLE_COUNT = 10_000
LD_SAMPLE_COUNT = 2000
PROXY_R2_THRESHOLD = 0.8
LD_WINDOW_RADIUS = 50  # In variants.


@dataclass(frozen=True)
class Factor:
    """A variant or a gene, whose value is the sum of the allele counts at `variant_indices`."""

    name: str
    variant_indices: NDArray[np.intp]
    is_gene: bool = False


@dataclass(frozen=True)
class Effect:
    """One term of a trait model.

    Attributes
    ----------
    form
        Value of the EFFECT column of the truth table.
    factors
        The variants or genes whose values are multiplied.
    centers
        Constants subtracted from the factors before multiplication.
    """

    form: str
    factors: tuple[Factor, ...] = ()
    centers: tuple[float, ...] = (0.0, 0.0)

    def compute_values(self, population: Population, sample_indices: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the unscaled value of this term for each sample."""
        if self.form == "ancestry":
            return population.compute_ancestry(sample_indices).astype(np.float64)
        allele_counts = [
            population.read_genotypes(factor.variant_indices, sample_indices).sum(axis=0, dtype=np.float64)
            for factor in self.factors
        ]
        if self.form == "heterozygote":
            return (allele_counts[0] == 1).astype(np.float64)
        centered_counts = [count - center for count, center in zip(allele_counts, self.centers, strict=False)]
        return np.prod(centered_counts, axis=0)


def select_effects(
    population: Population, config: TraitSimulationConfig, rng: np.random.Generator
) -> list[Effect]:
    """Select causal variants or genes from `population` and return the terms of `config.model`."""
    model, target_maf = config.model, config.causal_maf
    if model in PAIR_MODELS:
        return [_select_pair_effect(population, config, rng)]
    if model in GENE_MODELS:
        additive_gene, *paired_genes = _select_causal_genes(population, 1 + 2 * CAUSAL_GENE_PAIR_COUNT, rng)
        if model == "additive-genes":
            return [Effect("additive", (gene,)) for gene in (additive_gene, *paired_genes)]
        gene_pairs = zip(paired_genes[::2], paired_genes[1::2], strict=True)
        return [*(Effect("product", pair) for pair in gene_pairs), Effect("additive", (additive_gene,))]
    if model == "hidden-variant":
        variant_index = _select_partially_tagged_variant(population, target_maf, rng)
        return [Effect("hidden", (_make_variant_factor(population, variant_index),))]
    if model == "stratified":
        return [Effect("ancestry")]
    if model in ("noise", "skewed"):
        return []
    form = {"additive": "additive", "dominance": "heterozygote", "variance": "log-sd"}[model]
    # Two variance effects on a liability would be a true interaction on the log-odds scale.
    variant_count = 1 if model == "variance" and config.prevalence else MAIN_EFFECT_VARIANT_COUNT
    variant_indices = _select_causal_variants(population, target_maf, variant_count, rng)
    return [Effect(form, (_make_variant_factor(population, index),)) for index in variant_indices]


def _select_pair_effect(
    population: Population, config: TraitSimulationConfig, rng: np.random.Generator
) -> Effect:
    if config.causal_ld:
        variant_indices = list(population.select_pair_in_ld(config.causal_maf, config.causal_ld, rng))
    else:
        variant_indices = _select_causal_variants(population, config.causal_maf, 2, rng)
    factors = tuple(_make_variant_factor(population, index) for index in variant_indices)
    if config.model == "product":
        return Effect("product", factors)
    # (x - a)(z - b) is uncorrelated with x and z if b and a are the slopes of xz regressed on x and z.
    genotypes = population.read_genotypes(np.array(variant_indices), population.reference_indices)
    x, z = genotypes.astype(np.float64)
    b, a, _ = np.linalg.lstsq(np.column_stack([x, z, np.ones_like(x)]), x * z)[0]
    return Effect("centred-product", factors, (a, b))


def _make_variant_factor(population: Population, variant_index: int) -> Factor:
    return Factor(population.genome.ids[variant_index], np.array([variant_index]))


def _estimate_allele_frequencies(
    population: Population, variant_indices: NDArray[np.intp]
) -> NDArray[np.float64]:
    sample_indices = population.reference_indices[:FREQUENCY_SAMPLE_COUNT]
    return population.read_genotypes(variant_indices, sample_indices).mean(axis=1, dtype=np.float64) / 2


def _iter_candidate_variants(
    population: Population, target_maf: float, min_count: int, rng: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """Yield, for each chromosome in random order, indices of variants with a MAF near `target_maf`.

    Each array is sorted by distance from `target_maf`. If there are fewer than `min_count` variants in
    total, continue with the next nearest if `target_maf` is the default, or raise `ConfigurationError`.
    """
    chromosome_codes = population.genome.chromosome
    match_count, fallback_candidates = 0, []
    for code in rng.permutation(np.unique(chromosome_codes)):
        indices = rng.permutation(np.flatnonzero(chromosome_codes == code))[:MAX_CANDIDATES_PER_CHROMOSOME]
        frequencies = _estimate_allele_frequencies(population, indices)
        maf_errors = np.where(frequencies > 0, np.abs(frequencies - target_maf), np.inf)
        order = np.argsort(maf_errors, kind="stable")
        is_match = maf_errors[order] <= min(MAF_TOLERANCE, target_maf / 2)
        fallback_candidates += [
            (maf_errors[row], indices[row]) for row in order[~is_match] if frequencies[row] > 0
        ]
        match_count += int(is_match.sum())
        if is_match.any():
            yield indices[order[is_match]]
    if match_count >= min_count:
        return
    if target_maf != TraitSimulationConfig.causal_maf or match_count + len(fallback_candidates) < min_count:
        raise ConfigurationError(
            f"The model needs {min_count} SNP{'s' * (min_count > 1)} with a frequency near "
            f"`causal_maf` {target_maf:g}, and there are too few. "
            "Choose another frequency, or use more SNPs or a wider `maf_range`."
        )
    record_warning(
        "causal_maf_unavailable",
        f"too few SNPs have a frequency near {target_maf:g}, so the nearest are causal.",
    )
    yield from (np.array([index]) for _, index in sorted(fallback_candidates)[: min_count - match_count])


def _select_causal_variants(
    population: Population, target_maf: float, variant_count: int, rng: np.random.Generator
) -> list[int]:
    """Return sorted indices of variants on different chromosomes that have no strong LD proxy.

    A search can identify such variants exactly. If there are too few, take the variant with the weakest
    proxy on each chromosome, then the candidates farthest in file order from those already selected.
    """
    best_by_chromosome: list[tuple[float, int]] = []  # (Proxy r², variant index).
    unused_candidates: list[int] = []
    for candidate_indices in _iter_candidate_variants(population, target_maf, variant_count, rng):
        candidates = candidate_indices[:MAX_LD_CANDIDATE_COUNT].tolist()
        proxy_r2 = [
            _compute_neighbor_r2(population, index).max(initial=PROXY_R2_THRESHOLD) for index in candidates
        ]
        best_by_chromosome.append((min(proxy_r2), candidates.pop(int(np.argmin(proxy_r2)))))
        unused_candidates.extend(candidates)
        if sum(r2 == PROXY_R2_THRESHOLD for r2, _ in best_by_chromosome) == variant_count:
            break
    selected_indices = [index for _, index in sorted(best_by_chromosome)[:variant_count]]
    while len(selected_indices) < variant_count:
        selected_indices.append(
            max(unused_candidates, key=lambda index: min(abs(index - other) for other in selected_indices))
        )
    return sorted(selected_indices)


def _compute_neighbor_r2(population: Population, variant_index: int) -> NDArray[np.float64]:
    """Return r² with each other variant of the same chromosome within `LD_WINDOW_RADIUS`."""
    chromosome_codes = population.genome.chromosome
    start = max(variant_index - LD_WINDOW_RADIUS, 0)
    window = np.arange(start, min(variant_index + LD_WINDOW_RADIUS + 1, len(chromosome_codes)))
    is_neighbor = (chromosome_codes[window] == chromosome_codes[variant_index]) & (window != variant_index)
    variant_indices = np.append(variant_index, window[is_neighbor])
    sample_indices = population.reference_indices[:LD_SAMPLE_COUNT]
    genotypes = population.read_genotypes(variant_indices, sample_indices).astype(np.float64)
    genotypes -= genotypes.mean(axis=1, keepdims=True)
    sums_of_squares = np.maximum((genotypes**2).sum(axis=1), 1e-9)
    return (genotypes[1:] @ genotypes[0]) ** 2 / (sums_of_squares[1:] * sums_of_squares[0])


def _select_partially_tagged_variant(
    population: Population, target_maf: float, rng: np.random.Generator
) -> int:
    """Return the index of a variant in moderate LD with many neighbors and in strong LD with none.

    Products of those neighbors predict it better than their sums, which causes spurious interactions.
    """

    def score_partial_tagging(variant_index: int) -> float:
        r2 = _compute_neighbor_r2(population, variant_index)
        return float(r2.sum() * (1 - r2.max(initial=0)))

    batches = islice(
        _iter_candidate_variants(population, target_maf, 1, rng), MAX_HIDDEN_VARIANT_CHROMOSOME_COUNT
    )
    candidates = [index for batch in batches for index in batch[:MAX_LD_CANDIDATE_COUNT].tolist()]
    return max(candidates, key=score_partial_tagging)


def _select_causal_genes(population: Population, gene_count: int, rng: np.random.Generator) -> list[Factor]:
    """Return random genes, on different chromosomes where possible.

    The causal variants of a gene are those in the interquartile range of its allele frequencies.
    """
    genes, chromosome_codes = population.genome.genes, population.genome.chromosome
    if len(genes) < gene_count:
        raise ConfigurationError(
            f"The trait model needs {gene_count} genes that contain SNPs, but the input has {len(genes)}. "
            "Use more SNPs or genes."
        )
    gene_names = list(genes)
    order = rng.permutation(len(gene_names))
    gene_chromosomes = np.array([chromosome_codes[genes[gene_names[index]][0]] for index in order])
    first_on_chromosome = np.sort(np.unique(gene_chromosomes, return_index=True)[1])
    priority_order = np.concatenate([order[first_on_chromosome], np.delete(order, first_on_chromosome)])
    factors = []
    for name in (gene_names[index] for index in priority_order[:gene_count]):
        frequencies = _estimate_allele_frequencies(population, genes[name])
        variant_indices = genes[name][np.argsort(frequencies, kind="stable")]
        trim_count = len(variant_indices) // 4
        causal_indices = variant_indices[trim_count : len(variant_indices) - trim_count]
        factors.append(Factor(name, causal_indices, is_gene=True))
    return factors
