"""The matrix prefilter against the exact test of every pair."""

import numpy as np
import polars as pl
import pytest

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.models import PAIR_MODELS
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.matrix.chunk_sizes import ChunkSizes
from gxg_cli.pairs.prefilter.matrix.prefilter import MatrixPrefilter
from gxg_cli.stats.fit_result import FEW_JOINT, TESTED
from tests.helpers.genotypes import draw_dosages, draw_genotypes


def simulate_cohort(
    trait_type, covariate_count, missing_rate, has_dosages=True, variant_count=45, sample_count=500
):
    rng = np.random.default_rng(1)
    values = draw_genotypes(
        rng, variant_count, sample_count, frequency_range=(0.02, 0.5), copy_probability=0.7
    )
    covariates = rng.normal(size=(sample_count, covariate_count)) + 0.5 * values[:covariate_count].T
    signal = 0.4 * covariates.sum(axis=1) + values[5] + 0.5 * values[10] * values[30]
    if trait_type == "lognormal":
        trait = signal + rng.lognormal(size=sample_count)
    else:
        liability = signal + rng.logistic(size=sample_count)
        trait = liability > np.quantile(liability, {"balanced": 0.5, "unbalanced": 0.95}[trait_type])
    if has_dosages:
        values = draw_dosages(rng, values, rng.uniform(0.5, 0.99, (variant_count, 1)))
    values[rng.random(values.shape) < missing_rate] = -9
    return build_cohort_from_arrays(values, trait, covariates, trait_type != "lognormal")


def assert_no_row_is_lost(prefilter_type, cohort, test_name, pairs, max_p_values=(0.05, 1e-2, 1e-3)):
    background, model = fit_covariate_model(cohort), PAIR_MODELS[test_name]
    rows, columns = np.nonzero(pairs.contains_pairs(pairs.anchors[:, None], pairs.partners))
    exact = PairTest(cohort.genotypes, background, model)(pairs.anchors[rows], pairs.partners[columns])
    searched = set(exact.filter(pl.col("outcome") != FEW_JOINT).select("first", "second").rows())
    row_count = 0
    for max_p in max_p_values:
        prefilter = prefilter_type(PairTest(cohort.genotypes, background, model, max_p=max_p), pairs)
        batches = list(prefilter.find_candidates(pairs.anchors, pairs.partners))
        candidates = [
            pair for batch in batches for pair in zip(batch[0].tolist(), batch[1].tolist(), strict=True)
        ]
        expected = exact.filter(pl.col("outcome") == TESTED, pl.col("NEG_LOG10_P") >= -np.log10(max_p))
        assert len(candidates) == len(set(candidates))
        assert set(expected.select("first", "second").rows()) <= set(candidates) <= searched
        assert sum(batch[2] for batch in batches) == len(exact) - len(searched)
        row_count += len(expected)
    assert row_count >= 5


@pytest.mark.parametrize("test_name", ["conditional", "plink"])
@pytest.mark.parametrize("trait_type", ["lognormal", "balanced", "unbalanced"])
@pytest.mark.parametrize(
    ("covariate_count", "missing_rate", "has_dosages"), [(0, 0.0, True), (2, 0.05, True), (0, 0.05, False)]
)
def test_no_row_is_lost(test_name, trait_type, covariate_count, missing_rate, has_dosages):
    cohort = simulate_cohort(trait_type, covariate_count, missing_rate, has_dosages)
    pairs = PairSet.from_variants(cohort.variants, 0).sort_by_frequency(cohort.variants.genotype_counts)
    assert_no_row_is_lost(MatrixPrefilter, cohort, test_name, pairs)


def test_no_row_is_lost_across_blocks_with_gap_and_overlapping_lists():
    class SmallBlockPrefilter(MatrixPrefilter):
        chunk_sizes = ChunkSizes(1000, 8, 20 * 500, 7 * 500)

    cohort = simulate_cohort("lognormal", 1, 0.02, variant_count=50)
    anchors, partners = np.arange(0, 40, 2), np.arange(10, 50)
    pairs = PairSet(anchors, partners, genome_positions=100 * np.arange(50), gap_bp=300)
    assert_no_row_is_lost(SmallBlockPrefilter, cohort, "conditional", pairs, (0.1, 0.05))
