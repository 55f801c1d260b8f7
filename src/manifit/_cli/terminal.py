"""What a command prints: its result, and on standard error its progress, notes and faults."""

import gc
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn

from manifit._runtime.errors import InputError, is_interrupt, printable
from manifit._runtime.notices import on_compiling
from manifit._runtime.progress import Listener, listening
from manifit._runtime.spelling import command_line_spelling

# Matches a number and the word after it, such as "1,200 rows".
_COUNTS = re.compile(r"\b\d[\d,.]*( \w+)?")


class Terminal(Listener):
    """Prints one command's messages, and its result as text or ``as_json``."""

    def __init__(self, as_json: bool, began: float | None) -> None:
        self._as_json, self.began = as_json, began
        self._warnings: list[str] = []
        self._batch: str | None = None
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._bars = Progress(
            "{task.description}",
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._stage: tuple[str, TaskID] | None = None
        self._has_compiled = False
        self._noted: set[str] = set()

    def progress(self, stage: str, done: int = 0, total: int | None = None) -> None:
        """Show a bar for the stage. Where there is no terminal, print its name once instead."""
        if self._stage is None or self._stage[0] != stage:
            if self._stage is None:
                self._bars.start()
            else:
                self._bars.remove_task(self._stage[1])
            self._stage = stage, self._bars.add_task(stage, total=total)
            if self._bars.disable:
                self.say(f"{stage} ...")
        self._bars.update(self._stage[1], completed=done)

    def end_progress(self) -> None:
        """Clear the bar, before results are printed."""
        if self._stage is not None and not self._bars.disable:
            self._bars.remove_task(self._stage[1])
            self._bars.stop()
            self._stage = None

    def say(self, message: str, style: str | None = None) -> None:
        """Print a line."""
        self._console.print(printable(message), style=style)

    def notes(self, notes: Iterable[str]) -> None:
        """Print the notes on what a job decided, each only once."""
        for note in notes:
            if note not in self._noted:  # Each batch of a file has much the same notes.
                self.say(f"  {note}", "dim")
                self._noted.add(note)

    def result(self, result: Any) -> None:
        """Print the result to standard output."""
        self.end_progress()
        if text := json.dumps(result._json()) if self._as_json else printable(result._text()):
            typer.echo(text)

    def batch(self, rows: str | None) -> None:
        """Remember which rows are being read, to say so in their warnings."""
        self._batch = rows

    def _announce_compiling(self) -> None:
        if not self._has_compiled:
            self._has_compiled = True
            self.say(
                "compiling some kernels for this machine, which slows this run; "
                "`manifit compile` does them all ahead of time"
            )

    def _show_warning(self, message: Warning | str, *details: Any) -> None:
        text = str(message)
        if self._batch:  # Each batch would repeat the warning, with its own counts.
            if _COUNTS.sub("", text) in (_COUNTS.sub("", old) for old in self._warnings):
                return
            text += f" (in {self._batch})"
        if text not in self._warnings:
            self._warnings.append(str(message))
            self.say(f"warning: {text}", "yellow")


@contextmanager
def reporting(as_json: bool = False, began: float | None = None) -> Iterator[Terminal]:
    """Enclose a command, and give it a ``Terminal``.

    Warnings are printed as single lines. Bad input prints its message, with no traceback, and ends
    the command with exit status 2.
    """
    # ``main`` stopped the garbage collector for the imports. What they made is never garbage, so it
    # is frozen, and the collector does not search it.
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    terminal = Terminal(as_json, began)
    try:
        with (
            warnings.catch_warnings(),
            on_compiling(terminal._announce_compiling),
            command_line_spelling(),
            listening(terminal),
        ):
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = terminal._show_warning  # type: ignore[assignment]
            yield terminal
    except (InputError, MemoryError) as error:
        terminal.end_progress()
        cause = "out of memory: " if isinstance(error, MemoryError) else ""
        terminal.say(f"error: {cause}{error}", "red")
        raise typer.Exit(2) from error
    except SystemError as error:
        if is_interrupt(error):
            raise KeyboardInterrupt from error
        raise
    finally:
        terminal.end_progress()
