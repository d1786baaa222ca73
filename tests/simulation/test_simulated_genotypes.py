"""Tests of simulated genotypes: layout, recombination, LD, allele frequencies and missingness."""

import numpy as np
import pgenlib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from gxg_cli.config.simulation import GenotypeSimulationConfig, TraitSimulationConfig
from gxg_cli.data.cohort import MISSING
from gxg_cli.io.bed_codec import encode_bed_rows
from gxg_cli.io.simulation_writer import write_bed
from gxg_cli.simulation.dataset import simulate_dataset
from gxg_cli.simulation.drift import BIN_WIDTH_BP, HaplotypePool, plan_growth_steps
from gxg_cli.simulation.genome import simulate_genome

SINGLE_CHROMOSOME_LENGTHS = (50_000_000,)


def make_dataset(model="noise", **genotype_options):
    return simulate_dataset(
        GenotypeSimulationConfig(**genotype_options), TraitSimulationConfig(model=model), seed=1
    )


def compute_mean_r2(dataset, min_distance, max_distance):
    r2 = np.corrcoef(dataset.read_all_genotypes()) ** 2
    distances = np.subtract.outer(dataset.genome.position, dataset.genome.position)
    return r2[(distances > min_distance) & (distances <= max_distance)].mean()


@given(
    arrays(
        np.int8,
        array_shapes(min_dims=2, max_dims=2, max_side=13),
        elements=st.sampled_from([0, 1, 2, MISSING]),
    )
)
def test_write_bed_round_trips_through_pgenlib(tmp_path_factory, genotypes):
    path = tmp_path_factory.mktemp("bed") / "genotypes.bed"
    write_bed(path, [encode_bed_rows(genotypes)])
    variant_count, sample_count = genotypes.shape
    actual = np.empty_like(genotypes)
    pgenlib.PgenReader(bytes(path), sample_count, variant_count).read_range(0, variant_count, actual)
    assert np.array_equal(actual, genotypes)


def test_bed_padding_is_zero():
    assert encode_bed_rows(np.array([[0, 1, 2, MISSING, 0]], np.int8)).tolist() == [0b01_00_10_11, 0b11]


@given(st.integers(2, 5000), st.integers(0, 99))
def test_genes_partition_sorted_variants(variant_count, seed):
    genome = simulate_genome(
        variant_count, GenotypeSimulationConfig.chromosome_lengths, np.random.default_rng(seed)
    )
    assert np.array_equal(np.concatenate(list(genome.genes.values())), np.arange(variant_count))
    assert all(len(set(genome.chromosome[indices])) == 1 for indices in genome.genes.values())
    assert (np.diff(genome.chromosome * 10**9 + genome.position) > 0).all()
    assert genome.position.min() > 0
    assert len(set(genome.chromosome)) > 1


def test_recombination_fraction_matches_haldane_map_function():
    positions = np.arange(200) * 500_000 + 1
    first_site_by_bin = np.searchsorted(positions, np.arange(0, positions[-1], BIN_WIDTH_BP)).astype(np.int32)
    haplotypes = np.array([[0] * 4, [2**64 - 1] * 4], dtype=np.uint64)
    pool = HaplotypePool(haplotypes, first_site_by_bin, np.uint64(7))
    gametes = pool.draw_gametes(np.arange(40_000), generation_count=1, first_word=0, word_count=4)
    source_haplotypes = np.unpackbits(gametes.view(np.uint8), axis=1, bitorder="little")[:, :200]
    expected = (1 - np.exp(-2 * (positions - 1) / 1e8)) / 2
    assert np.abs((source_haplotypes != source_haplotypes[:, :1]).mean(axis=0) - expected).max() < 0.01
    assert np.abs(source_haplotypes.mean(axis=0) - 0.5).max() < 0.01


@given(st.integers(2, 5000), st.integers(1, 2000))
def test_growth_steps_sum_to_generation_count(founder_count, generation_count):
    steps = plan_growth_steps(founder_count, generation_count)
    assert sum(step.generation_count for step in steps) == generation_count
    assert steps[0].parent_count * steps[0].generation_count == pytest.approx(founder_count, rel=0.05)
    assert steps[-1].generation_count == 1


