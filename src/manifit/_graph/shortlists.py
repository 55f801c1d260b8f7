"""Lists that keep the k least of the keys that are added to them, for the kernels of ``scan``.

A *key* has the float32 bits of a squared distance above a row's number, so keys sort as distances
do, and break ties by row. A heap would mispredict a branch at most of its levels. Here keys are
appended until a list is full, and it is then cut back by counting, which vectorises.
"""

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import count_at_most, load

ROW_BITS = 0xFFFFFFFF
RUN = 16  # Keys are counted this many at a time, so a list needs as many spare slots.
_PADDING = (1 << 63) - 1


@subkernel
def pack_key(distance: float, row: int) -> np.int64:
    """Return the key of a row at this squared distance."""
    return np.int64(np.float32(distance).view(np.int32)) << 32 | np.int64(row)


@subkernel
def key_distance(key: int) -> np.float32:
    """Return a key's squared distance."""
    return np.int32(key >> 32).view(np.float32)


@subkernel
def _count(keys: Array, start: int, stop: int, limit: int) -> int:
    count = 0
    for at in range(start, stop, RUN):
        count += count_at_most(load(keys, at, RUN), limit)
    return count


@subkernel
def cut_back(keys: Array, start: int, stop: int, k: int) -> tuple[int, int]:
    """Keep the least of ``keys[start:stop]``: ``k`` of them, or a few more.

    Return where they now stop, and the greatest of them.
    """
    for spare in range(RUN):
        keys[np.uint64(stop + spare)] = _PADDING
    low, high = _PADDING, 0
    for at in range(np.uint64(start), np.uint64(stop)):
        low, high = min(low, keys[at] - 1), max(high, keys[at])
    # Fewer than k keys are at most ``low``, and ``over`` of them are at most ``high``.
    under, over, turn = 0, stop - start, 0
    while over > k + k // 4:
        share = (k + k / 8 + 0.5 - under) / (over - under + 1) if turn < 3 else 0.5
        limit, turn = low + max(int((high - low) * share), 1), turn + 1
        count = _count(keys, start, stop, limit)
        low, under = (limit, count) if count < k else (low, under)
        high, over = (high, over) if count < k else (limit, count)
    end, greatest = start, 0
    for at in range(np.uint64(start), np.uint64(stop)):
        key = keys[np.uint64(end)] = keys[at]
        end += key <= high
        greatest = max(greatest, key if key <= high else 0)
    return end, greatest


@subkernel
def write_least(keys: Array, start: int, stop: int, out: Array) -> None:
    """Write the least of ``keys[start:stop]`` in ascending order. The end of ``out`` is spare."""
    k = len(out) - 1
    stop = cut_back(keys, start, stop, k)[0]
    for spare in range(RUN):
        keys[np.uint64(stop + spare)] = _PADDING
    for at in range(np.uint64(start), np.uint64(stop)):
        out[np.uint64(min(_count(keys, start, stop, keys[at] - 1), k))] = keys[at]
