"""Whether delimited text has a cell like 02134, which must not be parsed as a number."""

from typing import Any

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.threads import parallel_spans

_KERNEL_BYTES = 1 << 25  # NumPy searches less text than this before a kernel would have loaded.
_ZERO = ord("0")
_AFTER_PADDING = ord("#")  # Line ends, spaces and quotes all come before it.


def has_leading_zero(data: bytes, separator: str) -> bool:
    """Return whether any cell is a zero and more digits. A quick search rules most text out."""
    text, mark = np.frombuffer(data, np.uint8), np.uint8(ord(separator))
    is_long = len(text) >= _KERNEL_BYTES
    search, size = (_search_in_one_pass, 1 << 22) if is_long else (_search, 1 << 18)
    found = parallel_spans(
        lambda start, stop: search(text[start : stop + 3], mark), len(text), size
    )
    ending = np.frombuffer(data[-3:] + b"\n", np.uint8)
    if not (data.startswith(b"0") or any(found) or _search(ending, mark)):
        return False
    edge, lines = rf"\x{ord(separator):02x}", pl.read_lines(data).to_series()
    return bool(lines.str.contains(rf'(?:^|{edge})[" ]*0[0-9]+[" ]*(?:{edge}|$)').any())


@subkernel
def _may_begin(before: Any, first: Any, second: Any, third: Any, separator: Any) -> Any:
    """Return whether such a cell may begin with these bytes. Neither 05:30 nor 01/02/2024 does."""
    begins = ((before < _AFTER_PADDING) | (before == separator)) & (first == _ZERO)
    goes_on = (third < _AFTER_PADDING) | (third == separator) | ((third ^ _ZERO) < 10)
    return begins & ((second ^ _ZERO) < 10) & goes_on


def _search(text: Array, separator: np.uint8) -> bool:
    return bool(_may_begin(text[:-3], text[1:-2], text[2:-1], text[3:], separator).any())


@kernel
def _search_in_one_pass(text: Array, separator: np.uint8) -> bool:
    found = False
    for at in range(len(text) - 3):
        found |= _may_begin(text[at], text[at + 1], text[at + 2], text[at + 3], separator)
    return found
