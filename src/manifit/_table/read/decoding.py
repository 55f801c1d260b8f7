"""From a text file's bytes to UTF-8."""

import codecs
import io
import re
from itertools import islice

import chardet

from manifit._runtime.errors import InputError
from manifit._runtime.spelling import option
from manifit._table.reading import Reading

# What spreadsheets save. With more candidates, a few accents are often taken for a rare encoding.
_CANDIDATES = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "mac_roman"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5hkscs"),
)
_START_BYTES = 200_000
_LINES = 5000  # with bytes beyond ASCII, that show the encoding


def as_utf8(data: bytes, encoding: str | None, reading: Reading) -> tuple[bytes, str | None]:
    """Return the text in UTF-8 with no bare CR for line ends, and its encoding if not UTF-8.

    Unless the bytes prove to be Unicode, they are in the earlier ``reading``'s code page.
    """
    if encoding is None and (likely := reading.likely_encodings) and not data.isascii():
        found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=likely)
        encoding = found["encoding"]
    if encoding is None:
        encoding, earlier = _likeliest(_evidence(data)), reading.encoding
        if earlier and not _is_unicode(earlier) and not (encoding and _is_unicode(encoding)):
            encoding = earlier
    if encoding is None:
        raise InputError(f"it is not text; if it is, name its encoding with {option('encoding')}")
    try:
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig", "ascii")
        unchanged = is_utf8 and data.isascii()  # Two copies of a large file take long.
        text = data if unchanged else data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError as error:
        raise InputError(f'there is no encoding "{encoding}"; try one such as cp1250') from error
    except UnicodeError as error:
        remedy = f"name its encoding with {option('encoding')}"
        raise InputError(f"it is not text in {encoding} ({error}); {remedy}") from error
    return text if b"\n" in text else text.replace(b"\r", b"\n"), None if is_utf8 else encoding


def _likeliest(words: bytes) -> str | None:
    """Return chardet's choice. A lone £ or é fits many code pages, so the commonest has a lead."""
    found = chardet.detect_all(words, ignore_threshold=True, include_encodings=_CANDIDATES)
    leads = {"Windows-1252": 2.2, "Windows-1254": 2}  # Turkish differs in only six letters.
    best = max(found, key=lambda own: own["confidence"] * leads.get(own["encoding"] or "", 1))
    return best["encoding"]


def _evidence(data: bytes) -> bytes:
    """Return each word that is not ASCII, once. chardet expects prose, and repeats mislead it."""
    if b"\0" in (start := data[:_START_BYTES]) or data.startswith(codecs.BOM_UTF8):
        return start
    lines = (line for line in io.BytesIO(b"" if data.isascii() else data) if not line.isascii())
    words = re.split(rb"[\x00-\x2f:-?]+|(?<![\x80-\xff])\d+", b"".join(islice(lines, _LINES)))
    return b" ".join(word for word in dict.fromkeys(words) if not word.isascii())


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith(("utf", "ascii"))


def encoding_notes(encoding: str | None) -> list[str]:
    """Return the note that announces any encoding but UTF-8."""
    remedy = f"if letters look wrong, {option('encoding')} names another encoding"
    return [f"read as {encoding} text; {remedy}"] if encoding else []
