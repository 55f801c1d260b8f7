"""The decorators that compile loops.

Python calls a *kernel*, with arrays, numbers and plain tuples of them. A kernel calls only
*subkernels*, which are compiled into it. Either may be *strict*, which keeps every rounding as it
is written. Otherwise sums may be reordered, so that they vectorise.
"""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from numba import config
from numba.extending import register_jitable

from manifit._runtime.clock import clock_paused
from manifit._runtime.garbage import collector_paused
from manifit._runtime.kernel_cache import KernelFiles
from manifit._runtime.notices import announce_compiling
from manifit._runtime.numba_internals import Kernel

# Blanket fast-math would also assume that no value is NaN or infinite.
_FAST_MATH = ("arcp", "contract", "nsz", "reassoc")


class _Hooks(KernelFiles):
    preparing = staticmethod(clock_paused)

    def compiling(self) -> AbstractContextManager[None]:
        announce_compiling()
        return collector_paused()


def kernel(function: Any = None, /, *, strict: bool = False, allocates: bool = False) -> Any:
    """Compile a loop for Python to call. It releases the GIL, and its code is kept on disk.

    Only a kernel that ``allocates`` may make an array, itself or in a subkernel. The others need
    not count references to their arrays, so they compile sooner.
    """
    if function is None:
        return partial(kernel, strict=strict, allocates=allocates)
    if config.DISABLE_JIT:
        return function
    options = _options(function, strict, nogil=True, _nrt=allocates)
    return Kernel(function, _Hooks(function), options)


def subkernel(
    function: Any = None, /, *, strict: bool = False, counts_references: bool = True
) -> Any:
    """Let kernels call a function.

    Each count of the references to an array is an atomic write, which can add a third to a short
    function. One that makes no array can do without them.
    """
    if function is None:
        return partial(subkernel, strict=strict, counts_references=counts_references)
    options = {} if counts_references else {"_nrt": False}
    return register_jitable(**_options(function, strict, **options))(function)


def _options(function: Any, strict: bool, **options: Any) -> dict[str, Any]:
    function.compiler_options = repr([strict, options])  # for its fingerprint
    fastmath = False if strict else set(_FAST_MATH)
    return {"error_model": "numpy", "fastmath": fastmath, "no_cfunc_wrapper": True, **options}
