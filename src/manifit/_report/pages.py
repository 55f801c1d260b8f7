"""Render a template to one self-contained file."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from manifit._core.files import PathLike, atomic_write


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("manifit._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def write_page(template: str, path: PathLike, **context: Any) -> None:
    """Everything in ``context`` is escaped, so users' text stays text."""
    page = _templates().get_template(template).render(context)
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
