"""Small experimental crosses with additive major loci."""

import numpy as np

from scripts.gxg_adapter import Calls
from scripts.validation.calibration.dataset import (
    Dataset,
    DatasetRequest,
    draw_traits,
    make_regular_map,
    scale_to_heritability,
)

SAMPLE_COUNTS = (200, 100, 300, 150)
CHROMOSOME_COUNT = 12
MARKERS_PER_CHROMOSOME = 15
MARKER_SPACING_CM = 7
BP_PER_CM = 1_000_000
MAJOR_LOCUS_COUNT = 3


def draw_gametes(sample_count: int, recombination_rate: float, rng: np.random.Generator) -> Calls:
    """Return the parental origin, 0 or 1, of each marker; shape (marker_count, sample_count)."""
    is_crossover = rng.random((CHROMOSOME_COUNT, MARKERS_PER_CHROMOSOME, sample_count)) < recombination_rate
    is_crossover[:, 0] = rng.random((CHROMOSOME_COUNT, sample_count)) < 0.5
    return (is_crossover.cumsum(axis=1) % 2).reshape(-1, sample_count).astype(np.int8)


def simulate_cross(
    design: str, request: DatasetRequest, heritability: float = 0.5, case_fraction: float = 0.5
) -> Dataset:
    """Simulate a "backcross", an "f2" or "inbred" lines, whose major loci explain `heritability`."""
    rng = np.random.default_rng(request.seed)
    sample_count = SAMPLE_COUNTS[request.index % len(SAMPLE_COUNTS)]
    rate = (1 - np.exp(-2 * MARKER_SPACING_CM / 100)) / 2  # Haldane's map function.
    if design == "inbred":  # Selfing expands the map (Haldane and Waddington 1931).
        calls = 2 * draw_gametes(sample_count, 2 * rate / (1 + 2 * rate), rng)
    else:
        calls = draw_gametes(sample_count, rate, rng)
        if design == "f2":
            calls += draw_gametes(sample_count, rate, rng)
    genotypes = make_regular_map(calls, CHROMOSOME_COUNT, MARKER_SPACING_CM * BP_PER_CM, gene_size=3)
    chromosomes = rng.choice(CHROMOSOME_COUNT, MAJOR_LOCUS_COUNT, replace=False)
    offsets = rng.integers(MARKERS_PER_CHROMOSOME, size=MAJOR_LOCUS_COUNT)
    causal_indices = chromosomes * MARKERS_PER_CHROMOSOME + offsets
    means = scale_to_heritability(genotypes.standardize_variants(causal_indices).sum(axis=0), heritability)
    traits = draw_traits(request, means, rng, case_fraction=case_fraction)
    planted_pair = genotypes.select_planted_pair(causal_indices, rng)
    return Dataset(genotypes, traits, request.is_binary, causal_indices, planted_pair)
