"""Check that the score test before a logistic fit rejects no pair that reaches the threshold."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import special

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import MISSING, TraitCohort
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.scan import build_pair_test
from gxg_cli.stats.fit_result import TESTED
from scripts.measurements import Measurement
from scripts.validation.pairs.config import PairCheckConfig

VARIANT_COUNT = 24
MIN_NEG_LOG10_P = 1.1  # The score test applies below P = 0.1.


def _draw_cohort(
    rng: np.random.Generator, sample_count: int, covariate_count: int, intercept: float, genotypes: str
) -> TraitCohort:
    """Return a cohort with strong covariates, main effects and interactions of both signs."""
    values = rng.binomial(
        2, rng.uniform(0.05, 0.5, (VARIANT_COUNT, 1)), (VARIANT_COUNT, sample_count)
    ).astype(float)
    covariates = rng.normal(size=(sample_count, covariate_count)) + 0.5 * values[:covariate_count].T
    centered = values - values.mean(axis=1, keepdims=True)
    log_odds = intercept + (covariates - covariates.mean(axis=0)) @ rng.normal(0, 0.6, covariate_count)
    log_odds += rng.normal(0, 0.7, 4) @ centered[:4] + rng.normal(0, 1, 6) @ (
        centered[:12:2] * centered[1:12:2]
    )
    is_case = rng.random(sample_count) < special.expit(log_odds)
    if genotypes == "dosages":
        values = np.clip(values + rng.normal(0, 0.2, values.shape), 0, 2)
    elif genotypes == "partly typed":
        values[::2, ~is_case & (rng.random(sample_count) < 0.7)] = MISSING
    return build_cohort_from_arrays(values, is_case, covariates, binary=True)


def measure_score_bound(config: PairCheckConfig) -> Iterator[Measurement]:
    """Test each pair again with a threshold just above its own P, the hardest case for the bound."""
    rng, pairs = np.random.default_rng(config.seed), np.column_stack(np.triu_indices(VARIANT_COUNT, 1))
    for test_name in ("conditional", "genotypic", "plink"):
        pair_count = lost_count = 0
        for design in product(
            (150, 400, 1500), (0, 1, 6), (0.0, -3.0), ("hard calls", "dosages", "partly typed")
        ):
            cohort = _draw_cohort(rng, *design)
            test = build_pair_test(cohort, fit_covariate_model(cohort), PairScanConfig(test=test_name))
            neg_log10_p = test(*pairs.T)["NEG_LOG10_P"].to_numpy()
            for index in np.flatnonzero(neg_log10_p > MIN_NEG_LOG10_P):
                bounded_test = replace(test, max_p=1.001 * 10 ** -neg_log10_p[index])
                lost_count += bounded_test(*pairs[[index]].T)["outcome"].item() != TESTED
                pair_count += 1
        yield Measurement(f"{test_name}: pairs lost, of {pair_count:,}", lost_count, maximum=0)
