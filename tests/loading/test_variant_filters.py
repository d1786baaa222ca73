"""Filters on SNPs and samples, and chromosomes."""

from fractions import Fraction
from math import factorial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gxg_cli.data.cohort import UNPLACED
from gxg_cli.stats.hardy_weinberg import find_hardy_weinberg_violations

SEX = 1 + np.arange(41) % 2
IS_MALE = SEX == 1


def get_variant_ids(cohort):
    return cohort.variants.labels["ID"].to_list()


def get_chromosome_names(cohort):
    return cohort.variants.labels["CHROM"].unique(maintain_order=True).to_list()


def compute_exact_hwe_p(common, hets, rare):
    total, copies = common + hets + rare, hets + 2 * min(common, rare)

    def compute_weight(h):
        homs = (copies - h) // 2
        return 2**h * factorial(total) // (factorial(homs) * factorial(h) * factorial(total - h - homs))

    weights = [compute_weight(h) for h in range(copies % 2, copies + 1, 2)]
    return float(Fraction(sum(w for w in weights if w <= compute_weight(hets)), sum(weights)))


def draw_x_calls(input_files, variant_count):
    calls = input_files.draw_calls(variant_count, missing_rate=0)
    calls[:, IS_MALE] = 2 * (
        input_files.rng.random((variant_count, 21)) < calls.mean(axis=1, keepdims=True) / 2
    )
    return calls


@settings(max_examples=100)
@given(st.tuples(*[st.integers(0, 250)] * 3))
def test_hardy_weinberg_matches_exact_sum(counts):
    p = compute_exact_hwe_p(*counts)
    assert find_hardy_weinberg_violations(np.array([counts]), p * 1.0001)
    assert not find_hardy_weinberg_violations(np.array([counts]), p * 0.9999)


def test_filters_match_reference(input_files):
    calls = input_files.draw_calls(200, missing_rate=0.08)
    input_files.write_fileset(calls=calls)
    exclude = input_files.write_file("exclude", "rs0 rs1\nrs2\n")
    cohort = input_files.load_cohort(mind=0.1, geno=0.1, hwe=0.2, maf=0.3, exclude=exclude)
    is_kept = (calls[3:] == -9).mean(axis=0) <= 0.1
    assert cohort.sample_ids == [
        sample for sample, keep in zip(input_files.sample_ids, is_kept, strict=True) if keep
    ]
    expected = [
        f"rs{index}"
        for index, row in enumerate(input_files.orient_to_minor_allele(calls[:, is_kept]))
        if index > 2
        and (row == -9).mean() <= 0.1
        and row[row >= 0].mean() / 2 >= 0.3
        and compute_exact_hwe_p(*(int((row == copies).sum()) for copies in range(3))) >= 0.2
    ]
    assert get_variant_ids(cohort) == expected
    assert all(f"by `{name}`" in input_files.log for name in ("mind", "geno", "hwe", "maf", "exclude"))


def test_autosomal_genotypes_ignore_variant_selection(input_files):
    input_files.calls[1] = 0
    input_files.write_fileset(chrom=[1] * 5 + [2] * 5 + ["X", "Y"], sex=SEX)
    for options in (
        {},
        {"chr": ("2",), "extract": input_files.write_file("list", "rs7\nrs0\n"), "maf": 0.05},
    ):
        cohort = input_files.load_cohort(**options)
        variants, genotypes = cohort.load_autosomal_genotypes()
        assert np.array_equal(
            genotypes.read_hard_calls(np.arange(len(variants))),
            input_files.orient_to_minor_allele(input_files.calls[[0, *range(2, 10)]]),
        )
    assert get_variant_ids(cohort) == ["rs7"]


def test_snps_without_two_genotypes_are_filtered_even_at_maf_zero(input_files):
    input_files.write_fileset(
        calls=[[0] * 41, [2] * 41, [1] * 41, [-9] * 41, [1] * 40 + [-9], [0] * 40 + [1]]
    )
    assert get_variant_ids(input_files.load_cohort(maf=0)) == ["rs5"]
    assert "one genotype or none: 5" in input_files.log
    assert "5 for having one genotype or none; 1 by `maf`" in input_files.get_error_message(maf=0.1)


def test_inbred_lines_load_but_raise_with_hwe(input_files):
    calls = 2 * input_files.rng.integers(0, 2, (30, 41))
    input_files.write_fileset(calls=calls, chrom=[22] * 20 + [23] * 5 + [24] * 5)
    cohort = input_files.load_cohort()
    assert np.array_equal(input_files.read_calls(cohort), input_files.orient_to_minor_allele(calls))
    assert get_chromosome_names(cohort) == ["22", "23", "24"]
    assert "inbred" in input_files.get_error_message(hwe=1e-6)


