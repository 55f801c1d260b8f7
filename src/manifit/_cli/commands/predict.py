"""``manifit predict``."""

from pathlib import Path

from manifit._cli.files import Source, check_page, write_cells, write_rows
from manifit._cli.terminal import reporting
from manifit._runtime.arrays import Array
from manifit._runtime.files import check_outputs
from manifit._store.model_file import load
from manifit._table.table import Table
from manifit._table.write.single_cell import is_h5ad
from manifit._table.write.writers import with_results
from manifit._workflow.cell_results import predicted_cells
from manifit._workflow.prediction import Asked, apply_model, checked_steps, notes_on, placement_page
from manifit._workflow.steps import reading_of_model, use_text_model


def predict_file(
    model_file: Path,
    source: Source,
    output: Path | None,
    page: Path | None,
    asked: Asked,
    text_model: str | None = None,
) -> None:
    """Write a file's rows again, with what a saved model or map says of each."""
    with reporting() as terminal:
        check_page(page)
        check_outputs([output, page], inputs=[model_file])
        model = load(model_file)
        if text_model is not None:
            use_text_model(model, text_model)
        checked_steps(model, asked)  # A refusal should not wait for the file to be read.
        source = source._replace(earlier=reading_of_model(model))

        def results_for(table: Table) -> dict[str, Array]:
            results = apply_model(model, table, asked)
            terminal.notes(notes_on(model, asked, table.frame.columns))
            return results

        if page is None and not (output and is_h5ad(output)):
            batches = (
                with_results(table, results_for(table), output)
                for table in source.batches(terminal, output)
            )
            write_rows(terminal, batches, output)
            return
        table = source.read(terminal, page, rows=output)  # These need every row at once.
        terminal.notes(table.notes)
        results = results_for(table)
        if page:
            placement_page(model, table, results, page)
            terminal.say(f"wrote {page}")
        if output and is_h5ad(output):
            write_cells(terminal, source, predicted_cells(table, model, results), output)
        else:
            write_rows(terminal, [with_results(table, results, output)], output)
