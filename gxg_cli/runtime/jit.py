"""Decorators that compile functions with Numba."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba

from gxg_cli.runtime.kernel_cache import KernelCache

FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}


def get_cpu_features() -> str:
    """Return the instruction sets that Numba compiles for, as LLVM's "+avx2,-avx512f,..." list."""
    configured = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    return llvmlite.binding.get_host_cpu_features().flatten() if configured is None else configured


def _compile_with_cache(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(function, **options)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` to run without the GIL, with IEEE arithmetic in the order written."""
    return _compile_with_cache(
        function, fastmath=False
    )  # Otherwise it inherits the flags of its first caller.


def compile_vector_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` like `compile_kernel`, but allow sums to be reordered for SIMD. NaN is preserved."""
    return _compile_with_cache(function, fastmath=FASTMATH_FLAGS)


def compile_inline(function: Callable[..., Any]) -> Any:
    """Compile `function` into each calling kernel, so that the caller's loop can be vectorized."""
    without_wrappers: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(
        function, forceinline=True, error_model="numpy", fastmath=FASTMATH_FLAGS, **without_wrappers
    )
