"""Run an exported file in ONNX Runtime on made-up rows, and compare it with ``predict``."""

from typing import Any

import numpy as np
import onnxruntime
import polars as pl

from manifit._model.decision import PREDICTION
from manifit._model.onnx_graph import MATRIX, matrix_may_have_gaps
from manifit._model.parts import column_encoders, nested_steps
from manifit._model.table_model import TableModel
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.memory import require_memory
from manifit._runtime.progress import Listener, listening
from manifit._runtime.warning import silenced
from manifit._table import kinds
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.by_column import scaled_encoders
from manifit._table.encode.categories import EMPTY, CategoryEncoder
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.filling import sources_of
from manifit._table.encode.onnx_columns import input_name
from manifit._table.frames import frame_of
from manifit._trees.encoder import TreeEncoder
from manifit._workflow.prediction import PredictOptions, _columns

_ROWS, _FEWEST_ROWS, _MOST_VALUES = 400, 20, 2_000_000
_ODD_SHARE = 0.06  # of the cells are missing, and as many are unseen levels
_DAYS = -20_000, 40_000  # Made-up dates stay within these days, counted from 1970.
# The largest error, as a share of an output's spread or size; and the share of rows that may lie
# within rounding of a threshold, and so get another class or another width.
_TOLERANCES = 1e-4, 0.005
# An exact kernel machine may predict in single precision, and its large terms mostly cancel.
_ROUGH_TOLERANCES = 1e-3, 0.02
Generator = np.random.Generator
Columns = dict[str, Array]


def require_agreement(content: bytes, model: TableModel, level: float | None) -> None:
    """Raise an error unless the file gives the model's own answers."""
    try:
        inputs, expected = _made_up_case(model, level, _ODD_SHARE)
    except InputError:  # An estimator with no encoder takes no missing values.
        inputs, expected = _made_up_case(model, level, 0)
    is_rough = any(getattr(step, "_float32", False) for step in nested_steps(model))
    tolerance, flipped_share = _ROUGH_TOLERANCES if is_rough else _TOLERANCES
    for (name, wanted), found in zip(expected.items(), _run(content, inputs), strict=True):
        if is_number := wanted.dtype.kind == "f" and not (model.decision_ and name == PREDICTION):
            close = np.isclose(found, wanted, tolerance, tolerance * _spread(name, expected))
            differs = ~close & np.isfinite(wanted)  # Single precision overflows sooner.
        else:
            differs = np.array([str(a) != str(b) for a, b in zip(found, wanted, strict=True)])
        may_flip = not is_number or name in ("lower", "upper")
        if differs.mean() > (flipped_share if may_flip else 0):
            raise InputError(
                f'the exported model disagrees with predict on "{name}", in {differs.sum():,} of '
                f"{counted(len(wanted), 'made-up row')}, so nothing was written; use predict, or "
                "fit another model"
            )


def _made_up_case(model: TableModel, level: float | None, gaps: float) -> tuple[Columns, Columns]:
    """Return inputs with this share of missing values, and what ``predict`` gives for them."""
    rng, exposures = np.random.default_rng(0), None
    rows, inputs = (_made_up_table if model.schema_.kinds else _made_up_matrix)(model, gaps, rng)
    if model.exposure_ is not None:
        exposures = inputs.setdefault(input_name(model.exposure_), _amounts(len(rows), rng))
    with silenced(), listening(Listener()), np.errstate(all="ignore"):
        asked = PredictOptions(level, 0, model.decision_, False, exposures)
        return inputs, _columns(model, model._read(rows), asked)


def _run(content: bytes, inputs: Columns) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # An error is raised, and need not be printed too.
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return list(session.run(None, inputs))
    except Exception as error:  # Its errors have no base class of their own.
        raise InputError(
            f"ONNX Runtime {onnxruntime.__version__} cannot run the exported model, so nothing was "
            f"written; try pip install --upgrade onnxruntime. It says: {error}"
        ) from error


def _spread(name: str, expected: Columns) -> float:
    """Return the unit of an output's errors: 1 for a probability, or else its usual range."""
    if name.startswith("probability_"):
        return 1.0
    values = expected[PREDICTION if name in ("lower", "upper") else name]
    return float(np.ptp(np.quantile(np.nan_to_num(values), [0.1, 0.9], method="nearest")))


