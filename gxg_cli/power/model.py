"""Asymptotic power of the default tests, and the sample size required for a target power.

Each test statistic is a function of sample means that are jointly normal, with the covariance of one
sample's contributions. Power is the corresponding normal integral, evaluated by quasi-Monte Carlo.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from scipy.stats import qmc

from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.config.power import MAX_SAMPLE_COUNT, MIN_SAMPLE_COUNT
from gxg_cli.power.scenario import PowerScenario
from gxg_cli.power.statistics import PairStatistic, SampleDistribution, ScreenStatistic
from gxg_cli.screens.latent_model import compute_latent_neg_log10_p

SEARCH_STRATEGIES = ("screen", "marginal", "two_stage", "exhaustive")
INTEGRATION_POINT_COUNT = 8192
PAIR_MODEL_COLUMN_COUNT = 6
SAMPLE_COUNT_SIGNIFICANT_DIGITS = 3
ROOT_RELATIVE_TOLERANCE = 1e-4


@cache
def _make_normal_points(dimension: int) -> NDArray[np.float64]:
    """Return a fixed scrambled Sobol' sequence as normal deviates, shape (dimension, point_count)."""
    return special.ndtri(qmc.Sobol(dimension, rng=0).random(INTEGRATION_POINT_COUNT).T)


class PowerModel:
    """Power of each search strategy as a function of the sample size.

    The strategies define success as follows, with Bonferroni thresholds throughout:

    - `screen`, `marginal`: a given variant of the pair is significant in the latent or the marginal test.
    - `two_stage`: either variant becomes an anchor, and the pair is significant among the anchors' pairs.
    - `exhaustive`: the pair is significant among all pairs.

    Parameters
    ----------
    scenario
        The study and its interacting pair. Its sample size is not used.
    alpha
        Family-wise error rate.
    """

    def __init__(self, scenario: PowerScenario, alpha: float) -> None:
        distribution, variant_count = SampleDistribution.from_scenario(scenario), scenario.variant_count
        self._first_screen = ScreenStatistic(scenario, distribution, distribution.x)
        self._second_screen = ScreenStatistic(scenario, distribution, distribution.z)
        self._pair_test = PairStatistic(scenario, distribution)
        contributions = [
            statistic.contributions
            for statistic in (self._first_screen, self._second_screen, self._pair_test)
        ]
        covariance = np.cov(np.vstack(contributions), aweights=distribution.probabilities, ddof=0)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        covariance_root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
        boundaries = np.cumsum([len(rows) for rows in contributions[:-1]])
        self._first_errors, self._second_errors, self._pair_errors = np.split(
            covariance_root @ _make_normal_points(len(covariance)), boundaries
        )
        self._joint_carrier_probability = distribution.probabilities @ (distribution.x * distribution.z > 0)

        rule = PairScanConfig()
        anchor_p = min(1.0, max(rule.anchor_p, rule.top / variant_count), rule.max_anchors / variant_count)
        anchor_count = anchor_p * variant_count
        anchor_pair_count = anchor_count * (variant_count - 1) - anchor_count * (anchor_count - 1) / 2
        self._p_thresholds = {
            "screen": alpha / variant_count,
            "marginal": alpha / variant_count,
            "two_stage": alpha / anchor_pair_count,
            "exhaustive": alpha / math.comb(variant_count, 2),
        }
        self._screen_critical_value = self._find_critical_value(self._p_thresholds["screen"])
        self._anchor_critical_value = self._find_critical_value(anchor_p)

    def _find_critical_value(self, p_threshold: float) -> float:
        """Return the value of the latent statistic T whose P value is `p_threshold`."""

        def compute_excess(statistic: float) -> float:
            neg_log10_p = compute_latent_neg_log10_p(np.array([statistic]), self._first_screen.angle)[0]
            return neg_log10_p + np.log10(p_threshold)

        return _find_root_on_log_scale(compute_excess, 1e-9, 2000)

    def compute_power(self, search: str, sample_count: float) -> float:
        """Return the power of `search`, one of `SEARCH_STRATEGIES`, with `sample_count` samples."""
        if search == "screen":
            latent = self._first_screen.compute_latent_statistic(sample_count, self._first_errors)
            return float(np.mean(latent > self._screen_critical_value))
        if search == "marginal":
            critical_t = special.stdtrit(sample_count - 2, self._p_thresholds[search] / 2)
            critical_chi2 = sample_count * critical_t**2 / (sample_count - 2 + critical_t**2)
            additive_scores = self._first_screen.compute_scores(sample_count, self._first_errors)[0]
            return float(np.mean(additive_scores**2 > critical_chi2))
        if not self._pair_test.is_testable:
            return 0.0
        critical_t = special.stdtrit(sample_count - PAIR_MODEL_COLUMN_COUNT, self._p_thresholds[search] / 2)
        is_detected = self._pair_test.compute_t_squared(sample_count, self._pair_errors) > critical_t**2
        if search == "two_stage":
            first_latent = self._first_screen.compute_latent_statistic(sample_count, self._first_errors)
            second_latent = self._second_screen.compute_latent_statistic(sample_count, self._second_errors)
            is_detected &= np.maximum(first_latent, second_latent) > self._anchor_critical_value
        # Binomial probability that at least `min_joint` samples carry both minor alleles.
        min_joint = PairScanConfig.min_joint
        tested_probability = special.betainc(
            min_joint, sample_count - min_joint + 1, self._joint_carrier_probability
        )
        return float(np.mean(is_detected) * tested_probability)

    def find_required_sample_count(self, search: str, target_power: float) -> int | None:
        """Return the sample size at which `search` reaches `target_power`, rounded up to three digits.

        The result is at least `MIN_SAMPLE_COUNT`, and None if it would exceed `MAX_SAMPLE_COUNT`.
        """
        if self.compute_power(search, MAX_SAMPLE_COUNT) < target_power:
            return None
        sample_count = _find_root_on_log_scale(
            lambda count: self.compute_power(search, count) - target_power, MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT
        )
        rounding_unit = 10 ** max(0, math.ceil(math.log10(sample_count)) - SAMPLE_COUNT_SIGNIFICANT_DIGITS)
        return rounding_unit * math.ceil(sample_count / rounding_unit)


def _find_root_on_log_scale(function: Callable[[float], float], lower: float, upper: float) -> float:
    """Return the root of the increasing `function`, clipped to the interval from `lower` to `upper`."""
    if function(lower) >= 0:
        return lower
    if function(upper) <= 0:
        return upper
    log_root = optimize.brentq(
        lambda log_x: function(math.exp(log_x)),
        math.log(lower),
        math.log(upper),
        xtol=ROOT_RELATIVE_TOLERANCE,
    )
    return math.exp(log_root)
