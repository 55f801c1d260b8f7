"""The migrations from format 3 on, each of which only adds fields to fitted objects."""

from collections.abc import Mapping
from typing import Any

from manifit._store.values import require_shallow, stored_object

# For each format, the fields that it adds, with the values that keep an older object's rules.
ADDED: dict[int, dict[str, dict[str, Any]]] = {
    4: {
        "BoostedTreesRegressor": {"log_link": False},
        "kernel_regressor": {"log_link": False},
        "TableModel": {"correction_": None, "exposure_": None, "summaries_": None},
        "conformal_scores": {"reach": {"float": "inf"}},
        "decision": {"costs": None},
    },
    5: {
        "TableMap": dict.fromkeys(["broad_clusters", "fine_clusters", "harmony_", "novelty_scale"]),
        "fitted_rows": {"left_out": None},
        "UMAP": {"rad_orig_": None, "rad_emb_": None},
    },
}


def with_fields(node: Any, added: Mapping[str, dict[str, Any]], depth: int = 0) -> Any:
    """Return any JSON value, with these fields in each fitted object of those names."""
    require_shallow(depth)
    if isinstance(node, list):
        return [with_fields(item, added, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind != "object":
        return {kind: with_fields(content, added, depth + 1)}
    parameters, state = (
        {key: with_fields(own, added, depth + 1) for key, own in content[part].items()}
        for part in ("parameters", "state")
    )
    state |= added.get(content["name"], {}) if state else {}
    return stored_object(content["name"], parameters, state)
