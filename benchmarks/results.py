"""A suite's file in ``results/``: its title, its method, its table and its machine."""

import ast
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import Row

FOLDER = Path(__file__).parent


class Results(NamedTuple):
    """What one suite measured, and the line that names its hardware and versions."""

    suite: str
    rows: list[Row]
    machine: str

    @property
    def processor(self) -> str:
        return self.machine.partition(";")[0]


def suites() -> list[str]:
    """Return the names of the modules that have a function ``run``."""
    modules = FOLDER.glob("*.py")
    return sorted(path.stem for path in modules if "\ndef run(" in path.read_text("utf-8"))


def title_and_method(module: str) -> tuple[str, str]:
    """Return the first line of a module's docstring and the rest, without importing its peers."""
    tree = ast.parse((FOLDER / f"{module}.py").read_text("utf-8"))
    title, method = (ast.get_docstring(tree) or "").split("\n\n", 1)
    return title.removesuffix("."), method


def table(columns: list[str], rows: list) -> str:
    """Return a Markdown table of rows of strings."""
    heading, *lines = ("| " + " | ".join(cells) + " |" for cells in [columns, *rows])
    return "\n".join([heading, "|" + "---|" * len(columns), *lines])


def path_of(suite: str) -> Path:
    return FOLDER / "results" / f"{suite}.md"


def text_of(results: Results) -> str:
    title, method = title_and_method(results.suite)
    paragraphs = [
        f"# {title}",
        f"`python -m benchmarks {results.suite}` writes this file. "
        "[The index](../README.md) has the data, and the method that all suites share.",
        method,
        table(["work", "manifit", "peer", "result"], results.rows),
        results.machine,
    ]
    return "\n\n".join(paragraphs) + "\n"


def write(results: Results) -> None:
    path_of(results.suite).write_text(text_of(results), "utf-8")


def read(suite: str) -> Results:
    *_, measured, machine = path_of(suite).read_text("utf-8").strip().split("\n\n")
    rows = [Row(*line[2:-2].split(" | ")) for line in measured.splitlines()[2:]]
    return Results(suite, rows, machine)
