"""From format 2, which release 0.2.0 wrote, to format 3.

Format 2 had no table model or map. A command saved a pipeline, with the reading settings on its
first step, and the threshold, calibration, training record or clusters on its last. An encoder
could also hand its columns on as they were, to trees or a blend that encoded them again.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manifit._store.arrays import StoredArrays
from manifit._store.values import UNSET, Json, require_shallow, stored_object

_MOVED = ("reading", "decision_threshold", "score_calibration", "training_record", "cluster_labels")
_METHODS = {"LaplacianEigenmaps": "eigenmaps", "LocallyLinearEmbedding": "lle"}
_TRANSFORMERS = (*_METHODS, "Autoencoder", "BernoulliRBM", "HebbianNetwork", "PCA", "TSNE", "UMAP")
_WITH_ONLY_SCORES = ("LinearSVC", "Perceptron", "ThresholdNetwork")
_KINDS = {"sentence": "text", "topic": "text", "word": "text"}  # The others' names are their kinds.
_MISSING_IN_0_1 = ["", "na", "n/a", "#n/a", "nan", "null", "<na>", "?"]
_INPUT = ("n_features_in_", "feature_names_in_", "variable_names")
_DEFAULT_READING: Json = {
    **dict.fromkeys(["use", "encoding", "separator", "header", "sheet", "decimal", "dates"]),
    **{"missing": {"tuple": []}, "not_missing": {"tuple": []}},
    **{"normalize": False, "last_years": {"dict": []}, "first_index": None},
    **dict.fromkeys(["doubts_points", "drops_totals", "shortens_dates"], False),
    "likely_encodings": {
        "tuple": ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "mac_roman"]
    },
}
_MARKUP = [r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>|</?[a-z][^<>]*>"]
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTERS = rf"[\w--{_UNSPACED}]+"
_WORD = rf"{_LETTERS}(?:'{_LETTERS})*|{_UNSPACED}\p{{M}}*|\p{{Extended_Pictographic}}"
# The fields that format 3 adds to a fitted object, with the values that keep its rules.
_ADDED: dict[str, Json] = {
    "BernoulliRBM": {"data_range_": None},
    "TableEncoder": {"limits": UNSET},
    "date_column": {"zone": None},
    "word_column": {"markup": _MARKUP, "word": _WORD},
    "sentence_column": {"markup": _MARKUP, "commit": None, "most_tokens": None, "pooling": "mean"},
    "fitted_rows": {"counts_copies": False},
    "tweedie_evidence": {"widens_errors": False},
    "tree_binning": {"upper_shares": None},
}
_NOTHING = {"pipeline": [["step_1", "passthrough"]]}


class _Step(NamedTuple):
    """A value in format 3, and what it held that a table model or map now holds."""

    node: Any
    name: str = ""
    parameters: Json = {}  # noqa: RUF012
    state: Json = {}  # noqa: RUF012
    moved: Json = {}  # noqa: RUF012
    passes_through: bool = False

    def get(self, field: str) -> Any:
        """Return a field of the state, or None if it is not set."""
        return None if (node := self.state.get(field)) == UNSET else node


def to_format_3(node: Any, arrays: StoredArrays, depth: int = 0) -> Any:
    """Return any JSON value of format 2 in format 3."""
    require_shallow(depth)
    if isinstance(node, list):
        return [to_format_3(item, arrays, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "object":
        step = _step(node, arrays, depth)
        if step.state and (step.passes_through or any(map(step.moved.get, _MOVED[1:]))):
            return _table_estimator({"": step}, arrays)
        return _tree_encoder(step, step) if step.passes_through else step.node
    if kind != "pipeline":
        return {kind: to_format_3(content, arrays, depth + 1)}
    steps = {name: _step(own, arrays, depth + 1) for name, own in content}
    is_from_a_command = not depth and [*steps][-1:] in (["model"], ["map"]) and "encode" in steps
    holds_more = any(any(own.moved.values()) or own.passes_through for own in steps.values())
    if (is_from_a_command or holds_more) and [*steps.values()][-1].state:
        return _table_estimator(steps, arrays)
    return {"pipeline": [[name, own] for name, own in zip(steps, _nodes(steps), strict=True)]}


def _step(node: Any, arrays: StoredArrays, depth: int) -> _Step:
    if not (isinstance(node, dict) and "object" in node):
        return _Step(to_format_3(node, arrays, depth + 1))
    name = node["object"]["name"]
    parameters, state = (
        {key: to_format_3(own, arrays, depth + 1) for key, own in node["object"][part].items()}
        for part in ("parameters", "state")
    )
    # The record of a model from 0.1.0 was only that release's number.
    found = {field: state.pop(field) for field in _MOVED if field in state}
    moved = {k: own["object"]["state"] if _is_part(own) else None for k, own in found.items()}
    if found.get("cluster_labels", UNSET) != UNSET:
        moved["cluster_labels"] = found["cluster_labels"]
    if (reading := moved.get("reading")) and not any(map(_holds_anything, reading.values())):
        moved["reading"] = None
    if "n_features_in_" in state:
        state["variable_names"] = UNSET
    state |= _ADDED.get(name, {}) if state else {}
    if name == "category_column":
        matching, is_pooled = state.pop("matching"), state["levels"][-1] == "(other)"
        state |= {"exact": matching == "exact", "restores_zeros": matching == "loose"}
        state["is_code"] = state["exact"]
        state["missing"] = {"tuple": _MISSING_IN_0_1 if matching == "0.1" else [""]}
        if state["rare_share"] is None:
            state["rare_share"] = 0.2 if is_pooled else 0.0
    passes_through = name == "TableEncoder" and bool(parameters.pop("passthrough", False))
    node = stored_object(name, parameters, state)
    return _Step(node, name, parameters, state, moved, passes_through)


def _is_part(node: Any) -> bool:
    return isinstance(node, dict) and "object" in node


def _holds_anything(node: Any) -> bool:
    return node is not False and node not in (None, {"tuple": []}, {"dict": []})


def _nodes(steps: dict[str, _Step]) -> list[Any]:
    """Return the steps, with something else for each encoder that handed its columns on."""
    nodes: list[Any] = []
    in_order = [*steps.values()]
    for step, following in zip(in_order, [*in_order[1:], _Step(None)], strict=True):
        if step.passes_through:
            _embed_in_place(step, following.node)
        is_for_trees = step.passes_through and following.name.startswith("BoostedTrees")
        if is_for_trees and _numbers(step) == _numbers(following) and not step.get("kept_columns"):
            nodes.append(_tree_encoder(step, following))
        else:
            nodes.append("passthrough" if step.passes_through else step.node)
    return nodes


def _columns(step: _Step) -> list[tuple[str, Json]]:
    """Return the kind and the node of each encoder of a single column."""
    nodes = step.get("column_encoders") or []
    names = (node["object"]["name"].removesuffix("_column") for node in nodes)
    return [(_KINDS.get(name, name), node) for name, node in zip(names, nodes, strict=True)]


def _numbers(step: _Step) -> list[Json]:
    return [node for kind, node in _columns(step) if kind not in ("category", "text")]


def _embed_in_place(encoder: _Step, model: Any) -> None:
    """Make a model embed for itself the texts that it was handed as vectors."""
    embedded = {
        node["object"]["state"]["name"]: node
        for _, node in _columns(encoder)
        if node["object"]["name"] == "sentence_column"
    }
    pending = [model] if embedded else []
    while pending:
        node = pending.pop()
        if _is_part(node) and node["object"]["name"] == "vector_column":
            node |= embedded.get(node["object"]["state"]["name"], {})
        elif isinstance(node, list | dict):
            pending += node.values() if isinstance(node, dict) else node


def _tree_encoder(encoder: _Step, trees: _Step) -> Json:
    """Return the encoder for these trees, which give up their own encoders of single columns."""
    parameters = {name: encoder.parameters.get(name) for name in ("types", "dates", "text_model")}
    if not encoder.state:
        return stored_object("tree_encoder", parameters, {})
    kept = ("kinds_", "notes_", "gap_values", "scaling")
    state = {name: encoder.state[name] for name in (*kept, *_INPUT)}
    state["column_encoders"], trees.state["column_encoders"] = trees.state["column_encoders"], []
    if state["column_encoders"]:
        trees.state.update(dict.fromkeys(_INPUT, UNSET))
    return stored_object("tree_encoder", parameters, state)


def _table_estimator(steps: dict[str, _Step], arrays: StoredArrays) -> Json:
    """Return fitted steps as a table model or, if the last only transforms, as a table map."""
    first, *_, last = [*steps.values(), *steps.values()]
    reading = _DEFAULT_READING | (first.moved.get("reading") or {})
    schema, used = _schema([*steps.values()], reading.pop("matrix_columns", None), arrays)
    state = {name: first.state.get(name, UNSET) for name in _INPUT}
    *before, estimator = _nodes(steps)
    encoder = {"pipeline": [[*pair] for pair in zip(steps, before, strict=False)]}
    state |= {
        "reading_": stored_object("reading_settings", {}, reading),
        "schema_": schema,
        "encoder_": before[0] if len(before) == 1 else encoder if before else _NOTHING,
        "estimator_": estimator,
        "notes_": first.get("notes_") or [],
    }
    state |= {part: _NOTHING for part in ("encoder_", "estimator_") if state[part] == "passthrough"}
    parameters: Json = {
        "features": [*used] or None,
        "types": {"dict": [[*pair] for pair in used.items()]} if used else None,
        # Another fit must find the same columns, but should not learn from a row of totals.
        "reading": stored_object("reading_settings", {}, reading | {"drops_totals": True}),
    }
    if last.name not in (*_TRANSFORMERS, "TableEncoder"):
        for part in ("encoder", "estimator"):
            parameters[part] = _unfitted(state[f"{part}_"], arrays, parameters["types"])
        return _table_model(last, parameters, state, arrays)
    parameters["method"] = method = _METHODS.get(last.name, last.name.lower())
    points = [[method, arrays.again(last.state["embedding_"])]] if last.get("embedding_") else []
    state |= dict.fromkeys(["cluster_traits", "cluster_separation", "cluster_is_distinct"], UNSET)
    state |= {"maps_": {"dict": points}, "qualities_": {"dict": []}}
    state["cluster_labels"] = last.moved.get("cluster_labels") or UNSET
    return stored_object("TableMap", parameters, state)


def _unfitted(node: Any, arrays: StoredArrays, types: Any) -> Any:
    """Return a copy in which no estimator is fitted, or has ``types`` of unused columns."""
    if isinstance(node, list):
        return [_unfitted(item, arrays, types) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays.again(node)
    if _is_part(node) and "n_features_in_" in node["object"]["state"]:
        node = {"object": node["object"] | {"state": {}}}
    return {k: types if k == "types" else _unfitted(v, arrays, types) for k, v in node.items()}


def _schema(steps: list[_Step], names: Any, arrays: StoredArrays) -> tuple[Json, dict[str, str]]:
    """Return the schema, and the kind of each column that is used."""
    first = steps[0]
    used = {node["object"]["state"]["name"]: kind for kind, node in _columns(first)}
    given = (first.get("feature_names_in_") or {"objects": []})["objects"]
    kinds = dict((first.get("kinds_") or {"dict": []})["dict"])
    kinds = kinds or dict.fromkeys(given, "ignore" if used else "number") | used
    state = {
        "kinds": {"dict": [[*pair] for pair in kinds.items()]},
        "categories": [node for kind, node in _columns(first) if kind == "category"],
        "width": None if kinds else first.get("n_features_in_"),
        "names": None if kinds else names,
        "means": _means(steps, arrays) if names and not kinds else None,
    }
    return stored_object("schema", {}, state), {name: kinds[name] for name in used}


def _means(steps: list[_Step], arrays: StoredArrays) -> Json | None:
    """Return the mean of each column of the training matrix, if the steps reveal it."""
    encoder, following = steps[0], steps[min(1, len(steps) - 1)]
    scaling = encoder.state["scaling"]["object"]["state"]
    found, scale = arrays.look_at(scaling["shift"]), arrays.look_at(scaling["scale"])
    if not found.any() and following.name == "PCA":
        found = arrays.look_at(following.state["mean_"])[: len(scale)] * scale
    elif not found.any() and following.get("embedding_"):
        rows = following.state["fitted_rows"]["object"]["state"]["rows"]
        if "csr" in rows:
            *parts, shape = rows["csr"]
            matrix = sparse.csr_array(tuple(map(arrays.look_at, parts)), shape=shape["tuple"])
            matrix.check_format()
        else:
            matrix = arrays.look_at(rows)
        found = np.ravel(matrix.mean(axis=0))[: len(scale)] * scale
    elif not found.any():
        return None
    if kept := encoder.get("kept_columns"):
        means = np.zeros(encoder.state["n_features_in_"])
        means[arrays.look_at(kept)] = found
        return arrays.add(means)
    return arrays.add(found.astype(float))


def _table_model(last: _Step, parameters: Json, state: Json, arrays: StoredArrays) -> Json:
    record, calibration = (last.moved.get(own) for own in ("training_record", "score_calibration"))
    state |= dict.fromkeys(["decision_", "intervals_", "background_"])
    state["calibration_"] = calibration and stored_object("score_calibration", {}, calibration)
    if record:
        parameters["target"] = record["target"]
        scores = record["conformal"]["object"]["state"] | {"dependence": record["ties"]}
        state["intervals_"] = stored_object("conformal_scores", {}, scores)
        background = {"rows": record["background"], "are_training_rows": True}
        state["background_"] = stored_object("background", {}, background)
    if not last.get("classes_"):
        return stored_object("TableModel", parameters, state)
    # Without a record, `prediction` was the estimator's own choice, and ignored any threshold.
    rule = dict.fromkeys(["label", "measure", "threshold"])
    rule |= {"column": "prediction", "takes_likeliest": bool(record)}
    classes, cut = last.state["classes_"], last.moved["decision_threshold"]
    # A threshold from 0.1.0 may belong to an earlier fit, to other classes.
    if cut and cut["label"] in (classes.get("objects") or arrays.look_at(classes).tolist()):
        only_scores = last.name in _WITH_ONLY_SCORES or last.parameters.get("probability") is False
        rule |= {"label": cut["label"], "threshold": cut["value"]}
        rule["measure"] = "score" if only_scores and not calibration else "probability"
        if record:
            parameters["threshold"] = {"dict": [[cut["label"], cut["value"]]]}
        else:
            rule["column"] = f"flagged_{cut['label']}"
    state["decision_"] = stored_object("decision", {}, rule)
    return stored_object("TableModel", parameters, state)
