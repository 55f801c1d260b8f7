"""``manifit fit``."""

import json
from pathlib import Path

import typer

from manifit._cli.files import Source, check_page, save_model
from manifit._cli.terminal import Terminal, reporting
from manifit._rows.cluster import connected
from manifit._runtime.errors import InputError, printable
from manifit._runtime.files import check_outputs
from manifit._table.table import reading_of
from manifit._workflow.compare.comparison import CompareSettings, compare_models
from manifit._workflow.compare.result import Comparison, json_of, report_of
from manifit._workflow.compare.snippet import ReadCall


def fit_file(
    source: Source,
    target: str | None,
    settings: CompareSettings,
    *,
    test: Path | None,
    test_labels: Path | None,
    page: Path,
    model_file: Path | None,
    as_json: bool,
    scheduler: str | None,
) -> None:
    """Compare models on a file, print their scores, and write the report."""
    with reporting() as terminal, connected(scheduler):
        check_page(page)
        check_outputs([page, model_file], inputs=[test, test_labels])
        if test_labels and not test:
            raise InputError("--test-labels belong to the rows of --test; name that file too")
        table, held_out = source.read(terminal, page, model_file), None
        if test:
            arguments = source.arguments | {"labels": test_labels, "sheet": None}
            held_out = Source(test, arguments, reading_of(table)).read(terminal)
            terminal.notes(held_out.notes)
            if not held_out.frame.width:
                raise InputError(f"{held_out.source} is a bare matrix; give its --test-labels")
        read_by = ReadCall(str(source.file), source.arguments)
        comparison = compare_models(
            table, target, settings, held_out, read_by=read_by, progress=terminal.progress
        )
        terminal.notes(comparison.notes)
        save_model(terminal, comparison.model, model_file)
        typer.echo(json.dumps(json_of(comparison)) if as_json else printable(comparison))
        if not as_json:
            typer.echo(printable(f"\n{comparison.answer}"))
        write_report(terminal, comparison, page)


def write_report(terminal: Terminal, comparison: Comparison, page: Path) -> None:
    """Run the report's experiments, and write its page."""
    report_of(comparison, page, terminal.warnings, terminal.progress)
    terminal.end_progress()
    terminal.say(f"wrote {page}")
