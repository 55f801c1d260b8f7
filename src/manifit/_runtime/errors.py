"""The errors that manifit raises, and the phrases that its messages share."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class InputError(ValueError):
    """The error for data or a parameter that cannot be used.

    Its message names the cause and the remedy. It is a ``ValueError``, so code that catches
    scikit-learn's errors catches it too.

    Examples
    --------
    >>> import manifit
    >>> try:
    ...     manifit.Ridge().fit([[1.0], [2.0], [3.0]], [1.0, 2.0])
    ... except manifit.InputError as error:
    ...     print(error)
    X has 3 rows but y has 2; give one value a row
    """


def is_interrupt(error: BaseException | None) -> bool:
    """Return whether Ctrl-C caused the error.

    When Ctrl-C arrives as a kernel returns, Numba can wrap it in a ``SystemError``.
    """
    while isinstance(error, SystemError):
        error = error.__cause__
    return isinstance(error, KeyboardInterrupt)


def printable(text: object) -> str:
    """Return the text with spaces for its control characters, which a terminal would obey."""
    return _CONTROL.sub(" ", str(text))


def owner_name(owner: object) -> str:
    """Return what a message calls ``owner``: an estimator's class name, or a string itself."""
    return owner if isinstance(owner, str) else type(owner).__name__


def listing(names: Sequence[object], limit: int = 8) -> str:
    """Return up to ``limit`` names as a list for a message, with any text in quotes."""
    shown = ", ".join(f'"{name}"' if isinstance(name, str) else str(name) for name in names[:limit])
    return shown + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as ``"1 row"`` or ``"1,200 rows"``."""
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}"


def as_sentence(message: object) -> str:
    """Return the message of a warning or an error with a capital and a full stop."""
    text = str(message)
    return f"{text[:1].upper()}{text[1:]}."


def in_words(value: float, digits: int = 3) -> str:
    """Return a number as a sentence would give it, such as 45,100 or 0.0312."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 10 ** (digits - 1) <= abs(rounded) < 1e15 else f"{rounded:,g}"


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    """Return the known name of which ``name`` is probably a misspelling, or None."""
    by_case = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_case, n=1)
    return by_case[close[0]] if close else None


def unknown_name(kind: str, name: str, known: Collection[str]) -> InputError:
    """Return the error for a name that does not exist. It suggests the nearest one that does."""
    nearest = nearest_name(name, known)
    advice = f'did you mean "{nearest}"?' if nearest else f"choose from {listing([*known])}"
    return InputError(f'there is no {kind} "{name}"; {advice}')


class CellError(InputError):
    """A fault in one cell. The code that read the file can restate its row as the file's line."""

    def __init__(self, column: str, row: int, fault: str) -> None:
        super().__init__(column, row, fault)
        self.column, self.row, self.fault = column, row, fault

    def at(self, place: str) -> str:
        """Return the message with the row described as ``place``, such as ``"line 18"``."""
        return f'column "{self.column}", {place}: {self.fault}'

    def __str__(self) -> str:
        return self.at(f"row {self.row} (counting from 0)")
