"""One thread pool for the kernels, and one guard on BLAS's own threads.

Numba's ``parallel=True`` aborts when two threads call it at once, or after a fork. So kernels
release the GIL and run on this pool instead. Callers divide their work by the problem's size, never
by the number of threads, and partial results are combined in order. The same input therefore gives
the same bits on any number of threads.
"""

import math
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

from manifit._runtime.blas import blas_limits, usable_cores
from manifit._runtime.clock import working_time
from manifit._runtime.errors import InputError
from manifit._runtime.forks import in_forked_children

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class _Deadline:
    """When work must stop, on the working clock. Moving it stops every thread that shares it."""

    at: float = math.inf


_NEVER = _Deadline()
_requested_threads: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_deadline: ContextVar[_Deadline] = ContextVar("deadline", default=_NEVER)
# With fewer multiplications between returns to Python, threads lose more time in passing the GIL
# than they gain.
_MIN_STEP_WORK = 1e7


def _new_pool() -> ThreadPoolExecutor:
    # Its threads start only when they are needed, and ``n_jobs`` may be more than the cores.
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 8), thread_name_prefix="manifit")


def _replace_pool() -> None:
    """Give a forked child a pool of its own, since it has none of its parent's threads."""
    global _pool
    _pool = _new_pool()


_pool = _new_pool()
in_forked_children(_replace_pool)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS and LAPACK to one thread meanwhile, which also makes their bits repeatable."""
    limits = blas_limits()
    limits.hold()
    try:
        yield
    finally:
        limits.release()


def blas_for(side: int) -> AbstractContextManager[None]:
    """Return the context in which to factorise a matrix with ``side`` rows and columns.

    For a small matrix it holds BLAS to one thread. More would gain little there, and would then
    spin on cores that the pool needs next.
    """
    return serial_blas() if side <= 1500 else nullcontext()


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Run the enclosed work on ``n_jobs`` threads.

    -1 means every core that this process may use, -2 all but one, and so on. None keeps any
    enclosing choice, and otherwise means as many threads as BLAS may use.
    """
    if n_jobs is None:
        yield
        return
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    token = _requested_threads.set(n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs))
    try:
        yield
    finally:
        _requested_threads.reset(token)


class OutOfTimeError(Exception):
    """Work has run past its ``time_limit``."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """After ``seconds``, make the next piece of parallel work raise ``OutOfTimeError``."""
    token = _deadline.set(_Deadline(working_time() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def time_left() -> float:
    """Return the seconds until the enclosing ``time_limit``, or infinity if there is none."""
    return _deadline.get().at - working_time()


def thread_count() -> int:
    """Return the number of threads that ``parallel_map`` would use here."""
    return _requested_threads.get() or blas_limits().allowed_threads()


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(total)`` into ``(start, stop)`` pairs of ``size`` items."""
    return [(start, min(start + size, total)) for start in range(0, total, size)]


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], *, step_work: float = math.inf
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed by the pool and the calling thread.

    ``step_work`` is the number of multiplications that an item does between its returns to Python.
    If that is small, the calling thread does all the work.
    """
    deadline = _deadline.get()
    if working_time() > deadline.at:
        raise OutOfTimeError
    if len(items) <= 1 or step_work < _MIN_STEP_WORK:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    queue = list(reversed(range(len(items))))
    shared_deadline = _Deadline(deadline.at)

    def work() -> None:
        threads_token = _requested_threads.set(1)  # A nested call stays on its item's thread.
        deadline_token = _deadline.set(shared_deadline)
        try:
            while True:
                try:
                    index = queue.pop()
                except IndexError:
                    return
                results[index] = function(items[index])
        finally:
            queue.clear()  # After an error or Ctrl-C, no other item starts.
            _requested_threads.reset(threads_token)
            _deadline.reset(deadline_token)

    def help_from_pool() -> None:
        blas_limits().limit_pool_thread()
        work()

    with serial_blas():
        threads = min(thread_count(), len(items))
        helpers = [_pool.submit(copy_context().run, help_from_pool) for _ in range(threads - 1)]
        try:
            work()
            _finish(helpers)
        except BaseException:
            # A long item on another thread stops at its next piece of parallel work.
            shared_deadline.at = 0
            _finish(helpers)
            raise
        for helper in helpers:
            if not helper.cancelled():
                helper.result()
    return results


def _finish(helpers: Sequence[Future[None]]) -> None:
    """Cancel the helpers that have not started, and wait for the others."""
    running = {helper for helper in helpers if not helper.cancel()}
    while running:
        # On Windows, Ctrl-C cannot interrupt a wait, and is only noticed between two of them.
        running = wait(running, timeout=0.1).not_done


def parallel_spans(
    kernel: Callable[..., Result], total: int, size: int, *args: Any
) -> list[Result]:
    """Return the list of ``kernel(start, stop, *args)`` for each span of ``size`` items."""
    return parallel_map(lambda span: kernel(*span, *args), spans(total, size))


def parallel_reduce(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    combine: Callable[[Result, Result], Result] = operator.add,
    *,
    step_work: float = math.inf,
) -> Result:
    """Compute ``function(item)`` in parallel, and combine the results in the items' order.

    A result is combined as soon as all the earlier ones have been, so few are in memory at once.
    """
    if len(items) == 1:
        return parallel_map(function, items)[0]
    lock = threading.Lock()
    waiting: dict[int, Result] = {}
    total: Any = None
    n_combined = 0

    def compute_and_combine(index: int) -> None:
        nonlocal total, n_combined
        result = function(items[index])
        with lock:
            waiting[index] = result
            while n_combined in waiting:
                result = waiting.pop(n_combined)
                total = combine(total, result) if n_combined else result
                n_combined += 1

    parallel_map(compute_and_combine, range(len(items)), step_work=step_work)
    return total
