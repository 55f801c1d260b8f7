"""Show on the API page what ``shared_docs`` adds to a docstring when its module is imported."""

import inspect
from typing import Any

import griffe


class CompletedDocstrings(griffe.Extension):
    """Replace the docstring in the source with the one that ``help()`` shows."""

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring and not obj.name.startswith("_") and _is_completed(obj):
            obj.docstring.value = inspect.getdoc(griffe.dynamic_import(obj.path)) or ""


def _is_completed(obj: griffe.Object) -> bool:
    """Return whether this class or function has the decorator, or is in a class that has."""
    if not isinstance(obj, griffe.Class | griffe.Function):
        return False
    decorators = [*obj.decorators, *getattr(obj.parent, "decorators", [])]
    return any(decorator.callable_path.endswith(".shared_docs") for decorator in decorators)
