"""Eight-bit codes, which rule out most of a cell's rows before their distances are computed.

From the cell's centre, a query q and a row x have ``|q - x|² = |q|² + |x|² - 2|q||x| cos``.
A *code* is the direction of either, rounded to bytes. The product of two codes gives the cosine,
to within the sum of their rounding errors, which are known. So it gives a lower bound of the
distance. A row is ruled out only by that bound, and the search finds what it would without codes.
"""

from typing import NamedTuple

import numpy as np

from manifit._runtime import byte_products
from manifit._runtime.arrays import Array
from manifit._runtime.byte_products import add_products, dot_products, push_byte, rounded
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import LANES, at_most, load, maximum, sqrt, store, zeros
from manifit._runtime.threads import parallel_spans

GROUP = 2 * LANES  # the queries that search together
# The lengths of the codes. A query's bytes are unsigned, so 128 is added to each. With a longer
# code for the rows, a pair of products could then overflow 16 bits.
_QUERY_LENGTH, _ROW_LENGTH, _ZERO = 127, 105, 128
_SHORTEST = 1e-15  # Nothing counts as nearer to a centre than this, so that no square underflows.
_MARGIN = 1e-3  # for the rounding of floats, in the bound and in the distance that it bounds
# Narrower rows cost little to compare. Wider ones have errors so large that few are ruled out.
_FEWEST_COLUMNS, _MOST_COLUMNS = 20, 512
_SPAN_VALUES = 1 << 16


class Codes(NamedTuple):
    """The code of each row. Both arrays are empty if the search does without."""

    words: Array  # four bytes in each, and then what undoes the 128 in a query's bytes
    terms: Array  # the row's |x|², twice its |x|, and its error, in the units of the bound


def no_codes(rows: Array) -> Codes:
    return Codes(np.empty((0, 1), np.int32), np.empty((0, 3), rows.dtype))


def codes_of(rows: Array, centres: Array, cell: Array) -> Codes:
    """Return the codes of the rows, given the number of each one's ``cell``."""
    n, columns = rows.shape
    if not (byte_products.IS_FAST and _FEWEST_COLUMNS <= columns <= _MOST_COLUMNS):
        return no_codes(rows)
    words, terms = np.zeros((n, (columns + 3) // 4 + 1), np.int32), np.empty((n, 3), rows.dtype)

    def encode(start: int, stop: int) -> None:
        offsets = rows[start:stop] - centres[cell[start:stop]]
        squares = np.einsum("ij,ij->i", offsets, offsets)
        lengths = np.sqrt(squares).clip(_SHORTEST)
        offsets *= (_ROW_LENGTH / lengths)[:, None]
        whole = np.rint(offsets)
        offsets -= whole
        errors = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) / _ROW_LENGTH
        words[start:stop].view(np.int8)[:, :columns] = whole
        words[start:stop, -1] = -_ZERO * np.einsum("ij->i", whole)
        unit = _QUERY_LENGTH * _ROW_LENGTH
        own = squares * (1 - _MARGIN), 2 * lengths / unit, (errors + errors**2 / 2) * unit
        terms[start:stop] = np.transpose(own)

    parallel_spans(encode, n, _SPAN_VALUES // columns)
    return Codes(words, terms)


@subkernel
def encode_queries(tile: Array, centre: Array, squares: Array, out: tuple[Array, Array]) -> None:
    """Write the codes and terms of the tile's queries, with ``squares`` as each one's ``|q|²``.

    The queries are along the second axis of both arrays of ``out``, as they are in ``tile``.
    """
    words, terms = out
    lengths = maximum(sqrt(load(squares, 0, GROUP)), _SHORTEST)
    scales, errors, word = _QUERY_LENGTH / lengths, zeros(tile, GROUP), zeros(words, GROUP)
    for j in range(4 * len(words)):
        whole = zeros(tile, GROUP)
        if j < len(tile):
            scaled = (load(tile, j * GROUP, GROUP) - centre[j]) * scales
            whole = rounded(scaled)
            errors += (scaled - whole) * (scaled - whole)
        word = push_byte(word, whole + _ZERO)
        store(words, j // 4 * GROUP, word)
    errors = sqrt(errors) * (1 / _QUERY_LENGTH)
    store(terms, 0, load(squares, 0, GROUP) * (1 - _MARGIN))
    store(terms, GROUP, lengths)
    store(terms, 2 * GROUP, (errors + errors * errors * 0.5) * (_QUERY_LENGTH * _ROW_LENGTH))


@subkernel
def list_candidates(
    queries: tuple[Array, Array],
    codes: tuple[Array, Array],
    start: int,
    stop: int,
    limits: Array,
    out: Array,
) -> int:
    """List the rows that may lie within some query's squared limit, and return how many they are.

    Four rows are compared at once, so ``out`` needs three spare places at its end.
    """
    (query_words, query_terms), (words, terms) = queries, codes
    room = load(limits, 0, GROUP) - load(query_terms, 0, GROUP)
    count, last, end = 0, stop - 1, np.uint64(len(query_words))
    for r in range(start, stop, 4):
        r0, r1 = np.uint64(r), np.uint64(min(r + 1, last))
        r2, r3 = np.uint64(min(r + 2, last)), np.uint64(min(r + 3, last))
        s0 = s1 = s2 = s3 = zeros(words, GROUP)
        for j in range(end):
            q = load(query_words, j * np.uint64(GROUP), GROUP)
            s0, s1 = add_products(s0, q, words[r0, j]), add_products(s1, q, words[r1, j])
            s2, s3 = add_products(s2, q, words[r2, j]), add_products(s3, q, words[r3, j])
        # Each row is written to the list, and stays there only if it is counted.
        out[np.uint64(count)] = r0
        count += _may_be_near(s0, words[r0, end], terms, r0, query_terms, room)
        out[np.uint64(count)] = r1
        count += _may_be_near(s1, words[r1, end], terms, r1, query_terms, room) & (r + 1 < stop)
        out[np.uint64(count)] = r2
        count += _may_be_near(s2, words[r2, end], terms, r2, query_terms, room) & (r + 2 < stop)
        out[np.uint64(count)] = r3
        count += _may_be_near(s3, words[r3, end], terms, r3, query_terms, room) & (r + 3 < stop)
    return count


@subkernel
def _may_be_near(
    sums: Array, offset: int, terms: Array, row: np.uint64, query_terms: Array, room: Array
) -> bool:
    """Return whether the least possible ``|x|² - 2|q||x| cos`` is within any query's room."""
    most = dot_products(sums, offset, terms) + load(query_terms, 2 * GROUP, GROUP) + terms[row, 2]
    least = terms[row, 0] - most * load(query_terms, GROUP, GROUP) * terms[row, 1]
    return at_most(least, room) != 0
