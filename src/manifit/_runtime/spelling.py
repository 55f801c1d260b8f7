"""How a message names an option: as an argument in Python, or as a flag on the command line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_on_command_line = ContextVar("on_command_line", default=False)


@contextmanager
def command_line_spelling() -> Iterator[None]:
    """Make the messages of the enclosed work name flags."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def by_caller(python: str, command_line: str) -> str:
    """Return whichever words suit the present caller."""
    return command_line if _on_command_line.get() else python


def neighbors_option() -> str:
    """Return the name of the number of neighbours, which the two callers spell differently."""
    return by_caller("n_neighbors", "--neighbors")


def option(name: str, value: str | bool | None = None) -> str:
    """Return ``name="value"`` or ``--name value``, for an option that both callers have."""
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return by_caller(f"{name}=", flag)
    if isinstance(value, bool):
        return by_caller(f"{name}={value}", flag if value else f"--no-{flag[2:]}")
    quoted = json.dumps(value, ensure_ascii=False)
    is_word = value[:1].isalnum() and value.replace("-", "").replace("_", "").isalnum()
    return by_caller(f"{name}={quoted}", f"{flag} {value if is_word else quoted}")
