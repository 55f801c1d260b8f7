"""Checks on class labels and their weights.

A row's *code* is the position of its label among the sorted classes.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from manifit._core.validation import (
    check_choice,
    check_number,
    check_weights,
    in_memory,
    is_plain,
    require_finite,
    require_length,
    require_target,
    row_name,
)
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, listing
from manifit._runtime.warning import warn

_WHOLE = "?" + np.typecodes["AllInteger"]  # An array of these types can only hold labels.


def _label_vector(y: ArrayLike | None, rows: int, estimator: Any) -> Array:
    """Return ``y`` as a vector, after checking that every row has a label."""
    require_target(y, estimator)
    try:
        values = in_memory(y, "y")
        labels = values if is_plain(values, 1, _WHOLE) else column_or_1d(values, warn=True)
    except ValueError as error:
        raise InputError(str(error)) from error
    require_length(labels, rows, "y")
    if labels.dtype.kind == "f":
        require_finite(labels, "y")
    elif labels.dtype.kind == "O" or (labels.dtype.kind == "U" and isinstance(y, list | tuple)):
        # In a list of text, NumPy has turned any NaN into "nan", so the list itself is searched.
        original = labels if labels.dtype == "O" else np.array(y, object).ravel()
        for row, label in enumerate(original):
            if not isinstance(label, str | Real | np.bool_) or label != label:
                raise InputError(
                    f"y has {label!r} at {row_name(row)} (counting from 0), not a label"
                )
    return labels


def _encode(labels: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's code."""
    try:
        is_whole = is_plain(labels, 1, _WHOLE)
        kind = "multiclass" if is_whole else type_of_target(labels, input_name="y")
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold class labels of one type: {error}") from error
    if kind not in ("binary", "multiclass"):
        # scikit-learn's checks, and programs written for it, look for its words.
        raise InputError(f"y must hold class labels of one type: Unknown label type: {kind}")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(labels) > 20 and len(classes) > round(len(labels) / 2):
        warn(
            f"y has {len(classes):,} classes in {len(labels):,} rows; if it is a quantity, "
            "use a regressor"
        )
    return classes, codes


def check_labels(y: ArrayLike | None, rows: int, estimator: Any) -> tuple[Array, Array]:
    """Check ``y``, and return its classes, even if there is only one, and each row's code."""
    return _encode(_label_vector(y, rows, estimator))


def check_classes(
    y: ArrayLike | None, sample_weight: ArrayLike | None, rows: int, estimator: Any
) -> tuple[Array, Array, Array]:
    """Return the classes, each row's code, and each row's weight times that of its class.

    A class with no weight is left out, just as if its rows had been removed.
    """
    weight = check_weights(sample_weight, rows)
    classes, codes, factors = class_factors(y, weight, estimator)
    weight = weight * factors[codes]
    classes, codes, _ = present_classes(classes, codes, weight)
    return classes, codes, weight


def class_factors(y: ArrayLike | None, weight: Array, estimator: Any) -> tuple[Array, Array, Array]:
    """Return the classes, each row's code, and each class's factor from ``class_weight``."""
    classes, codes = check_labels(y, len(weight), estimator)
    totals = np.bincount(codes, weight)
    return classes, codes, class_weights(getattr(estimator, "class_weight", None), classes, totals)


def present_classes(classes: Array, codes: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Drop the classes that have no weight, and require that at least two remain.

    Return those that remain, each row's code among them, and the mask that picks them.
    """
    present = np.bincount(codes, weight) > 0
    if present.sum() < 2:
        found = "no class"
        if present.any():
            found = f"only one class, {listing(classes[present].tolist())}"
        weighted = "" if present.all() else ", with any weight"
        raise InputError(f"y has {found}{weighted}; at least 2 classes are needed")
    # The rows of an absent class have no weight, so they may take a neighbouring class's code.
    new_codes = np.maximum(np.cumsum(present) - 1, 0)
    return classes[present], new_codes[codes], present


def codes_in_batch(y: ArrayLike, rows: int, classes: Any, estimator: Any) -> tuple[Array, Array]:
    """Return all the classes and each row's code, for one batch of ``partial_fit``.

    The classes are those that the estimator already has, or that ``classes`` declares.
    """
    known = getattr(estimator, "classes_", None)
    if classes is not None:
        declared = np.unique(classes)
        if known is not None and not np.array_equal(known, declared):
            raise InputError(
                f"classes is {listing(declared.tolist())}, but was {listing(known.tolist())} before"
            )
        known = declared
    if known is None or len(known) < 2:
        raise InputError("classes must be passed on the first call to partial_fit, with 2 or more")
    found, codes = check_labels(y, rows, estimator)
    if unknown := [label for label in found.tolist() if label not in known.tolist()]:
        raise InputError(
            f"y has {listing(unknown)}, but the model's classes are {listing(known.tolist())}"
        )
    return known, np.searchsorted(known, found)[codes]


def class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Return each class's factor. ``totals`` holds the total weight of each class's rows."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        check_choice("class_weight", class_weight, ("balanced",))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    labels = classes.tolist()
    for label, weight in class_weight.items():
        check_number(f"the class_weight of {label!r}", weight)
        # A fold may lack a class, so an unknown key is a mistake only if some class has no key.
        if label not in labels and not all(known in class_weight for known in labels):
            raise InputError(f"class_weight names {label!r}, but the classes are {listing(labels)}")
    return np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)


def given_labels(y: ArrayLike, rows: int, estimator: Any) -> tuple[Array, Array]:
    """Return ``y`` as a vector, and the indices of the rows where it is not -1."""
    labels = _label_vector(y, rows, estimator)
    is_number = labels.dtype.kind in "if"
    missing = labels == -1 if is_number else np.isin(labels.astype(str), ["-1", "-1.0"])
    given = np.flatnonzero(~missing)
    if not len(given):
        raise InputError("no row has a label: y is -1 throughout; label at least one row a class")
    return labels, given


def check_partial_labels(y: ArrayLike, rows: int, estimator: Any) -> tuple[Array, Array]:
    """Return the classes and each row's code, which is -1 for a row with no label."""
    labels, given = given_labels(y, rows, estimator)
    classes, codes = _encode(labels[given])
    if len(classes) == 1:
        if classes[0] == 1 and len(given) < rows:
            warn('y looks like two classes, -1 and +1, but -1 means "no label"; use 0 and 1')
        else:
            warn(f"every label is {listing(classes.tolist())}, so every row will get that class")
    partial = np.full(rows, -1)
    partial[given] = codes
    return classes, partial