def test_ld_decays_with_distance_and_generation_count():
    options = {"samples": 1000, "snps": 1500, "chromosome_lengths": SINGLE_CHROMOSOME_LENGTHS}
    late_dataset, early_dataset = make_dataset(**options), make_dataset(**options, generations=150)
    short_range_r2 = compute_mean_r2(late_dataset, 0, 1e4)
    assert short_range_r2 > 0.25
    assert (
        short_range_r2
        > compute_mean_r2(late_dataset, 2e4, 1e5)
        > 10 * compute_mean_r2(late_dataset, 1e7, 1e8)
    )
    assert compute_mean_r2(early_dataset, 5e5, 2e6) > 2 * compute_mean_r2(late_dataset, 5e5, 2e6)


@pytest.mark.parametrize("generation_count", [1, 20, 100, 750])
def test_frequencies_cover_maf_range_for_any_generation_count(generation_count):
    frequencies = (
        make_dataset(samples=1000, snps=1000, generations=generation_count).read_all_genotypes().mean(axis=1)
        / 2
    )
    assert np.histogram(frequencies, [0.05, 0.2, 0.35, 0.5])[0].min() > 150


def test_zero_generations_give_independent_variants():
    dataset = make_dataset(
        samples=1000, snps=300, generations=0, chromosome_lengths=SINGLE_CHROMOSOME_LENGTHS
    )
    assert compute_mean_r2(dataset, 0, 1e5) == pytest.approx(1 / 1000, rel=0.1)


@pytest.mark.parametrize("generation_count", [0, 20, 750])
def test_genotypes_match_maf_range_and_hardy_weinberg_proportions(generation_count):
    genotypes = make_dataset(
        samples=3000, snps=600, generations=generation_count, maf_range=(0.1, 0.3)
    ).read_all_genotypes()
    frequencies = genotypes.mean(axis=1) / 2
    assert 0.06 < frequencies.min() < 0.12 < 0.28 < frequencies.max() < 0.35
    inbreeding_coefficients = 1 - (genotypes == 1).mean(axis=1) / (2 * frequencies * (1 - frequencies))
    assert abs(inbreeding_coefficients.mean()) < 0.005


@pytest.mark.parametrize("generation_count", [0, 750])
def test_stratified_subpopulations_have_expected_fst(generation_count):
    genotypes = make_dataset(
        "stratified", samples=2000, snps=1000, generations=generation_count
    ).read_all_genotypes()
    minority_maf, majority_maf = genotypes[:, ::4].mean(axis=1) / 2, genotypes[:, 1::4].mean(axis=1) / 2
    between_heterozygosity = minority_maf * (1 - majority_maf) + majority_maf * (1 - minority_maf)
    hudson_fst = ((minority_maf - majority_maf) ** 2).sum() / between_heterozygosity.sum()
    assert hudson_fst == pytest.approx(0.1, abs=0.03)


@pytest.fixture(scope="module")
def masked_dataset():
    return make_dataset(samples=301, snps=2000, missing_rate=0.1)


@pytest.fixture(scope="module")
def masked_genotypes(masked_dataset):
    return masked_dataset.read_all_genotypes()


def test_missing_rate_masks_expected_fraction_and_preserves_other_genotypes(masked_genotypes):
    complete_genotypes, is_missing = (
        make_dataset(samples=301, snps=2000).read_all_genotypes(),
        masked_genotypes == MISSING,
    )
    assert is_missing.mean() == pytest.approx(0.1, abs=0.002)
    assert np.array_equal(masked_genotypes[~is_missing], complete_genotypes[~is_missing])


@given(st.lists(st.integers(0, 400), min_size=1, max_size=20))
def test_reading_variant_subset_matches_full_read(masked_dataset, masked_genotypes, variant_indices):
    actual = masked_dataset.genotypes.read_hard_calls(np.array(variant_indices))
    assert np.array_equal(actual, masked_genotypes[variant_indices])
