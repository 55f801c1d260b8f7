"""Parse a formula with Formulaic, and find the columns that it names.

A formula is Python code, so it must only ever come from the caller. Nothing in a table is parsed.
"""

import ast
import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from manifit._linear.regression.aliases import MODULES, STRING, alias, with_aliases, with_names
from manifit._runtime.errors import InputError

# Functions that a formula may call, beside Formulaic's own, such as log, C and poly.
FUNCTIONS = {
    "abs": np.abs,
    "exp10": lambda x: 10.0**x,  # Formulaic's is the tenth power.
    "log": lambda x, base=np.e: np.log(x) / np.log(base),  # NumPy's would overwrite the base.
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}
_EXAMPLE = 'a formula looks like "y ~ a + b * c", or with fixed effects "y ~ a | person + year"'


class Formula(NamedTuple):
    """The ``outcome`` and the ``terms`` are Formulaic's. An effect crosses one or more columns."""

    text: str
    outcome: Any
    terms: Any
    effects: list[tuple[str, ...]]


def parse(text: str, columns: Collection[str]) -> Formula:
    """Split a formula into its parts. A dot stands for all the other ``columns``."""
    if "~" not in text or not text.partition("~")[0].strip():
        raise InputError(f'the formula "{text}" names no outcome before a ~; {_EXAMPLE}')
    if (end := text.rstrip())[-1] in "~|":
        raise _malformed(f"nothing follows the {end[-1]}", end, len(end) - 1, 1)
    # Outside a function, a power crosses terms with each other, and so leaves one column as it is.
    bare = re.sub(rf"`[^`]*`|{STRING}|\w\(.*?\)+|\{{.*?\}}", lambda call: ")" * len(call[0]), text)
    if power := re.search(r"(\w+)\s*(\^|\*\*)\s*(\d+)", bare):
        fault = f"write a power as I({power[1]}**{power[3]})"
        raise _malformed(fault, text, power.start(), len(power[0]))
    parsed = parse_expression(text, columns)
    terms, *absorbed = parsed.rhs if isinstance(parsed.rhs, tuple) else [parsed.rhs]
    if len(absorbed) > 1:
        raise _malformed(
            "there may be only one |; join the effects with +", text, text.rindex("|"), 1
        )
    if isinstance(parsed.lhs, tuple) or len(parsed.lhs) != 1:
        fault = "there must be one outcome; write a sum as I(a + b)"
        raise _malformed(fault, text, 0, len(text.partition("~")[0].rstrip()))
    effects = [_effect(term, text) for part in absorbed for term in part if term.degree]
    if "." in bare:
        taken = columns_of([*parsed.lhs, *(term for part in absorbed for term in part)])
        terms = parse_expression(text, columns, taken).rhs
        terms = terms[0] if absorbed else terms
    return Formula(" ".join(text.split()), parsed.lhs, terms, effects)


def parse_expression(text: str, columns: Collection[str], taken: Collection[str] = ()) -> Any:
    """Return Formulaic's parse, or an error that marks its place. A dot omits the ``taken``."""
    try:
        import formulaic
    except ImportError as error:
        raise InputError('formulas need an extra: pip install "manifit[formula]"') from error
    aliased, places = with_aliases(text, columns)
    others = [alias(name) for name in columns if name not in taken]

    def malformed(fault: str, start: int, stop: int) -> InputError:
        return _malformed(with_names(fault), text, places[start], places[stop] - places[start])

    try:
        return formulaic.Formula(aliased, _context={"__formulaic_variables_available__": others})
    except formulaic.errors.FormulaicError as error:
        fault, _, marked = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n\n")
        span = (marked.index("⧛"), marked.index("⧚") - 1) if "⧛" in marked else (0, -1)
        if fault.startswith("Missing operator"):
            fault += " A name with spaces goes in backticks"
        raise malformed(fault.rstrip("."), *span) from error
    except SyntaxError as error:
        code = (error.text or "").strip()
        start = aliased.find(code) if code else -1
        span = (start, start + len(code)) if start >= 0 else (0, -1)
        raise malformed(error.msg, *span) from error


def _malformed(fault: str, text: str, start: int, length: int) -> InputError:
    line, marks = re.sub(r"\s", " ", text), " " * start + "^" * max(length, 1)
    return InputError(
        f"the formula is malformed: {fault[:1].lower()}{fault[1:]}\n  {line}\n  {marks}"
    )


def _effect(term: Any, text: str) -> tuple[str, ...]:
    for factor in term.factors:
        if sole_column(factor) is None:
            start = text.index("|") + 1
            written = with_names(factor.expr)
            fault = f"a fixed effect is a column, or several crossed as a:b, and not {written}"
            raise _malformed(fault, text, start, len(text) - start)
    return tuple(columns_of([term]))


def _is_column(factor: Any) -> bool:
    return factor.eval_method.value == "lookup"


def _tree(factor: Any) -> Any:
    return ast.parse(factor.expr.strip(), mode="eval").body


def _column_at(node: Any) -> str | None:
    """Return the column that a node of a syntax tree is, if it is one."""
    return with_names(node.id) if isinstance(node, ast.Name) else None


def _is_condition(node: Any) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr | ast.Mult):
        return _is_condition(node.left) and _is_condition(node.right)
    return isinstance(node, ast.Compare)


def _columns_under(node: Any) -> list[str]:
    if (column := _column_at(node)) is not None:
        return [column]
    children = [*ast.iter_child_nodes(node)]
    if isinstance(getattr(node, "op", None), ast.Add) and all(map(_is_condition, children[::2])):
        raise InputError(
            f'in {with_names(ast.unparse(node))}, NumPy would take + for "or"; to count the '
            "conditions, write 1 * before the first, and otherwise join them with |"
        )
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in MODULES:
        return []
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        children = children[1:]
        if node.func.id == "C":  # Its other arguments name contrasts and levels.
            children = children[:1]
    return [column for child in children for column in _columns_under(child)]


def columns_of_factor(factor: Any) -> list[str]:
    """Return the columns that one factor of a term reads."""
    if factor.eval_method.value == "literal":
        return []
    return [with_names(factor.expr)] if _is_column(factor) else _columns_under(_tree(factor))


def columns_of(terms: Iterable[Any]) -> list[str]:
    """Return the columns that some terms read, each once."""
    factors = (factor for term in terms for factor in term.factors)
    return [*dict.fromkeys(column for factor in factors for column in columns_of_factor(factor))]


def sole_column(factor: Any) -> str | None:
    """Return the column of a factor that is just ``column`` or ``C(column, ...)``, or else None."""
    return with_names(factor.expr) if _is_column(factor) else declared_factor(factor)


def declared_factor(factor: Any) -> str | None:
    """Return the column of a factor that has the form ``C(column, ...)``, or else None."""
    node = _tree(factor) if factor.eval_method.value == "python" else None
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "C" and node.args:
        return _column_at(node.args[0])
    return None
