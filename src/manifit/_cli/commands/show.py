"""``manifit show``."""

import json
from pathlib import Path

import typer

from manifit._cli.terminal import print_table, reporting
from manifit._runtime.errors import printable
from manifit._store.model_file import load
from manifit._workflow.description import describe, interface_of


def show_file(model_file: Path, as_json: bool) -> None:
    """Print the description of a saved model or map."""
    with reporting():
        model = load(model_file)
        if as_json:
            typer.echo(json.dumps(interface_of(model)))
            return
        described = describe(model)
        typer.echo(printable("\n  ".join([*described.facts, *described.findings])))
        if described.summary:
            typer.echo(f"\n{described.summary}")
        if described.coefficients:
            typer.echo()
            print_table(described.coefficients)
            typer.echo(printable("\n".join(["", *described.notes])))
