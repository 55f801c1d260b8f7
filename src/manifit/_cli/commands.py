"""What each command reads, calls, prints and writes."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import typer

from manifit._cli.terminal import Terminal, print_table, reporting
from manifit._core.errors import InputError, counted, printable
from manifit._core.files import check_outputs
from manifit._io.model_file import load, save
from manifit._io.readers import read_table
from manifit._io.table import Table, label_names
from manifit._io.writers import check_table_output, with_results, write_csv, write_table
from manifit._report.fit_page import fit_page
from manifit._report.map_page import map_page
from manifit._workflow.comparison import Comparison, compare_models
from manifit._workflow.description import describe
from manifit._workflow.labelling import label_table
from manifit._workflow.mapping import TableMap, coordinates, map_table, quality_rows
from manifit._workflow.prediction import apply_model, reading_for
from manifit._workflow.samples import digits_table

_DEMO_MODELS = ("logistic", "svm")  # Each family adds its compile time to a user's first run.


class Source(NamedTuple):
    """The arguments that say what to read."""

    file: Path
    reading: dict[str, Any]

    def read(self, terminal: Terminal, *files: Path | None, rows: Path | None = None) -> Table:
        """Read the table, if those ``files`` can be written, and its ``rows`` to one more."""
        check_outputs([*files, rows], inputs=(self.file, self.reading.get("labels")))
        check_table_output(rows)
        table = read_table(self.file, **self.reading)
        check_table_output(rows, table)
        terminal.say(f"{table.source}: {counted(len(table), 'row')}")
        return table


def demo(folder: Path) -> None:
    """``manifit demo``."""
    with reporting() as terminal:
        table = digits_table()
        _map(terminal, table, "digit", [], folder / "map.html")
        _print_scores(_fit(terminal, table, "digit", folder / "report.html", models=_DEMO_MODELS))


def map_file(
    source: Source,
    *,
    color: str | None,
    ignore: list[str],
    page: Path,
    coords: Path | None,
    model_file: Path | None,
    **settings: Any,
) -> None:
    """``manifit map``."""
    with reporting() as terminal:
        table = source.read(terminal, page, model_file, rows=coords)
        color = table.column(color).name if color else next(iter(label_names(table)), None)
        ignore = [table.column(name).name for name in ignore]
        mapped = _map(terminal, table, color, ignore, page, **settings)
        if coords:
            _write_table(terminal, with_results(table, coordinates(mapped.points), coords), coords)
        _save(terminal, mapped.model, model_file)


def _map(
    terminal: Terminal,
    table: Table,
    color: str | None,
    ignore: list[str],
    page: Path,
    **settings: Any,
) -> TableMap:
    aside = [*dict.fromkeys([*([color] if color else []), *ignore, *label_names(table)])]
    mapped = map_table(table, ignore=aside, progress=terminal.progress, **settings)
    terminal.notes(mapped.notes)
    scores = quality_rows(mapped.quality)
    map_page(
        mapped.points,
        page,
        data=mapped.annotations,
        color=color,
        title=f"{mapped.method} of {table.source}",
        notes=[*terminal.warnings, *(f"{n} {v:.3f}: {m}" for n, v, m in scores), *mapped.notes],
    )
    terminal.say(f"wrote {page}")
    for name, value, meaning in scores:
        typer.echo(f"{name:<17}{value:6.3f}  {meaning}")
    return mapped


def fit_file(
    source: Source,
    *,
    target: str | None,
    page: Path,
    model_file: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """``manifit fit``."""
    with reporting() as terminal:
        table = source.read(terminal, page, model_file)
        comparison = _fit(terminal, table, _target(table, target), page, **settings)
        _save(terminal, comparison.model, model_file)
        if as_json:
            typer.echo(json.dumps(comparison.as_json()))
        else:
            _print_scores(comparison)


def _target(table: Table, named: str | None) -> str:
    if named is None and len(label_names(table)) != 1:
        raise InputError("name the column to predict with --target, or give it with --labels")
    return named or label_names(table)[0]


def _fit(terminal: Terminal, table: Table, target: str, page: Path, **settings: Any) -> Comparison:
    comparison = compare_models(table, target, progress=terminal.progress, **settings)
    terminal.notes(comparison.notes)
    fit_page(comparison, page, terminal.warnings)
    terminal.say(f"wrote {page}")
    return comparison


def _print_scores(comparison: Comparison) -> None:
    rows = [
        [trial.name, f"{trial.score:.4f}", f"{trial.std:.4f}", f"{trial.seconds:.2f}"]
        for trial in (*comparison.trials, comparison.baseline)
    ]
    print_table([["model", comparison.metric, "std", "seconds"], *rows])


def label_file(source: Source, target: str | None, output: Path | None, **settings: Any) -> None:
    """``manifit label``."""
    with reporting() as terminal:
        table = source.read(terminal, rows=output)
        found = label_table(table, _target(table, target), progress=terminal.progress, **settings)
        terminal.notes(found.notes)
        _write_table(terminal, with_results(table, found.results, output, found.copies), output)


def predict_file(model_file: Path, source: Source, output: Path | None) -> None:
    """``manifit predict``."""
    with reporting() as terminal:
        check_outputs([output], inputs=[model_file])
        model = load(model_file)
        table = source._replace(reading=reading_for(model) | source.reading).read(
            terminal, rows=output
        )
        terminal.notes(table.notes)
        _write_table(terminal, with_results(table, apply_model(model, table), output), output)


def show_file(model_file: Path) -> None:
    """``manifit show``."""
    with reporting():
        (title, *facts), findings, summary, coefficients, notes = describe(load(model_file))
        typer.echo(printable("\n  ".join([title, *facts, *findings])))
        if summary:
            typer.echo(f"\n{summary}")
        if coefficients:
            typer.echo()
            print_table(coefficients)
            typer.echo(printable("\n".join(["", *notes])))


def _write_table(terminal: Terminal, frame: pl.DataFrame, path: Path | None) -> None:
    if path is None:
        write_csv(frame, sys.stdout.buffer)
        return
    write_table(frame, path)
    terminal.say(f"wrote {path}")


def _save(terminal: Terminal, model: Any, path: Path | None) -> None:
    if path:
        save(model, path)
        terminal.say(f"wrote {path}")
