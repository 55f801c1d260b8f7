"""Keep state on a Dask cluster's workers, and pass messages among them, through Dask's actors.

The workers form a *team*, in the shape of a tree. The client calls only the first, the *lead*, and
a member calls only its own children, which it reaches with no scheduler between.

Dask answers no call to an actor that has been lost, so every wait here looks up now and then.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from manifit._rows.cluster import DaskRunner, Sealed, no_workers_message
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads

_CHILDREN = 4  # A member receives and adds up the answers of so many others.
_UNEVEN = 1.05  # A worker keeps up to about this many times its share of the rows.
_LOOK_SECONDS, _STOP_SECONDS = 0.25, 2
_STOPPED = "the fit was stopped"
_SECONDS_WITHOUT_WORKERS = 30  # A worker that was killed is usually started again within these.


class WorkerLostError(InputError):
    """A worker went away with a part of a fit."""

    @classmethod
    def of(cls, worker: str) -> "WorkerLostError":
        """Return the error that names the worker and the remedy."""
        return cls(
            f"{worker} was lost during the fit, along with its rows; fit again, and if it ran out "
            "of memory, add workers or give each more"
        )


class Member:
    """The actor on one worker. Its ``state`` is whatever the fit keeps there."""

    def __init__(self, make: Sealed, *parts: Any) -> None:
        from distributed import get_worker

        self._worker, self._is_stopped = get_worker(), False
        self._children: list[Any] = []
        self.state = make.value(parts)

    def adopt(self, children: Sealed) -> None:
        """Take the actors that this one calls."""
        self._children = children.value

    async def stop(self) -> None:
        """End any call at its next message. As a coroutine, this does not queue behind it."""
        self._is_stopped = True

    def run(self, call: Sealed) -> Sealed:
        """Return ``function(self, *args)``, computed on all of the worker's threads."""
        function, args = call.value
        with use_threads(self._worker.state.nthreads):
            return Sealed(function(self, *args))

    def everywhere(
        self, function: Callable[..., Any], combine: Callable[[Any, Any], Any], *args: Any
    ) -> Any:
        """Return ``function(state, *args)`` of this member and all below it, combined in order."""
        if self._is_stopped:
            raise InputError(_STOPPED)
        call = Sealed((Member.everywhere, (function, combine, *args)))
        answers = [child.run(call) for child in self._children]
        total = function(self.state, *args)
        for answer in answers:
            total = combine(total, _awaited(answer, self._require_wanted).value)
        return total

    def _require_wanted(self) -> None:
        """Stop waiting once the client has let go of the team, as it does after any failure."""
        if not any(actor is self for actor in [*self._worker.state.actors.values()]):
            raise InputError(_STOPPED)


def _awaited(answer: Any, look_up: Callable[[], None]) -> Any:
    while True:
        try:
            return answer.result(timeout=_LOOK_SECONDS)
        except TimeoutError:
            if answer.done():  # The answer has just come, or it is itself that error.
                return answer.result()
            look_up()


