"""``manifit map``."""

from collections.abc import Sequence
from pathlib import Path

import typer

from manifit._cli.files import Source, check_page, save_model, write_cells, write_rows
from manifit._cli.terminal import Terminal, reporting
from manifit._core.map_method import MapSettings
from manifit._runtime.errors import printable
from manifit._table.table import Table
from manifit._table.write.single_cell import is_h5ad
from manifit._table.write.writers import check_table_output, with_results, write_frame
from manifit._workflow.cell_results import mapped_cells
from manifit._workflow.map.clustering import summary_lines, traits_table
from manifit._workflow.map.drawing import FIGURES, View, draw, scores_of, view_of
from manifit._workflow.map.mapping import TableMap, added_columns, map_table
from manifit._workflow.points import PointSettings


def map_file(
    source: Source,
    methods: Sequence[str],
    features: PointSettings,
    settings: MapSettings,
    *,
    colors: Sequence[str],
    hover: Sequence[str],
    image: str | None,
    page: Path,
    coords: Path | None,
    traits: Path | None,
    model_file: Path | None,
) -> None:
    """Map a file, and write the page and whatever else was asked for."""
    with reporting() as terminal:
        check_page(page, FIGURES)
        check_table_output(traits)
        checkpoint = Path(settings.checkpoint) if settings.checkpoint else None
        table = source.read(terminal, page, model_file, checkpoint, traits, rows=coords)
        view = view_of(table, colors, hover, features.ignore, image)
        features = features._replace(ignore=view.aside)
        mapped = map_table(table, methods, features, settings, terminal.progress)
        show_map(terminal, table, mapped, view, page)
        if coords and is_h5ad(coords):
            write_cells(terminal, source, mapped_cells(table, mapped, settings), coords)
        elif coords:
            rows = with_results(table, added_columns(mapped), coords)
            write_rows(terminal, [rows], coords)
        if traits and mapped.clusters:
            write_frame(traits_table(mapped.clusters), traits)
            terminal.say(f"wrote {traits}")
        save_model(terminal, mapped.model, model_file)


def show_map(terminal: Terminal, table: Table, mapped: TableMap, view: View, page: Path) -> None:
    """Print the notes, write the page, and print the scores."""
    terminal.notes(mapped.notes)
    draw(table, mapped, view, page, terminal.warnings)
    terminal.say(f"wrote {page}")
    scores = scores_of(mapped)
    width = max((len(score.prefix) for score in scores), default=0)
    for prefix, name, value, meaning in scores:
        typer.echo(f"{prefix:<{width}}{name:<17}{value:6.3f}  {meaning}")
    if mapped.clusters:
        typer.echo("\n".join(["", *map(printable, summary_lines(mapped.clusters))]))
