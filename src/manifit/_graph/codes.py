"""Eight-bit codes, which rule out most of a cell's rows before their distances are computed.

From the cell's centre, a query q and a row x have ``|q - x|² = |q|² + |x|² - 2|q||x| cos``.
A *code* is the direction of either, rounded to bytes. The product of two codes gives the cosine, to
within the sum of their rounding errors. With that *slack* added, it gives a lower bound of the
distance. Rows are only ruled out by the bound, and are never ranked by it.

The rows' codes are stored in *blocks*, with one row in each lane of a vector.
"""

import math
from typing import NamedTuple

import numpy as np

from manifit._graph.tiles import GROUP, fill_tile
from manifit._runtime import byte_products
from manifit._runtime.arrays import Array
from manifit._runtime.byte_products import (
    add_products,
    dot_products,
    push_byte,
    rounded,
    store_bytes,
)
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import (
    aligned_zeros,
    count_at_most,
    greatest,
    load,
    maximum,
    minimum,
    prefetch,
    sqrt,
    store,
    zeros,
)
from manifit._runtime.threads import parallel_spans

STEP = 64  # the rows that are compared at a time
QUERY_RUN = 32  # A query is encoded this many columns at a time, so it is padded to a multiple.
# The lengths of the codes. A query's bytes are unsigned, so 128 is added to each. With a longer
# code for the rows, a pair of products could then overflow 16 bits.
_QUERY_LENGTH, _ROW_LENGTH, _ZERO = 127, 105, 128
_UNIT = _QUERY_LENGTH * _ROW_LENGTH  # the product of two codes at a cosine of 1
_SHORTEST = 1e-15  # Nothing counts as nearer to a centre than this, so that no square underflows.
_MARGIN = 1e-3  # for the rounding of floats, in the bound and in the distance that it bounds
# Narrower rows cost little to compare. Wider ones have errors so large that few are ruled out.
_FEWEST_COLUMNS, _MOST_COLUMNS = 20, 512
# Rounding errors seldom all agree. However many columns there are, they give the product of two
# codes a standard deviation of about 48. An approximate search allows for two and a half of those.
USUAL_SLACK = 120


class Codes(NamedTuple):
    """The rows' codes. Cell c has the blocks from ``starts[c]`` up to ``starts[c + 1]``."""

    # Each block's words of four bytes. A last word cancels the 128 in each byte of a query.
    words: Array
    terms: Array  # each block's |x|², rounded down, and 2|x| over the product at a cosine of 1
    radii: Array  # each block's greatest |x|
    starts: Array
    slack: int  # the most that a product of codes can fall short by


def suits_codes(X: Array) -> bool:
    """Return whether codes speed up a search of these rows on this CPU."""
    return byte_products.IS_FAST and _FEWEST_COLUMNS <= X.shape[1] <= _MOST_COLUMNS


def bound_error(slack: int) -> float:
    """Return how far a distance can exceed its bound, as a share of ``(|q| + |x|)²``.

    That is if the bound had this much ``slack`` more than it needed.
    """
    return slack / _UNIT / 2 + 2 * _MARGIN


