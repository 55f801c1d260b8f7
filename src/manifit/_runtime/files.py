"""Reading a file with a clear error, and writing one whole or not at all."""

import math
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, nearest_name

PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"
_LONGEST_NAME = 255  # on all the usual file systems


def open_file(path: Path) -> BinaryIO:
    """Open a file to read, or say why it cannot be and which name may have been meant."""
    try:
        return path.open("rb")
    except OSError as error:
        hint = ""
        if isinstance(error, FileNotFoundError) and path.parent.is_dir():
            nearest = nearest_name(path.name, (other.name for other in path.parent.iterdir()))
            hint = f'; did you mean "{nearest}"?' if nearest else ""
        raise InputError(f"cannot read {path}: {error.strerror}{hint}") from error


def read_bytes(path: PathLike, count: int = -1) -> bytes:
    """Return the file's content, or its first ``count`` bytes."""
    with open_file(Path(path)) as stream:
        try:
            return stream.read(count)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error


def file_of(output: PathLike | None) -> Path | None:
    """Return the file that an output goes to. It has none if it is "-", for standard output."""
    return None if output is None or str(output) == STANDARD_INPUT else Path(output)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any long work, outputs that cannot be written or would destroy a file."""
    given = (0 if str(path) == STANDARD_INPUT else path for path in inputs if path)
    taken = {_identity(path): "an input" for path in given}
    for path in filter(None, outputs):
        try:
            fault = _why_unwritable(path, taken)
        except OSError as error:  # such as a name that is too long
            fault = error.strerror
        if fault:
            raise InputError(f"cannot write {path}: {fault}")
        taken[_identity(path)] = "another output"


def _why_unwritable(path: Path, taken: dict[object, str]) -> str | None:
    if path.is_char_device():
        return None
    if role := taken.get(_identity(path)):
        return f"it is also {role}; choose another name"
    if path.is_dir():
        return "it is a folder"
    if sys.platform == "win32" and path.is_file():
        path.open("r+b").close()  # This fails if the file is open in Excel, as replacing it would.
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        return f"{folder} is not a folder that can be written to"
    if any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
        return f"a name may have at most {_LONGEST_NAME} bytes"
    return None


def _identity(file: PathLike | int) -> object:
    """Return one value for all of a file's names and descriptors, such as a link to it."""
    try:
        status = os.fstat(file) if isinstance(file, int) else Path(file).stat()
    except OSError:
        return file if isinstance(file, int) else os.path.realpath(file)
    return status.st_dev, status.st_ino


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside ``path`` and rename at the end, so that a failure leaves the old file whole."""
    target = Path(path)
    try:
        if target.is_char_device() or target.is_fifo():  # such as /dev/stdout: nothing to replace
            with target.open("wb") as stream:
                yield stream
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(6)}.part")
        try:
            with draft.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def load_array(stream: Any, size: int) -> Array:
    """Read one ``.npy`` of ``size`` bytes. Its header is checked before any memory is set aside."""
    old = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(stream)
    if dtype.hasobject:
        raise InputError("it holds Python objects, which would run code; save numbers or text")
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError(f"an array of shape {shape} is cut short")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def is_folder(path: PathLike) -> bool:
    """Return whether the path leads to a folder. One that cannot be looked up does not."""
    try:
        return Path(path).is_dir()
    except OSError:
        return False


def file_size(path: Path) -> int | None:
    """Return the bytes in a regular file, or None for a pipe or a path that leads to no file."""
    try:
        return path.stat().st_size if path.is_file() else None
    except OSError:
        return None
