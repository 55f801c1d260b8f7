"""Write once what many docstrings share, and still show all of it in ``help()``."""

from collections.abc import Callable
from functools import cache
from inspect import CO_VARARGS, CO_VARKEYWORDS, cleandoc, isfunction, unwrap
from typing import Any, Self, TypeVar

Documented = TypeVar("Documented")

GLOSSARY = """
Parameters
----------
X : array-like or sparse matrix of shape (n_samples, n_features)
    The rows, with the columns that were fitted.
sample_weight : array-like of shape (n_samples,), default=None
    How much each row counts. A whole number acts as that many copies of the row, so 0 leaves it
    out. None gives each row a weight of 1.
fit_intercept : bool, default=True
    Whether to fit an intercept, which is never penalised. Without one, ``intercept_`` is zero.
penalty_factor : array-like of shape (n_features,) or dict, default=None
    Multiplies each column's penalty, so 0 leaves a column unpenalised. A dict maps column
    names to factors, and the other columns get 1.
n_jobs : int, default=None
    The number of threads. None means as many as BLAS may use, and -1 means every core.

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
# In ``fit`` and ``partial_fit``, these come before the glossary.
_TRAINING = """
Parameters
----------
X : array-like or sparse matrix of shape (n_samples, n_features)
    The training rows.
y : array-like of shape (n_samples,)
    Each row's target: its class for a classifier, or its value for a regressor.
"""
UNSUPERVISED = """
Parameters
----------
y : None, default=None
    Ignored. It is accepted so that a pipeline can pass it.
"""


def shared_docs(*sources: Any) -> Callable[[Documented], Documented]:
    """Complete the docstring of a function, or those of a class and its public methods.

    A parameter that the docstring leaves out is copied from the first of ``sources`` that
    describes it, or else from the glossary. So is an attribute or a result that is only named, as
    in a line ``coef_, intercept_``. A method that returns ``Self`` need not say so.

    A source is a class, a function or a text in the form of a docstring. The methods of a class
    copy from a source's methods of the same name.
    """

    def decorate(target: Any) -> Any:
        if not isinstance(target, type):
            _complete(target, unwrap(target), sources)
            return target
        _complete(target, target.__init__, sources)  # type: ignore[misc]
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
    texts = [source if isinstance(source, str) else source.__doc__ or "" for source in sources]
    training = _TRAINING if function.__name__ in ("fit", "partial_fit") else ""
    texts = [target.__doc__, *texts, training, GLOSSARY]

    def described(title: str, names: list[str]) -> str:
        known = {k: v for text in reversed(texts) for k, v in _entries(text, title).items()}
        return "\n".join(known.get(name, name) for name in names)

    sections = dict(_sections(target.__doc__))
    for title in sections.keys() & {"Attributes", "Returns"}:
        sections[title] = "\n".join(
            entry if "\n" in entry else described(title, entry.rstrip(",").split(", "))
            for entry in _split(sections[title])
        )
    sections["Parameters"] = described("Parameters", _parameters(function))
    if function.__annotations__.get("return") is Self:
        sections.setdefault("Returns", "self\n    The fitted estimator.")
    ordered = dict.fromkeys(["", "Parameters", "Returns"], "") | sections
    docstring = "\n\n".join(
        f"{title}\n{'-' * len(title)}\n{body}".lstrip() for title, body in ordered.items() if body
    )
    while target is not None:  # Some decorators show the docstring of what they wrap.
        target.__doc__, target = docstring, getattr(target, "__wrapped__", None)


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
    sections, title = {"": ""}, ""
    for paragraph in cleandoc(docstring).split("\n\n"):
        lines = paragraph.split("\n", 2)
        if len(lines) == 3 and lines[1] == "-" * len(lines[0]):
            title, _, sections[lines[0]] = lines
        else:
            sections[title] += "\n\n" + paragraph
    return sections


@cache
def _entries(docstring: str, title: str) -> dict[str, str]:
    """Return the entries of one section that have a description, by name."""
    entries = _split(_sections(docstring).get(title, ""))
    return {entry.split()[0].rstrip(","): entry for entry in entries if "\n" in entry}


def _split(section: str) -> list[str]:
    """Return a section's entries. Each is a line, with any indented lines that follow it."""
    entries: list[str] = []
    for line in section.splitlines():
        if line[:1].strip():
            entries.append(line)
        else:
            entries[-1] += "\n" + line
    return entries
