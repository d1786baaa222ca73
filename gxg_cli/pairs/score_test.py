"""The score test that rejects most pairs of a binary trait before their logistic fit.

Take any fit of the model without the tested terms, with means μ, weights W = μ(1 - μ) and a = 1 - 2μ. Let η
and t be the changes of the log odds in one Newton step without and with the tested terms, and ζ = t - η. The
score statistic is S = ΣWζ². The means μ + Wt satisfy the full model's score equations, so by duality their
divergence from μ bounds the full likelihood from above. The step η bounds the reduced likelihood from below.
With quartic bounds for both,

    likelihood ratio ≤ S + ΣW·(a·(η³ - t³)/3 + η⁴/6 + (2/3 - 2W)·t⁴).

Wald's statistic is larger by ΣWaζ³/3. Firth's penalty shifts the root of the statistic by about
ΣWaζ³/(2S^1.5) for each parameter that shares the influential samples; its margin is empirical.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.stats.cholesky import solve_cholesky
from gxg_cli.stats.design_matrix import combine_columns, multiply_columns
from gxg_cli.stats.fit_result import compute_rank
from gxg_cli.stats.logistic_fit import evaluate_likelihood

MAX_ITERATION_COUNT = 5
MAX_STEP_LOG_ODDS = 2.0
DECREMENT_TOLERANCE = 0.05  # After a smaller Newton decrement, another step cannot tighten the bound.
ROOT_MARGIN = 0.03


@compile_vector_kernel
def is_below_logistic_threshold(
    design: NDArray[np.float64],
    first_tested: int,
    trials: NDArray[np.float64],
    cases: NDArray[np.float64],
    null_predictor: NDArray[np.float64],
    null_means: NDArray[np.float64],
    lower: NDArray[np.float64],
    chi2_thresholds: NDArray[np.float64],
) -> bool:
    """Return True if the statistic of `fit_logistic_terms` cannot reach its threshold.

    `lower` is the Cholesky factor of the Gram matrix of `design` under the null model's weights, and is
    overwritten. Newton steps of the reduced model follow while the bound is inconclusive.
    """
    size, row_count = design.shape
    threshold = chi2_thresholds[compute_rank(lower, first_tested, size)]
    reduced_step, full_step = np.empty(size), np.empty(size)
    reduced_change, full_change, work = np.empty(row_count), np.empty(row_count), np.empty(row_count)
    means, predictor = null_means, null_predictor
    for _ in range(MAX_ITERATION_COUNT):
        for row in range(row_count):
            work[row] = cases[row] - trials[row] * means[row]
        multiply_columns(design, size, work, full_step)
        for column in range(first_tested):
            reduced_step[column] = full_step[column]
        decrement = solve_cholesky(lower, first_tested, reduced_step)
        statistic = solve_cholesky(lower, size, full_step) - decrement
        combine_columns(design, first_tested, reduced_step, reduced_change)
        combine_columns(design, size, full_step, full_change)

        remainder = wald_excess = skew_bound = 0.0
        for row in range(row_count):
            eta, t = reduced_change[row], full_change[row]
            variance, a, zeta = means[row] * (1.0 - means[row]), 1.0 - 2.0 * means[row], t - eta
            weight = trials[row] * variance
            remainder += weight * (a * (eta**3 - t**3) / 3 + eta**4 / 6 + (2 / 3 - 2 * variance) * t**4)
            wald_excess += weight * a * zeta**3 / 3
            skew_bound += weight * (a * zeta * zeta) ** 2
        bound = statistic + remainder + max(wald_excess, 0.0)
        if np.sqrt(abs(bound)) + np.sqrt(skew_bound) / abs(statistic) + ROOT_MARGIN < np.sqrt(threshold):
            return True
        if not decrement > DECREMENT_TOLERANCE:
            break

        max_change = MAX_STEP_LOG_ODDS
        for row in range(row_count):
            max_change = max(max_change, abs(reduced_change[row]) if trials[row] > 0 else 0.0)
        previous_predictor, predictor, means = predictor, np.empty(row_count), np.empty(row_count)
        for row in range(row_count):
            predictor[row] = previous_predictor[row] + MAX_STEP_LOG_ODDS / max_change * reduced_change[row]
        evaluate_likelihood(design, size, trials, cases, predictor, np.bool_(False), means, work, lower)
    return False
