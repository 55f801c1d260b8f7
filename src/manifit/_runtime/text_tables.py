"""Tables as plain text, for the terminal and for the ``repr`` of a result."""

import io
from collections.abc import Container, Sequence
from itertools import zip_longest

from manifit._runtime.errors import printable

_WIDTH = 1_000_000  # Rich would otherwise wrap or cut cells to fit the terminal.


def text_table(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """Return the rows in aligned columns, with no borders.

    The columns whose numbers are in ``left`` are aligned left, and the others right.
    """
    # Rich is slow to import, and most programs print no table.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=False, pad_edge=False)
    for number in range(len(rows[0])):
        table.add_column(justify="left" if number in left else "right", no_wrap=True)
    # Rich lays out one tall cell for each column several times faster than many small ones.
    lines = ([printable(cell).replace("\n", " ") for cell in row] for row in rows)
    table.add_row(*(Text("\n".join(column)) for column in zip_longest(*lines, fillvalue="")))
    out = io.StringIO()
    Console(file=out, width=_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())
