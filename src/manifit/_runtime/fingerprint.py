"""A digest of all the source that shapes a kernel's machine code.

Numba compiles a kernel together with the subkernels that it calls and the constants that they
read, whichever files those are in. The digest follows the same names. It is taken from the
functions in memory, so it stays true if the files are upgraded under a running program.
"""

import dis
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# These modules extend the compiler itself, so their whole text counts.
_COMPILER_SOURCES = {
    f"{__package__}.{name}": hashlib.sha256(
        Path(__file__).with_name(f"{name}.py").read_bytes()
    ).hexdigest()
    for name in (
        "jit",
        "numba_internals",
        "vector_ir",
        "simd",
        "exp_log",
        "byte_tables",
        "byte_products",
        "short_products",
        "lockstep",
    )
}
# No kernel names anything in these, so they cannot be found by following its names.
_IN_EVERY_DIGEST = ("jit", "numba_internals", "vector_ir")
_CONSTANTS = (bool, int, float, str, bytes, type(None), type(...), np.generic)


def fingerprint(function: Callable[..., Any]) -> bytes:
    """Return a digest that changes with any edit that could change the compiled ``function``."""
    always = [_COMPILER_SOURCES[f"{__package__}.{name}"] for name in _IN_EVERY_DIGEST]
    return hashlib.sha256(repr([*always, *_describe(function, set())]).encode()).digest()


def _describe(value: Any, seen: set[Any]) -> Iterator[Any]:
    """Yield plain values that together determine what the compiler makes of ``value``."""
    if isinstance(value, _CONSTANTS):
        yield value
    elif isinstance(value, tuple | frozenset):
        yield type(value).__name__, len(value)
        for item in value if isinstance(value, tuple) else sorted(value):
            yield from _describe(item, seen)
    elif isinstance(value, ModuleType) and not value.__name__.startswith("manifit"):
        yield value.__name__
    elif isinstance(value, type | BuiltinFunctionType):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", ())
    elif getattr(value, "__module__", None) in _COMPILER_SOURCES and not hasattr(value, "py_func"):
        yield _COMPILER_SOURCES[value.__module__], value.__name__
    elif isinstance(value, FunctionType):
        yield from _describe_function(value, seen)
    else:
        raise TypeError(
            f"a kernel may use constants, named tuples, intrinsics and subkernels, not {value!r}"
        )


def _describe_function(function: Any, seen: set[Any]) -> Iterator[Any]:
    yield function.__module__, function.__qualname__, getattr(function, "compiler_options", "")
    if function not in seen:
        seen.add(function)
        enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
        yield from _describe((function.__defaults__, enclosed), seen)
        yield from _describe_code(function.__code__, function, seen)


def _describe_code(code: CodeType, function: Any, seen: set[Any]) -> Iterator[Any]:
    yield code.co_code, code.co_names, code.co_varnames, code.co_argcount
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, function, seen)
        else:
            yield from _describe(None if constant is function.__doc__ else constant, seen)
    names = (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for name in dict.fromkeys(names):
        yield from _describe(function.__globals__.get(name), seen)  # A builtin gives None.
