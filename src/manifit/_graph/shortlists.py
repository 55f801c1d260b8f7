"""Lists that keep the k least of the keys that are added to them, for the kernels that search.

A *key* has the float32 bits of a squared distance above a row's number, so keys sort as distances
do, and break ties by row. A heap would mispredict a branch at most of its levels. Here keys are
appended until a list is full, and it is then cut back by counting, which vectorises.
"""

from typing import NamedTuple

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.byte_products import count_above
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import count_at_most, load, prefetch, store, zeros

ROW_BITS = 0xFFFFFFFF
RUN = 16  # Keys are counted this many at a time, so a list needs as many spare slots.
_BITS_RUN = 32  # So are the bits of their distances.
_PADDING = (1 << 63) - 1


class Lists(NamedTuple):
    """A list for each query of a group."""

    keys: Array  # a row for each query
    counts: Array
    limits: Array  # the squared distance beyond which a query wants no more
    nearest: Array  # room for one query's k keys in order, and one more
    room: Array  # for sorting one list


def empty_lists(queries: int, k: int, most: int, dtype: np.dtype) -> Lists:
    """Return lists that each hold up to ``most`` keys, of which the ``k`` least are wanted."""
    keys, counts = np.empty((queries, most + RUN), np.int64), np.zeros(queries, np.int64)
    return Lists(keys, counts, np.zeros(queries, dtype), np.empty(k + 1, np.int64), room_for(most))


def room_for(keys: int) -> Array:
    """Return the room that ``write_least`` needs, to sort this many keys."""
    return np.zeros((2, keys + _BITS_RUN), np.int32)


@subkernel
def pack_key(distance: float, row: int) -> np.int64:
    """Return the key of a row at this squared distance."""
    return np.int64(np.float32(distance).view(np.int32)) << 32 | np.int64(row)


@subkernel
def _key_distance(key: int) -> np.float32:
    """Return a key's squared distance."""
    return np.int32(key >> 32).view(np.float32)


@subkernel
def _count(keys: Array, size: int, limit: int) -> int:
    count = 0
    for at in range(0, size, RUN):
        count += count_at_most(load(keys, at, RUN), limit)
    return count


@subkernel
def _cut_back(keys: Array, size: int, k: int) -> tuple[int, int]:
    """Keep the least of ``keys[:size]``: ``k`` of them, or a few more.

    Return how many they are, and the greatest of them.
    """
    for spare in range(RUN):
        keys[np.uint64(size + spare)] = _PADDING
    low, high = _PADDING, 0
    for at in range(np.uint64(size)):
        low, high = min(low, keys[at] - 1), max(high, keys[at])
    # Fewer than k keys are at most ``low``, and ``over`` of them are at most ``high``.
    under, over, turn = 0, size, 0
    while over > k + k // 4:
        share = (k + k / 8 + 0.5 - under) / (over - under + 1) if turn < 3 else 0.5
        limit, turn = low + max(int((high - low) * share), 1), turn + 1
        count = _count(keys, size, limit)
        low, under = (limit, count) if count < k else (low, under)
        high, over = (high, over) if count < k else (limit, count)
    if over == size:
        return size, high
    end, greatest = 0, 0
    for at in range(0, size, 4):
        # Some CPUs hold a read back until they know where each earlier write goes.
        four = keys[at : at + 4]
        for key in (four[0], four[1], four[2], four[3]):
            keys[np.uint64(end)] = key
            end += key <= high
    for at in range(np.uint64(end)):
        greatest = max(greatest, keys[at])
    return end, greatest


@subkernel
def write_least(keys: Array, size: int, room: Array, out: Array) -> None:
    """Write the least of ``keys[:size]`` in ascending order. The end of ``out`` is spare.

    A key's place is the number of lesser keys. Unless two distances tie, their bits decide it.
    """
    k, bits, places, total = len(out) - 1, room[0], room[1], 0
    size = _cut_back(keys, size, k)[0]
    for at in range(np.uint64(size)):
        bits[at] = keys[at] >> 32
    for start in range(0, size, _BITS_RUN):
        run, lesser = load(bits, start, _BITS_RUN), zeros(bits, _BITS_RUN)
        for at in range(np.uint64(size)):
            lesser = count_above(lesser, run, bits[at])
        store(places, start, lesser)
    for at in range(np.uint64(size)):
        total += places[at]
    if total < size * (size - 1) // 2:
        for spare in range(RUN):
            keys[np.uint64(size + spare)] = _PADDING
        for at in range(np.uint64(size)):
            places[at] = _count(keys, size, keys[at] - 1)
    for at in range(np.uint64(size)):
        out[np.uint64(min(places[at], k))] = keys[at]


@subkernel
def tighten(lists: Lists, query: np.uint64) -> None:
    """Cut a query's list back, and lower its limit. The list must have k keys or more."""
    k = len(lists.nearest) - 1
    lists.counts[query], greatest = _cut_back(lists.keys[query], lists.counts[query], k)
    # The margin lets a float64 tie through, though its key was rounded down.
    lists.limits[query] = min(_key_distance(greatest) * (1 + 2e-7), lists.limits[query])


@subkernel
def write_nearest(lists: Lists, query: int, found: tuple[Array, Array], place: int) -> None:
    """Write a query's nearest rows and their squared distances to row ``place`` of ``found``."""
    indices, squared = found[0][place], found[1][place]
    for slot in range(0, len(indices), 16):
        prefetch(indices, slot)
        prefetch(squared, slot)
    write_least(lists.keys[query], lists.counts[query], lists.room, lists.nearest)
    for slot in range(len(indices)):
        indices[slot] = lists.nearest[slot] & ROW_BITS
        squared[slot] = _key_distance(lists.nearest[slot])
