"""Cohort.from_arrays."""

import numpy as np
import polars as pl
import pytest

import gxg_cli
from gxg_cli import Cohort, ConfigurationError, GxgError

GENOTYPES = np.random.default_rng(0).binomial(2, 0.3, (30, 4))
TRAIT = np.sin(np.arange(30))


def test_arrays_give_the_tables_of_files(input_files):
    rng, calls = input_files.rng, input_files.draw_calls(12, 120)
    calls[4] = 0
    chromosomes, positions, sex = [*range(1, 12), "X"], list(range(1, 13)), rng.integers(1, 3, 120)
    ids = [("0", f"s{index}") for index in range(120)]
    traits = {"Y": [np.nan, *rng.normal(size=119)], "STATUS": rng.integers(1, 3, 120)}
    covariates = pl.DataFrame({"PC": rng.normal(size=120), "SITE": [*"abc"] * 40, "ONE": [1] * 120})
    options = {"maf": 0.25, "geno": 0.07, "threads": 1}
    from_files = gxg_cli.load_cohort(
        bfile=input_files.write_fileset(calls=calls, ids=ids, sex=sex, chrom=chromosomes, pos=positions),
        pheno=input_files.write_table("traits", ids, **traits),
        covar=input_files.write_table("covariates", ids, **covariates.to_dict()),
        **options,
    )
    from_arrays = Cohort.from_arrays(
        np.where(calls < 0, np.nan, calls).T,
        traits,
        covariates,
        sex=sex,
        variant_ids=[f"rs{index}" for index in range(12)],
        chromosomes=chromosomes,
        positions=positions,
        alleles=[("A", "G")] * 12,
        **options,
    )
    expected, actual = (gxg_cli.screen_variants(cohort, threads=1) for cohort in (from_files, from_arrays))
    assert actual.table.equals(expected.table)
    for name in traits:
        assert 0 < len(actual.table.filter(TRAIT=name)) < 11
    overview = actual.summary["traits"]
    assert overview["is_binary"][overview["name"].index("STATUS")]


def test_dosages_and_traits_keep_their_precision():
    dosages = np.random.default_rng(1).uniform(0, 1.2, (30, 4)).astype(np.float32)
    masked = np.ma.masked_array(dosages, np.eye(30, 4))
    cohort = Cohort.from_arrays(masked, np.column_stack([TRAIT, TRAIT * 1e-30])).loader.load_cohort("PHENO2")
    assert np.array_equal(cohort.genotypes.read_dosages(np.arange(4)).T, masked.filled(-9))
    assert np.array_equal(cohort.trait, TRAIT * 1e-30)


def test_later_changes_to_the_arrays_have_no_effect():
    genotypes = np.asfortranarray(GENOTYPES, np.int8)
    cohort = Cohort.from_arrays(genotypes, TRAIT > 0)
    genotypes[:] = 0
    loaded = cohort.loader.load_cohort("PHENO1")
    assert np.array_equal(loaded.genotypes.read_hard_calls(np.arange(4)).T, GENOTYPES)
    assert loaded.is_binary and not loaded.genotypes.has_dosages


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"genotypes": GENOTYPES.T}, r"`traits` has shape \(30,\), expected 4 values"),
        ({"genotypes": GENOTYPES[0]}, "shape"),
        ({"genotypes": GENOTYPES.astype(str)}, "must be numbers"),
        ({"genotypes": GENOTYPES - 1}, "is -1"),
        ({"genotypes": GENOTYPES + 256}, r"\[0, 0\] is 25"),
        ({"genotypes": np.full((30, 4), np.inf)}, "is inf"),
        ({"traits": {}}, "no columns"),
        ({"covariates": {"AGE": range(29)}}, "`covariates` has shape"),
        ({"sample_ids": ["a"] * 30}, "'a' more than once"),
        ({"variant_ids": ["a", "b", "c\td", "e"]}, r"`variant_ids`\[2\]"),
        ({"chromosomes": [1] * 4}, "both"),
        ({"chromosomes": [1] * 4, "positions": [1, 2, 3.5, 4]}, r"`positions`\[2\]"),
        ({"alleles": ["A"] * 4}, "`alleles` has shape"),
        ({"maf": 2}, "`maf`"),
        ({"bfile": "cohort"}, "no parameter bfile"),
    ],
)
def test_invalid_argument_raises(arguments, expected):
    with pytest.raises(ConfigurationError, match=expected):
        Cohort.from_arrays(**{"genotypes": GENOTYPES, "traits": TRAIT} | arguments)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"traits": [*TRAIT[:29], np.inf]}, "sample 'sample29': PHENO1 is 'inf'"),
        ({"traits": [*TRAIT[:29], 999]}, "PHENO1 is 999 in 1 sample"),
        ({"covariates": 2 * TRAIT}, "COVAR1 determines the trait"),
    ],
)
def test_values_get_the_checks_of_files(arguments, expected):
    with pytest.raises(GxgError, match=expected):
        cohort = Cohort.from_arrays(**{"genotypes": GENOTYPES, "traits": TRAIT} | arguments)
        cohort.loader.load_cohort("PHENO1")
