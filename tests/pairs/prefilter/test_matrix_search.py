"""The array API core of the matrix prefilter, against plain least squares."""

import subprocess
import sys

import array_api_strict
import numpy as np
import pytest
from scipy import special, stats

from gxg_cli.pairs.prefilter.matrix.blocks import standardize_dosages
from gxg_cli.pairs.prefilter.matrix.chunk_sizes import CPU_CHUNK_SIZES
from gxg_cli.pairs.prefilter.matrix.pair_sums import PairBatch, sum_by_block, sum_by_pair
from gxg_cli.pairs.prefilter.matrix.search import MatrixSearch, PairKeys
from gxg_cli.pairs.prefilter.matrix.trait import ScaledTrait

MISSING = -9
MIN_JOINT = 10


@pytest.fixture(params=[np, array_api_strict], ids=lambda module: module.__name__)
def xp(request):
    return request.param


def simulate_dosages(rng, variant_count, sample_count, min_maf=0.05, missing_rate=0.0, ld=0.7):
    latent = rng.normal(size=(variant_count, 2, sample_count))
    for index in range(1, variant_count):
        latent[index] = ld * latent[index - 1] + (1 - ld**2) ** 0.5 * latent[index]
    cutoffs = special.ndtri(rng.uniform(min_maf, 0.5, (variant_count, 1, 1)))
    dosages = special.expit(8 * (cutoffs - latent)).sum(axis=1).astype(np.float32)
    dosages[::5] = np.rint(dosages[::5])
    dosages[rng.random(dosages.shape) < missing_rate] = MISSING
    return dosages


def create_search(
    xp, dosages, trait, covariates, max_p, has_quadratic=True, gap=0, is_binary=False, **options
):
    basis = np.linalg.qr(np.column_stack([np.ones(len(trait)), covariates]))[0]
    residuals, weights, means = trait - basis @ (basis.T @ trait), np.ones(len(trait)), None
    if is_binary:
        assert not covariates.size
        means = np.full(len(trait), trait.mean())
        weights = means * (1 - means)
    scaled = ScaledTrait(xp, residuals, weights, basis / np.sqrt(weights)[:, None], means)
    return MatrixSearch(
        scaled, special.chdtri(1, max_p), has_quadratic, MIN_JOINT, gap, dosages[:64], **options
    )


def find_pairs(search, dosages):
    """Return the candidate pairs, the low joint count and the first tier's count."""
    block = search.prepare_block(np.array_split(dosages, 3), len(dosages))
    keys = PairKeys(*[search.xp.arange(len(dosages))] * 2)
    batches = list(search.find_candidates(block, keys, block, keys))
    pairs = [
        pair
        for batch in batches
        for pair in zip(*(np.from_dlpack(rows).tolist() for rows in batch[:2]), strict=True)
    ]
    assert len(set(pairs)) == len(pairs)
    return (
        set(pairs),
        sum(batch.low_joint_count for batch in batches),
        sum(batch.first_tier_count for batch in batches),
    )


def compute_p_value(dosages, trait, covariates, has_quadratic=True):
    """Return the classical P value of the product of `dosages` (2, samples)."""
    is_called = (dosages != MISSING).all(axis=0)
    x, z = dosages[:, is_called].astype(np.float64)
    reduced = np.column_stack([np.ones(len(x)), covariates[is_called], x, z, *[x * x, z * z] * has_quadratic])
    targets = np.column_stack([x * z, trait[is_called]])
    coefficients, _, rank, _ = np.linalg.lstsq(reduced, targets)
    squared_correlation = np.corrcoef((targets - reduced @ coefficients).T)[0, 1] ** 2
    df = len(x) - rank - 1
    return stats.f.sf(df * squared_correlation / (1 - squared_correlation), 1, df)


def count_joint_carriers(dosages):
    is_carrier = (np.rint(dosages) > 0).astype(np.int64)
    return is_carrier @ is_carrier.T


def standardize_values(values):
    return (values - values.mean(axis=-1, keepdims=True)) / values.std(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("sample_count", "covariate_count", "missing_rate", "has_quadratic"),
    [(400, 0, 0.0, True), (400, 3, 0.1, True), (400, 3, 0.1, False), (60, 2, 0.0, True)],
)
def test_candidates_cover_significant_pairs(xp, sample_count, covariate_count, missing_rate, has_quadratic):
    rng = np.random.default_rng(1)
    dosages = simulate_dosages(rng, 40, sample_count, 0.02, missing_rate)
    covariates = rng.normal(size=(sample_count, covariate_count)) + 0.5 * dosages[:covariate_count].T.clip(0)
    trait = rng.lognormal(size=sample_count) + 3 * dosages[7].clip(0) + covariates.sum(axis=1)
    joint_counts, max_p = count_joint_carriers(dosages), 0.03
    all_pairs = list(zip(*np.triu_indices(len(dosages), 2), strict=True))
    tested = [pair for pair in all_pairs if joint_counts[pair] >= MIN_JOINT]
    expected = {
        pair
        for pair in tested
        if compute_p_value(dosages[list(pair)], trait, covariates, has_quadratic) <= max_p
    }

    search = create_search(
        xp,
        dosages,
        trait,
        covariates,
        max_p,
        has_quadratic,
        2,
        chunk_sizes=CPU_CHUNK_SIZES._replace(elementwise_size=4000, product_side=16),
    )
    pairs, low_joint_count, _ = find_pairs(search, dosages)

    assert len(expected) >= 5
    assert expected <= pairs <= set(tested)
    assert len(pairs) < len(tested) / 4
    assert low_joint_count == len(all_pairs) - len(tested) > 0


