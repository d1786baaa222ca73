import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.gene_pairs.features import compute_gene_feature, compute_pair_features
from gxg_cli.gene_pairs.tiles import tile_rows, untile_rows
from tests.helpers.genes import compute_explicit_components, draw_gene
from tests.helpers.genotypes import draw_dosages


def compute_features(first, second, summary):
    (pair,) = compute_pair_features([compute_gene_feature(first)], compute_gene_feature(second), summary)
    return pair, untile_rows(pair.features, first.shape[1])


@given(st.integers(1, 700), st.integers(0, 3))
def test_tiling_round_trips(sample_count, vector_count):
    rows = np.arange(vector_count * sample_count).reshape(vector_count, sample_count) + 1
    assert (untile_rows(tile_rows(rows), sample_count) == rows).all()
    assert tile_rows(rows).sum(dtype=float) == rows.sum()


@given(
    st.integers(0, 10**6),
    st.integers(1, 14),
    st.integers(1, 14),
    st.integers(60, 400),
    st.sampled_from([0.0, 0.9, -0.8]),
    st.sampled_from([0.0, 0.1]),
)
def test_pc1_matches_full_svd(seed, p, q, sample_count, ld, missing_rate):
    rng = np.random.default_rng(seed)
    first, second = (
        draw_gene(rng, variant_count, sample_count, ld, missing_rate) for variant_count in (p, q)
    )
    pair, features = compute_features(first, second, "pc1")
    expected, expected_fractions = compute_explicit_components(first, second)
    assert abs(np.corrcoef(features[0], expected[0])[0, 1]) > 0.9999
    assert pair.explained_fractions == pytest.approx(expected_fractions[:1], rel=1e-4)
    assert (features.mean(), features.std()) == pytest.approx((0, 1), abs=1e-4)


@pytest.mark.parametrize("ld", [0.0, 0.9])
def test_pc1_of_large_genes_matches_full_svd_in_sign(ld):
    rng = np.random.default_rng(1)
    first, second = draw_gene(rng, 60, 300, ld), draw_gene(rng, 35, 300, ld)
    assert (
        np.corrcoef(
            compute_features(first, second, "pc1")[1][0], compute_explicit_components(first, second)[0][0]
        )[0, 1]
        > 0.9999
    )


@pytest.mark.parametrize(("variant_count", "sample_count"), [(1, 50), (12, 333), (150, 90)])
def test_gene_feature_matches_full_svd(variant_count, sample_count):
    calls = draw_gene(np.random.default_rng(2), variant_count, sample_count, missing=0.05)
    gene = compute_gene_feature(calls)
    expected, expected_fractions = compute_explicit_components(calls)
    assert untile_rows(gene.feature, sample_count)[0] == pytest.approx(expected[0], abs=1e-4)
    assert gene.explained_fraction == pytest.approx(expected_fractions[0], rel=1e-5)


@pytest.mark.parametrize(
    ("p", "q", "ld"), [(1, 1, 0.9), (1, 3, 0.0), (9, 14, 0.9), (12, 12, 0.0), (30, 20, 0.5)]
)
def test_pc80_matches_full_svd(p, q, ld):
    rng = np.random.default_rng(3)
    first, second = draw_gene(rng, p, 250, ld, 0.02), draw_gene(rng, q, 250, ld)
    pair, features = compute_features(first, second, "pc80")
    expected, expected_fractions = compute_explicit_components(first, second)
    component_count = np.searchsorted(np.cumsum(expected_fractions), 0.8) + 1
    assert pair.explained_fractions == pytest.approx(expected_fractions[:component_count], rel=1e-4)
    assert np.abs((features * expected[:component_count]).mean(axis=1)).min() > 0.9999


def test_pc80_matches_full_svd_with_duplicate_variants():
    rng = np.random.default_rng(4)
    first, second = draw_gene(rng, 2, 200, 0.0).repeat(5, axis=0), draw_gene(rng, 1, 200).repeat(4, axis=0)
    expected_fractions = compute_explicit_components(first, second)[1]
    component_count = np.searchsorted(np.cumsum(expected_fractions), 0.8) + 1
    assert compute_features(first, second, "pc80")[0].explained_fractions == pytest.approx(
        expected_fractions[:component_count], rel=1e-4
    )


def test_product_summary_equals_product_of_gene_features():
    rng = np.random.default_rng(5)
    first, second = draw_gene(rng, 6, 300), draw_gene(rng, 9, 300)
    pair, features = compute_features(first, second, "product")
    expected = compute_explicit_components(first)[0][0] * compute_explicit_components(second)[0][0]
    assert features[0] == pytest.approx((expected - expected.mean()) / expected.std(), abs=1e-4)
    squared_r = np.corrcoef(expected, (first[:, None] * second).reshape(-1, 300))[0, 1:] ** 2
    assert pair.explained_fractions[0] == pytest.approx(squared_r.mean(), rel=1e-4)


@pytest.mark.parametrize("summary", ["pc1", "pc80", "product"])
def test_pair_without_joint_carriers_has_no_feature(summary):
    first, second = np.zeros((2, 1, 40), np.int8)
    first[0, :9], second[0, 20:] = 1, 2
    assert len(compute_features(first, second, summary)[1]) == 0


def test_features_of_dosages_match_full_svd():
    rng = np.random.default_rng(6)
    first, second = (draw_dosages(rng, draw_gene(rng, size, 200)) for size in (5, 7))
    first[:, :9] = -9
    assert untile_rows(compute_gene_feature(first).feature, 200)[0] == pytest.approx(
        compute_explicit_components(first)[0][0], abs=1e-4
    )
    assert compute_features(first, second, "pc1")[1][0] == pytest.approx(
        compute_explicit_components(first, second)[0][0], abs=2e-3
    )
