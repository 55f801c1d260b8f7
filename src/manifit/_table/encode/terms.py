"""Cut the cells of a column of text into terms: words, and pairs of neighbouring words."""

import html
from collections.abc import Sequence

import polars as pl

from manifit._table.columns import flat
from manifit._table.kinds import UNSPACED
from manifit._table.text import as_text

_ELEMENTS = (
    "a|abbr|address|article|aside|b|big|blockquote|body|br|button|caption|center|cite|code|col|dd|"
    "del|div|dl|dt|em|figcaption|figure|font|footer|form|h[1-6]|head|header|hr|html|i|iframe|img|"
    "input|ins|kbd|label|li|main|mark|nav|o:p|ol|option|p|pre|q|s|section|select|small|span|strike|"
    "strong|sub|sup|table|tbody|td|tfoot|th|thead|title|tr|tt|u|ul|wbr"
)
_NAME, _QUOTED = "[a-z][a-z0-9:_-]*", """(?:"[^"<]*"|'[^'<]*')"""
_ATTRIBUTE = rf"""\s+{_NAME}\s*=\s*(?:{_QUOTED}|[^\s"'<>]+)"""
# An HTML parser would take "a<b and c>d" for a tag. Each of these is removed in a pass of its own,
# since within one pattern an opening that is never closed makes every search run to the end.
MARKUP = [
    r"(?s)<!--.*?-->",
    r"(?is)<script\b.*?</script\s*>",
    r"(?is)<style\b.*?</style\s*>",
    rf"(?i)</{_NAME}\s*>|<{_NAME}\s*/>|<(?:!doctype|\?xml)[^<>]*>"
    rf"|<(?:{_ELEMENTS})(?:{_ATTRIBUTE})*\s*/?>"
    rf"|<{_NAME}(?:{_ATTRIBUTE}|\s+{_NAME})*\s+{_NAME}={_QUOTED}(?:{_ATTRIBUTE}|\s+{_NAME})*\s*/?>",
]
# Where a script has no spaces, each character is a word, and pairs of them recover real words.
# Here \w includes combining marks, without which a word of Hindi would fall apart.
_LETTERS = rf"[\w--{UNSPACED}]+"
# Some signs belong to their word, as in C++, F# and HER2+.
WORD = (
    rf"[a-z](?:\+\+|#)|{_LETTERS}(?:'{_LETTERS})*(?:\++\B)?"
    rf"|{UNSPACED}\p{{M}}*|\p{{Extended_Pictographic}}"
)
_ARABIC_VOWELS = "[\u0640\u064b-\u0652]"  # Writers mostly leave them out.


def plain_text(column: pl.Series, markup: Sequence[str] = MARKUP) -> pl.Series:
    """Return the cells without their HTML, and with "" for a missing value."""
    text = as_text(flat(column)).fill_null("")
    for pattern in markup:
        text = text.str.replace_all(pattern, " ")
    if len(escaped := text.str.contains(r"&#?\w+;").arg_true()):
        text = text.scatter(escaped, [html.unescape(cell) for cell in text.gather(escaped)])
    return text.str.strip_chars()


def terms_of(
    column: pl.Series, keywords: bool, markup: Sequence[str] = MARKUP, word: str = WORD
) -> pl.DataFrame:
    """Return the ``row`` and the ``term`` of each occurrence, in lower case.

    With ``keywords`` there are no web addresses, and the only pairs are those in scripts without
    spaces.
    """
    text = plain_text(column, markup).str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace_all("’", "'", literal=True).str.replace_all(_ARABIC_VOWELS, "")
    if keywords:
        text = text.str.replace_all(r"https?://[!-~]+", " ")
    lists = text.str.extract_all(word).to_frame("term").with_row_index("row")
    row, term = pl.col("row"), pl.col("term")
    words = lists.filter(term.list.len() > 0).explode("term", empty_as_null=False)
    unspaced = term.str.contains(f"^{UNSPACED}") if text.str.contains(UNSPACED).any() else False
    marked = words.with_columns(unspaced=unspaced)
    joined = pl.col("unspaced") & pl.col("unspaced").shift(-1)
    pairs = marked.with_columns(following=term.shift(-1), joined=joined).filter(
        row == row.shift(-1), pl.col("joined") if keywords else True
    )
    gap = pl.when("joined").then(pl.lit("")).otherwise(pl.lit(" "))
    return pl.concat([words, pairs.select(row, term + gap + pl.col("following"))])


def is_keyword(terms: pl.Series) -> pl.Series:
    """Return which terms may say what a text is about, unlike "the", "isn't" or a lone letter."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    common = terms.str.replace("'.*", "").is_in([*ENGLISH_STOP_WORDS])
    return ~(common | terms.str.contains(r"n't$|^\w$"))
