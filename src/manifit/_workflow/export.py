"""``manifit.export``: write a model as an ONNX file."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from manifit._model.contents import rows_held
from manifit._model.parts import steps_of
from manifit._model.table_model import TableModel
from manifit._runtime.errors import InputError
from manifit._runtime.files import PathLike, atomic_write
from manifit._runtime.progress import listener
from manifit._selection.plan import pipeline_of
from manifit._workflow import files
from manifit._workflow.models import loaded, predicting
from manifit._workflow.prediction import _checked, _notes

_USUAL_LEVEL = 0.9


def export(model: Any, output: PathLike, *, interval: float | None = None) -> None:
    """Write a model as an ONNX file, which goes from raw columns to what :func:`predict` gives.

    The file has an input for each column that the model uses, and an output for each column of
    :func:`predict`, under the same names. It is first run in ONNX Runtime on made-up rows, and is
    written only if it agrees with :func:`predict`. It needs ``manifit[onnx]``.

    Parameters
    ----------
    model : TableModel, estimator, Pipeline or path
        A fitted model, or its file. One that reads a column of free text cannot be exported.
    output : str or path
        The file to write, whose name ends in ``.onnx``.
    interval : float, default=None
        How often the truth is to lie within the outputs ``lower`` and ``upper``, or among the
        ``classes``. The default is 0.9, for a model that has the held-out errors for that.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from onnxruntime import InferenceSession
    >>> from manifit import Ridge, TableModel, export
    >>> flats = {"town": ["Ely", "Rye"] * 20, "rent": [700, 900] * 20}
    >>> model = TableModel(Ridge(alpha=0.01)).fit(flats, "rent")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export(model, f"{folder}/rent.onnx")
    ...     session = InferenceSession(f"{folder}/rent.onnx")
    >>> session.run(["prediction"], {"town": np.array(["rye"])})[0].round()
    array([900.])
    """
    if not all(map(find_spec, ("onnx", "onnxruntime"))):
        raise InputError("an export needs more packages; run pip install 'manifit[onnx]'")
    from manifit._model.onnx_graph import input_names, onnx_file
    from manifit._workflow.export_check import require_agreement

    if Path(output).suffix.lower() != ".onnx":
        raise InputError(f"cannot write {output}: end its name in .onnx")
    files.check_files([output], inputs=[model])
    model = loaded(model)
    whole, asked = _checked(model, interval, 0, None, False)
    whole = whole if isinstance(whole, TableModel) else predicting(steps_of(model)[-1])
    if interval is None and _has_usual_interval(whole):
        asked = asked._replace(interval=_USUAL_LEVEL)
    notes = _notes(whole, asked, input_names(whole))
    content = onnx_file(whole, asked.interval, "\n".join(notes))
    require_agreement(content, whole, asked.interval)
    with atomic_write(output) as stream:
        stream.write(content)
    # The rows that reasons are measured from stay behind.
    held = rows_held(pipeline_of(whole.encoder_, whole.estimator_))
    listener().say("; ".join([f"wrote {output}", *held]))
    listener().notes(notes)


def _has_usual_interval(model: TableModel) -> bool:
    """Return whether the model has enough held-out errors for intervals at the usual level."""
    try:
        model._part("intervals_", "intervals")._rank(_USUAL_LEVEL, 1 if model.decision_ else 2)
    except InputError:
        return False
    return True
