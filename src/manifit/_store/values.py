"""How a value is written in a model file's JSON, and how it is read back.

Anything but a plain scalar or a list becomes a JSON object with one key, which names its kind.
docs/model-files.md lists the kinds.
"""

import inspect
import io
import math
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.pipeline import Pipeline

from manifit._core import registry
from manifit._core.stored import INPUT_FIELDS, Fields
from manifit._runtime.errors import InputError

Json = dict[str, Any]
ArrayReader = Callable[[Any], np.ndarray]  # from the number of an array in the file
# Stands for a field that this fit did not set, so that a field that is missing shows damage.
UNSET = {"unset": None}
_MAX_DEPTH = 100
# scikit-learn's splitters that are plain parameters, for the ``cv`` of the …CV estimators.
_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)


def fields_of(kind: Any) -> Fields:
    """Return all the fields that a file holds of a class's instances."""
    return kind._stored if is_dataclass(kind) else INPUT_FIELDS | kind._stored  # type: ignore[union-attr]


def stored_object(name: str, parameters: Json, state: Json) -> Json:
    """Return the JSON of an estimator or a part, given that of its parameters and its fields."""
    return {"object": {"name": name, "parameters": parameters, "state": state}}


def to_json(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return the JSON for ``value``, and append the arrays that it refers to to ``arrays``."""

    def each(values: Any) -> list[Any]:
        return [to_json(item, arrays) for item in values]

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, PurePath):
        value = str(value)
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
    if hasattr(value, "write_parquet"):  # a Polars frame
        value.write_parquet(stream := io.BytesIO())
        return {"frame": to_json(np.frombuffer(stream.getvalue(), np.uint8), arrays)}
    if sparse.issparse(value):
        csr = sparse.csr_array(value)
        return {"csr": each([csr.data, csr.indices, csr.indptr, csr.shape])}
    if isinstance(value, np.random.RandomState):
        return {"random_state": each(value.get_state())}
    if isinstance(value, np.random.Generator) and type(value.bit_generator) is np.random.PCG64:
        return {"generator": to_json(value.bit_generator.state, arrays)}
    if type(value) in (getattr(model_selection, name) for name in _SPLITTERS):
        given = {key: getattr(value, key) for key in inspect.signature(type(value)).parameters}
        return {"splitter": each([type(value).__name__, given])}
    if type(value) is Pipeline:
        return {"pipeline": [each(step) for step in value.steps]}
    return _object_to_json(value, arrays)


def _object_to_json(value: Any, arrays: list[np.ndarray]) -> dict[str, Any]:
    name = registry.name_of(type(value))
    if name is None or not hasattr(value, "_stored"):
        raise InputError(
            f"{value!r} cannot be stored: a model file holds manifit's own estimators and plain "
            "data, and never code"
        )
    given = {} if is_dataclass(value) else value.get_params(deep=False)
    parameters = {key: to_json(item, arrays) for key, item in given.items() if key != "callback"}
    state = {
        field: to_json(vars(value)[attribute], arrays) if attribute in vars(value) else UNSET
        for field, attribute in fields_of(type(value)).items()
    }
    fitted = any(node is not UNSET for node in state.values())
    return stored_object(name, parameters, state if fitted else {})


def from_json(node: Any, read_array: ArrayReader, depth: int = 0) -> Any:
    """Return the value that ``to_json`` wrote. Damage raises any of Python's usual errors."""
    require_shallow(depth)
    if isinstance(node, list):
        return [from_json(item, read_array, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "object":
        return _object_from_json(content, read_array, depth + 1)
    if kind == "array":
        return read_array(content)
    return _BUILDERS[kind](from_json(content, read_array, depth + 1))


def require_shallow(depth: int) -> None:
    """Refuse values that nest so deeply that reading them could exhaust the stack."""
    if depth > _MAX_DEPTH:
        raise InputError(f"its values nest deeper than the limit of {_MAX_DEPTH}")


def _object_from_json(content: dict[str, Any], read_array: ArrayReader, depth: int) -> Any:
    name, state = content["name"], content["state"]
    kind = registry.resolve(name) if name in registry.PATHS else None
    if kind is None or not hasattr(kind, "_stored"):
        raise InputError(f'it holds a "{name}", which this release does not have; upgrade manifit')
    fields = fields_of(kind)
    if unknown := state.keys() - fields.keys():
        raise ValueError(f"{name} has no {min(unknown)}")
    if state and (lacking := fields.keys() - state.keys()):
        raise ValueError(f"its {name} lacks {min(lacking)}")
    attributes = {
        fields[field]: from_json(node, read_array, depth)
        for field, node in state.items()
        if node != UNSET
    }
    if is_dataclass(kind):
        return kind(**attributes)  # type: ignore[operator]
    given = content["parameters"].items()
    model = kind(**{key: from_json(node, read_array, depth) for key, node in given})
    vars(model).update(attributes)
    return model


def _csr(parts: list[Any]) -> Any:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
    matrix.check_format()  # Kernels trust its indices.
    return matrix


def _frame(data: np.ndarray) -> Any:
    import polars as pl  # It is slow to import, and most models have no frame.

    try:
        return pl.read_parquet(io.BytesIO(data.tobytes()))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(error) from error


def _random_state(state: list[Any]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(tuple(state))
    return generator


def _generator(state: dict[str, Any]) -> np.random.Generator:
    generator = np.random.default_rng(0)
    generator.bit_generator.state = state
    return generator


def _splitter(parts: list[Any]) -> Any:
    return getattr(model_selection, _SPLITTERS[_SPLITTERS.index(parts[0])])(**parts[1])


_BUILDERS: dict[str, Any] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "objects": lambda items: np.array(items, dtype=object),
    "csr": _csr,
    "frame": _frame,
    "random_state": _random_state,
    "generator": _generator,
    "splitter": _splitter,
    "pipeline": lambda steps: Pipeline([tuple(step) for step in steps]),
}
