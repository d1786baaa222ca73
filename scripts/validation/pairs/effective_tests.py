"""Measure the family-wise error of `--correction effective` by permutation, on real genotypes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.effective_tests import estimate_effective_test_count
from gxg_cli.pairs.pair_set import PairSet
from scripts.gxg_adapter import compute_screen_scores, load_fileset, select_default_anchors
from scripts.measurements import Measurement
from scripts.pair_search import scan_pairs
from scripts.validation.pairs.config import PairCheckConfig

VARIANT_COUNT = 1500  # Consecutive, from the start of the fileset.
ALPHA = PairScanConfig.alpha


def measure_family_wise_error(config: PairCheckConfig, fileset: str) -> Iterator[Measurement]:
    """Permute normal scores, for which the conditional test is least conservative."""
    variants, genotypes = load_fileset(config.data_directory / fileset)
    indices, rng = np.arange(VARIANT_COUNT), np.random.default_rng(config.seed)
    trait = stats.norm.ppf((np.arange(genotypes.sample_count) + 0.5) / genotypes.sample_count)
    base_cohort = build_cohort_from_arrays(
        genotypes.read_hard_calls(indices),
        trait,
        chromosome=variants.chromosome_codes[indices],
        position=variants.positions[indices],
    )
    all_pairs = PairSet.from_variants(base_cohort.variants, PairScanConfig.gap)
    all_pair_test_count = estimate_effective_test_count(base_cohort.genotypes, all_pairs, ALPHA)
    for search in ("--all", "two stages"):
        error_count, ratios = 0, []
        for _ in range(config.permutation_count):
            cohort = replace(base_cohort, trait=rng.permutation(trait))
            background, pairs, test_count = fit_covariate_model(cohort), all_pairs, all_pair_test_count
            if search == "two stages":
                anchors = select_default_anchors(compute_screen_scores(cohort, background))
                pairs = PairSet.from_variants(cohort.variants, PairScanConfig.gap, anchors)
                test_count = estimate_effective_test_count(cohort.genotypes, pairs, ALPHA)
            scan_config = PairScanConfig(max_p=ALPHA / test_count)
            error_count += (
                len(scan_pairs(cohort, background, pairs, scan_config, config.thread_count).rows) > 0
            )
            ratios.append(pairs.test_count / test_count)
        yield Measurement(f"{search}: threshold over Bonferroni's", float(np.mean(ratios)), 1)
        yield Measurement(
            f"{search}: family-wise error", error_count / config.permutation_count, maximum=ALPHA
        )
