"""The prefilters for hard calls when a covariate is correlated with a pair's product."""

from dataclasses import replace

import numpy as np
import pytest

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.bit_plane import covariate_products
from gxg_cli.pairs.prefilter.bit_plane.prefilter import BitPlanePrefilter
from gxg_cli.pairs.prefilter.bit_plane.profiles import TraitProfile
from tests.helpers.genotypes import draw_genotypes
from tests.pairs.prefilter.helpers import (
    ForcedLookupPrefilter,
    assert_no_false_negatives,
    build_test,
    find_all_candidates,
)

PAIR = (3, 70)


@pytest.fixture
def large_search(monkeypatch):
    """Flag as few variants as in a genome-wide search."""
    monkeypatch.setattr(covariate_products, "MULTIPLY_ADD_BUDGET", 0)


def simulate_cohort(design, fraction, is_binary, seed=1, sample_count=1200, variant_count=105):
    """Return a cohort in which PAIR interacts, and a covariate explains `fraction` of its product."""
    rng = np.random.default_rng(seed)
    if design == "backcross":
        calls = rng.integers(0, 2, (variant_count, sample_count), dtype=np.int8)
    else:
        calls = draw_genotypes(rng, variant_count, sample_count, frequency_range=(0.1, 0.5))
    x, z = calls[list(PAIR)].astype(np.float64)
    product = (x - x.mean()) * (z - z.mean()) / (x.std() * z.std())
    covariates = rng.normal(size=(sample_count, 3))
    source = x * z / (x.std() * z.std()) if design == "uncentered" else product
    covariates[:, 1] = fraction**0.5 * source + (1 - fraction) ** 0.5 * covariates[:, 1]
    trait = 5.5 * product / (sample_count * (1 - fraction)) ** 0.5 + rng.normal(size=sample_count)
    if design == "missing_calls":
        calls[rng.random(calls.shape) < 0.1] = MISSING
    return build_cohort_from_arrays(calls, trait > 0.3 if is_binary else trait, covariates, is_binary)


def assert_pair_is_found_at_own_p_value(prefilter_type, cohort, test_name):
    test = build_test(cohort, test_name)
    max_p = 1.01 * 10 ** -test(*np.array(PAIR)[:, None])["NEG_LOG10_P"].item()
    batch = find_all_candidates(
        prefilter_type, replace(test, max_p=max_p), PairSet.from_variants(cohort.variants, 0)
    )
    assert PAIR in zip(batch.anchor_indices, batch.partner_indices, strict=True)


@pytest.mark.usefixtures("large_search")
@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("fraction", [0.3, 0.6, 0.9])
@pytest.mark.parametrize("design", ["outbred", "uncentered", "missing_calls", "backcross"])
def test_pair_is_found_in_large_search(design, fraction, is_binary):
    cohort = simulate_cohort(design, fraction, is_binary)
    for prefilter_type in BitPlanePrefilter, ForcedLookupPrefilter:
        assert_pair_is_found_at_own_p_value(prefilter_type, cohort, "conditional")


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("test_name", ["conditional", "genotypic", "plink"])
def test_no_false_negatives_with_product_covariate(test_name, is_binary):
    cohort = simulate_cohort("missing_calls", 0.7, is_binary, sample_count=400, variant_count=72)
    assert_pair_is_found_at_own_p_value(BitPlanePrefilter, cohort, test_name)
    assert assert_no_false_negatives([BitPlanePrefilter], cohort, test_name, thresholds=(0.02,)) > 10


@pytest.mark.usefixtures("large_search")
@pytest.mark.parametrize("is_structured", [False, True])
def test_few_variants_are_flagged_for_ordinary_covariates(is_structured):
    rng = np.random.default_rng(2)
    ancestry = (rng.random(1000) < 0.15) * rng.uniform(0.5, 1, 1000)
    frequencies = rng.uniform(0.1, 0.5, (1500, 1)) + is_structured * ancestry * rng.random((1500, 1)) / 2
    calls = rng.binomial(2, frequencies)
    cohort = build_cohort_from_arrays(
        calls, rng.normal(size=1000), np.column_stack([ancestry, rng.normal(size=1000)])
    )
    trait, pairs = TraitProfile(fit_covariate_model(cohort).null), PairSet.from_variants(cohort.variants, 0)
    detector = covariate_products.CovariateProductDetector(cohort.genotypes, trait, pairs)
    assert 0.01 < detector.flag_variants(trait.compute_class_sums(cohort.genotypes.calls)).mean() < 0.06
