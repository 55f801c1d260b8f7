"""Model files: a zip of one JSON document and ``.npy`` arrays. Opening one runs no code.

An object is stored as its registered name, its parameters and the attributes that its class lists
in ``_state``. docs/model-files.md describes the format.
"""

import io
import json
import math
import zipfile
import zlib
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from manifit import __version__
from manifit._core import registry
from manifit._core.errors import InputError
from manifit._core.files import PathLike, atomic_write, read_bytes

FORMAT = 1
_DOCUMENT = "model.json"
_COLUMNS = ("n_features_in_", "feature_names_in_")


def save(model: Any, path: PathLike) -> None:
    """Write a manifit estimator, a ``Pipeline`` of them or a ``NeighborGraph`` to ``path``.

    A progress ``callback`` is left out. Any other function among the parameters is refused.
    """
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "manifit": __version__, "model": _stored(model, arrays)}
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        # ZipInfo's fixed date makes one model always the same file.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: PathLike) -> Any:
    """Read what :func:`save` wrote."""
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] > FORMAT:
                raise InputError(
                    f"it was saved by manifit {document['manifit']} in format "
                    f"{document['format']}, and this release reads up to {FORMAT}; upgrade manifit"
                )
            return _restored(document["model"], archive)
    except InputError as error:
        raise InputError(f"cannot open {path}: {error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        AttributeError,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is damaged or is not a manifit model file ({error})") from error


def _stored(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON for ``value``. Anything but a plain scalar or a list is an object with one key."""

    def each(values: Any) -> list[Any]:
        return [_stored(item, arrays) for item in values]

    def by_name(values: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(values, each(values.values()), strict=True))

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return each(value)
    if type(value) is tuple:
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": each(value.tolist())}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        csr = sparse.csr_array(value)
        return {"csr": each([csr.data, csr.indices, csr.indptr, csr.shape])}
    if isinstance(value, np.random.RandomState):
        return {"random_state": each(value.get_state())}
    if type(value) is Pipeline:
        return {"pipeline": [each(step) for step in value.steps]}
    name = registry.name_of(type(value))
    if name is None or not hasattr(value, "_state"):
        raise InputError(
            f"{value!r} cannot be stored: a model file holds manifit's own estimators and plain "
            "data, and never code"
        )
    parameters = {} if is_dataclass(value) else value.get_params(deep=False)
    parameters.pop("callback", None)
    state = {key: getattr(value, key) for key in (*_COLUMNS, *value._state) if hasattr(value, key)}
    return {"object": {"name": name, "parameters": by_name(parameters), "state": by_name(state)}}


def _restored(node: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(node, list):
        return [_restored(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "object":
        return _built(content, archive)
    if kind == "array":
        return np.load(io.BytesIO(archive.read(f"{content}.npy")), allow_pickle=False)
    return _BUILDERS[kind](_restored(content, archive))


def _built(content: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    name = content["name"]
    kind = registry.resolve(name) if name in registry.MODULES else None
    if kind is None or not hasattr(kind, "_state"):
        raise InputError(f'it holds a "{name}", which this release does not have; upgrade manifit')
    parameters, state = (
        {key: _restored(node, archive) for key, node in content[part].items()}
        for part in ("parameters", "state")
    )
    if unknown := state.keys() - {*_COLUMNS, *kind._state}:
        raise ValueError(f"{name} has no {min(unknown)}")
    if is_dataclass(kind):
        return kind(**state)  # type: ignore[operator]
    model = kind(**parameters)
    for key, value in state.items():
        setattr(model, key, value)
    return model


def _csr(parts: list[Any]) -> Any:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
    matrix.check_format()  # Kernels trust its indices.
    return matrix


def _random_state(state: list[Any]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(tuple(state))
    return generator


_BUILDERS: dict[str, Any] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "objects": lambda items: np.array(items, dtype=object),
    "csr": _csr,
    "random_state": _random_state,
    "pipeline": lambda steps: Pipeline([tuple(step) for step in steps]),
}
