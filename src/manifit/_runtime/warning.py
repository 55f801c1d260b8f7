"""Warnings, and ways to silence or record them that hold only for the present caller.

Python's ``catch_warnings`` changes the whole process's filters, so two threads that use it can
leave each other's warnings silenced for good. These handlers live in a context variable instead.
"""

import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

# Takes a warning's message and category, and returns whether it should go no further.
Handler = Callable[[str, type[Warning]], bool]
_handlers: ContextVar[tuple[Handler, ...]] = ContextVar("warning_handlers", default=())
_subject = ContextVar("subject_of_warnings", default="")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line outside manifit, which is the one that the user can change."""
    if subject := _subject.get():
        message = f"{subject}: {message}"
    if any(handler(message, category) for handler in _handlers.get()):
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("manifit.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def intercepting(handler: Handler) -> Iterator[None]:
    """Show manifit's warnings to ``handler`` first, while the enclosed work runs."""
    token = _handlers.set((handler, *_handlers.get()))
    try:
        yield
    finally:
        _handlers.reset(token)


@contextmanager
def about(model: str) -> Iterator[None]:
    """Start each warning of the enclosed work with the name of the model that it concerns."""
    token = _subject.set(model)
    try:
        yield
    finally:
        _subject.reset(token)


def silenced(pattern: str = "", category: type[Warning] = Warning) -> AbstractContextManager[None]:
    """Drop manifit's warnings of a category whose messages start like ``pattern``."""
    pattern = rf"([\w-]+: )?({pattern})"  # The first part is from ``about``.
    return intercepting(
        lambda message, kind: issubclass(kind, category) and bool(re.match(pattern, message))
    )


@contextmanager
def recording(passed_on: bool) -> Iterator[dict[str, type[Warning]]]:
    """Collect the category of each message. If they are ``passed_on``, each is so only once."""
    recorded: dict[str, type[Warning]] = {}

    def record(message: str, category: type[Warning]) -> bool:
        repeated = message in recorded
        recorded[message] = category
        return repeated or not passed_on

    with intercepting(record):
        yield recorded
