"""Show on the API page what ``shared_docs`` adds to a docstring when its module is imported."""

import inspect
import re
from typing import Any

import griffe

_ROLE = re.compile(r":(?:attr|class|func|meth):(?=`)")  # Markdown would print these as they are.


class CompletedDocstrings(griffe.Extension):
    """Replace the docstring in the source with the one that ``help()`` shows, less its roles."""

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring and not obj.name.startswith("_") and _is_completed(obj):
            obj.docstring.value = inspect.getdoc(griffe.dynamic_import(obj.path)) or ""
        if obj.docstring:
            obj.docstring.value = _ROLE.sub("", obj.docstring.value)


def _is_completed(obj: griffe.Object) -> bool:
    """Return whether this class or function has the decorator, or is in a class that has."""
    if not isinstance(obj, griffe.Class | griffe.Function):
        return False
    decorators = [*obj.decorators, *getattr(obj.parent, "decorators", [])]
    return any(decorator.callable_path.endswith(".shared_docs") for decorator in decorators)
