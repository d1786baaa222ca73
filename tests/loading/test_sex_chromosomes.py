"""Identification of chromosome X, and inference of sex."""

import numpy as np
import pytest

SAMPLE_COUNT = 160
SEX = 1 + np.arange(SAMPLE_COUNT) % 2
IS_MALE = SEX == 1


def draw_calls(input_files, variant_count, is_haploid=False):
    """Return Hardy-Weinberg calls; the samples in `is_haploid` have one allele, coded 0 or 2."""
    frequency = input_files.rng.uniform(0.25, 0.75, (variant_count, 1))
    first, second = input_files.rng.random((2, variant_count, SAMPLE_COUNT)) < frequency
    return first.astype(np.int8) + np.where(is_haploid, first, second)


def write_genome(input_files, autosomes, x_name, sex=SEX, others=(), positions=None):
    """Write 2 SNPs for each autosome, 12 on X, and one for each (name, is_haploid) in `others`."""
    on_x = draw_calls(input_files, 12, sex == 1)
    on_x[0, 0] = 1  # A male's genotyping error.
    calls = [
        draw_calls(input_files, 2 * len(autosomes)),
        on_x,
        *(draw_calls(input_files, 1, mask) for _, mask in others),
    ]
    names = [*np.repeat(autosomes, 2), *[x_name] * 12, *(name for name, _ in others)]
    input_files.write_fileset(calls=np.vstack(calls), sex=sex, chrom=names, pos=positions)


def get_chromosome_names(cohort):
    return cohort.variants.labels["CHROM"].unique(maintain_order=True).to_list()


def assert_x_is_hemizygous(input_files, cohort, x_name="X"):
    is_on_x = (cohort.variants.labels["CHROM"] == x_name).to_numpy()
    assert is_on_x.sum() == 12
    assert input_files.read_calls(cohort)[is_on_x][0, 0] == -9
    assert np.array_equal(cohort.covariates[:, 0], ~IS_MALE)
    assert x_name not in cohort.load_autosomal_genotypes()[0].labels["CHROM"]


@pytest.mark.parametrize("autosome_count", [4, 19, 23, 26, 29, 38])
def test_numbered_x_is_detected_from_male_calls(input_files, autosome_count):
    x_number = autosome_count + 1
    write_genome(input_files, range(1, x_number), x_number, others=[(x_number + 1, True)])
    cohort, expected = input_files.load_cohort(), input_files.load_cohort(autosome_num=autosome_count)
    assert_x_is_hemizygous(input_files, cohort)
    assert cohort.variants.labels.equals(expected.variants.labels)
    assert get_chromosome_names(cohort)[-2:] == [str(autosome_count), "X"]
    assert get_chromosome_names(input_files.load_cohort(chr=(str(x_number),))) == ["X"]


def test_autosome_num_disables_detection(input_files):
    write_genome(input_files, range(1, 20), 20)
    assert get_chromosome_names(input_files.load_cohort(autosome_num=20))[-1] == "20"


def test_numbered_x_is_detected_in_all_male_cohort(input_files):
    write_genome(input_files, range(1, 20), 20, sex=np.ones(SAMPLE_COUNT, int))
    assert get_chromosome_names(input_files.load_cohort())[-1] == "X"


@pytest.mark.parametrize(("autosomes", "x_name"), [([2, 3, 4], "1"), ([1, 3, 4], "2"), ([1, 2], "LG_X")])
def test_hemizygous_chromosome_outside_plink_numbering_keeps_its_name(input_files, autosomes, x_name):
    write_genome(input_files, autosomes, x_name)
    cohort = input_files.load_cohort()
    assert get_chromosome_names(cohort) == [*map(str, autosomes), x_name]
    assert_x_is_hemizygous(input_files, cohort, x_name)


def test_no_x_is_detected_in_intercross_with_complete_linkage(input_files):
    calls = input_files.rng.binomial(2, 0.5, (150, 50)).repeat(12, axis=0)
    input_files.write_fileset(
        calls=calls, sex=SEX[:50], chrom=[f"LG{index // 12}" for index in range(len(calls))]
    )
    assert input_files.load_cohort().covariate_names == []


@pytest.mark.parametrize("is_inbred", [False, True])
def test_chromosome_homozygous_in_both_sexes_is_not_x(input_files, is_inbred):
    calls = np.vstack([draw_calls(input_files, 38, is_inbred), draw_calls(input_files, 12, True)])
    input_files.write_fileset(calls=calls, sex=SEX, chrom=[*np.repeat(range(1, 20), 2), *[20] * 12])
    assert get_chromosome_names(input_files.load_cohort())[-1] == "20"


@pytest.mark.parametrize("name", ["0X", "chr0X", "0x", "NC_000023.11"])
def test_other_spellings_of_x(input_files, name):
    write_genome(input_files, [1, 2], name, others=[("0Y", True), ("0M", True)])
    cohort = input_files.load_cohort()
    assert get_chromosome_names(cohort) == ["1", "2", "X"]
    assert_x_is_hemizygous(input_files, cohort)


@pytest.mark.parametrize("has_sex", [False, True])
def test_numbers_27_and_28_are_pseudoautosomal(input_files, has_sex):
    positions = [*range(1, 57), 2_000_000, 155_000_000]
    sex = SEX * has_sex
    write_genome(input_files, range(1, 23), 23, sex, [(27, False), (28, False)], positions)
    assert get_chromosome_names(input_files.load_cohort())[-4:] == ["22", "X", "PAR1", "PAR2"]


def test_chr_set_header_numbers_x_without_sex(input_files):
    write_genome(input_files, range(1, 30), 30, sex=np.zeros(SAMPLE_COUNT, int))
    rows = [line.split() for line in (input_files.directory / "d.bim").read_text().splitlines()]
    header = "##chrSet=<ID=1,autosomePairCt=29,X,Y,M>\n#CHROM\tID\tPOS\tALT\tREF\n"
    input_files.write_file("d.pvar", header + "".join("\t".join(row[:2] + row[3:]) + "\n" for row in rows))
    for source, target in (("bed", "pgen"), ("fam", "psam")):
        (input_files.directory / f"d.{target}").symlink_to(input_files.directory / f"d.{source}")
    assert get_chromosome_names(input_files.load_cohort(pfile=(str(input_files.directory / "d"),)))[-2:] == [
        "29",
        "X",
    ]


@pytest.mark.parametrize("outbred_count", [0, 120])
def test_no_sex_is_inferred_for_inbred_lines(input_files, outbred_count):
    is_inbred = np.arange(SAMPLE_COUNT) >= outbred_count
    # Every second inbred line has residual heterozygosity on X.
    calls = np.vstack([draw_calls(input_files, 200, is_inbred), draw_calls(input_files, 150, IS_MALE)])
    input_files.write_fileset(calls=calls, chrom=[*np.repeat(range(1, 11), 20), *["X"] * 150])
    cohort = input_files.load_cohort()
    expected = np.column_stack([IS_MALE & ~is_inbred, ~IS_MALE & ~is_inbred])
    assert np.array_equal(cohort.covariates, expected[:, expected.any(axis=0)])
    assert np.array_equal(input_files.read_calls(cohort), input_files.orient_to_minor_allele(calls))
    assert "Warning" not in input_files.log
