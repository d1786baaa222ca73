"""Cohorts for the prefilter tests, and the comparison of a prefilter with exact tests of all pairs."""

from dataclasses import replace

import numpy as np
from scipy import special

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.base import CandidateBatch, PassThroughPrefilter
from gxg_cli.pairs.prefilter.lookup.prefilter import LookupPrefilter
from gxg_cli.pairs.scan import build_pair_test
from gxg_cli.stats.fit_result import FEW_JOINT, TESTED
from tests.helpers.genotypes import draw_genotypes


class ForcedLookupPrefilter(LookupPrefilter):
    """Uses the first tier for any tile."""

    min_anchor_count, min_tile_pair_sample_count, max_surviving_fraction = 0, 0, 1.0


def simulate_cohort(seed, variant_count, sample_count, covariate_count=0, trait_model="normal", **options):
    """Return a cohort in which variant 0 affects a covariate, and variant 1 the trait."""
    rng = np.random.default_rng(seed)
    calls = draw_genotypes(rng, variant_count, sample_count, **options)
    covariates = rng.normal(size=(sample_count, covariate_count))
    covariates[:, :1] += 0.5 * calls[0, :, None].clip(0)
    signal = 0.4 * covariates.sum(axis=1) + 0.3 * calls[1].clip(0)
    if trait_model in ("balanced", "unbalanced"):
        risk = special.expit(signal - 3 * (trait_model == "unbalanced"))
        return build_cohort_from_arrays(calls, rng.random(sample_count) < risk, covariates, True)
    noise = rng.normal(size=sample_count)
    return build_cohort_from_arrays(
        calls, signal + (np.exp(noise) if trait_model == "lognormal" else noise), covariates
    )


def build_test(cohort, test_name="conditional", max_p=1.0):
    return build_pair_test(cohort, fit_covariate_model(cohort), PairScanConfig(test=test_name), max_p=max_p)


def find_all_candidates(prefilter_type, test, pairs):
    batches = prefilter_type(test, pairs).find_candidates(pairs.anchors, pairs.partners)
    return CandidateBatch.concatenate_batches(list(batches))


def assert_no_false_negatives(
    prefilter_types, cohort, test_name="conditional", pairs=None, thresholds=(0.05, 1e-2, 1e-3, 1e-5)
):
    """Check the contract of `find_candidates`. Return the total number of significant pairs."""
    test, pairs = build_test(cohort, test_name), pairs or PairSet.from_variants(cohort.variants, 0)
    anchors, partners, _ = find_all_candidates(PassThroughPrefilter, test, pairs)
    rows, keys = test(anchors, partners), anchors * len(cohort.variants) + partners
    is_tested, is_low_joint = ((rows["outcome"] == outcome).to_numpy() for outcome in (TESTED, FEW_JOINT))
    significant_count = 0
    for max_p in thresholds:
        is_significant = is_tested & (rows["NEG_LOG10_P"].to_numpy() >= -np.log10(max_p))
        significant_count += is_significant.sum()
        for prefilter_type in prefilter_types:
            batch = find_all_candidates(prefilter_type, replace(test, max_p=max_p), pairs)
            is_candidate = np.isin(keys, batch.anchor_indices * len(cohort.variants) + batch.partner_indices)
            assert is_candidate.sum() == len(batch.anchor_indices), "duplicate or foreign pairs"
            assert not (is_significant & ~is_candidate).any(), (prefilter_type, max_p)
            assert batch.low_joint_count == (is_low_joint & ~is_candidate).sum(), (prefilter_type, max_p)
    return significant_count
