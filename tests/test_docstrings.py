"""Public docstrings agree with their signatures, once the shared entries are filled in."""

import ast
import inspect
import re
import subprocess
import sys
from typing import Self

import pytest
from sklearn.utils.metaestimators import available_if

import manifit
from manifit._core.docstrings import UNSUPERVISED, shared_docs


def public_callables():
    for name in manifit.__all__:
        found = getattr(manifit, name)
        if not inspect.isclass(found) or hasattr(found, "fit"):  # Results are only read.
            yield name, found
        for member in dir(found) if inspect.isclass(found) else ():
            method = getattr(found, member)
            if member.startswith("_") or not inspect.isroutine(method):
                continue
            if getattr(method, "__module__", "").startswith("manifit."):
                yield f"{name}.{member}", method


PUBLIC = dict(public_callables())


def entries(documented, title):
    """Each name in one section of the docstring, with its type and its description."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(documented) or "", flags=re.M)
    section = dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")
    return [
        (name, kind, description.strip())
        for names, kind, description in re.findall(
            r"^(\S.*?)(?: : (.*))?$((?:\n+ .*)*)", section, re.M
        )
        for name in names.split(", ")
    ]


def parameters(function):
    found = inspect.signature(function).parameters
    return {name: parameter for name, parameter in found.items() if name != "self"}


@pytest.mark.parametrize("name", PUBLIC)
def test_exactly_the_parameters_of_the_signature_are_documented(name):
    documented = [entry[0].lstrip("*") for entry in entries(PUBLIC[name], "Parameters")]
    assert sorted(documented) == sorted(parameters(PUBLIC[name]))


@pytest.mark.parametrize("name", PUBLIC)
def test_stated_defaults_are_those_of_the_signature(name):
    actual = parameters(PUBLIC[name])
    for parameter, kind, _ in entries(PUBLIC[name], "Parameters"):
        if not kind:  # The entry refers to another method, as in "As for fit".
            continue
        stated = kind.partition("default=")[2]
        default = ast.literal_eval(stated) if stated else inspect.Parameter.empty
        assert default == actual[parameter.lstrip("*")].default, parameter


@pytest.mark.parametrize("name", PUBLIC)
def test_no_entry_is_left_as_a_bare_name(name):
    for title in ("Parameters", "Attributes", "Returns"):
        assert [entry for entry, _, text in entries(PUBLIC[name], title) if not text] == []


class Source:
    """A source.

    Parameters
    ----------
    a : int
        The source's a.
    b : int
        The source's b.

    Attributes
    ----------
    c_ : int
        The source's c.

    References
    ----------
    The source's paper.

    Examples
    --------
    The source's example.
    """

    def fit(self, X):
        """Fit.

        Parameters
        ----------
        X : list
            The source's rows.
        """


@shared_docs(Source, UNSUPERVISED)
class Copy:
    """A copy.

    Parameters
    ----------
    b : float
        Its own b.

    Attributes
    ----------
    c_, n_features_in_
    """

    def __init__(self, a, *, b, n_jobs=None): ...

    @available_if(lambda self: True)
    def fit(self, X, y=None) -> Self:
        """Fit the copy."""


def test_a_class_keeps_its_own_entries_and_copies_the_rest_in_order():
    a, b, n_jobs = entries(Copy, "Parameters")
    assert (a, b) == (("a", "int", "The source's a."), ("b", "float", "Its own b."))
    assert n_jobs[2].startswith("The number of threads.")
    assert [entry[2] for entry in entries(Copy, "Attributes")] == [
        "The source's c.",
        "The number of columns of X.",
    ]


def test_a_missing_section_is_copied_whole_but_examples_are_not():
    assert Copy.__doc__.endswith("References\n----------\nThe source's paper.")


@pytest.mark.parametrize("fit", [Copy.fit, Copy(1, b=2).fit])
def test_a_wrapped_method_copies_from_its_namesake(fit):
    assert fit.__doc__.startswith("Fit the copy.\n\nParameters\n----------\nX : list\n")
    assert entries(fit, "Parameters")[1][:2] == ("y", "None, default=None")
    assert entries(fit, "Returns") == [("self", "", "The fitted estimator.")]


def test_estimators_import_without_docstrings():
    code = "from manifit import *; print(Lasso.__doc__, Lasso.fit.__doc__)"
    done = subprocess.run([sys.executable, "-OO", "-c", code], capture_output=True, text=True)
    assert done.stdout == "None None\n", done.stderr
