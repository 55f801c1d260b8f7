"""Formulaic sees each column under an alias, so that no name is taken for a number or for code.

An alias spells its name in hexadecimal, and so can be read back with no table.
"""

import ast
import keyword
import re
from collections.abc import Collection, Iterable
from typing import Any

MODULES = ("np", "contr")
STRING = r""""[^"]*"|'[^']*'"""
_ALIAS = re.compile(r"_x((?:[0-9a-f]{2})*)_x")
_TOKEN = re.compile(rf"`(?P<quoted>[^`]*)`|\bQ\((?P<call>{STRING})\)|{STRING}|(?P<word>[\w.]+)")
_NUMBER_OR_DOT = re.compile(r"[\d.]+(e\d*)?")
_CALL_OR_ARGUMENT = re.compile(r"\(|\s*=(?!=)")


def alias(name: str) -> str:
    """Return the identifier that stands for a column."""
    return f"_x{name.encode().hex()}_x"


def with_aliases(text: str, columns: Collection[str]) -> tuple[str, list[int]]:
    """Return the text with its columns' aliases, and where each character of that came from."""
    aliased, places, done = "", [], 0
    for token in _TOKEN.finditer(text):
        name, stop = token["quoted"], token.end()
        if token["call"]:
            name = ast.literal_eval(token["call"])
        elif token["word"] and (name := _column_in(token, columns)):
            stop = token.start() + len(name)
        if name is not None:
            aliased += text[done : token.start()] + alias(name)
            places += [*range(done, token.start()), *[token.start()] * len(alias(name))]
            done = stop
    return aliased + text[done:], [*places, *range(done, len(text) + 1)]


def _column_in(token: re.Match[str], columns: Collection[str]) -> str | None:
    """Return the column that a word starts with, as ``Sepal.Length.abs`` does, if there is one."""
    word = token[0]
    if _NUMBER_OR_DOT.fullmatch(word):
        return None
    if word in columns and not _CALL_OR_ARGUMENT.match(token.string, token.end()):
        return word
    while word := word.rpartition(".")[0]:
        if word in columns and word not in MODULES:
            return word
    return None


def with_names(text: str, factors: Iterable[Any] = ()) -> str:
    """Put the names back. In the code of these ``factors``, one that needs backticks gets them."""

    def name(found: re.Match[str]) -> str:
        return bytes.fromhex(found[1]).decode(errors="replace")

    def as_code(found: re.Match[str]) -> str:
        own = name(found)
        return own if own.isidentifier() and not keyword.iskeyword(own) else f"`{own}`"

    codes = (factor.expr for factor in factors if factor.eval_method.value == "python")
    for code in sorted(codes, key=len, reverse=True):
        text = text.replace(code, _ALIAS.sub(as_code, code))
    return _ALIAS.sub(name, text)


def label(*terms: Any) -> str:
    """Return the sum of some terms, as the caller would write it."""
    return " + ".join(with_names(":".join(f.expr for f in t.factors), t.factors) for t in terms)
