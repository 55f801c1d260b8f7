"""The two ways that loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Blanket fast-math would also assume that no value is NaN or infinite.
_FAST = {"reassoc", "nsz", "contract", "arcp"}


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    options.update(nogil=True, error_model="numpy")
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable: compile in each process.
        return njit(**options)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop whose sums may be reordered, so that it vectorises."""
    return _compile(function, fastmath=_FAST)


def strict_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop that depends on every rounding happening as written."""
    return _compile(function, fastmath=False)
