"""Apply a saved model or map to a table."""

from typing import Any

from scipy import sparse
from sklearn.pipeline import Pipeline

from manifit._core.arrays import Array
from manifit._core.errors import InputError, counted, listing, warn
from manifit._io.table import Table, first_index, naming_places
from manifit._workflow.encoder import TableEncoder
from manifit._workflow.mapping import coordinates


def apply_model(model: Any, table: Table) -> dict[str, Array]:
    """The columns that ``model`` adds: predictions and probabilities, or coordinates."""
    steps = model if isinstance(model, Pipeline) else Pipeline([("model", model)])
    last = steps[-1]
    if not hasattr(last, "n_features_in_"):
        raise InputError(f"the file holds a {type(last).__name__} that has not been fitted to data")
    X = _features_for(steps[0], table)
    with naming_places(table):
        X = steps[:-1].transform(X) if len(steps) > 1 else X
        if not hasattr(last, "predict"):
            novelty = {"novelty": last.novelty(X)} if hasattr(last, "novelty") else {}
            return coordinates(last.transform(X)) | novelty
        predicted = last.predict(X)
    if predicted.ndim == 2:
        return {f"prediction_{k}": column for k, column in enumerate(predicted.T, 1)}
    results = {"prediction": predicted}
    if hasattr(last, "predict_proba"):
        names = (f"probability_{label}" for label in last.classes_)
        results |= dict(zip(names, last.predict_proba(X).T, strict=True))
    if hasattr(last, "is_unknown"):
        results["unknown"] = last.is_unknown(X)
    return results


def _by_index(first: Any, table: Table) -> Any:
    """A LIBSVM file shows neither its width nor where it counts from, so the model's hold."""
    own, fitted = first_index(table) or 0, getattr(first, "_first_index", None)
    X = sparse.hstack([sparse.csr_array((len(table), own)), table.matrix], "csr")
    start = own if fitted is None else fitted
    X = X[:, start : start + first.n_features_in_]
    X.resize(len(table), first.n_features_in_)
    if unseen := table.matrix.nnz - X.nnz:
        warn(f"left out {counted(unseen, 'value')} at indices that the fit did not see")
    return X


def _features_for(first: Any, table: Table) -> Any:
    if first_index(table) is not None:
        return _by_index(first, table)
    if table.matrix is not None:
        return table.matrix
    names = getattr(first, "feature_names_in_", None)
    if names is None:
        if table.frame.width != first.n_features_in_:
            raise InputError(
                f"the model was fitted to a matrix of {first.n_features_in_:,} columns, but "
                f"{table.source} has {table.frame.width:,}: {listing(table.frame.columns)}"
            )
        return table.frame.to_numpy()
    if isinstance(first, TableEncoder):
        return table.frame
    return table.frame.select(table.column(name) for name in names)
