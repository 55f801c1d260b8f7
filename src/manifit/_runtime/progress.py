"""How a job reports to whoever is waiting for it. The command line listens, and Python does not."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Listener:
    """Hears what a job is doing. This one ignores it all."""

    began: float | None = None  # when the wait began, on the working clock, if before the job

    def progress(self, stage: str, done: int = 0, total: int | None = None) -> None:
        """Hear of a stage, the steps done, and the steps in all if they are known."""

    def say(self, message: str) -> None:
        """Hear of a file that was read or written, or of a model that has finished."""

    def notes(self, notes: Iterable[str]) -> None:
        """Hear what a job assumed or decided."""

    def result(self, result: object) -> None:
        """Hear of the job's result, before its slower files are written."""

    def end_progress(self) -> None:
        """Hear that the job is about to write to standard output."""

    def batch(self, rows: str | None) -> None:
        """Hear which later rows of a file are now being read, such as "rows 501 to 1,000"."""


_NOBODY = Listener()
_listener = ContextVar("listener", default=_NOBODY)


def listener() -> Listener:
    """Return whoever is waiting for the present job."""
    return _listener.get()


@contextmanager
def listening(waiting: Listener) -> Iterator[None]:
    """Make the enclosed work report to this listener."""
    token = _listener.set(waiting)
    try:
        yield
    finally:
        _listener.reset(token)
