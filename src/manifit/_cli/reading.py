"""The options that say how to read a table, which the commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, *names: str, metavar: str | None = None) -> typer.models.OptionInfo:
    """Declare an option, with its help text first."""
    return typer.Option(*names, help=help, metavar=metavar)


def _reading(
    labels: Annotated[
        Path | None, option("A file of more columns, joined by row.", metavar="FILE")
    ] = None,
    sheet: Annotated[
        str | None, option("The sheet of a workbook to read.", metavar="NAME|N")
    ] = None,
    use: Annotated[
        str | None, option("The matrix of an .h5ad or .npz to read.", metavar="NAME")
    ] = None,
    normalize: Annotated[
        bool | None,
        option(
            "Scale each row's counts to one total, and take their log. By default, map and label "
            "do so for an .h5ad of counts.",
            "--normalize/--no-normalize",
        ),
    ] = None,
    encoding: Annotated[
        str | None, option("The text's encoding, such as cp1250.", metavar="NAME")
    ] = None,
    separator: Annotated[
        str | None, option("The character between cells.", metavar="CHAR|tab")
    ] = None,
    header: Annotated[
        bool | None, option("Whether the first row holds names.", "--header/--no-header")
    ] = None,
    decimal: Annotated[str | None, option("The decimal mark.", metavar=".|,")] = None,
    dates: Annotated[
        str | None,
        option("How to read a date such as 01/02/2024.", metavar="day-first|month-first"),
    ] = None,
    missing: Annotated[
        list[str] | None,
        option("Take this text for a missing value. May be repeated.", metavar="TEXT"),
    ] = None,
    not_missing: Annotated[
        list[str] | None,
        option("Keep this text, such as NA, as a value. May be repeated.", metavar="TEXT"),
    ] = None,
    drop: Annotated[
        list[str] | None,
        option(
            "Leave this column unread, and out of every output. May be repeated.", metavar="COL"
        ),
    ] = None,
) -> None:
    """Declare the options. Only this signature is used."""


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
