"""A table of estimates as text, HTML, Markdown, LaTeX or a file. Names stay text in all of them."""

import re
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from manifit._runtime.errors import InputError, printable
from manifit._runtime.files import PathLike, atomic_write
from manifit._runtime.text_tables import text_table

if TYPE_CHECKING:
    import polars as pl

Cells = list[list[str]]  # the headings, and then the rows
MARKUP = (".html", ".htm", ".md", ".tex")
SHEETS = (".csv", ".tsv", ".xlsx", ".parquet")

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Regression</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; border-block: 2px solid; font-variant-numeric: tabular-nums }
th, td { padding: 0.15rem 0.6rem; text-align: right }
thead { border-block: 1px solid }
tbody th { font-weight: normal }
tbody + tbody { border-top: 1px solid }
table ~ p { font-size: 0.85em; margin: 0.4rem 0 }
</style>
"""
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # A line break would take these.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "²": r"\textsuperscript{2}",
    }
)


class Publishable:
    """A subclass gives the lines above its tables, their cells, and the notes below them."""

    notes: list[str]

    def _heading(self) -> list[str]:
        return []

    def _tables(self) -> Iterable[Cells]:
        raise NotImplementedError

    def _footer(self) -> Cells:
        """Return rows that describe the fits as a whole, to go under the last table."""
        return []

    def to_frame(self) -> "pl.DataFrame":
        """Return the numbers as a data frame."""
        raise NotImplementedError

    def __repr__(self) -> str:
        # All the tables are laid out as one, with an empty row between them, so that they line up.
        tables = filter(None, [*self._tables(), self._footer()])
        rows = [row for table in tables for row in ([""] * len(table[0]), *table)][1:]
        heading, notes = ("\n".join(map(_one_line, part)) for part in (self._heading(), self.notes))
        return "\n\n".join(filter(None, [heading, text_table(rows), notes]))

    def to_html(self) -> str:
        """Return the table, with its notes, as one HTML ``div`` element with no scripts."""

        def line(row: list[str], tag: str = "td") -> str:
            cells = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row[1:])
            return f'<tr><th style="text-align: left">{escape(row[0])}</th>{cells}</tr>'

        heading = "<br>".join(map(escape, self._heading()))
        body = "".join(
            f"<thead>{line(head, 'th')}</thead><tbody>{''.join(map(line, rows))}</tbody>"
            for head, *rows in self._tables()
        )
        if footer := self._footer():
            body += f"<tbody>{''.join(map(line, footer))}</tbody>"
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f'<div class="summary"><p>{heading}</p><table>{body}</table>{notes}</div>'

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_markdown(self) -> str:
        """Return the table and its notes as Markdown, with pipes for GitHub, Quarto and Pandoc."""
        tables = []
        for head, *rows in self._tables():
            lines = [" | ".join(map(_markdown, row)) for row in (head, *rows, *self._footer())]
            lines.insert(1, ":--" + " | --:" * (len(head) - 1))
            tables.append("\n".join(f"| {line} |" for line in lines))
        heading, notes = map(_markdown, self._heading()), map(_markdown, self.notes)
        return "\n\n".join([*heading, *tables, *notes]) + "\n"

    def to_latex(self) -> str:
        """Return the table and its notes as a LaTeX ``table`` environment that needs no package."""
        tables = [*self._tables()]
        sections = [part for head, *rows in tables for part in ([head], rows)] + [self._footer()]
        lines = [r"\begin{table}[htbp]", r"\centering"]
        lines += [rf"{_latex(line)}\par" for line in self._heading()]
        columns = "l" + "r" * (len(tables[0][0]) - 1)
        lines += [r"\smallskip", rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
        for section in filter(None, sections):
            lines += [" & ".join(map(_latex, row)) + r" \\" for row in section] + [r"\hline"]
        lines += [r"\end{tabular}", r"\par\smallskip\footnotesize\raggedright"]
        lines += [rf"{_latex(note)}\par" for note in self.notes]
        return "\n".join([*lines, r"\end{table}"]) + "\n"

    def write(self, path: PathLike) -> None:
        """Write the table in the format that the file's name ends in.

        Parameters
        ----------
        path : str or path
            A ``.html``, ``.md`` or ``.tex`` gets the table as it prints. A ``.csv``, ``.tsv``,
            ``.xlsx`` or ``.parquet`` gets every digit of :meth:`to_frame`, and no notes.
        """
        suffix = checked_suffix(path := Path(path))
        if suffix in SHEETS:
            from manifit._table.write.writers import write_table  # Polars is slow to import.

            write_table(self.to_frame().fill_nan(None), path)
            return
        form = {".md": self.to_markdown, ".tex": self.to_latex}.get(suffix)
        text = form() if form else f"{_PAGE}{self.to_html()}\n</html>\n"
        with atomic_write(path) as stream:
            stream.write(text.encode(errors="replace"))


def checked_suffix(path: Path, others: tuple[str, ...] = ()) -> str:
    """Return the suffix of a file, if it names a format that a table of estimates is written in."""
    if (suffix := path.suffix.lower()) not in (known := (*SHEETS, *MARKUP, *others)):
        raise InputError(f"cannot write {path}: end its name in one of {', '.join(known)}")
    return suffix


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def _markdown(text: str) -> str:
    return escape(re.sub(r"[\\`*_\[\]|~$#^@{]", r"\\\g<0>", _one_line(text)), quote=False)


def _latex(text: str) -> str:
    return re.sub(r"^-(?=\d)", "$-$", _one_line(text).translate(_LATEX))
