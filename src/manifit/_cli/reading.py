"""The options that say how to read a table, which four commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, *names: str, metavar: str | None = None) -> typer.models.OptionInfo:
    """With its help first."""
    return typer.Option(*names, help=help, metavar=metavar)


def _reading(
    labels: Annotated[Path | None, option("More columns, joined by row.", metavar="FILE")] = None,
    sheet: Annotated[str | None, option("Of a workbook.", metavar="NAME|N")] = None,
    use: Annotated[str | None, option("A matrix of an .h5ad or .npz.", metavar="NAME")] = None,
    normalize: Annotated[bool, option("Scale each row's counts, and log.", "--normalize")] = False,
    separator: Annotated[str | None, option("Between cells.", metavar="CHAR|tab")] = None,
    header: Annotated[
        bool | None, option("Whether the first row holds names.", "--header/--no-header")
    ] = None,
    decimal: Annotated[str | None, option("The decimal mark.", metavar=".|,")] = None,
    dates: Annotated[str | None, option("For 01/02/2024.", metavar="day-first|month-first")] = None,
    missing: Annotated[
        list[str] | None, option("Stands for a gap. May be repeated.", metavar="TEXT")
    ] = None,
) -> None:
    """Only its signature is used."""


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Offer those options in place of the parameter ``reading``, which gets the ones given."""
    shared, own = inspect.signature(_reading).parameters, inspect.signature(command).parameters

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in shared}
        reading = {
            name: value for name, value in given.items() if value is not shared[name].default
        }
        command(reading=reading, **arguments)

    parameters = [*(p for p in own.values() if p.name != "reading"), *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
