"""Pair searches on other genomes, and on cohorts that come in several files."""

import numpy as np
import pgenlib
import pytest
import statsmodels.api as sm

from gxg_cli.data.in_memory import build_cohort_from_arrays
from tests.helpers import pair_reference as reference
from tests.helpers.genotypes import draw_genotypes

SAMPLE_COUNT = 600
SAMPLE_IDS = [(f"f{row // 2}", f"s{row}") for row in range(SAMPLE_COUNT)]


def draw_planted_trait(rng, calls):
    return (rng.normal(size=SAMPLE_COUNT) + 0.8 * calls[0] * calls[-1]).round(5)


@pytest.mark.parametrize("name", ["X", "23"])
def test_chromosome_x_doubles_male_calls_and_adds_sex_covariate(run_limepi, input_files, name):
    rng = np.random.default_rng(1)
    calls, is_male = (
        draw_genotypes(rng, 6, SAMPLE_COUNT, frequency_range=(0.3, 0.4)),
        np.arange(SAMPLE_COUNT) % 2,
    )
    calls[-1] = np.where(is_male, 2 * (rng.random(SAMPLE_COUNT) < 0.35), calls[-1])
    trait = draw_planted_trait(rng, calls) + 3 * is_male
    calls[-1, 1] = 1  # A heterozygous is_male is an error.
    prefix = input_files.write_fileset(
        "d", calls, sex=2 - is_male, trait=trait, chrom=[1, 2, 22, "Y", "MT", name]
    )
    result = run_limepi(
        "pairs", "--bfile", prefix, "--all", "--max-p", 1, *["--autosome-num", 22] * (name == "23")
    )
    calls[-1, 1] = -9
    expected = reference.fit_linear(
        build_cohort_from_arrays(calls, trait, is_male[:, None]), 0, 5, "conditional"
    )
    assert result.table["CHROM2", "OBS_CT", "CALL"].row(0) == ("X", SAMPLE_COUNT - 1, "interaction")
    assert result.table["BETA_INT", "SE", "P"].row(0) == pytest.approx(expected, rel=1e-5)
    assert len(result.table) == 6


def test_sex_specific_effect_with_chromosome_x_is_explained(run_limepi, input_files):
    """Homozygotes on X are mostly males, so its genotype stands in for sex."""
    rng = np.random.default_rng(2)
    calls, is_male = draw_genotypes(rng, 3, 6000, frequency_range=(0.3, 0.4)), np.arange(6000) % 2
    calls[-1] = np.where(is_male, 2 * (rng.random(6000) < 0.35), calls[-1])
    trait = rng.normal(size=6000) + is_male * calls[0]
    prefix = input_files.write_fileset("d", calls, sex=2 - is_male, trait=trait, chrom=[1, 2, "X"])
    result = run_limepi("pairs", "--bfile", prefix, "--all", "--test", "genotypic")
    assert result.table["ID1", "ID2", "CALL"].row(0) == ("rs0", "rs2", "explained")


@pytest.mark.parametrize("test", ["conditional", "genotypic", "plink"])
def test_homozygous_lines_match_two_by_two_regression(run_limepi, input_files, test):
    rng = np.random.default_rng(3)
    calls = 2 * (rng.random((8, SAMPLE_COUNT)) < 0.35)
    trait = draw_planted_trait(rng, calls)
    result = run_limepi(
        "pairs",
        "--bfile",
        input_files.write_fileset("d", calls, trait=trait, chrom=range(1, 9)),
        "--test",
        test,
    )
    assert (result.id_pairs, result.first_row["CALL"]) == ([("rs0", "rs7")], "interaction")
    fit = sm.OLS(trait, sm.add_constant(np.column_stack([calls[0], calls[7], calls[0] * calls[7]]))).fit()
    assert result.first_row["DF"] == (1 if test == "genotypic" else SAMPLE_COUNT - 4)
    assert result.first_row["T_STAT"] == pytest.approx(fit.tvalues[-1], rel=1e-5 if test == "plink" else 0.1)
    assert test == "genotypic" or result.first_row["BETA_INT"] == pytest.approx(fit.params[-1], rel=1e-5)


def test_chromosomes_23_to_26_are_autosomes_in_large_karyotype(run_limepi, input_files):
    rng = np.random.default_rng(4)
    calls = draw_genotypes(rng, 6, SAMPLE_COUNT, frequency_range=(0.3, 0.4))
    trait, sex = draw_planted_trait(rng, calls), 1 + np.arange(SAMPLE_COUNT) % 2
    prefix = input_files.write_fileset("d", calls, sex=sex, trait=trait, chrom=[23, 1, 25, 26, 38, 24])
    result = run_limepi("pairs", "--bfile", prefix, "--all", "--max-p", 1)
    assert result.table["CHROM1", "CHROM2", "OBS_CT", "CALL"].row(0) == (23, 24, SAMPLE_COUNT, "interaction")
    assert len(result.table) == 15
    assert result.first_row["P"] == pytest.approx(
        reference.fit_linear(build_cohort_from_arrays(calls, trait), 0, 5, "conditional")[2], rel=1e-5
    )


def test_multiple_traits_match_single_trait_runs(run_pairs, fileset, input_files):
    partial_trait = np.where(np.arange(SAMPLE_COUNT) % 7, fileset.trait.astype(str), "NA")
    table = input_files.write_table(
        ids=SAMPLE_IDS, SOME=partial_trait, SICK=1 + (fileset.trait > 0.5), WHOLE=fileset.trait
    )
    flags = ["--pheno", table, "--top", 3, "--max-p", 0.1]
    run_pairs(*flags, "--out", input_files.directory / "run")
    for name in ("SOME", "SICK", "WHOLE"):
        single_result = run_pairs(*flags, "--pheno-name", name)
        assert len(single_result.table) > 3
        assert (input_files.directory / f"run.{name}.pairs.tsv").read_text() == single_result.stdout
    assert "--out" in run_pairs(*flags, status=2).stderr


def test_split_filesets_and_pgen_match_single_bed(run_pairs, run_limepi, fileset, input_files):
    flags, ids = ["--top", 5, "--max-p", 1], [f"rs{variant}" for variant in range(40)]
    expected, parts = run_pairs(*flags).stdout, []
    for start in range(0, 40, 10):
        part = slice(start, start + 10)
        labels = {"chrom": fileset.chrom[part], "pos": fileset.pos[part], "variant_ids": ids[part]}
        parts += [
            "--bfile",
            input_files.write_fileset(f"from{start}", fileset.calls[part], trait=fileset.trait, **labels),
        ]
    assert run_limepi("pairs", *parts, *flags).stdout == expected

    with pgenlib.PgenWriter(bytes(input_files.directory / "p.pgen"), SAMPLE_COUNT, 40, False) as writer:
        writer.append_biallelic_batch(fileset.calls)
    variants = zip(fileset.chrom, fileset.pos, ids, strict=True)
    input_files.write_file(
        "p.pvar",
        "#CHROM POS ID REF ALT\n" + "".join(f"{c} {bp} {variant} G A\n" for c, bp, variant in variants),
    )
    samples = zip(SAMPLE_IDS, fileset.trait, strict=True)
    input_files.write_file(
        "p.psam", "#FID IID SEX Y\n" + "".join(f"{fid} {iid} NA {y}\n" for (fid, iid), y in samples)
    )
    assert run_limepi("pairs", "--pfile", input_files.directory / "p", *flags).stdout == expected
