"""Score an exported file as a user would, and measure how far it is from ``predict``."""

import numpy as np
import onnxruntime
import pandas as pd


def inputs_for(session, rows):
    """Return a pandas frame or a matrix in the form that the session's inputs have."""
    if not isinstance(rows, pd.DataFrame):
        return {"X": np.asarray(rows, float)}
    inputs = {}
    for wanted in session.get_inputs():
        column = rows[wanted.name]
        if wanted.type == "tensor(string)":
            cells = ["" if pd.isna(cell) else str(cell) for cell in column]
            inputs[wanted.name] = np.array(cells, object)
        else:
            inputs[wanted.name] = np.array(column.tolist(), float)
    return inputs


def scored(path, rows):
    """Return the file's outputs by their names."""
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs_for(session, rows)), strict=True))


def differences(found, expected):
    """Return the largest error as a share of its column's deviation, and the rows that differ.

    Those are the rows with another decision, flag or set of classes.
    """
    assert [*found] == [*expected.columns]
    error, differs = 0.0, np.zeros(len(expected), bool)
    for name, values in found.items():
        wanted = expected[name].to_numpy()
        if wanted.dtype.kind == "f":
            error = np.maximum(error, np.abs(values - wanted).max() / (wanted.std() or 1))
        else:
            differs |= values != wanted
    return float(error), int(differs.sum())
