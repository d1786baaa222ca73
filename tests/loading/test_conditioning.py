"""Variants as covariates."""

import numpy as np
import pytest

import gxg_cli
from tests.helpers.genotypes import draw_dosages, draw_genotypes


def test_filtered_variants_become_mean_imputed_covariates(input_files):
    cohort = input_files.load_cohort(
        condition="rs3,rs1",
        condition_list=input_files.write_file("list", "rs3\nrs7\nabsent\n"),
        exclude=input_files.write_file("exclude", "rs1 rs7"),
    )
    calls = np.ma.masked_equal(input_files.calls[[1, 3, 7]].T, -9).astype(float)
    assert calls.mask.any()
    assert cohort.covariate_names == input_files.summary["condition_ids"] == ["rs1", "rs3", "rs7"]
    assert np.allclose(cohort.covariates, calls.filled(calls.mean(axis=0)))
    assert input_files.summary.has_warning("condition_variants_absent")


def test_condition_uses_dosages():
    rng = np.random.default_rng(1)
    dosages = draw_dosages(rng, draw_genotypes(rng, 3, 100), 0.8).T
    cohort = gxg_cli.Cohort.from_arrays(dosages, rng.normal(size=100), condition="snp2")
    assert np.allclose(cohort.loader.load_cohort("PHENO1").covariates[:, 0], dosages[:, 2])


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("rs2,absent", "1 of 2 SNPs are not in the fileset, such as absent"), ("twice", "matches 2 SNPs")],
)
def test_unresolved_condition_raises(input_files, condition, expected):
    input_files.write_fileset(variant_ids=["twice", "twice", *(f"rs{index}" for index in range(2, 12))])
    assert expected in input_files.get_error_message(condition=condition)


def test_condition_equals_explicit_covariate_and_removes_linked_signal():
    rng = np.random.default_rng(2)
    genotypes = draw_genotypes(rng, 20, 400, frequency_range=(0.3, 0.3), copy_probability=0.8).T
    trait = genotypes[:, 5] + rng.normal(size=400)
    unconditioned, conditioned, explicit = (
        gxg_cli.screen_variants(
            gxg_cli.Cohort.from_arrays(genotypes, trait, **options), background="none", threads=1
        ).table
        for options in ({}, {"condition": "snp5"}, {"covariates": genotypes[:, 5]})
    )
    assert conditioned.equals(explicit)
    assert unconditioned["P_MARGINAL"][6] < 1e-10 < 1e-3 < conditioned["P_MARGINAL"][6]
    assert conditioned["P_MARGINAL"][5] is None