class Team:
    """The client's handle on the members."""

    def __init__(self, client: Any, futures: dict[str, Any]) -> None:
        from distributed import wait

        self._client, self._futures = client, futures
        while not all(future.done() for future in futures.values()):
            with suppress(TimeoutError, CancelledError):
                wait([*futures.values()], timeout=_LOOK_SECONDS)
            self._require_all()
        self._members = [_awaited(future, self._require_all) for future in futures.values()]
        answers = [
            member.adopt(Sealed(self._members[at * _CHILDREN + 1 :][:_CHILDREN]))
            for at, member in enumerate(self._members)
        ]
        for answer in answers:
            self._result(answer)

    def lead(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return ``function(member, *args)`` of the lead."""
        try:
            answer = self._members[0].run(Sealed((function, args)))
        except RuntimeError as error:  # Dask already knows that it is lost.
            raise WorkerLostError.of(f"the Dask worker at {next(iter(self._futures))}") from error
        try:
            return self._result(answer).value
        except (KeyboardInterrupt, SystemExit):
            # Otherwise the lead would call members that are gone, and Dask would log each failure.
            with suppress(Exception):
                self._members[0].stop().result(timeout=_STOP_SECONDS)
                answer.result(timeout=_STOP_SECONDS)
            raise

    def _result(self, answer: Any) -> Any:
        try:
            return _awaited(answer, self._require_all)
        except (OSError, RuntimeError) as error:  # Dask raises both for an actor that is gone.
            time.sleep(_LOOK_SECONDS)  # The scheduler may be the last to hear of it.
            self._require_all()
            if not isinstance(error, OSError):
                raise
            raise WorkerLostError.of("the connection to a Dask worker") from error

    def _require_all(self) -> None:
        present = _workers(self._client)
        for address, future in self._futures.items():
            if address not in present or future.status in ("lost", "cancelled"):
                raise WorkerLostError.of(f"the Dask worker at {address}")


def _workers(client: Any) -> dict[str, int]:
    """Return each worker's number of threads, by its address."""
    try:
        if client.status == "running":
            return client.nthreads()
    except OSError:
        pass
    raise WorkerLostError("the Dask scheduler was lost during the fit; connect and fit again")


class ClusterRunner(DaskRunner):
    """Runs one fit on a cluster. It never waits for ever, and ``close`` leaves nothing there."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        self._own: list[Any] = []
        self._kept: list[Any] = []
        self._members: list[Any] = []

    def keep(self, handles: Sequence[Any], size: float) -> Sequence[Any]:
        """Return handles whose values stay on the workers until a team is formed."""
        from dask.base import unpack_collections
        from distributed import futures_of

        found, repack = unpack_collections(*handles)
        kept = self._client.persist(found) if found else []
        self._kept += futures_of(kept)
        return repack(kept)

    def run(self, handles: Sequence[Any]) -> Sequence[Any]:
        """Compute and return the handles' values."""
        futures = self._computed(handles)
        values = self._client.gather(futures)
        _release(futures)
        return values

    def _computed(self, handles: Sequence[Any]) -> list[Any]:
        """Return the futures of the handles, once all are computed. Raise the error of any."""
        from distributed import wait

        futures, alone_since = self._client.compute([*handles]), math.inf
        self._own += futures
        while True:
            for future in futures:
                if future.status == "error":
                    future.result()
                if future.status == "cancelled":
                    raise WorkerLostError.of("a Dask worker")
            if all(future.status == "finished" for future in futures):
                return futures
            with suppress(TimeoutError, CancelledError):
                wait(futures, timeout=_LOOK_SECONDS)
            now = time.monotonic()
            alone_since = math.inf if _workers(self._client) else min(alone_since, now)
            if now - alone_since > _SECONDS_WITHOUT_WORKERS:
                raise WorkerLostError(no_workers_message(self._client))

    def team(
        self, make: Callable[[Sequence[Any]], Any], handles: Sequence[Any], sizes: Sequence[int]
    ) -> Team:
        """Compute the handles, and give each worker the state ``make(values)`` of its share."""
        futures = self._computed(handles)
        found = self._client.who_has(futures)
        holders = [min(found.get(future.key) or [""]) for future in futures]
        if not (threads := _workers(self._client)):
            raise WorkerLostError.of("a Dask worker")
        by_worker: dict[str, list[Any]] = {}
        for future, address in zip(futures, evened(holders, sizes, threads), strict=True):
            by_worker.setdefault(address, []).append(future)
        _release(self._kept)
        # A worker has one thread for all its actors. Since members only ever wait for those with
        # later addresses, two fits at once cannot each wait for the other.
        members = {
            address: self._client.submit(
                Member, Sealed(make), *own, actor=True, workers=[address], pure=False
            )
            for address, own in sorted(by_worker.items())
        }
        self._members += members.values()
        team = Team(self._client, members)
        _release(futures)
        return team

    def close(self) -> None:
        """Drop all that the fit has put on the workers, even if an error still refers to it."""
        if self._client.status == "running":
            # An actor's handle holds on to it, so releasing would not do. Nothing else may be
            # cancelled: the caller may want it too, and Dask cannot cancel what has been released.
            self._client.cancel(self._members)
            _release([*self._own, *self._kept])


def evened(holders: Sequence[str], sizes: Sequence[int], threads: dict[str, int]) -> list[str]:
    """Return a worker for each value. That is its holder, unless the rest would wait for it."""
    loads, places = dict.fromkeys(sorted(threads), 0), [*holders]
    fair, spare = _UNEVEN * sum(sizes) / sum(threads.values()), []
    for at, (holder, size) in enumerate(zip(holders, sizes, strict=True)):
        if holder in loads and loads[holder] + size / 2 <= fair * threads[holder]:
            loads[holder] += size
        else:
            spare.append(at)
    for at in spare:
        places[at] = min(loads, key=lambda worker: (loads[worker] + sizes[at]) / threads[worker])
        loads[places[at]] += sizes[at]
    return places


def _release(futures: Sequence[Any]) -> None:
    for future in futures:
        future.release()
