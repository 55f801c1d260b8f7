"""From format 1, which release 0.1.0 wrote, to format 2.

Format 1 used the code's own names for fields and parts, and left out a field that was not set. Its
``TableEncoder`` kept a table for each kind of column, and held the classifier's threshold.
"""

from typing import Any

from manifit._store.values import UNSET, Json, require_shallow, stored_object

_PARTS = {
    "Factor": "gram_factor",
    "LeastSquaresEvidence": "least_squares_evidence",
    "LogisticEvidence": "logistic_evidence",
    "Optimiser": "optimiser_state",
    "Reference": "fitted_rows",
    "Sample": "sample_statistics",
    "Scaling": "feature_scaling",
    "ShuffledFolds": "shuffled_folds",
    "Weighting": "edge_weighting",
}
_FIELDS = {
    "_codes": "label_codes",
    "_evidence": "evidence",
    "_fill": "gap_values",
    "_float32": "uses_float32",
    "_gamma": "kernel_gamma",
    "_hashes": "row_hashes",
    "_key": "noise_key",
    "_lag": "averaging_correction",
    "_n_rows": "n_rows",
    "_off": "off_value",
    "_one_of": "is_one_hot",
    "_optimiser": "optimiser_state",
    "_origins": "piece_origins",
    "_pieces": "piece_labels",
    "_reference": "fitted_rows",
    "_running": "current_weights",
    "_scaling": "scaling",
    "_seed": "update_seed",
    "_seen": "rows_seen",
    "_stretches": "piece_stretches",
    "_units": "layer_activations",
    "_vertices": "row_vertices",
    "_weighting": "edge_weighting",
    "_weights": "graph_weights",
    "half": "covariance_root",
    "kept": "distinct_rows",
    "seen": "rows_seen",
    "size": "column_sizes",
    "slowdown": "rate_divisor",
    "stalled": "stalled_epochs",
    "usual": "novelty_unit",
}
_NOT_ESTIMATORS = (*_PARTS, "Certificate", "NeighborGraph")
_CLASSIFIERS = (
    "LabelSpreading",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "NuSVC",
    "Perceptron",
    "SVC",
    "SemiSupervisedMLP",
    "ThresholdNetwork",
)
_REGRESSORS = (
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVR",
    "MLPRegressor",
    "NuSVR",
    "Ridge",
    "RidgeCV",
    "SVR",
    "TotalLeastSquares",
)
# The fields that a file of format 1 may lack, by their new names. Any other that lacks is damage.
_OPTIONAL = {
    "LabelSpreading": ["edge_weighting"],
    "LaplacianEigenmaps": ["cluster_labels", "edge_weighting", "fitted_rows", "row_hashes"],
    "LocallyLinearEmbedding": ["cluster_labels"],
    "LinearRegression": ["clustered_errors"],
    "LogisticRegression": ["clustered_errors"],
    "TSNE": ["cluster_labels"],
    "RidgeCV": ["cv_results_"],
    # A kernel function may take rows that have no columns, such as strings.
    **{name: ["n_features_in_"] for name in ("NuSVC", "NuSVR", "OneClassSVM", "SVC", "SVR")},
}
_LAST_YEAR = 2068  # of the century in which 0.1.0 placed a year of two digits


def to_format_2(node: Any, depth: int = 0) -> Any:
    """Return any JSON value of format 1 in format 2."""
    require_shallow(depth)
    if isinstance(node, list):
        return [to_format_2(item, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "object":
        return _object(content, depth + 1)
    migrated = to_format_2(content, depth + 1)
    if kind == "pipeline":
        _move_threshold([step for _, step in content], [step for _, step in migrated])
    return {kind: migrated}


def _object(content: Json, depth: int) -> Json:
    name, parameters = content["name"], content["parameters"]
    parameters = {key: to_format_2(node, depth) for key, node in parameters.items()}
    state = {_FIELDS.get(key, key): to_format_2(n, depth) for key, n in content["state"].items()}
    if name == "TableEncoder":
        state = _encoder(state, parameters)
    if state and name not in _NOT_ESTIMATORS:
        optional = ["feature_names_in_", *_OPTIONAL.get(name, ())]
        if name in _CLASSIFIERS:
            optional += ["decision_threshold", "score_calibration"]
        state = dict.fromkeys(optional, UNSET) | state
        if name in (*_CLASSIFIERS, *_REGRESSORS):
            state["training_record"] = "0.1.0"
        if name in ("NuSVC", "SVC"):
            state["temperature_"] = 1.0
    return stored_object(_PARTS.get(name) or name, parameters, state)


def _part(part_name: str, **state: Any) -> Json:
    return stored_object(part_name, {}, state)


def _pairs(node: Json | None) -> dict[Any, Any]:
    return dict(node["dict"]) if node else {}


def _encoder(state: Json, parameters: Json) -> Json:
    """Give each column an encoder, with the rules that 0.1.0 read it by."""
    origin = _pairs(state.pop("_origin"))
    if not state:
        return {}
    kinds, levels = _pairs(state["kinds_"]), _pairs(state.pop("_levels"))
    tables = [state.pop(key, None) for key in ("_parts", "_widths", "_orders")]
    parts, widths, orders = map(_pairs, tables)
    columns = []
    for name, kind in kinds.items():
        if kind in ("number", "boolean"):
            columns.append(_part(f"{kind}_column", name=name))
        elif kind == "date":
            rules = {"order": orders[name], "last_year": _LAST_YEAR, "own_clock": False}
            columns.append(_part("date_column", name=name, parts=parts[name], **rules))
        elif kind == "vector":
            columns.append(_part("vector_column", name=name, width=widths[name]))
        elif kind == "category":
            rules = {"drop_first": parameters["drop_first"], "matching": "0.1", "rare_share": None}
            rules |= dict.fromkeys(["levels", "spellings"], levels[name])
            columns.append(_part("category_column", name=name, **rules))
    if kinds and None in tables:
        raise ValueError("its TableEncoder lacks a table of its columns")
    reading = _part(
        "reading_settings",
        use=origin.get("use"),
        normalize=origin.get("normalize", False),
        missing={"tuple": origin.get("missing", [])},
        not_missing={"tuple": []},
        decimal=origin.get("decimal"),
        dates=origin.get("dates"),
        last_years={"dict": [[name, _LAST_YEAR] for name in orders]},
        matrix_columns=origin.get("names"),
        first_index=origin.get("first_index"),
    )
    for_matrix = {} if kinds else {"gap_values": UNSET}
    added = {"column_encoders": columns, "reading": reading}
    return for_matrix | state | added | dict.fromkeys(["kept_columns", "extra_features"], UNSET)


def _move_threshold(old_steps: list[Any], new_steps: list[Any]) -> None:
    """Hand the first step's threshold to the last, unless that now has other classes."""
    old, new = (
        [step["object"] for step in steps if isinstance(step, dict) and "object" in step]
        for steps in (old_steps, new_steps)
    )
    if not old or not (threshold := _pairs(old[0]["state"].get("_origin")).get("threshold")):
        return
    (label, value), state = threshold, new[-1]["state"]
    # Classes that are numbers lie in an array, and the next migration checks those.
    if "decision_threshold" in state and label in state["classes_"].get("objects", [label]):
        state["decision_threshold"] = _part("decision_threshold", label=label, value=value)
