"""Everything that manifit asks of Dask. Dask is imported only once the caller has used it."""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import reduce
from typing import Any

from manifit._runtime.errors import InputError
from manifit._runtime.forks import in_forked_children
from manifit._runtime.memory import memory_limit, require_memory
from manifit._runtime.threads import serial_blas, use_threads

_FAN_IN = 8  # The number of results that one task combines.
_CONNECT_SECONDS = 5
# The names of the tasks with which Dask moves a frame's rows between partitions.
_SHUFFLE = re.compile("(disk|task|simple|p2p)shuffle|hashjoin|broadcastjoin")
_PERSIST = "persist() the frame first, and then take X, y and the rest from the result"
_config_lock = threading.Lock()  # Dask's configuration belongs to the whole process.


def _replace_config_lock() -> None:
    # A fork must not wait for this lock, since its holder may be waiting for Dask's tasks. At worst
    # the child is left with Dask's repeatable shuffle as its default.
    global _config_lock
    _config_lock = threading.Lock()


in_forked_children(_replace_config_lock)


def is_dask(X: object) -> bool:
    """Return whether ``X`` is a Dask array, frame or series."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def is_dask_array(X: object) -> bool:
    """Return whether ``X`` is a Dask array, and not a frame or a series."""
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def _shuffles(blocks: Sequence[Any]) -> frozenset[str]:
    """Return the names of the shuffles that computing the blocks of a collection would run."""
    from dask.core import istask

    tasks = dict(blocks[0].dask).items()
    names = {key[0] for key, task in tasks if isinstance(key, tuple) and istask(task)}
    return frozenset(filter(_SHUFFLE.search, names))


def delayed_blocks(X: Any) -> list[Any]:
    """Return a handle on each block of rows of a Dask collection, with all of its columns.

    The rows' order is repeatable, and does not depend on which of a frame's columns were chosen.
    Dask's optimiser gives neither. It cuts the partitions by the columns that are read, and with no
    client it shuffles through the disk, in whatever order its threads finish.
    """
    import dask

    if is_dask_array(X):
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if X.npartitions > X.numblocks[0] else X
        blocks = [*X.to_delayed(optimize_graph=False).ravel()]
    else:
        method = {} if current_client() else {"dataframe.shuffle.method": "tasks"}
        with _config_lock, dask.config.set(method):
            blocks = X.to_delayed(optimize_graph=False)
            if not _shuffles(blocks):  # It is then safe to read only the chosen columns.
                blocks = X.simplify().to_delayed(optimize_graph=False)
    if any("diskshuffle" in name for name in _shuffles(blocks)):
        raise InputError(
            "these rows come from a shuffle on disk, which orders them anew each time that they "
            f"are computed; {_PERSIST}"
        )
    return blocks


def require_one_order(collections: Iterable[Sequence[Any] | None]) -> None:
    """Refuse to pair rows by position, unless the same shuffles put them all in order.

    Each collection is given by its blocks, or by None if it is in memory.
    """
    if len({_shuffles(blocks) if blocks else frozenset() for blocks in collections}) > 1:
        raise InputError(
            "X, y and any other values for each row did not all come from one merge, sort or "
            f"shuffle of a Dask frame, so their rows may be in different orders; {_PERSIST}"
        )


def collected(X: Any) -> Any:
    """Compute a Dask collection, for work that needs all of it here. Return anything else as is."""
    return collected_together(X)[0]


def collected_together(*values: Any) -> list[Any]:
    """Return the values, with the Dask collections among them taken from one computation.

    Use it for whatever is paired by position, such as X, y and the weights.
    """
    found = [X.compute() if is_dask(X) and not _has_rows(X) else X for X in values]
    if not (lazy := {at: X for at, X in enumerate(found) if is_dask(X)}):
        return found
    import dask

    remedy = "take a sample, or use a linear model or PCA, which work a block at a time"
    require_memory(sum(X.nbytes for X in lazy.values() if is_dask_array(X)), "the array", remedy)
    blocks = {at: delayed_blocks(X) for at, X in lazy.items()}
    for at, computed in dask.compute(blocks)[0].items():
        found[at] = joined_blocks(lazy[at], computed)
    for count in {_row_count(found[at]) for at in lazy}:  # Others, such as classes, are not paired.
        require_one_order(blocks.get(at) for at, X in enumerate(found) if _row_count(X) == count)
    return found


def _has_rows(collection: Any) -> bool:
    """Return whether it is an array, frame or series, and not a scalar or a delayed value."""
    return hasattr(type(collection), "ndim") and collection.ndim > 0


def joined_blocks(collection: Any, blocks: list[Any]) -> Any:
    """Return the computed blocks of a collection as one array, frame or series."""
    join, args = collection.__dask_postcompute__()
    for _ in range(1, collection.ndim if is_dask_array(collection) else 0):
        blocks = [[block] for block in blocks]  # An array has a level of lists for each axis.
    return join(blocks, *args)


def _row_count(value: Any) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


def current_client() -> Any:
    """Return the Dask client that this program has opened, or None."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            client = distributed.get_client()
        except ValueError:
            return None
        return client if client.status == "running" else None
    return None  # This is a worker. A task that waited for other tasks could block the cluster.


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Open a client on the scheduler at ``address`` for the enclosed work, unless it is None."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('a scheduler needs Dask: pip install "manifit[dask]"') from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`, and pass "
            "the address that it prints, such as tcp://HOST:8786"
        ) from error
    with client:
        yield


