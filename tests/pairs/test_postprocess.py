"""Clumps, P_CHECKED and the calls."""

import dataclasses
import itertools

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from gxg_cli.background.fit import fit_background, fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import UNPLACED
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs import postprocess
from gxg_cli.pairs.additive_tags import estimate_selection_shrinkage
from gxg_cli.pairs.clumps import assign_clump_numbers
from gxg_cli.pairs.confirmation import compute_confirmation_thresholds, confirm_pairs
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pipeline.pairs import fit_latent_curves
from gxg_cli.runtime.resources import Resources
from scripts.pair_search import scan_pairs, search_pairs
from tests.helpers import pair_reference as reference
from tests.helpers.genotypes import draw_dosages, draw_genotypes

SAMPLE_COUNT = 1500
MB = 1_000_000


def draw_common_genotypes(rng, variants, sample_count=SAMPLE_COUNT, **options):
    return draw_genotypes(rng, variants, sample_count, frequency_range=(0.3, 0.4), **options)


def draw_noisy_copy(rng, variant, fraction=0.15):
    return np.where(rng.random(len(variant)) < fraction, rng.permutation(variant), variant)


def center_calls(calls):
    called = calls >= 0
    return called * (calls - np.mean(calls, axis=-1, keepdims=True, where=called))


def find_significant_rows(cohort, test="conditional", background=None, **options):
    """Each significant pair's row, by its SNPs."""
    pairs = PairSet.from_variants(cohort.variants, 0)
    rows = search_pairs(
        cohort, background or fit_covariate_model(cohort), pairs, PairScanConfig(test=test, **options)
    )
    return {(row["first"], row["second"]): row for row in rows.drop_nulls("CLUMP").iter_rows(named=True)}


def find_calls(cohort, **options):
    return {pair: row["CALL"] for pair, row in find_significant_rows(cohort, **options).items()}


def compute_p_checked(cohort, leads, test="conditional", background=None):
    background = background or fit_covariate_model(cohort)
    return list(confirm_pairs(cohort, background, test, np.array(leads), np.zeros(len(leads))))


