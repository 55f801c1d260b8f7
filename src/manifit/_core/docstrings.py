"""Write once what many docstrings share, and still show all of it in ``help()``."""

import re
from collections.abc import Callable
from functools import cache
from inspect import CO_VARARGS, CO_VARKEYWORDS, isfunction, unwrap
from typing import Any, TypeVar

Documented = TypeVar("Documented")

_SECTION_ORDER = ("", "Parameters", "Returns", "Attributes", "Raises", "Notes", "References")
_HEADING = re.compile(r"\n\n(.+)\n---+\n")
_NEXT_ENTRY = re.compile(r"\n(?=\S)")  # An entry's description is indented.
GLOSSARY = """
Parameters
----------
X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
    The rows, in a form that ``fit`` takes, and with the columns that were fitted.
sample_weight : array-like of shape (n_samples,), default=None
    How much each row counts. A whole number acts as that many copies of the row, so 0 leaves it
    out. None gives each row a weight of 1.
fit_intercept : bool, default=True
    Whether to fit an intercept, which is never penalised. Without one, ``intercept_`` is zero.
penalty_factor : array-like of shape (n_features,) or dict, default=None
    Multiplies each column's penalty, so 0 leaves a column unpenalised. A dict maps column
    names to factors, and the other columns get 1.
validation_fraction : float, default=0.1
    The share of the rows that early stopping holds out.
shuffle : bool, default=True
    Whether each epoch takes the rows in a new random order.
n_jobs : int, default=None
    The number of threads. None means as many as BLAS may use, and -1 means every core.

Parameters of fit
-----------------
X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
    The training rows.
y : array-like of shape (n_samples,)
    Each row's target: its class for a classifier, or its value for a regressor.
classes : array-like of shape (n_classes,), default=None
    All the classes that any batch may hold. The first call needs them.

Parameters of score
-------------------
X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
    The rows to score, in any form that the other methods take.
y : array-like of shape (n_samples,)
    Each row's true class, or its true value.

Returns of fit
--------------
self
    The fitted estimator.

Returns of predict
------------------
ndarray of shape (n_samples,)
    Each row's prediction: one of ``classes_`` for a classifier, or a value for a regressor.

Returns of predict_proba
------------------------
ndarray of shape (n_samples, n_classes)
    The probabilities, in the order of ``classes_``. Each row sums to 1.

Returns of predict_log_proba
----------------------------
ndarray of shape (n_samples, n_classes)
    The natural logarithms of :meth:`predict_proba`.

Returns of decision_function
----------------------------
ndarray of shape (n_samples,) or (n_samples, n_classes)
    Each class's score. Two classes have one score, which is positive for the second.

Returns of transform
--------------------
ndarray of shape (n_samples, n_features_out)
    A row for each row of X, and a column for each name in ``get_feature_names_out()``.

Returns of score_samples
------------------------
ndarray of shape (n_samples,)
    Each row's score. Lower is more unusual.

Returns of score
----------------
float
    The score. Higher is better.

Attributes
----------
certificate_ : Certificate
    How far the fit is from the optimum, and whether that is within ``tol``.
classes_ : ndarray of shape (n_classes,)
    The classes, in sorted order.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The columns' names. It is set only if X had names that are all text.
"""
UNSUPERVISED = """
Parameters
----------
y : None, default=None
    Ignored. It is accepted so that a pipeline can pass it.
"""


