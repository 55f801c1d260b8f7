"""``manifit regress``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from manifit._cli.terminal import reporting
from manifit._linear.publishing import checked_suffix
from manifit._linear.regression.api import regress
from manifit._linear.regression.result import Regression
from manifit._linear.side_by_side import SummaryTable
from manifit._linear.summary import Summary, cell_text
from manifit._runtime.errors import InputError, printable
from manifit._runtime.files import file_of
from manifit._runtime.text_tables import text_table
from manifit._table.read.options import Options
from manifit._table.table import reading_of
from manifit._table.write.writers import with_results
from manifit._workflow import files

_PICTURES = (".png", ".svg", ".pdf")


def regress_file(
    file: Path,
    reading: dict[str, Any],
    formulas: Sequence[str],
    settings: dict[str, Any],
    *,
    ratios: bool,
    effects: bool,
    tests: bool,
    outputs: Sequence[Path],
    new_rows: Path | None,
    predictions: Path | None,
) -> None:
    """Fit each formula to a file with these ``settings`` of ``regress``, and print the table."""
    with reporting() as terminal:
        if ratios and effects:
            raise InputError("pass --ratios or --effects, and not both")
        if (new_rows or predictions) and not (predictions and len(formulas) == 1):
            raise InputError(
                "predictions take one formula, and a file to write: --predictions TABLE"
            )
        for path in outputs:
            checked_suffix(path, _PICTURES)
        options = Options.of(**reading)
        files.check_files([*outputs, predictions], inputs=[file, options.labels, new_rows])
        table = files.read_data(file, options, predictions)
        terminal.notes(table.notes)
        fits = [regress(formula, table, **settings) for formula in formulas]
        views = [f.ratios() if ratios else f.marginal_effects() if effects else f for f in fits]
        shown = views[0] if len(views) == 1 else SummaryTable(views)
        typer.echo(shown)
        for fit in fits if tests else ():
            _print_tests(fit)
        for path in outputs:
            _write(shown, path)
            terminal.say(f"wrote {path}")
        if predictions:
            if new_rows:
                table = files.read_data(new_rows, Options().following(reading_of(table)))
            results = fits[0].predict(table).to_dict()
            files.write_rows([with_results(table, results, file_of(predictions))], predictions)


def _print_tests(fit: Regression) -> None:
    typer.echo(printable(f"\nJoint tests of {fit.formula}"))
    rows = [
        [term, str(df), cell_text(statistic, ".2f"), cell_text(p_value, ".4f")]
        for term, df, statistic, p_value in fit.joint_tests().rows()
    ]
    typer.echo(text_table([["", "df", "F" if fit.distribution == "t" else "chi²", "p"], *rows]))


def _write(table: Summary | SummaryTable, path: Path) -> None:
    if path.suffix.lower() not in _PICTURES:
        table.write(path)
        return
    from manifit._report.figures import save_chart  # Matplotlib is slow to import.

    save_chart(table._figure(), path)