def require_workers(client: Any) -> None:
    """Raise an error if the cluster has no worker, since work sent to it would wait for ever."""
    try:
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except TimeoutError as error:
        raise InputError(no_workers_message(client)) from error


def no_workers_message(client: Any) -> str:
    """Return the words that say that the cluster has no worker, and give the remedy."""
    address = client.scheduler.address
    return f"the scheduler at {address} has no workers; start one with `dask worker {address}`"


def on_one_thread(function: Callable[..., Any], *args: Any) -> Any:
    """Return ``function(*args)``, run on one thread, since Dask already gives each core a task."""
    with use_threads(1), serial_blas():
        return function(*args)


class Sealed:
    """A wrapper that Dask passes on as it is. Dask would search a bare tuple or list for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run_task(function: Sealed, *args: Any) -> Any:
    opened = (arg.value if isinstance(arg, Sealed) else arg for arg in args)
    return on_one_thread(function.value, *opened)


def _combine_all(combine: Callable[[Any, Any], Any], first: Any, *rest: Any) -> Any:
    # ``combine`` may work in place, and Dask may run a task twice, so the input is copied.
    return reduce(combine, rest, deepcopy(first))


class DaskRunner:
    """Runs work on Dask's current scheduler.

    A *handle* stands for a value that may not have been computed yet, or may be on another machine.
    Here it is one of Dask's delayed objects.
    """

    def __init__(self) -> None:
        import dask

        self._dask = dask
        self._delayed = dask.delayed(_run_task, name="manifit", pure=False)

    def share(self, value: Any) -> Any:
        """Return a handle on a value that many tasks need, so that each worker is sent it once."""
        return self._dask.delayed(Sealed(value), traverse=False)

    def defer(self, function: Any, *args: Any) -> Any:
        """Return a handle on ``function(*args)``. The function and its arguments may be handles."""
        return self._delayed(*(a if is_dask(a) else Sealed(a) for a in (function, *args)))

    def keep(self, handles: Sequence[Any], size: float) -> Sequence[Any]:
        """Return handles whose values are computed only once, if ``size`` bytes are known to fit.

        On a cluster they are always kept: it spills to disk what does not fit, and recomputes what
        a lost worker held.
        """
        fits = current_client() is not None or size < memory_limit() / 3
        return self._dask.persist(*handles) if fits else handles

    def run(self, handles: Sequence[Any]) -> Sequence[Any]:
        """Compute and return the handles' values."""
        return self._dask.compute(*handles)

    def fold(self, handles: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
        """Return the values combined in order, by a tree that depends only on their number."""
        while len(handles) > 1:
            groups = (handles[at : at + _FAN_IN] for at in range(0, len(handles), _FAN_IN))
            handles = [self.defer(_combine_all, combine, *group) for group in groups]
        return self.run(handles)[0]