@pytest.mark.parametrize(
    "design",
    [
        "unlinked",
        "linked",
        "rare",
        "main_effects",
        "product_covariate",
        "backcross",
        "batches",
        "snp_covariate",
    ],
)
def test_pair_is_found_at_own_p_value(design):
    rng = np.random.default_rng(2)
    sample_count = 20_000 if design in ("batches", "rare") else 3000
    for _ in range(5):
        dosages = simulate_dosages(rng, 12, sample_count, ld=(design == "linked") * rng.uniform(0.5, 0.99))
        if design == "rare":
            dosages[0] = rng.binomial(2, 0.01, sample_count)
        elif design == "backcross":
            dosages[:2] = rng.integers(0, 2, (2, sample_count))
        elif design == "batches":  # Each variant is poorly imputed in a different half of the samples.
            for row, samples in enumerate(np.split(np.arange(sample_count), 2)):
                dosages[row, samples] = 0.4 * dosages[row, samples] + 0.6 * dosages[row].mean()
        u, v = standardize_values(dosages[:2].astype(np.float64))
        covariates = rng.normal(size=(sample_count, 3))
        if design in ("product_covariate", "backcross"):
            covariates[:, 1] += rng.uniform(0.5, 3) * u * v
        elif design == "snp_covariate":
            covariates[:, 1] = u + 0.1 * covariates[:, 1]
        trait = (
            rng.normal(size=sample_count)
            + 8 * u * v / sample_count**0.5
            + (design == "main_effects") * (u - v)
        )

        max_p = 1.0001 * compute_p_value(dosages[:2], trait, covariates)
        search = create_search(np, dosages[2:], trait, covariates, max_p)
        assert (0, 1) in find_pairs(search, dosages[:3])[0]


@pytest.mark.parametrize("is_binary", [False, True])
def test_null_pairs_are_rejected(xp, is_binary):
    rng = np.random.default_rng(3)
    dosages = simulate_dosages(rng, 200, 2000, min_maf=0.15, ld=0)
    trait = rng.normal(size=2000)
    trait = (trait > 0).astype(np.float64) if is_binary else trait
    search = create_search(xp, dosages, trait, np.empty((2000, 0)), 1e-5, is_binary=is_binary)
    pairs, _, first_tier_count = find_pairs(search, dosages)
    assert len(pairs) <= 5
    assert 0 < first_tier_count < 0.005 * 200 * 199 / 2


def test_degenerate_variants_raise_no_floating_point_error():
    rng = np.random.default_rng(4)
    dosages = simulate_dosages(rng, 10, 200)
    dosages[0], dosages[1], dosages[2], dosages[3], dosages[4] = MISSING, 0, 1, 2, 0.7
    dosages[5] = 2 * (dosages[5] > 0)
    dosages[6, 1:] = MISSING
    with np.errstate(all="raise", under="ignore"):
        search = create_search(np, dosages, rng.normal(size=200), rng.normal(size=(200, 2)), 0.01)
        _, low_joint_count, _ = find_pairs(search, dosages)
    assert low_joint_count == np.count_nonzero(np.triu(count_joint_carriers(dosages) < MIN_JOINT, 1))


def test_core_imports_only_numpy():
    code = "import sys, gxg_cli.pairs.prefilter.matrix.search; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "numpy" in modules
    assert not {"numba", "polars", "pgenlib", "scipy"} & set(modules)


@pytest.mark.parametrize("missing_rate", [0.0, 0.1])
@pytest.mark.parametrize("is_binary", [False, True])
def test_sums_by_block_equal_sums_by_pair(xp, missing_rate, is_binary):
    rng = np.random.default_rng(5)
    dosages = simulate_dosages(rng, 12, 300, missing_rate=missing_rate)
    means = rng.uniform(0.1, 0.9, 300) if is_binary else None
    weights = means * (1 - means) if is_binary else np.ones(300)
    basis = np.column_stack([np.ones(300), rng.normal(size=(300, 2))]) / weights.sum() ** 0.5
    trait = ScaledTrait(xp, rng.normal(size=300), weights, basis, means)
    anchors, partners = (
        standardize_dosages(xp.asarray(part), trait, True) for part in (dosages[:5], dosages[5:])
    )
    pairs = PairBatch(anchors, partners, xp.asarray([0, 4, 2, 2]), xp.asarray([6, 0, 3, 1]))
    for actual, expected in zip(sum_by_block(trait, pairs, 500), sum_by_pair(trait, pairs, 900), strict=True):
        np.testing.assert_allclose(np.from_dlpack(actual), np.from_dlpack(expected), rtol=1e-3, atol=1e-3)