def shared_docs(*sources: Any) -> Callable[[Documented], Documented]:
    """Complete the docstring of a function, or those of a class and its public methods.

    What a docstring leaves out is copied from the first of ``sources`` that has it, or else from
    the glossary. That goes for a parameter, and for an attribute that is only named, as in a line
    ``coef_, intercept_``. A missing section, other than the examples, is copied whole from the
    first source if that is a class or a function.

    A source may also be a text like the glossary. Its sections such as "Returns of predict" serve
    only that method, and those "of fit" serve ``partial_fit`` too. The methods of a class copy
    from a source's methods of the same name.
    """

    def decorate(target: Any) -> Any:
        if not isinstance(target, type):
            _complete(target, unwrap(target), sources)
            return target
        if isfunction(constructor := target.__init__):  # type: ignore[misc]
            _complete(target, constructor, sources)
        for name, member in vars(target).items():
            if not name.startswith("_") and isfunction(method := unwrap(member)):
                namesakes = [s if isinstance(s, str) else getattr(s, name, "") for s in sources]
                _complete(member, method, namesakes)
        return target

    return decorate


def _complete(target: Any, function: Any, sources: Any) -> None:
    """Rewrite the docstring of ``target``, whose parameters are those of ``function``."""
    if not target.__doc__:  # Python's -OO removes docstrings.
        return
    own = _sections(target.__doc__)
    shared = [_sections(s if isinstance(s, str) else s.__doc__ or "") for s in (*sources, GLOSSARY)]
    method = function.__name__.removeprefix("partial_")

    def known(title: str) -> dict[str, str]:
        entries: dict[str, str] = {}
        for found in reversed((own, *shared)):
            for heading in (title, f"{title} of {method}"):
                if heading in found:
                    entries |= _entries(found[heading])
        return entries

    sections = dict.fromkeys(_SECTION_ORDER, "")
    for found in shared:
        sections["Returns"] = sections["Returns"] or found.get(f"Returns of {method}", "")
    if sources and not isinstance(sources[0], str):
        sections |= {title: body for title, body in shared[0].items() if title != "Examples"}
    sections |= own
    sections["Parameters"] = _described(_parameters(function), known("Parameters"))
    if sections["Attributes"]:
        sections["Attributes"] = _described(_names(sections["Attributes"]), known("Attributes"))
    docstring = "\n\n".join(
        f"{title}\n{'-' * len(title)}\n{body}".lstrip() for title, body in sections.items() if body
    )
    while target is not None:  # Some decorators show the docstring of what they wrap.
        target.__doc__, target = docstring, getattr(target, "__wrapped__", None)


def _described(names: list[str], entries: dict[str, str]) -> str:
    """Return a section with the entries for these names. One that serves several appears once."""
    return "\n".join(dict.fromkeys([entries.get(name, name) for name in names]))


def _names(section: str) -> list[str]:
    """Return the names in a section, whether or not they have descriptions."""
    heads = [entry.partition(" :")[0] for entry in _NEXT_ENTRY.split(section)]
    return ", ".join(heads).split(", ")


def _parameters(function: Any) -> list[str]:
    """Return the names of the parameters, several times faster than ``inspect.signature``."""
    code = unwrap(function).__code__
    variables, named = iter(code.co_varnames), code.co_argcount
    names = [next(variables) for _ in range(named + code.co_kwonlyargcount)]
    if code.co_flags & CO_VARARGS:
        names.insert(named, "*" + next(variables))
    if code.co_flags & CO_VARKEYWORDS:
        names.append("**" + next(variables))
    return [name for name in names if name not in ("self", "cls")]


@cache
def _sections(docstring: str) -> dict[str, str]:
    """Return each section's text by its title. The opening text has an empty title."""
    indent = docstring.rpartition("\n")[2]  # The closing quotes have a line of their own.
    if indent.isspace():
        docstring = docstring.replace("\n" + indent, "\n")
    opening, *rest = _HEADING.split("\n\n" + docstring.strip())
    return {"": opening.lstrip(), **dict(zip(rest[::2], rest[1::2], strict=True))}


@cache
def _entries(section: str) -> dict[str, str]:
    """Return the entries of a section that have a description, by name."""
    entries = [entry for entry in _NEXT_ENTRY.split(section) if "\n" in entry]
    return {name: entry for entry in entries for name in _names(entry.partition("\n")[0])}