def test_unplaced_and_unsorted_snps_are_analysed_in_file_order(input_files):
    input_files.write_fileset(
        calls=input_files.calls[:6], chrom=["2", "chr1", 0, "scaffold_7", 2, "01"], pos=[9, 5, 7, 7, -9, 0]
    )
    variants = input_files.load_cohort().variants
    assert variants.labels["CHROM"].to_list() == ["2", "1", "0", "scaffold_7", "2", "1"]
    assert variants.positions.tolist() == [9, 5, 7, 7, -9, 0]
    assert (variants.chromosome_codes == UNPLACED).tolist() == [False, False, True, False, True, True]
    assert len(set(variants.chromosome_codes[[0, 1, 3]])) == 3


@pytest.mark.parametrize("names", [("X", "Y", "XY", "MT"), ("chrX", "chrY", "XY", "chrM"), (23, 24, 25, 26)])
def test_sex_chromosomes(input_files, names):
    calls = np.vstack([input_files.calls[:3], draw_x_calls(input_files, 7), input_files.calls[3:5]])
    calls[3, [0, 1]] = 1
    input_files.write_fileset(calls=calls, sex=SEX * 1.0, chrom=[1.0] * 3 + [names[0]] * 6 + list(names[1:]))
    cohort = input_files.load_cohort()
    assert get_chromosome_names(cohort) == ["1", "X", "XY"]
    assert "on Y or MT: 2" in input_files.log
    calls[3, 0] = -9
    expected = input_files.orient_to_minor_allele(np.delete(calls, [9, 11], axis=0))
    assert np.array_equal(input_files.read_calls(cohort), expected)
    assert np.array_equal(cohort.variants.genotype_counts[:, 1], (expected == 1).sum(axis=1))
    assert cohort.variants.chromosome_codes[3] == cohort.variants.chromosome_codes[-1]
    assert np.array_equal(cohort.covariates[:, 0], ~IS_MALE)
    assert ("23 is X" in input_files.log) == (names[0] == 23)
    assert input_files.load_cohort(covar=input_files.write_table(GENDER=SEX)).covariate_names == ["GENDER"]
    assert input_files.load_cohort(chr=("1-22",)).covariate_names == []
    assert get_chromosome_names(input_files.load_cohort(chr=("2-X",))) == ["X"]


def test_geno_and_mind_do_not_count_heterozygous_males_as_missing(input_files):
    calls = draw_x_calls(input_files, 3)
    calls[0, [0, 2, 4]], calls[1, [1, 3, 5]] = 1, -9
    input_files.write_fileset(calls=calls, sex=SEX, chrom=["X"] * 3)
    assert get_variant_ids(input_files.load_cohort(geno=0.05)) == ["rs0", "rs2"]
    assert input_files.load_cohort(mind=0.1).sample_count == 38
    assert get_variant_ids(input_files.load_cohort(geno=0.05, legacy_genotypes=True)) == ["rs2"]


def test_hwe_on_x_tests_females_only(input_files):
    calls = draw_x_calls(input_files, 8)
    calls[0, ~IS_MALE] = [0, 2] * 10
    input_files.write_fileset(calls=calls, sex=SEX, chrom=["X"] * 8)
    assert get_variant_ids(input_files.load_cohort(hwe=1e-3)) == [f"rs{index}" for index in range(1, 8)]


def test_unknown_sex_is_inferred_from_x(input_files):
    input_files.write_fileset(calls=draw_x_calls(input_files, 150), chrom=["X"] * 150)
    assert np.array_equal(input_files.load_cohort().covariates[:, 0], ~IS_MALE)
    input_files.write_fileset(calls=draw_x_calls(input_files, 5), chrom=["X"] * 5)
    assert input_files.load_cohort().sample_count == 41
    assert input_files.summary.has_warning("unknown_sex")


@pytest.mark.parametrize(
    ("last", "sex", "position", "evidence"),
    [(38, None, 1, "reach 38"), (26, None, 10**6, "too long"), (23, SEX, 1, "on 23"), (25, None, 1, "on 24")],
)
def test_species_with_more_autosomes(input_files, last, sex, position, evidence):
    calls = input_files.draw_calls(3 * last)
    input_files.write_fileset(
        calls=calls, sex=sex, chrom=[1 + i // 3 for i in range(3 * last)], pos=[position] * 3 * last
    )
    cohort = input_files.load_cohort()
    assert get_chromosome_names(cohort) == [str(number + 1) for number in range(last)]
    assert np.array_equal(input_files.read_calls(cohort), input_files.orient_to_minor_allele(calls))
    assert evidence in input_files.log
    assert get_chromosome_names(input_files.load_cohort(autosome_num=last - 1))[-1] == "X"


def test_empty_variant_selection_raises(input_files):
    assert "The chromosomes are 1" in input_files.get_error_message(chr=("7",))
    assert "IDs are like rs0" in input_files.get_error_message(
        extract=input_files.write_file("list", "AX-1\n")
    )
