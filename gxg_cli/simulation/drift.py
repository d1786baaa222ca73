"""Forward-in-time simulation of LD by drift and recombination, one chromosome at a time.

Founders start in linkage equilibrium and mate at random, and the population size N grows logistically.
Drift creates LD while N is small, and recombination (1 cM per Mb) reduces it once N is large. The growth
rate is inversely proportional to the number of founders, so the total drift Σ 1/2N does not depend on it.

All but the last generations are rescaled: one step with N/Q parents and Q times the recombination rate has
the drift and the LD decay of Q generations, at 1/Q² of the cost. Each chromosome has an independent
pedigree, so chromosomes are independent and samples are not closely related.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.config.simulation import GenotypeSimulationConfig
from gxg_cli.simulation.kernels import count_alleles, simulate_meioses
from gxg_cli.simulation.randomness import draw_random_keys

CARRYING_CAPACITY = 5000
GROWTH_RATE_NUMERATOR = 1.2  # The growth rate per generation is this divided by the founder count.
MAX_RESCALING_FACTOR = 5
MIN_RESCALED_PARENT_COUNT = 20
UNSCALED_GENERATION_COUNT = 5
MIN_LOW_DRIFT_PARENT_COUNT = 500
BIN_WIDTH_BP = 2000
BINS_PER_MORGAN = 100_000_000 / BIN_WIDTH_BP
# Drift fixes many sites, so each variant is selected from several candidate sites at its position.
SITES_PER_VARIANT = 4
SATURATING_DRIFT = 0.3  # Σ 1/2N that disperses an initial frequency of 1/2 over the whole range.
VARIANT_BATCH_SIZE = 2048
WORD_BATCH_SIZE = 1 << 17


@dataclass(frozen=True)
class GenerationStep:
    """A round of mating that yields `parent_count` parents and spans `generation_count` generations."""

    parent_count: int
    generation_count: int


@dataclass(frozen=True)
class HaplotypePool:
    """The haplotypes of one chromosome in a generation of parents.

    Attributes
    ----------
    haplotypes
        Bit-packed alleles, shape (2 * parent_count, word_count).
    first_site_by_bin
        Index of the first site at or after the start of each bin of `BIN_WIDTH_BP` base pairs.
    key
        Random key that determines the parent and the crossovers of every gamete.
    """

    haplotypes: NDArray[np.uint64]
    first_site_by_bin: NDArray[np.int32]
    key: np.uint64

    def draw_genotypes(
        self, variant_indices: NDArray[np.intp], sample_indices: NDArray[np.intp]
    ) -> NDArray[np.int8]:
        """Return minor allele counts of offspring, shape (variant_count, sample_count).

        `variant_indices` are relative to the first variant of the chromosome.
        """
        first_word = int(variant_indices.min()) // 64
        word_count = int(variant_indices.max()) // 64 + 1 - first_word
        batch_count = -(-len(sample_indices) * word_count // WORD_BATCH_SIZE)
        blocks = []
        for batch in np.array_split(sample_indices, batch_count):
            maternal, paternal = (
                np.ascontiguousarray(self.draw_gametes(2 * batch + parent, 1, first_word, word_count).T)
                for parent in range(2)
            )
            blocks.append(np.empty((len(variant_indices), len(batch)), dtype=np.int8))
            count_alleles(maternal, paternal, variant_indices - 64 * first_word, blocks[-1])
        return np.hstack(blocks)

    def draw_gametes(
        self, gamete_indices: NDArray[np.intp], generation_count: int, first_word: int, word_count: int
    ) -> NDArray[np.uint64]:
        """Return `word_count` words of each gamete from `first_word` on, shape (gamete_count, word_count).

        The recombination rate is multiplied by `generation_count`.
        """
        gametes = np.empty((len(gamete_indices), word_count), dtype=np.uint64)
        bins_per_crossover = BINS_PER_MORGAN / generation_count
        simulate_meioses(
            self.haplotypes,
            self.key,
            gamete_indices,
            self.first_site_by_bin,
            bins_per_crossover,
            first_word,
            gametes,
        )
        return gametes


def plan_growth_steps(founder_count: int, generation_count: int) -> list[GenerationStep]:
    """Return rescaled steps of logistic growth that represent `generation_count` generations in total."""
    growth_rate, capacity = GROWTH_RATE_NUMERATOR / founder_count, max(CARRYING_CAPACITY, founder_count)
    steps, generation = [], 0
    while generation < generation_count:
        population_size = capacity / (1 + (capacity / founder_count - 1) * np.exp(-growth_rate * generation))
        rescalable_count = generation_count - UNSCALED_GENERATION_COUNT - generation
        max_factor_for_size = int(population_size) // MIN_RESCALED_PARENT_COUNT
        rescaling_factor = max(min(MAX_RESCALING_FACTOR, max_factor_for_size, rescalable_count), 1)
        steps.append(GenerationStep(round(population_size / rescaling_factor), rescaling_factor))
        generation += rescaling_factor
    return steps


def simulate_chromosome(
    positions: NDArray[np.int64], config: GenotypeSimulationConfig, fst: float, rng: np.random.Generator
) -> list[HaplotypePool]:
    """Simulate one chromosome with variants at the sorted base-pair `positions`.

    Return the last generation: one pool if `fst` is 0, otherwise two with that fixation index.
    """
    steps = plan_growth_steps(config.founders, config.generations)
    # Select variants before the expensive unscaled steps, provided that drift in those steps is small.
    rescaled_stops = [
        stop for stop, step in enumerate(steps, 1) if step.generation_count == MAX_RESCALING_FACTOR
    ]
    can_select_early = rescaled_stops and steps[-1].parent_count >= MIN_LOW_DRIFT_PARENT_COUNT
    split_index = rescaled_stops[-1] if can_select_early else len(steps)
    early_steps, late_steps = steps[:split_index], steps[split_index:]
    bin_starts = np.arange(0, positions[-1], BIN_WIDTH_BP)
    first_site_by_bin = np.searchsorted(positions, bin_starts).astype(np.int32)
    word_count = -(-len(positions) // 64)
    founder_haplotypes = _draw_founder_haplotypes(config, SITES_PER_VARIANT * word_count, steps, rng)
    site_pool = _simulate_generations(
        founder_haplotypes, SITES_PER_VARIANT * first_site_by_bin, early_steps, rng
    )
    haplotypes = _select_variants(site_pool.haplotypes, config.maf_range, rng)
    if not fst:
        return [_simulate_generations(haplotypes, first_site_by_bin, late_steps, rng)]
    isolation_steps = [GenerationStep(round(10 / fst), MAX_RESCALING_FACTOR)] * 20  # Σ 1/2N = fst.
    return [
        _simulate_generations(haplotypes, first_site_by_bin, isolation_steps + late_steps, rng)
        for _ in range(2)
    ]


def _draw_founder_haplotypes(
    config: GenotypeSimulationConfig, word_count: int, steps: list[GenerationStep], rng: np.random.Generator
) -> NDArray[np.uint64]:
    """Return haplotypes in linkage equilibrium, shape (2 * founder_count, word_count).

    Allele frequencies start at 1/2, which minimizes fixation. If the drift in `steps` is below
    `SATURATING_DRIFT`, they are shifted toward values drawn from `config.maf_range`.
    """
    haplotypes = draw_random_keys(rng, (2 * config.founders, word_count))
    drift_deficit = 1 - sum(1 / (2 * step.parent_count) for step in steps) / SATURATING_DRIFT
    if drift_deficit > 0:
        target_maf = rng.uniform(*config.maf_range, 64 * word_count)
        keep_probabilities = 1 - drift_deficit * (1 - 2 * target_maf).astype(np.float32)
        for haplotype in haplotypes:
            keep_mask = rng.random(len(keep_probabilities), dtype=np.float32) < keep_probabilities
            haplotype &= np.packbits(keep_mask).view(np.uint64)
    return haplotypes


def _simulate_generations(
    haplotypes: NDArray[np.uint64],
    first_site_by_bin: NDArray[np.int32],
    steps: list[GenerationStep],
    rng: np.random.Generator,
) -> HaplotypePool:
    keys = draw_random_keys(rng, len(steps) + 1)
    pool = HaplotypePool(haplotypes, first_site_by_bin, keys[0])
    for step, key in zip(steps, keys[1:], strict=True):
        gamete_indices = np.arange(2 * step.parent_count)
        gametes = pool.draw_gametes(gamete_indices, step.generation_count, 0, haplotypes.shape[1])
        pool = HaplotypePool(gametes, first_site_by_bin, key)
    return pool


def _select_variants(
    site_haplotypes: NDArray[np.uint64], maf_range: tuple[float, float], rng: np.random.Generator
) -> NDArray[np.uint64]:
    """Return haplotypes with one site per variant and the minor allele coded as 1.

    The selected site is the candidate whose MAF is nearest to a target drawn from `maf_range`. If no
    candidate is in that range, the variant is drawn independently of all others.
    """
    min_maf, max_maf = maf_range
    blocks = []
    words_per_batch = VARIANT_BATCH_SIZE * SITES_PER_VARIANT // 64
    for start in range(0, site_haplotypes.shape[1], words_per_batch):
        packed_alleles = site_haplotypes[:, start : start + words_per_batch].view(np.uint8)
        alleles = np.unpackbits(packed_alleles, axis=1, bitorder="little")
        frequencies = alleles.sum(axis=0, dtype=np.uint32) / len(alleles)
        maf = np.minimum(frequencies, 1 - frequencies).reshape(-1, SITES_PER_VARIANT)
        target_maf = rng.uniform(min_maf, max_maf, len(maf))
        maf_errors = np.where((min_maf <= maf) & (maf <= max_maf), np.abs(maf - target_maf[:, None]), np.inf)
        site_indices = SITES_PER_VARIANT * np.arange(len(maf)) + maf_errors.argmin(axis=1)
        minor_alleles = alleles.take(site_indices, axis=1) ^ (frequencies[site_indices] > 0.5)
        unmatched_indices = np.flatnonzero(np.isinf(maf_errors.min(axis=1)))
        uniforms = rng.random((len(minor_alleles), len(unmatched_indices)), dtype=np.float32)
        minor_alleles[:, unmatched_indices] = uniforms < target_maf[unmatched_indices]
        blocks.append(np.packbits(minor_alleles, axis=1, bitorder="little"))
    return np.hstack(blocks).view(np.uint64)
