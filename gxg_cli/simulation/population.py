"""The `Population` protocol, and a simulated population that generates genotypes on demand."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gxg_cli.config.simulation import GenotypeSimulationConfig
from gxg_cli.simulation.drift import simulate_chromosome
from gxg_cli.simulation.genome import Genome, simulate_genome
from gxg_cli.simulation.kernels import fill_independent_genotypes
from gxg_cli.simulation.randomness import RandomStream, draw_random_keys, make_generator

STRATIFIED_FST = 0.1
MINORITY_STRIDE = 4  # Samples whose index is a multiple of this belong to the minority subpopulation.
REFERENCE_SAMPLE_COUNT = 200_000
CHROMOSOME_CACHE_SIZE = 6  # At least the number of chromosomes with causal variants in any model.

# Maps variant indices within a chromosome, and sample indices, to genotypes (variant_count, sample_count).
type GenotypeSampler = Callable[[NDArray[np.intp], NDArray[np.intp]], NDArray[np.int8]]


class Population(Protocol):
    """Random access to the genotypes on which traits are simulated.

    Attributes
    ----------
    genome
        Variant metadata.
    reference_indices
        Indices of the samples used to estimate frequencies, LD and effect variances. Any prefix is a
        random subsample.
    """

    genome: Genome
    reference_indices: NDArray[np.intp]

    def read_genotypes(
        self, variant_indices: NDArray[np.intp], sample_indices: NDArray[np.intp]
    ) -> NDArray[np.int8 | np.float32]:
        """Return minor allele counts without missing values, shape (variant_count, sample_count)."""
        ...

    def compute_ancestry(self, sample_indices: NDArray[np.intp]) -> NDArray[np.bool | np.float32]:
        """Return each sample's coordinate on one axis of population structure."""
        ...

    def select_pair_in_ld(self, maf: float, ld: float, rng: np.random.Generator) -> tuple[int, int]:
        """Return the indices of two variants of one chromosome with frequency `maf` and D equal to `ld`."""
        ...


