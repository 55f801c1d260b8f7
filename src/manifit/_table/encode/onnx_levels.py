"""Match text to a category's levels in an ONNX graph, in spite of case, spacing and the like.

ONNX cannot trim or normalise a string, and its one operator for letter case needs a locale that a
server or a browser may lack. So the usual spellings are looked up in a table, and any other cell is
tried against a regular expression for each level's other spellings.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from manifit._core.onnx_builder import Tensor, concatenate
from manifit._table.columns import TRUTHS
from manifit._table.encode.categories import EMPTY, OTHER, CategoryEncoder, _as_value, _unpadded

SPACE = r"[\s\v\x85\pZ]"
# From a character to its form at the other width, as keyboards for Chinese and Japanese type it.
_OTHER_WIDTH = {
    ord(usual): chr(code)
    for code in range(0xFF01, 0xFFA0)
    if len(usual := unicodedata.normalize("NFKC", chr(code))) == 1
}


def level_codes(encoder: CategoryEncoder, text: Tensor, missing: Iterable[str]) -> Tensor:
    """Return what ``encoder.codes`` does. The ``missing`` words count as empty, unless levels."""
    levels = {level: code for code, level in enumerate(encoder.levels) if level != OTHER}
    unseen = len(encoder.levels) - 1 if encoder.has_pool else -1
    empty = levels.pop(EMPTY, unseen)
    usual = {encoder.spellings[code]: code for code in levels.values()} | levels
    patterns = _exact_patterns([*levels]) if encoder.exact else _folded_patterns(encoder, levels)
    words = {*missing, *encoder.missing, EMPTY} - {level.lower() for level in levels}
    choices = [*zip(patterns, levels.values(), strict=True), (any_of(words), empty)]
    return _looked_up(text, usual | {"": empty}, choices, unseen)


def truth_values(name: str, text: Tensor, missing: Iterable[str]) -> Tensor:
    """Return 1 for true, 0 for false and NaN for a missing value. Any other word fails the run."""
    trues, falses = zip(*TRUTHS, strict=True)
    words = [falses, trues, sorted({*missing} - {*trues, *falses})]
    usual = {
        w: code for code, own in enumerate(words) for word in own for w in (word, word.title())
    }
    codes = _looked_up(text, usual, [(any_of(own), code) for code, own in enumerate(words)], -1)
    values = text.graph.tensor([0, 1, np.nan]).take(codes)
    return values.refusing(codes < 0, f'column "{name}" has a cell that is not true or false')


def any_of(words: Iterable[str]) -> str:
    """Return a pattern for any of these words, in any case."""
    return f"(?i:{'|'.join(_folded(word) for word in sorted(words))})"


def _folded(level: str) -> str:
    """Return a pattern for the cells that ``text.levels`` turns into this level, case aside."""
    parted = unicodedata.normalize("NFD", level)
    forms = dict.fromkeys([level, parted, parted.translate(_OTHER_WIDTH)])
    pattern = "|".join(f"{SPACE}+".join(map(re.escape, form.split())) for form in forms)
    if not (number := re.fullmatch(r"-?\d+(\.\d+)?", level)):
        return pattern
    return f"(?:{pattern})" + ("0*" if number[1] else r"(?:\.0*)?")


def _folded_patterns(encoder: CategoryEncoder, levels: Mapping[str, int]) -> list[str]:
    uses, patterns = Counter(map(_unpadded, levels)), []
    for level, code in levels.items():
        pattern, spelling = _folded(level), encoder.spellings[code]
        if encoder.restores_zeros and level.isdecimal() and uses[_unpadded(level)] == 1:
            pattern += f"|0*{_folded(_unpadded(level) or '0')}"
        elif spelling != level and not spelling.isascii():  # It may have a ligature, or an İ.
            pattern += f"|{_folded(spelling)}"
        patterns.append(f"(?i:{pattern})")
    return patterns


def _exact_patterns(levels: Sequence[str]) -> list[str]:
    """Match codes as they are. If all are numbers or truths, 7 is also 7.0, and True is true."""
    values = [_as_value(level) for level in levels]
    if len({*values}) == len(values) and all(
        re.fullmatch(r"-?[\d.]+|true|false", v) for v in values
    ):
        return [rf"(?i:{re.escape(value)}(?:\.0)?)" for value in values]
    return [re.escape(level) for level in levels]


def _looked_up(
    text: Tensor, usual: Mapping[str, int], choices: Sequence[tuple[str, int]], default: int
) -> Tensor:
    """Return each cell's code in ``usual``, or that of the one pattern it fits, or the default."""
    codes = text.op(
        "LabelEncoder",
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_strings=[*usual],
        values_int64s=[*usual.values()],
        default_int64=-2,
    )
    is_unusual = codes.equals(-2)

    def with_the_others() -> Tensor:
        rows = is_unusual.nonzero().take(0)
        places = _matched_places(text.take(rows), [pattern for pattern, _ in choices])
        found = text.graph.tensor([*(code for _, code in choices), default], np.int64).take(places)
        return codes.op("ScatterElements", rows, found)

    return text.graph.if_any(is_unusual, with_the_others, otherwise=codes)


def _matched_places(text: Tensor, patterns: Sequence[str]) -> Tensor:
    """Return the place of the one pattern that each cell fits, or else -1.

    An operator only says whether a cell fits. So the patterns are laid out in a square, and one
    expression is tried for each row and each column of it: 200 of them serve 10,000 levels.
    """
    side = math.isqrt(len(patterns) - 1) + 1
    lines = [(start, patterns[start : start + side]) for start in range(0, len(patterns), side)]
    lines += [(start, patterns[start::side]) for start in range(side)]
    fits = [text.matches(f"{SPACE}*(?:{'|'.join(own)}){SPACE}*").with_axis() for _, own in lines]
    hits = concatenate(fits).astype(np.int64)
    places = (hits * [start for start, _ in lines]).reduce("Sum")
    return places.replaced(~hits.reduce("Sum").equals(2), -1)
