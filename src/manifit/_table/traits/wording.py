"""What each text says: the words that it affirms, and the phrases in which it denies something.

A negation reaches to the end of its clause, and over a list that ends in "or". No word within its
reach counts alone. So "no damage or injury" has the terms "no damage" and "no injury".
"""

import numpy as np
import polars as pl
from scipy import sparse

from manifit._runtime.threads import spans
from manifit._table.encode.terms import WORD, is_keyword, plain_text, terms_of
from manifit._table.kinds import UNSPACED

_ENGLISH = "no|not|never|none|without|nothing|nobody|non|nil|hardly|barely|denies|denied"
_OTHERS = "nicht|keine?[mnrs]?|ohne|pas|sans|aucune?|sin|nunca|não|sem|senza|niet|geen|не|нет|без"
_NEGATOR = rf"(?:\b(?:{_ENGLISH}|{_OTHERS})\b|[不没沒无無未])"
_VERBS = "do|does|did|is|was|were|are|has|have|had|ca|wo|could|would|should"
_SEEN = "found|seen|noted|observed|reported|detected|present|evident"
# Each pattern is replaced in turn, so that every negation starts a clause with a plain negator.
_REWRITINGS = [
    (r"https?://[!-~]+", " "),
    (rf"\b(?:\w+n't|(?:{_VERBS})nt|cannot)\b", "not"),
    (r"\bw/o\b", "without"),
    (r"\b(?:neither|zero|(?:lack|absence|free) of|negative for)\b", "no"),
    (r"\bnor\b", "or"),
    (r"(\w+)(?:-free\b|\s*[:=?-]\s*(?:none|nil|no)\s*(?:[.,;\n]|$))", "no $1;"),
    (rf"(\w+)\s+(?:(?:is|are|was|were)\s+)?(?:not|never)\s+(?:{_SEEN})\b", "no $1;"),
    (r"\b(?:but|however|except|only|(?:al)?though|because|and (?:the|then|i|it|we|they))\b", ";"),
    (r"(\w{3})/(\w{3})", "$1 or $2"),
    (_NEGATOR, ";$0"),
]
_CLAUSE = r"[^.,;:!?()\n。、]*"
_DENIAL = rf"{_NEGATOR}{_CLAUSE}(?:(?:,\s*\w+(?: \w+)?)*,?\s+or\s{_CLAUSE})?"
_LONGEST_PHRASE = 4  # words, as in "no sign of damage"
_MOST_TERMS, _BLOCK_ROWS = 10_000, 20_000


def term_matrix(column: pl.Series) -> tuple[list[str], sparse.csr_array]:
    """Return the terms that recur, and a matrix with a 1 where a row's text has one of them."""
    found = pl.concat(
        _terms(column[start:stop]).with_columns(pl.col("row") + start)
        for start, stop in spans(len(column), _BLOCK_ROWS)
    )
    counts = found.group_by("term").len().filter(pl.col("len") > 1)
    ranked = counts.sort(["len", "term"], descending=[True, False]).head(_MOST_TERMS)
    found = found.join(ranked.with_row_index("place"), on="term")
    cells = tuple(found[name].to_numpy().astype(np.int32) for name in ("row", "place"))
    ones, shape = np.ones(found.height, np.float32), (len(column), ranked.height)
    return ranked["term"].to_list(), sparse.csr_array((ones, cells), shape)


def _terms(column: pl.Series) -> pl.DataFrame:
    """Return each ``row`` with each ``term`` that it has, once."""
    text = plain_text(column).str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace_all("’", "'", literal=True)
    for pattern, replacement in _REWRITINGS:
        text = text.str.replace_all(pattern, replacement)
    words = terms_of(text.str.replace_all(_DENIAL, " "), keywords=True, markup=())
    return pl.concat([words.filter(is_keyword(words["term"])), _denials(text)]).unique()


def _denials(text: pl.Series) -> pl.DataFrame:
    """Return each negator with the words after it, as far as each of its next few keywords."""
    denial, items, words = pl.col("denial"), pl.col("items"), pl.col("words")
    lists = text.str.extract_all(_DENIAL).to_frame("denial").with_row_index("row")
    denials = lists.filter(denial.list.len() > 0).explode("denial", empty_as_null=False)
    parted = denial.str.replace_all(r",?\s+or\s", ",").str.split(",")
    denials = denials.select("row", negator=denial.str.extract(_NEGATOR, 0), items=parted)
    # In "no damage to the wing or tail", the list is not one of things that are denied.
    is_list = (items.list.len() > 1) & (items.list.first().str.count_matches(r"\S+") <= 3)
    later = denials.filter(is_list).with_columns(items.list.slice(1))
    later = later.explode("items", empty_as_null=False)
    phrases = pl.concat(
        [
            denials.select("row", words=items.list.first()),
            later.select("row", words=pl.col("negator") + " " + items),
        ]
    ).with_columns(words.str.extract_all(WORD))
    found = []
    for length in range(2, _LONGEST_PHRASE + 1):
        long = phrases.filter(words.list.len() >= length)
        last = long["words"].list.get(length - 1)
        term = words.list.head(length).list.join(" ").str.replace_all(f"({UNSPACED}) ", "$1")
        ends_well = is_keyword(last) | last.str.contains(UNSPACED)
        found.append(long.filter(ends_well).select("row", term=term))
    return pl.concat(found)
