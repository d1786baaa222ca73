"""Special functions for kernels. Unlike the C library's, they let loops be vectorized."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from gxg_cli.runtime.jit import compile_inline

LN2 = math.log(2)
MIN_EXPONENT = -708.0  # The smallest that gives a normal number.
TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
FLOAT64_EXPONENT_BIAS, FLOAT64_MANTISSA_BIT_COUNT = 1023, 52
# (1 + 2x)·exp(x²)·erfc(x) is nearly a polynomial in (x - c) / (x + c), for c = ERFC_CENTER.
ERFC_CENTER, ERFC_DEGREE = 3.75, 21


def _fit_erfc_coefficients() -> tuple[float, ...]:
    def compute_scaled_erfc(nodes: Any) -> Any:
        x = ERFC_CENTER * (1 + nodes) / (1 - nodes)
        return (1 + 2 * x) * special.erfcx(x)

    coefficients = chebyshev.cheb2poly(chebyshev.chebinterpolate(compute_scaled_erfc, ERFC_DEGREE))
    return tuple(coefficients[::-1].tolist())


ERFC_COEFFICIENTS = _fit_erfc_coefficients()
# LLVM unrolls two short loops, but not one long one.
ERFC_ODD_COEFFICIENTS, ERFC_EVEN_COEFFICIENTS = ERFC_COEFFICIENTS[::2], ERFC_COEFFICIENTS[1::2]


@compile_inline
def _evaluate_polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = 0.0
    for coefficient in coefficients:
        value = value * x + coefficient
    return value


@compile_inline
def compute_erfc(x: float) -> float:
    """Return erfc(`x`) for `x` from 0 to 26, to a relative error of 1e-12. Larger `x` give about 1e-308."""
    node = 1 - 2 * ERFC_CENTER / (x + ERFC_CENTER)
    odd, even = (
        _evaluate_polynomial(ERFC_ODD_COEFFICIENTS, node**2),
        _evaluate_polynomial(ERFC_EVEN_COEFFICIENTS, node**2),
    )
    return (odd * node + even) * compute_exp(-x * x) / (1 + 2 * x)


@compile_inline
def compute_exp(exponent: float) -> float:
    """Return exp(`exponent`) for `exponent` ≤ 0, to a relative error of 1e-13. NaN is preserved."""
    exponent = MIN_EXPONENT if exponent < MIN_EXPONENT else exponent
    power_of_two = np.rint(exponent / LN2)
    value = _evaluate_polynomial(TAYLOR_COEFFICIENTS, exponent - power_of_two * LN2)
    biased_power = np.int32(power_of_two if power_of_two <= 0 else 0.0) + FLOAT64_EXPONENT_BIAS
    return value * np.int64(biased_power << FLOAT64_MANTISSA_BIT_COUNT).view(np.float64)