def _ranges(model: TableModel) -> dict[Any, tuple[float, float]]:
    """Return about where the training values lay, by a column's name or its place in a matrix."""
    found: dict[Any, tuple[float, float]] = {}
    for step in nested_steps(model):
        if isinstance(step, TableEncoder | TreeEncoder):
            scaling = step._scaling if isinstance(step, TableEncoder) else step._ranges
            names = sources_of(scaled_encoders(step._encoders)) or range(len(scaling.low))
            for name, low, high in zip(names, scaling.low, scaling.high, strict=False):
                if np.isfinite(third := (high - low) / 3):  # Those limits are three ranges apart.
                    found.setdefault(name, (low + third, high - third))
    return found


def _numbers(shape: tuple[int, ...], ends: tuple[float, float] | None, rng: Generator) -> Array:
    """Draw numbers within a range, more often near its low end. With none, their sizes vary."""
    if ends is None:
        return (rng.standard_normal(shape).T * 10 ** rng.uniform(-1, 2, shape[0])).T
    return ends[0] + (ends[1] - ends[0]) * rng.random(shape) ** 2


def _amounts(rows: int, rng: Generator) -> Array:
    return rng.integers(0, 30, rows) / 10


def _made_up_matrix(model: TableModel, gaps: float, rng: Generator) -> tuple[Any, Columns]:
    width, ranges = model.schema_.width or 1, _ranges(model)
    rows = int(np.clip(_MOST_VALUES // width, _FEWEST_ROWS, _ROWS))
    require_memory(32 * rows * width, f"checking an export of {width:,} columns")
    X = _numbers((rows, width), ranges.get(0), rng)
    for place, ends in ranges.items():
        X[:, place] = _numbers((rows,), ends, rng)
    if model.reading_.normalize:
        X = rng.poisson(2.0, X.shape).astype(float)
    elif matrix_may_have_gaps(model):
        X[rng.random(X.shape) < gaps] = np.nan
    return X, {MATRIX: X}


def _made_up_table(model: TableModel, gaps: float, rng: Generator) -> tuple[Any, Columns]:
    """Return rows as ``predict`` takes them, and the same rows as the file takes them."""
    ranges, used = _ranges(model), model.schema_.columns
    encoders = {own.name: own for own in [*column_encoders(model), *model.schema_.categories]}
    rows, columns, inputs = int(np.clip(_MOST_VALUES // len(used), _FEWEST_ROWS, _ROWS)), [], {}
    for name, kind in used.items():
        cells = _made_up_cells(kind, encoders.get(name), ranges.get(name), rows, rng)
        if name == model.exposure_:
            cells = _amounts(rows, rng)
        else:
            cells[rng.random(rows) < gaps] = "" if cells.dtype == object else np.nan
        inputs[input_name(name)] = cells
        columns.append(pl.Series(name, cells.tolist() if cells.dtype == object else cells))
    return frame_of(columns), inputs


def _made_up_cells(
    kind: str,
    encoder: ColumnEncoder | None,
    ends: tuple[float, float] | None,
    rows: int,
    rng: Generator,
) -> Array:
    if isinstance(encoder, CategoryEncoder):
        known = ["" if own == EMPTY else own for own in encoder.spellings]
        cells = np.array(known, object)[rng.integers(len(known), size=rows)]
        cells[rng.random(rows) < _ODD_SHARE] = "a level that no row had"
        return np.where(rng.random(rows) < _ODD_SHARE, " " + cells, cells)
    if kind == kinds.BOOLEAN:
        return rng.choice(["true", "false", "Yes", "NO", "1", "0"], rows).astype(object)
    if kind == kinds.DATE:
        days = _numbers((rows,), ends or _DAYS, rng).clip(*_DAYS)
        half_hours = (days * 48).round().astype(np.int64).astype("datetime64[30m]")
        zones = rng.choice(["", "", "Z", "-05:00"], rows)
        return np.char.add(half_hours.astype(str), zones).astype(object)
    width = getattr(encoder, "width", None)
    return _numbers((rows,) if width is None else (rows, width), ends, rng)
