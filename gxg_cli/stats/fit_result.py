"""The result of testing the last columns of a regression, as Numba kernels return it."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_kernel

MIN_EFFECTIVE_SAMPLE_SIZE = 5.0 - 1e-6  # With a tolerance for rounding.

# Outcome codes, which checkpoints store, and the ERRCODE of each.
TESTED, BELOW_THRESHOLD, FEW_JOINT, COLLINEAR, FEW_EFFECTIVE, NO_CONVERGENCE, NO_RESIDUAL = range(7)
ERROR_CODES = (".", ".", "FEW_JOINT", "COLLINEAR", "FEW_EFFECTIVE", "NO_CONVERGENCE", "NO_RESIDUAL")
NO_THRESHOLDS = np.zeros(5)  # By tested degrees of freedom: χ² thresholds with which every fit is completed.

# Outcome, effect, its standard error, statistic on the χ² scale, tested and residual degrees of freedom.
type FitResult = tuple[int, float, float, float, int, int]


@compile_kernel
def make_failed_fit(outcome: int) -> FitResult:
    """Return a fit with the code `outcome` and no estimates."""
    return outcome + 0, np.nan, np.nan, np.nan, 0, 0


@compile_kernel
def compute_rank(lower: NDArray[np.float64], start: int, stop: int) -> int:
    """Return the number of columns from `start` to `stop` that `factor_cholesky` did not drop."""
    rank = 0
    for column in range(start, stop):
        rank += lower[column, column] > 0
    return rank
