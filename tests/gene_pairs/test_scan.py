from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.errors import GxgError
from gxg_cli.gene_pairs import prefilter, scan_jobs
from gxg_cli.gene_pairs.pair_set import ListedPairs, plan_gene_pairs
from gxg_cli.gene_pairs.scan import run_combined_test
from gxg_cli.runtime.summary import collect_summary
from tests.helpers.genes import DenseCovariance, PicklingExecutor, build_test, draw_gene, make_cohort

SAMPLE_COUNT = 800


@pytest.mark.parametrize("design", ["quantitative", "binary", "polygenic", "merged studies"])
def test_prefilter_loses_no_pair_and_passes_few(design, monkeypatch):
    monkeypatch.setattr(scan_jobs, "MAX_GRID_VARIANT_COUNT", 70)
    monkeypatch.setattr(scan_jobs, "MAX_PREFILTERED_P", 0.01)
    monkeypatch.setattr(prefilter, "PANEL_TAG_COUNT", 25)
    rng = np.random.default_rng(1)
    genes = [draw_gene(rng, size, SAMPLE_COUNT, missing=0.01) for size in rng.integers(1, 8, 36)]
    causal = np.array([calls[0].clip(0) - calls[0].clip(0).mean() for calls in genes[:20]])
    mean, noise = 0.6 * (causal[::2] * causal[1::2]).sum(axis=0), rng.normal(size=SAMPLE_COUNT)
    if design == "merged studies":
        noise *= np.repeat([2, 0.5], SAMPLE_COUNT // 2)
        for calls in genes[::2]:
            calls[:, : SAMPLE_COUNT // 2] = -9
    trait = rng.random(SAMPLE_COUNT) < special.expit(4 * mean) if design == "binary" else mean + noise
    cohort, variant_indices = make_cohort(genes, trait, binary=design == "binary")
    background = fit_covariate_model(cohort)
    if design == "polygenic":
        root = np.eye(SAMPLE_COUNT) - np.kron(np.eye(SAMPLE_COUNT // 4), np.full((4, 4), 0.12))
        background = replace(
            background, is_polygenic=True, covariance=DenseCovariance(root.astype(np.float32))
        )
    pair_set, test = build_test(cohort, variant_indices, background)
    expected = test.test_pairs(pair_set.list_pairs()).filter(pl.col("P").fill_nan(0) >= 2.5)
    with collect_summary() as summary:
        actual = run_combined_test(pair_set, test, 10**-2.5, PicklingExecutor())
    assert len(expected) >= 4
    assert_frame_equal(actual.sort("first", "second"), expected, rel_tol=1e-4)
    assert summary["exact_test_count"] < 0.3 * len(pair_set)


@pytest.fixture(scope="module")
def placed_genes():
    """Variants and six genes: G0 to G2 are 1,000 and 1,000.001 kb apart, and G3 shares a variant with G5."""
    genes = [draw_gene(np.random.default_rng(size), size, 50) for size in (6, 10, 3, 8, 1, 21)]
    starts = [1, 1_000_006, 2_000_016, 1, 1, 1]
    cohort, variant_indices = make_cohort(
        genes, np.arange(50.0), chromosomes=[0, 0, 0, 1, -1, -1], starts=starts
    )
    variant_indices["G3"] = np.append(variant_indices["G3"], variant_indices["G5"][0])
    return cohort.variants, variant_indices


@pytest.mark.parametrize(
    ("gap_kb", "expected"),
    [
        (0, {(3, 5)}),
        (1000, {(0, 1), (3, 5)}),
        (1001, {(0, 1), (1, 2), (3, 5)}),
        (np.inf, {(0, 1), (0, 2), (1, 2), (3, 5)}),
    ],
)
def test_pair_set_excludes_overlapping_and_close_genes(placed_genes, gap_kb, expected):
    pair_set = plan_gene_pairs(*placed_genes, gap_kb=gap_kb)
    all_pairs = {(first, second) for second in range(6) for first in range(second)}
    assert all_pairs - set(map(tuple, pair_set.list_pairs().tolist())) == expected
    assert len(pair_set) == 15 - len(expected)


def test_pair_set_applies_pathway_support_and_listed_pairs(placed_genes):
    pathways = [["G0", "G1", "G2"], ["G0", "G1", "G5", "absent"]]
    assert plan_gene_pairs(*placed_genes, pathways, min_support=2).list_pairs().tolist() == [[0, 1]]
    listed = ListedPairs(["G5", "G3", "G0", "G1"], np.array([[0, 1], [0, 2], [2, 0], [3, 2], [1, 1]]))
    with collect_summary() as summary:
        pair_set = plan_gene_pairs(*placed_genes, pathways, listed_pairs=listed)
    assert pair_set.list_pairs().tolist() == [[0, 1], [0, 5]]
    assert pair_set.support_histogram.tolist() == [0, 1, 1]
    assert (summary["overlapping_pair_count"], summary["unsupported_pair_count"]) == (1, 0)
    with pytest.raises(GxgError, match="14 are below `min_support`"):
        plan_gene_pairs(*placed_genes, pathways, min_support=3)