@given(st.integers(0, 10_000), st.integers(0, 60), st.integers(1, 40))
def test_clump_numbers_match_reference(seed, count, max_clump_count):
    rng = np.random.default_rng(seed)
    calls = draw_genotypes(rng, 14, 150, frequency_range=(0.2, 0.5), missing_rate=0.05, copy_probability=0.85)
    chromosome = np.where(rng.random(14) < 0.15, UNPLACED, np.arange(14) // 5)
    cohort = build_cohort_from_arrays(calls, np.zeros(150), chromosome=chromosome)
    pairs = rng.permuted(rng.permutation(list(itertools.combinations(range(14), 2))), axis=1)[:count]
    is_unplaced = chromosome == UNPLACED
    is_near = (chromosome == chromosome[:, None]) | is_unplaced | is_unplaced[:, None]
    tags = is_near & (np.corrcoef(center_calls(calls)) ** 2 >= 0.2)
    leads, expected = [], []
    for x, z in pairs:
        clump_numbers = [
            n
            for n, (a, b) in enumerate(leads, 1)
            if (tags[a, x] and tags[b, z]) or (tags[a, z] and tags[b, x])
        ]
        if not clump_numbers and len(leads) < max_clump_count:
            leads.append((x, z))
            clump_numbers = [len(leads)]
        expected.append(min(clump_numbers, default=0))
    assert assign_clump_numbers(cohort, pairs, max_clump_count).tolist() == expected


@pytest.mark.parametrize(
    ("test", "is_binary"), [("conditional", False), ("conditional", True), ("genotypic", False)]
)
def test_p_checked_matches_reference_with_extra_covariates(test, is_binary):
    """SNP 4 is an additive SNP on SNP 2's chromosome; SNP 5 is one elsewhere, and stays out.

    The covariate modifies SNP 2, so only the second pair gets SNP × covariate terms.
    """
    rng = np.random.default_rng(1)
    calls, covariate = draw_genotypes(rng, 6, 900, frequency_range=(0.42, 0.46)), rng.normal(size=900)
    calls[2, :30] = calls[4, 20:40] = -9
    x = center_calls(calls)
    signal = 0.6 * (x[0] * x[1] + x[2] * x[3] + x[4] + x[5] + x[2] * covariate)
    trait = rng.random(900) < special.expit(signal) if is_binary else signal + rng.normal(size=900)
    cohort = build_cohort_from_arrays(
        calls, trait, covariate[:, None], is_binary, np.array([0, 1, 2, 3, 2, 4])
    )

    def compute_expected(pair, *extra_columns):
        columns = np.column_stack([covariate, *extra_columns])
        fit_reference = reference.fit_logistic if is_binary else reference.fit_linear
        return -np.log10(fit_reference(dataclasses.replace(cohort, covariates=columns), *pair, test)[2])

    first_pair = reference.build_design(cohort, 0, 1, test)[0][:, 2:].T
    assert compute_p_checked(cohort, [(0, 1), (2, 3)], test) == pytest.approx(
        [compute_expected((0, 1)), compute_expected((2, 3), *first_pair, x[4], *x[2:4] * covariate)], rel=1e-5
    )


@pytest.fixture(scope="module")
def related_cohort():
    rng = np.random.default_rng(2)
    family = np.repeat(np.arange(40), 10)
    calls = np.array(
        [draw_noisy_copy(rng, variant[family], 0.5) for variant in draw_common_genotypes(rng, 30, 40)]
    )
    covariate = rng.normal(size=400)
    trait = 1.5 * rng.normal(size=40)[family] + rng.normal(size=400) + covariate + 0.8 * calls[0] * calls[1]
    cohort = build_cohort_from_arrays(calls, trait, covariate[:, None])
    kinship = ((family == family[:, None]) + np.eye(400)) / 2
    background = fit_background(cohort, "polygenic", Resources(), kinship.astype(np.float32))
    assert background.heritability > 0.5
    return cohort, background


def fit_reference_gls(cohort, background, by_covariate):
    """The effect, guarded error and -log10 P of the first two SNPs."""
    root = background.covariance.whiten_columns(np.eye(cohort.sample_count))
    design, _, _, x, z = reference.build_design(cohort, 0, 1, "conditional")
    if by_covariate:
        design = np.column_stack([x[:, None] * cohort.covariates, z[:, None] * cohort.covariates, design])
    gls = sm.GLS(cohort.trait, design, sigma=np.linalg.inv(root @ root)).fit()
    fit = sm.OLS(root @ cohort.trait, root @ design).fit()
    sample_dfs = 1 - fit.get_influence().hat_matrix_diag
    s2x, s2z = (
        (np.bincount(variant, fit.resid**2) / np.bincount(variant, sample_dfs))[variant] for variant in (x, z)
    )
    by_genotype = np.linalg.pinv(root @ design)[-1] ** 2 @ (s2x * s2z / fit.scale)
    error = max(gls.bse[-1], fit.HC3_se[-1], by_genotype**0.5)
    return gls.params[-1], error, -np.log10(2 * stats.t.sf(abs(gls.params[-1]) / error, gls.df_resid))


def test_p_checked_matches_gls_for_related_samples(related_cohort):
    cohort, background = related_cohort
    expected = fit_reference_gls(cohort, background, by_covariate=True)[2]
    assert compute_p_checked(cohort, [(0, 1)], background=background) == pytest.approx([expected], rel=1e-5)


def test_overstated_pairs_are_refitted_by_gls(related_cohort):
    cohort, background = related_cohort
    pairs = PairSet.from_variants(cohort.variants, 0)

    def search_scaled(scale, max_p):
        scaled = dataclasses.replace(background, pair_scale=scale * background.pair_scale)
        return search_pairs(cohort, scaled, pairs, PairScanConfig(max_p=max_p))

    effect, error, neg_log10_p = fit_reference_gls(cohort, background, by_covariate=False)
    all_rows = search_scaled(10, 1.0)
    assert all_rows.select("first", "second", "BETA_INT", "SE", "T_STAT", "P").row(0) == pytest.approx(
        (0, 1, effect, error, effect / error, neg_log10_p), rel=1e-5
    )
    assert all_rows["P"].is_sorted(descending=True) and len(all_rows) == pairs.test_count
    assert all_rows["CLUMP"].max() == 1
    assert search_scaled(10, 1e-3).equals(all_rows.filter(pl.col("P") >= 3))
    assert 4 < search_scaled(0.7, 1e-3)["P"][0] < neg_log10_p - 1  # An understated one stays as it is.


def test_tags_share_clump_and_independent_pairs_do_not():
    rng = np.random.default_rng(3)
    a, b, c, d = draw_common_genotypes(rng, 4)
    calls = np.array([a, draw_noisy_copy(rng, a), draw_noisy_copy(rng, a, 0.62), b, c, d])
    trait = rng.normal(size=SAMPLE_COUNT) + 2 * a * b + 0.6 * c * d
    cohort = build_cohort_from_arrays(calls, trait, chromosome=np.array([0, 0, 0, 1, 2, 3]))
    rows = find_significant_rows(cohort)
    assert {pair: row["CALL"] for pair, row in rows.items()} == {
        (0, 3): "interaction",
        (1, 3): "interaction",
        (2, 3): "explained",  # Too weak a tag for the clump.
        (4, 5): "interaction",
    }
    assert [pair for pair, row in rows.items() if row["CLUMP"] == 1] == [(0, 3), (1, 3)]
    assert rows[1, 3]["P_CHECKED"] == rows[0, 3]["P_CHECKED"]


def test_correlated_pair_is_explained_by_accepted_pair_on_other_chromosomes():
    rng = np.random.default_rng(3)
    a, b = draw_common_genotypes(rng, 2)
    calls = np.array([a, b, draw_noisy_copy(rng, a), draw_noisy_copy(rng, b)])
    cohort = build_cohort_from_arrays(
        calls, rng.normal(size=SAMPLE_COUNT) + 2 * a * b, chromosome=np.arange(4)
    )
    leads, background = np.array([(0, 1), (2, 3)]), fit_covariate_model(cohort)

    def confirm_second_pair(first_threshold):
        return list(confirm_pairs(cohort, background, "conditional", leads, np.array([first_threshold, 4])))[
            1
        ]

    assert confirm_second_pair(first_threshold=4) < 2 and confirm_second_pair(first_threshold=np.inf) > 10


def test_variant_by_covariate_effect_is_explained():
    rng = np.random.default_rng(4)
    calls = draw_common_genotypes(rng, 4)
    covariate = calls[1] + 0.5 * rng.normal(size=SAMPLE_COUNT)
    cohort = build_cohort_from_arrays(
        calls, rng.normal(size=SAMPLE_COUNT) + calls[0] * covariate, covariate[:, None]
    )
    assert find_calls(cohort) == {(0, 1): "explained"}


def draw_haplotype_variant(rng):
    """Two uncorrelated SNPs, an additive variant on the haplotype with both minor alleles, and its trait."""
    one, other = rng.random((2, 2, SAMPLE_COUNT)) < 0.4
    variant = (one & other).sum(axis=0)
    return np.array([one.sum(axis=0), other.sum(axis=0), variant]), 2 * variant + rng.normal(
        size=SAMPLE_COUNT
    )


@pytest.mark.parametrize("chromosome", [[0, 0, 0], [UNPLACED, UNPLACED, 0]])
def test_additive_variant_outside_search_explains_its_tags(chromosome):
    calls, trait = draw_haplotype_variant(np.random.default_rng(5))
    full_cohort = build_cohort_from_arrays(
        calls, trait, None, False, np.array(chromosome), np.array([1, 50, 25]) * MB
    )
    subset_cohort = build_cohort_from_arrays(
        calls[:2], trait, None, False, np.array(chromosome[:2]), np.array([1, 50]) * MB
    )
    assert find_calls(full_cohort) == {(0, 1): "explained"}
    assert find_calls(
        dataclasses.replace(subset_cohort, load_autosomal_genotypes=full_cohort.load_autosomal_genotypes)
    ) == {(0, 1): "explained"}


def remove_positions(cohort):
    """As for a .bim that names the chromosomes, with 0 for each position."""
    variants = dataclasses.replace(cohort.variants, chromosome_codes=np.full(len(cohort.variants), UNPLACED))
    return dataclasses.replace(cohort, variants=variants)


@pytest.mark.parametrize(
    ("chromosomes", "distance", "is_correlated", "is_polygenic", "call"),
    [
        ((0, 0), 10 * MB, False, False, "linked"),
        ((0, 0), 10 * MB + 1, False, False, "interaction"),
        ((0, 0), 90 * MB, True, False, "linked"),
        ((0, 0), 90 * MB, False, True, "linked"),
        ((0, 1), 0, True, True, "interaction"),
        ((UNPLACED, UNPLACED), 0, False, True, "interaction"),
        ((UNPLACED, 0), 0, True, False, "linked"),
        ((0, 0), None, False, False, "interaction"),
        ((0, 0), None, False, True, "linked"),
    ],
)
def test_linked_call_follows_distance_r2_and_background(
    chromosomes, distance, is_correlated, is_polygenic, call
):
    rng = np.random.default_rng(6)
    calls = draw_common_genotypes(rng, 2, copy_probability=0.3 * is_correlated)
    trait, positions = rng.normal(size=SAMPLE_COUNT) + calls[0] * calls[1], np.array([1 + (distance or 0), 1])
    cohort = build_cohort_from_arrays(calls, trait, None, False, np.array(chromosomes), positions)
    cohort = remove_positions(cohort) if distance is None else cohort
    background = dataclasses.replace(fit_covariate_model(cohort), is_polygenic=is_polygenic)
    assert find_calls(cohort, background=background) == {(0, 1): call}


@pytest.mark.parametrize(
    ("test", "threshold", "expected"),
    [
        ("conditional", 7, [5.6, 6.4, 7]),
        ("genotypic", 3, [3, 3, 3]),
        ("plink", 7, [7, 7, 7]),
        ("paper", 7, [7, 7, 7]),
    ],
)
def test_confirmation_threshold_is_relaxed_only_for_calibrated_tests(test, threshold, expected):
    assert compute_confirmation_thresholds(test, np.array([7, 8, 30]), threshold) == pytest.approx(expected)


@pytest.mark.parametrize(("sample_count", "expected"), [(100, 4), (400, 6.56), (600, 7.2), (100_000, 7.2)])
def test_confirmation_threshold_allows_for_selection_shrinkage(sample_count, expected):
    shrinkage = estimate_selection_shrinkage(sample_count)
    assert compute_confirmation_thresholds("conditional", np.array([9.0]), 8, shrinkage) == pytest.approx(
        [expected], abs=0.01
    )
    assert compute_confirmation_thresholds("plink", np.array([9.0]), 8, shrinkage) == [8]


def test_paper_test_pairs_of_additive_variants_are_explained():
    rng = np.random.default_rng(7)
    calls = draw_common_genotypes(rng, 12)
    cohort = build_cohort_from_arrays(calls, rng.normal(size=SAMPLE_COUNT) + calls.sum(axis=0))
    background, pairs = fit_covariate_model(cohort), PairSet.from_variants(cohort.variants, 0)
    config, curves = PairScanConfig(test="paper"), fit_latent_curves(cohort, background, pairs.anchors)
    rows = scan_pairs(cohort, background, pairs, config, latent_curves=curves).rows
    table = postprocess.postprocess_pairs(cohort, background, rows, pairs.test_count, config).drop_nulls(
        "CLUMP"
    )
    assert len(table) > 30 and set(table["CALL"]) == {"explained"}


def test_pair_is_explained_if_p_checked_misses_run_threshold():
    """Most of the pair's signal is a SNP-by-covariate effect; the rest would pass 1e-4, but not 1e-15."""
    rng = np.random.default_rng(8)
    calls = draw_common_genotypes(rng, 2)
    covariate = calls[1] + 0.5 * rng.normal(size=SAMPLE_COUNT)
    trait = rng.normal(size=SAMPLE_COUNT) + calls[0] * (covariate + 0.6 * calls[1])
    cohort = build_cohort_from_arrays(calls, trait, covariate[:, None])
    row = find_significant_rows(cohort, alpha=1e-15)[0, 1]
    assert 4 < row["P_CHECKED"] < 15 and row["CALL"] == "explained"
    assert find_calls(cohort, alpha=1e-4) == {(0, 1): "interaction"}


def test_pairs_beyond_clump_limit_are_not_checked(monkeypatch):
    rng = np.random.default_rng(9)
    calls = draw_common_genotypes(rng, 4)
    cohort = build_cohort_from_arrays(
        calls, rng.normal(size=SAMPLE_COUNT) + 1.2 * calls[0] * calls[1] + 0.7 * calls[2] * calls[3]
    )
    monkeypatch.setattr(postprocess, "MAX_CLUMP_COUNT", 1)
    rows = search_pairs(
        cohort, fit_covariate_model(cohort), PairSet.from_variants(cohort.variants, 0), PairScanConfig()
    )
    assert rows["CLUMP", "CALL", "ERRCODE"].rows() == [
        (1, "interaction", "."),
        (None, "suggestive", "NOT_CHECKED"),
    ]


def test_confirmation_succeeds_with_many_covariates_in_small_cohort():
    rng = np.random.default_rng(10)
    calls, covariates = draw_common_genotypes(rng, 4, 100), rng.normal(size=(100, 35))
    cohort = build_cohort_from_arrays(calls, rng.normal(size=100) + 4 * calls[0] * calls[1], covariates)
    assert find_calls(cohort) == {(0, 1): "interaction"}


@pytest.mark.parametrize("is_binary", [False, True])
def test_p_checked_matches_reference_for_dosages(is_binary):
    cohort = reference.draw_cohort(
        11,
        2,
        500,
        0,
        "balanced" if is_binary else "normal",
        0.7,
        missing_rate=0.05,
        frequency_range=(0.3, 0.4),
    )
    expected = (reference.fit_logistic if is_binary else reference.fit_linear)(cohort, 0, 1, "conditional")[2]
    assert compute_p_checked(cohort, [(0, 1)]) == pytest.approx([-np.log10(expected)], abs=1e-5)


def test_confirmation_is_invariant_to_thread_count():
    rng = np.random.default_rng(12)
    calls = draw_common_genotypes(rng, 12, 600, copy_probability=0.6)
    trait = rng.normal(size=600) + calls[0] * calls[6] + calls[4] * calls[11]
    cohort = build_cohort_from_arrays(calls, trait, rng.normal(size=(600, 2)), chromosome=np.arange(12) // 3)
    leads = np.array([(0, 6), (1, 6), (4, 11), (4, 10), (0, 7), (3, 11), (2, 9)])
    arguments = cohort, fit_covariate_model(cohort), "conditional", leads, np.full(len(leads), 4)
    expected = list(confirm_pairs(*arguments))
    assert np.flatnonzero(np.greater(expected, 4)).tolist() == [0, 2]
    assert list(confirm_pairs(*arguments, thread_count=4)) == expected


def test_sort_breaks_ties_by_variant_index():
    rows = pl.DataFrame(
        {"first": [2, 1, 0, 1], "second": [5, 6, 1, 4], "NEG_LOG10_P": [9 + 1e-12, 9, np.nan, 9]}
    )
    assert postprocess.sort_by_p_value(rows)["first", "second"].rows() == [(1, 4), (1, 6), (2, 5), (0, 1)]


@pytest.mark.parametrize(("test_name", "r2"), [("rank", None), ("conditional", 0.9)])
def test_ranks_and_dosages_give_only_true_pair_under_mixed_model(related_cohort, test_name, r2):
    cohort, background = related_cohort
    if r2:
        dosages = draw_dosages(np.random.default_rng(13), cohort.genotypes.calls, r2)
        cohort = build_cohort_from_arrays(dosages, cohort.trait, cohort.covariates)
    pairs, config = PairSet.from_variants(cohort.variants, 0), PairScanConfig(test=test_name, max_p=1.0)
    table = search_pairs(cohort, background, pairs, config)
    assert table.filter(CALL="interaction")["first", "second"].rows() == [(0, 1)]
    assert (table["T_STAT"][1:] ** 2).mean() == pytest.approx(1, abs=0.25)
