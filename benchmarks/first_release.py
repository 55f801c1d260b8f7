"""Release 0.1.0 as a peer, taken from the repository's history."""

import io
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.measure import peak_gigabytes

_COMMIT = "5261414"


@cache
def _checkout() -> tempfile.TemporaryDirectory:
    command = ["git", "-C", Path(__file__).parents[1], "archive", _COMMIT, "src"]
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command))) as archive:
        archive.extractall(folder.name)
    return folder


def by_first_release(function: Callable[..., Any], *args: Any) -> Any:
    """The result of this call in a new process, in which ``import manifit`` finds 0.1.0."""
    sys.path.insert(0, source := str(Path(_checkout().name, "src")))
    try:
        origin, result = peak_gigabytes(_with_origin, function, *args)[1]
    finally:
        sys.path.remove(source)
    assert origin.startswith(source), origin
    return result


def _with_origin(function: Callable[..., Any], *args: Any) -> tuple[str, Any]:
    import manifit

    return manifit.__file__, function(*args)