def codes_of(rows: Array, cell_starts: Array, centres: Array) -> Codes:
    """Return the codes of rows that are sorted by cell."""
    columns, blocks = rows.shape[1], -(-np.diff(cell_starts) // GROUP)
    starts = np.append(0, np.cumsum(blocks))
    words = aligned_zeros((starts[-1], (columns + 3) // 4 + 1, GROUP), np.int32)
    terms = aligned_zeros((starts[-1], 2, GROUP), np.float32)
    out = words, terms, np.empty(starts[-1], np.float32), starts
    errors = parallel_spans(_encode_rows, len(centres), 16, rows, cell_starts, centres, out)
    of_row, of_query = max(errors), math.sqrt(columns) / 2
    slack = math.ceil((_ROW_LENGTH + of_row) * (_QUERY_LENGTH + of_query) * (1 + _MARGIN)) - _UNIT
    return Codes(*out, slack)


@kernel(allocates=True)
def _encode_rows(
    start: int,
    stop: int,
    rows: Array,
    cell_starts: Array,
    centres: Array,
    out: tuple[Array, Array, Array, Array],
) -> float:
    """Encode a span of cells, and return the length of the largest rounding error of a code."""
    words, terms, radii, starts = out
    tile, members = np.empty((rows.shape[1], GROUP), rows.dtype), np.empty(GROUP, np.int64)
    lanes, worst = np.empty((3, GROUP), rows.dtype), zeros(rows, GROUP)
    for cell in range(start, stop):
        for block in range(starts[cell], starts[cell + 1]):
            first = cell_starts[cell] + (block - starts[cell]) * GROUP
            size = min(GROUP, cell_starts[cell + 1] - first)
            for lane in range(size):
                members[lane] = first + lane
            fill_tile(rows, members[:size], tile)
            squares = sums = errors = zeros(tile, GROUP)
            for j in range(len(tile)):
                offsets = load(tile, j * GROUP, GROUP) - centres[cell, j]
                squares += offsets * offsets
            lengths, word = maximum(sqrt(squares), _SHORTEST), zeros(words, GROUP)
            scales = _ROW_LENGTH / lengths
            for j in range(4 * (words.shape[1] - 1)):
                whole = zeros(tile, GROUP)
                if j < len(tile):
                    scaled = (load(tile, j * GROUP, GROUP) - centres[cell, j]) * scales
                    whole = rounded(scaled)
                    sums, errors = sums + whole, errors + (scaled - whole) * (scaled - whole)
                word = push_byte(word, whole)
                store(words[block], j // 4 * GROUP, word)
            worst, radii[block] = maximum(worst, errors), greatest(lengths)
            store(lanes, 0, squares * (1 - _MARGIN))
            store(lanes, GROUP, lengths * (2 / _UNIT))
            store(lanes, 2 * GROUP, sums * -_ZERO)
            for lane in range(GROUP):
                # A spare lane gets NaN, which fails every comparison.
                terms[block, 0, lane] = lanes[0, lane] if lane < size else np.nan
                terms[block, 1, lane], words[block, -1, lane] = lanes[1, lane], lanes[2, lane]
    return math.sqrt(greatest(worst))


@subkernel
def encode_query(
    queries: Array, query: np.uint64, centre: Array, squared: float, out: tuple[Array, Array]
) -> None:
    """Write the code of a padded query that is at this ``squared`` distance from the centre.

    ``out`` has the words of every query's code, and their *terms*: |q|², rounded down, and |q|.
    """
    (words, terms), length = out, max(np.sqrt(np.float32(squared)), np.float32(_SHORTEST))
    scale, width = np.float32(_QUERY_LENGTH) / length, np.uint64(len(centre))
    for j in range(np.uint64(0), width, np.uint64(QUERY_RUN)):
        at = query * width + j
        offsets = load(queries, at, QUERY_RUN) - load(centre, j, QUERY_RUN)
        store_bytes(words, at // np.uint64(4), offsets * scale + _ZERO)
    terms[0, query], terms[1, query] = squared * np.float32(1 - _MARGIN), length


@subkernel
def multiply_four(query_words: Array, four: Array, words: Array, slack: int, out: Array) -> None:
    """Write the sums of products of ``four`` queries' codes with the blocks of ``words``.

    ``out`` has a row for each query. The slack is added to every sum.
    """
    q0, q1, q2, q3 = np.uint64(four[0]), np.uint64(four[1]), np.uint64(four[2]), np.uint64(four[3])
    end = words.shape[1] - 1
    for block in range(len(words)):
        offsets = load(words[block], end * GROUP, GROUP)
        # The slack does not fit in a byte, so it is added as 32 (slack // 32) + 1 (slack % 32).
        s0 = s1 = s2 = s3 = add_products(offsets, slack // 32 << 8 | slack % 32, 32 << 8 | 1)
        for j in range(end):
            x = load(words[block], j * GROUP, GROUP)
            s0 = add_products(s0, query_words[q0, j], x)
            s1 = add_products(s1, query_words[q1, j], x)
            s2 = add_products(s2, query_words[q2, j], x)
            s3 = add_products(s3, query_words[q3, j], x)
        store(out, block * GROUP, s0)
        store(out, STEP + block * GROUP, s1)
        store(out, 2 * STEP + block * GROUP, s2)
        store(out, 3 * STEP + block * GROUP, s3)


@subkernel
def bound_four(
    query_terms: Array, four: Array, limits: Array, sums: Array, terms: Array, out: Array
) -> int:
    """Turn the ``sums`` of four queries into the least that ``|x|² - 2|q||x| cos`` can be.

    Return a bit for each query, which says whether any row may be within its limit. This is kept
    apart from the products, since it would hold them up.
    """
    q0, q1, q2, q3 = np.uint64(four[0]), np.uint64(four[1]), np.uint64(four[2]), np.uint64(four[3])
    squares, lengths = query_terms[0], query_terms[1]
    l0, l1, l2, l3 = lengths[q0], lengths[q1], lengths[q2], lengths[q3]
    m0 = m1 = m2 = m3 = zeros(out, GROUP) + np.inf
    for block in range(len(terms)):
        at = block * GROUP
        m0 = minimum(_bound(sums, 0, at, terms, l0, out), m0)
        m1 = minimum(_bound(sums, STEP, at, terms, l1, out), m1)
        m2 = minimum(_bound(sums, 2 * STEP, at, terms, l2, out), m2)
        m3 = minimum(_bound(sums, 3 * STEP, at, terms, l3, out), m3)
    hits = _any_within(m0, limits[q0] - squares[q0]) + 2 * _any_within(m1, limits[q1] - squares[q1])
    hits += 4 * _any_within(m2, limits[q2] - squares[q2])
    return hits + 8 * _any_within(m3, limits[q3] - squares[q3])


@subkernel
def _bound(sums: Array, start: int, at: int, terms: Array, length: float, out: Array) -> Array:
    """Write and return one block's bounds, for the query whose sums begin at ``start``."""
    squares, lengths = load(terms, 2 * at, GROUP), load(terms, 2 * at + GROUP, GROUP)
    bounds = squares - dot_products(load(sums, start + at, GROUP), out) * (lengths * length)
    store(out, start + at, bounds)
    return bounds


@subkernel
def _any_within(bounds: Array, room: float) -> bool:
    return count_at_most(bounds, room) != 0


@subkernel
def greatest_product(sums: Array, terms: Array, length: float) -> float:
    """Return the most that ``2|q||x| cos`` can be for any row, given a query's row of ``sums``."""
    most = zeros(terms, GROUP) - np.inf
    for block in range(len(terms)):
        at = block * GROUP
        lengths = load(terms, 2 * at + GROUP, GROUP)
        most = maximum(most, dot_products(load(sums, at, GROUP), terms) * lengths)
    return greatest(most) * length


@subkernel
def fetch_blocks(words: Array, terms: Array, start: int, stop: int) -> None:
    """Start to bring the codes of a span of blocks into the cache."""
    for at in range(start * words.shape[1] * GROUP, stop * words.shape[1] * GROUP, 16):
        prefetch(words, at)
    for at in range(2 * start * GROUP, 2 * stop * GROUP, 16):
        prefetch(terms, at)
