"""From a command's flags to the one public call that does its work."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import typer

import manifit
from manifit._runtime.clock import working_time

Command = Callable[..., None]


def calls(name: str) -> Callable[[Command], Command]:
    """Make a command pass its flags to the public function ``name``, as arguments of their names.

    The command's own function only declares them. ``--json`` alone is about what is printed.
    """

    def declare(command: Command) -> Command:
        parameters = inspect.signature(command).parameters
        required = [own for own in parameters if parameters[own].default is inspect.Parameter.empty]

        @wraps(command)
        def run(*, reading: dict[str, Any] | None = None, json: bool = False, **flags: Any) -> None:
            began = working_time()  # The imports count against a budget too.
            from manifit._cli.terminal import reporting  # --help need not wait for this import.

            positional = [flags.pop(own) for own in required if own != "reading"]
            given = {own: _parsed(own, value) for own, value in flags.items() if value is not None}
            given = _with_directions(given)
            job = getattr(manifit, name)
            with reporting(json, began):
                result = job(*positional, **given, **(reading or {}))
            if getattr(result, "flagged", False):  # A scheduled job watches for this.
                raise typer.Exit(1)

        return run

    return declare


def _with_directions(given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments with ``--rises`` and ``--falls`` joined into ``monotonic``."""
    rises, falls = given.pop("rises", ()), given.pop("falls", ())
    if both := [name for name in rises if name in falls]:
        raise typer.BadParameter(f'"{both[0]}" is in --falls too', param_hint="--rises")
    directions = dict.fromkeys(rises, 1) | dict.fromkeys(falls, -1)
    return given | {"monotonic": directions} if directions else given


def _parsed(name: str, value: Any) -> Any:
    """Return a flag's value in the form that Python takes."""
    if name == "types":
        if odd := [item for item in value if "=" not in item]:
            raise typer.BadParameter(f'"{odd[0]}" is not COL=KIND', param_hint="--type")
        return {column: kind for column, _, kind in (item.rpartition("=") for item in value)}
    if name == "y":  # A second --target would otherwise replace the first, with no word.
        return value[0] if len(value) == 1 else value
    if name == "costs":
        costs = {}
        for item in value:
            label, _, number = item.rpartition("=")
            try:
                costs[label] = float(number if label else "")
            except ValueError:
                raise typer.BadParameter(
                    f'"{item}" is not CLASS=COST', param_hint="--cost"
                ) from None
        return costs
    if name == "threshold":
        label, _, number = value.rpartition("=")
        try:
            return {label: float(number)} if label else float(number)
        except ValueError:
            fault = f'"{value}" is not P or CLASS=P'
            raise typer.BadParameter(fault, param_hint="--threshold") from None
    return value
