from dataclasses import replace

import numpy as np
import pytest

from gxg_cli.background import large_effects
from gxg_cli.background.fit import fit_background
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.scan import build_pair_test
from gxg_cli.runtime.resources import Resources
from tests.helpers.families import draw_sibships


@pytest.fixture(scope="module")
def families():
    calls, _ = draw_sibships(1000, 20, 30)
    return build_cohort_from_arrays(calls, np.zeros(600))


def compute_first_variant_t_statistics(cohort, mode):
    background = fit_background(cohort, mode, Resources())
    partners = np.arange(1, len(cohort.variants))
    test = build_pair_test(cohort, background, PairScanConfig())
    return np.nan_to_num(test(np.zeros_like(partners), partners)["T_STAT"].to_numpy())


@pytest.mark.parametrize("means", [(0, 3, 6), (0, 4, 0)], ids=["additive", "heterozygote"])
def test_large_main_effect_does_not_inflate_pair_test(families, summary, monkeypatch, means):
    trait = np.take(means, families.genotypes.calls[0]) + np.random.default_rng(0).normal(size=600)
    cohort = replace(families, trait=trait)
    exact = compute_first_variant_t_statistics(cohort, "none")  # Given the SNP, the samples are independent.
    assert np.std(compute_first_variant_t_statistics(cohort, "polygenic") - exact) < 0.1
    assert summary["large_effect_count"] == 1
    monkeypatch.setattr(large_effects, "MIN_ENTRY_CHI2", np.inf)
    assert np.var(compute_first_variant_t_statistics(cohort, "polygenic")) > 1.3 * np.var(exact)


def test_binary_large_effect_covariate_applies_only_to_pair_scan(families):
    causal = families.genotypes.calls[:2].astype(float)
    liability = causal.sum(axis=0) + np.random.default_rng(0).normal(size=600)
    cohort = replace(families, trait=1.0 * (liability > np.median(liability)), is_binary=True)
    background = fit_background(cohort, "polygenic", Resources())
    assert background.null.basis.shape[1] == 2
    in_scan = background.get_pair_scan_model().null.basis
    assert np.corrcoef(in_scan @ (in_scan.T @ causal.sum(axis=0)), causal.sum(axis=0))[0, 1] > 0.98


@pytest.mark.parametrize("binary", [False, True])
def test_mendelian_trait_retains_residual_variance(families, binary):
    calls = families.genotypes.calls[0]
    cohort = replace(families, trait=1.0 * (calls > 0 if binary else calls), is_binary=binary)
    background = fit_background(cohort, "polygenic", Resources()).get_pair_scan_model()
    assert np.isfinite(background.pair_scale)
    assert background.null.residuals.std() > 0.01
