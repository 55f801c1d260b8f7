"""From format 3 to format 4, which adds losses, exposures and costs."""

from typing import Any

from manifit._store.values import Json, require_shallow, stored_object

# The fields that format 4 adds to a fitted object, with the values that keep its rules.
_ADDED: dict[str, Json] = {
    "BoostedTreesRegressor": {"log_link": False},
    "kernel_regressor": {"log_link": False},
    "TableModel": {"correction_": None, "exposure_": None, "summaries_": None},
    "conformal_scores": {"reach": {"float": "inf"}},
    "decision": {"costs": None},
}


def to_format_4(node: Any, depth: int = 0) -> Any:
    """Return any JSON value of format 3 in format 4."""
    require_shallow(depth)
    if isinstance(node, list):
        return [to_format_4(item, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind != "object":
        return {kind: to_format_4(content, depth + 1)}
    parameters, state = (
        {key: to_format_4(own, depth + 1) for key, own in content[part].items()}
        for part in ("parameters", "state")
    )
    state |= _ADDED.get(content["name"], {}) if state else {}
    return stored_object(content["name"], parameters, state)
