"""Dosages in a .pgen: frequencies, filters, rounding and chromosome X."""

import numpy as np
import pytest

from gxg_cli.runtime.digests import compute_file_digest
from tests.helpers.genotype_writers import open_pgen_writer, write_dosage_pgen
from tests.helpers.genotypes import draw_dosages, draw_genotypes


def read_dosages(cohort):
    return cohort.genotypes.read_dosages(np.arange(len(cohort.variants)))


def test_dosages_and_their_statistics_match_reference(input_files):
    stored = draw_dosages(input_files.rng, input_files.draw_calls(30))
    prefix = write_dosage_pgen(input_files, stored)
    cohort = input_files.load_cohort(pfile=prefix, remove=input_files.write_file("remove", "s3\n"))
    masked = np.ma.masked_equal(np.delete(stored, 3, axis=1).astype(float), -9)
    is_flipped = masked.mean(axis=1) > 1
    masked[is_flipped] = 2 - masked[is_flipped]
    assert cohort.genotypes.has_dosages and input_files.summary["has_dosages"]
    assert 0 < is_flipped.sum() < 30
    assert cohort.variants.labels["A1"].to_list() == np.where(is_flipped, "G", "A").tolist()
    assert np.array_equal(read_dosages(cohort), masked.filled(-9))
    calls = np.rint(masked.filled(-9))
    assert np.array_equal(input_files.read_calls(cohort), calls)
    assert np.array_equal(
        cohort.variants.genotype_counts.T, [(calls == call).sum(axis=1) for call in range(3)]
    )
    np.testing.assert_allclose(cohort.variants.labels["A1_FREQ"], masked.mean(axis=1) / 2)
    np.testing.assert_allclose(cohort.variants.compute_moments(), [masked.mean(axis=1), masked.var(axis=1)])


def test_ties_round_equally_for_either_allele(input_files):
    stored = np.array([[0.5, 1.5, 1, -9, *[0] * 37], [1.5, 0.5, 1, -9, *[2] * 37]])
    cohort = input_files.load_cohort(pfile=write_dosage_pgen(input_files, stored))
    assert input_files.read_calls(cohort)[:, :4].tolist() == [[0, 2, 1, -9]] * 2
    assert cohort.variants.genotype_counts.tolist() == [[38, 1, 1]] * 2


def test_hard_calls_equal_bed_of_rounded_dosages(input_files):
    stored = draw_dosages(input_files.rng, input_files.calls)
    cohort = input_files.load_cohort(pfile=write_dosage_pgen(input_files, stored), hard_calls=True)
    input_files.write_fileset(calls=np.rint(stored))
    expected = input_files.load_cohort()
    assert not cohort.genotypes.has_dosages and cohort.variants.dosage_means is None
    assert cohort.variants.labels.equals(expected.variants.labels)
    assert np.array_equal(read_dosages(cohort), input_files.read_calls(expected))


def test_integral_dosages_are_hard_calls(input_files):
    stored = np.vstack([input_files.calls, np.full(41, 0.25)])  # The last variant is filtered out.
    cohort = input_files.load_cohort(pfile=write_dosage_pgen(input_files, stored))
    assert not cohort.genotypes.has_dosages
    assert cohort.variants.labels.equals(input_files.load_cohort().variants.labels)


def test_phased_pgen_keeps_digest_of_hard_call_file(input_files):
    with open_pgen_writer(input_files, ["A"], hardcall_phase_present=True) as writer:
        writer.append_alleles(np.arange(82, dtype=np.int32) % 3 % 2, all_phased=True)
    genotypes = input_files.load_cohort(pfile=input_files.directory / "p").genotypes
    assert genotypes.compute_digest() == compute_file_digest(genotypes.paths)


def test_digest_distinguishes_dosages_rounded_dosages_and_stored_calls(input_files):
    prefix = write_dosage_pgen(input_files, [[0.5, 1.4, -9, 0.95, 1.98, *[0] * 36]])
    dosage, rounded, legacy = (
        input_files.load_cohort(pfile=prefix, **options)
        for options in ({}, {"hard_calls": True}, {"legacy_genotypes": True})
    )
    assert input_files.read_calls(legacy)[0, :6].tolist() == [-9, -9, -9, 1, 2, 0]
    assert legacy.genotypes.compute_digest() == compute_file_digest(legacy.genotypes.paths)
    assert len({cohort.genotypes.compute_digest() for cohort in (dosage, rounded, legacy)}) == 3


@pytest.mark.parametrize("hard_calls", [False, True])
def test_min_info_uses_unrounded_dosages_and_male_ploidy(input_files, hard_calls):
    rng, sex = input_files.rng, 1 + np.arange(3000) % 2
    genotypes = draw_genotypes(rng, 5, 3000, frequency_range=(0.3, 0.4))
    stored = np.vstack(
        [draw_dosages(rng, genotypes[:4], np.array([[0.6], [0.8], [0.6], [0.8]])), genotypes[4:]]
    )
    frequencies = stored[2:4].mean(axis=1, keepdims=True) / 2
    concentrations = 1 / np.array([[0.6], [0.8]]) - 1
    stored[2:4, sex == 1] = 2 * rng.beta(
        concentrations * frequencies, concentrations * (1 - frequencies), (2, 1500)
    )
    prefix = write_dosage_pgen(input_files, stored, [1, 1, "X", "X", 2], sex)
    cohort = input_files.load_cohort(pfile=prefix, min_info=0.7, hard_calls=hard_calls)
    assert cohort.variants.labels["ID"].to_list() == ["rs1", "rs3", "rs4"]


def test_min_info_warns_without_dosages(input_files):
    assert len(input_files.load_cohort(min_info=0.99).variants) == 12
    assert input_files.summary.has_warning("min_info_without_dosages")


def test_male_dosages_on_x(input_files):
    stored = [[0.75, 1.25, 1, 0.75, 1, *[0] * 36]]
    prefix = write_dosage_pgen(input_files, stored, ["X"], [1, 1, 1, *[2] * 38])
    cohort = input_files.load_cohort(pfile=prefix)
    assert read_dosages(cohort)[0, :5].tolist() == [0.75, 1.25, -9, 0.75, 1]
    assert cohort.variants.labels["A1_FREQ"][0] == 3.75 / 80
    cohort = input_files.load_cohort(pfile=prefix, hard_calls=True)
    assert input_files.read_calls(cohort)[0, :5].tolist() == [0, 2, -9, 1, 1]
    assert cohort.variants.genotype_counts.tolist() == [[37, 2, 1]]


@pytest.mark.parametrize("r2", [0.6, 0.9])
def test_sex_is_inferred_from_dosages(input_files, r2):
    rng, is_male = input_files.rng, np.arange(200) % 2 == 0
    frequencies, concentration = rng.uniform(0.1, 0.5, (1, 500, 1)), 1 / r2 - 1
    first, second = rng.beta(concentration * frequencies, concentration * (1 - frequencies), (2, 500, 200))
    prefix = write_dosage_pgen(input_files, first + np.where(is_male, first, second), ["X"] * 500)
    assert np.array_equal(input_files.load_cohort(pfile=prefix).covariates[:, 0], ~is_male)
