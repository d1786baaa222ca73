"""The per-variant kernels of the prefilters for hard calls, against NumPy."""

import numpy as np
import pytest

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.bit_plane.profiles import AbsorbedLevels, TraitProfile
from gxg_cli.pairs.prefilter.lookup.layout import BLOCK_SIZE, SampleLayout
from gxg_cli.pairs.prefilter.lookup.moments import VariantFeatures, compute_variant_features
from gxg_cli.pairs.prefilter.matrix.prefilter import build_search
from gxg_cli.pairs.prefilter.transposition import STRIP_SIZE, transpose_calls
from tests.helpers.genotypes import draw_genotypes
from tests.pairs.prefilter.helpers import build_test, simulate_cohort


@pytest.mark.parametrize("numeric_count", [0, 2])
def test_profiles_do_not_depend_on_absorbing_levels(numeric_count):
    rng = np.random.default_rng(5)
    level_indices = rng.integers(0, 40, 900)
    calls = rng.binomial(2, rng.uniform(0.05, 0.5, (20, 40))[:, level_indices]).astype(np.int8)
    calls[rng.random(calls.shape) < 0.05] = MISSING
    covariates = np.column_stack([rng.normal(size=(900, numeric_count)), np.eye(40)[level_indices, 1:]])
    test = build_test(build_cohort_from_arrays(calls, rng.normal(size=900), covariates))
    levels = AbsorbedLevels(test.level_indices, test.absorbed_values[:-1])
    expected, actual = (
        trait.compute_variant_profiles(calls, trait.compute_class_sums(calls), is_additive=False)
        for trait in (TraitProfile(test.background.null), TraitProfile(test.background.null, levels))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 3), (64, 32), (130, 49)])
def test_strips_hold_transposed_calls(shape):
    calls = draw_genotypes(np.random.default_rng(2), *shape, missing_rate=0.2)
    strips = transpose_calls(calls)
    transposed = strips.swapaxes(1, 2).reshape(len(strips) * STRIP_SIZE, -1)
    np.testing.assert_array_equal(transposed[: shape[0], : shape[1]], calls)
    assert not strips[:, -1].any()


def test_layout_preserves_residuals_and_balances_blocks():
    trait = np.random.default_rng(3).lognormal(size=30_000)
    residuals = (trait - trait.mean()) / trait.std()
    layout = SampleLayout.from_residuals(residuals, 1.0, -1.0)
    totals = np.bincount(layout.samples, layout.residuals, len(residuals))
    np.testing.assert_allclose(totals * len(residuals) ** 0.5, residuals, rtol=1e-5)
    block_sums = np.split(layout.residuals.reshape(-1, BLOCK_SIZE).sum(axis=1), layout.segment_starts[1:-1])
    assert len(block_sums) > 2
    for sums, multiplier in zip(block_sums, layout.correlation_multipliers, strict=True):
        assert (np.sign(sums) == multiplier).all() and np.ptp(sums) < 0.1 * abs(sums.mean())


@pytest.mark.parametrize("test_name", ["conditional", "plink"])
@pytest.mark.parametrize("trait_model", ["lognormal", "unbalanced"])
def test_moments_match_those_of_matrix_prefilter(test_name, trait_model):
    cohort = simulate_cohort(4, 30, 3000, 0, trait_model, frequency_range=(0.1, 0.5), missing_rate=0.05)
    test, calls = build_test(cohort, test_name, 1e-5), cohort.genotypes.calls
    expected = (
        build_search(test, PairSet.from_variants(cohort.variants, 0)).prepare_block([calls], 30).moments
    )
    trait, is_additive = TraitProfile(test.background.null), test_name == "plink"
    profiles = trait.compute_variant_profiles(calls, trait.compute_class_sums(calls), is_additive)
    actual = VariantFeatures.from_array(compute_variant_features(profiles, trait, is_additive)).moments
    for name in "main_effect", "weighted_main_effect", "square_sd", "relative_skewness", "weight_ratio":
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=0.01, err_msg=name)
