"""Model files: a zip of one JSON document and ``.npy`` arrays. Opening one runs no code.

docs/model-files.md describes the format.
"""

import io
import json
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np

from manifit import __version__
from manifit._runtime.errors import InputError
from manifit._runtime.files import PathLike, atomic_write, read_bytes
from manifit._runtime.memory import require_memory
from manifit._store.arrays import StoredArrays
from manifit._store.migrations import FORMAT, migrated
from manifit._store.values import from_json, to_json

_DOCUMENT = "model.json"
_MAX_BYTES, _MAX_DOCUMENT_BYTES = 64e9, 256e6


def save(model: Any, path: PathLike) -> None:
    """Write a manifit estimator, a ``Pipeline`` of them or a ``NeighborGraph`` to ``path``.

    Every later release opens the file, which is not true of a pickle.

    Parameters
    ----------
    model : TableModel, TableMap, estimator, Pipeline or NeighborGraph
        It may be fitted or not. A progress ``callback`` is left out, and any other function among
        the parameters is refused.
    path : str or path
        If the write fails, a file that was there stays whole.

    Examples
    --------
    >>> import tempfile
    >>> import manifit
    >>> model = manifit.Ridge(alpha=2).fit([[-1], [1]], [-4, 4])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     manifit.save(model, f"{folder}/ridge.manifit")
    ...     manifit.load(f"{folder}/ridge.manifit").predict([[3]]).round(6)
    array([6.])
    """
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "manifit": __version__, "model": to_json(model, arrays)}
    text = json.dumps(document, allow_nan=False)
    _check_size(len(text), sum(array.nbytes for array in arrays))
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        # ZipInfo's fixed date makes one model always the same file.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: PathLike) -> Any:
    """Read what :func:`save` or a command's ``--save`` wrote, in this release or an earlier one.

    Opening a file runs no code. One that is damaged raises :class:`InputError`.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    TableModel, TableMap, estimator, Pipeline or NeighborGraph
        What was saved. It gives the same answers.
    """
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            _check_size(archive.getinfo(_DOCUMENT).file_size, size)
            require_memory(size, "its arrays", "open it on a larger machine")
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] > FORMAT:
                raise InputError(
                    f"it was saved by manifit {document['manifit']} in format "
                    f"{document['format']}, and this release reads up to {FORMAT}; upgrade manifit"
                )
            arrays = StoredArrays(archive)
            return from_json(migrated(document["model"], document["format"], arrays), arrays.take)
    except InputError as error:
        raise InputError(f"cannot open {path}: {error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        ArithmeticError,
        AttributeError,
        EOFError,
        LookupError,
        OSError,
        RuntimeError,
        SyntaxError,
        TokenError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is damaged or is not a manifit model file ({error})") from error


def _check_size(document: int, whole: int) -> None:
    for what, size, limit in (
        ("its JSON", document, _MAX_DOCUMENT_BYTES),
        ("it", whole, _MAX_BYTES),
    ):
        if size > limit:
            raise InputError(
                f"{what} unpacks to {size / 1e6:,.0f} MB, and a model file's "
                f"limit is {limit / 1e6:,.0f}"
            )