class SimulatedPopulation:
    """An infinite random-mating `Population`; if `is_stratified`, two subpopulations in the ratio 3:1."""

    def __init__(
        self, config: GenotypeSimulationConfig, variant_count: int, is_stratified: bool, seed: int
    ) -> None:
        genome_rng = make_generator(seed, RandomStream.GENOME)
        self.genome = simulate_genome(variant_count, config.chromosome_lengths, genome_rng)
        self.reference_indices: NDArray[np.intp] = np.arange(REFERENCE_SAMPLE_COUNT)
        self._fst = STRATIFIED_FST if is_stratified else 0.0
        self._get_samplers = lru_cache(CHROMOSOME_CACHE_SIZE)(
            partial(_build_chromosome_samplers, self.genome, config, self._fst, seed)
        )
        self._cache_lock = threading.Lock()
        self._variant_overrides: dict[int, Callable[[NDArray[np.intp]], NDArray[np.int8]]] = {}

    def compute_ancestry(self, sample_indices: NDArray[np.intp]) -> NDArray[np.bool]:
        """Return True for each sample of the minority subpopulation."""
        return sample_indices % MINORITY_STRIDE == 0

    def read_genotypes(
        self, variant_indices: NDArray[np.intp], sample_indices: NDArray[np.intp]
    ) -> NDArray[np.int8]:
        """Return minor allele counts, shape (variant_count, sample_count). Thread-safe."""
        chromosome_codes = self.genome.chromosome[variant_indices]
        unique_codes = np.unique(chromosome_codes)
        if len(unique_codes) == 1:
            genotypes = self._read_chromosome(unique_codes[0], variant_indices, sample_indices)
        else:
            genotypes = np.empty((len(variant_indices), len(sample_indices)), dtype=np.int8)
            for code in unique_codes:
                mask = chromosome_codes == code
                genotypes[mask] = self._read_chromosome(code, variant_indices[mask], sample_indices)
        for variant_index, draw_genotypes in self._variant_overrides.items():
            if variant_index in variant_indices:
                genotypes[variant_indices == variant_index] = draw_genotypes(sample_indices)
        return genotypes

    def select_pair_in_ld(self, maf: float, ld: float, rng: np.random.Generator) -> tuple[int, int]:
        """Replace two variants by a pair with frequency `maf` and D equal to `ld`; return their indices.

        Drift rarely produces a given D, so the pair is drawn from its four haplotype frequencies: for a
        uniform u, a haplotype has the first allele if u < maf, and the second if u is in an interval of
        length maf that overlaps the first by maf² + D. The variants are the first and the last of the
        chromosome with the most variants, so that they exceed the minimum distance of a pair scan.
        """
        chromosome_codes = self.genome.chromosome
        indices = np.flatnonzero(chromosome_codes == np.bincount(chromosome_codes).argmax())
        first_index, second_index = (int(indices[0]), int(indices[-1])) if len(indices) > 1 else (0, 1)
        key, interval_offset = draw_random_keys(rng, 1), maf - (maf**2 + ld)

        def count_in_interval(lower_bound: float, sample_indices: NDArray[np.intp]) -> NDArray[np.int8]:
            bounds = np.array([lower_bound, lower_bound + maf])
            counts_below = _draw_independent_genotypes(key.repeat(2), bounds, np.arange(2), sample_indices)
            return counts_below[1] - counts_below[0]

        self._variant_overrides = {
            first_index: partial(count_in_interval, 0.0),
            second_index: partial(count_in_interval, max(interval_offset, 0.0)),
        }
        return first_index, second_index

    def _read_chromosome(
        self, chromosome_code: int, variant_indices: NDArray[np.intp], sample_indices: NDArray[np.intp]
    ) -> NDArray[np.int8]:
        with self._cache_lock:
            samplers = self._get_samplers(chromosome_code)
        local_indices = variant_indices - np.searchsorted(self.genome.chromosome, chromosome_code)
        genotypes = samplers[0](local_indices, sample_indices)
        if self._fst and (is_minority := self.compute_ancestry(sample_indices)).any():
            genotypes[:, is_minority] = samplers[1](local_indices, sample_indices[is_minority])
        return genotypes


def _build_chromosome_samplers(
    genome: Genome, config: GenotypeSimulationConfig, fst: float, seed: int, chromosome_code: int
) -> list[GenotypeSampler]:
    """Return one sampler per subpopulation: one if `fst` is 0, otherwise two."""
    rng = make_generator(seed, RandomStream.CHROMOSOME, chromosome_code)
    positions = genome.position[genome.chromosome == chromosome_code]
    if config.generations:
        return [pool.draw_genotypes for pool in simulate_chromosome(positions, config, fst, rng)]
    keys = draw_random_keys(rng, len(positions))
    ancestral_maf = rng.uniform(*config.maf_range, len(positions))
    subpopulation_frequencies = [ancestral_maf]
    if fst:  # Balding and Nichols (1995).
        concentration = 1 / fst - 1
        subpopulation_frequencies = [
            rng.beta(concentration * ancestral_maf, concentration * (1 - ancestral_maf)) for _ in range(2)
        ]
    return [
        partial(_draw_independent_genotypes, keys, frequencies) for frequencies in subpopulation_frequencies
    ]


def _draw_independent_genotypes(
    keys: NDArray[np.uint64],
    frequencies: NDArray[np.float64],
    variant_indices: NDArray[np.intp],
    sample_indices: NDArray[np.intp],
) -> NDArray[np.int8]:
    genotypes = np.empty((len(variant_indices), len(sample_indices)), dtype=np.int8)
    fill_independent_genotypes(keys[variant_indices], frequencies[variant_indices], sample_indices, genotypes)
    return genotypes
