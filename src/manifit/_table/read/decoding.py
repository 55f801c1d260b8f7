"""From a text file's bytes to UTF-8."""

import codecs

import chardet

from manifit._runtime.errors import InputError
from manifit._runtime.spelling import option
from manifit._table.reading import Reading

# What spreadsheets save. With more candidates, a few accents are often taken for a rare encoding.
_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1257))),
    *("gb18030", "big5hkscs"),
)


def as_utf8(data: bytes, encoding: str | None, reading: Reading) -> tuple[bytes, str | None]:
    """Return the text in UTF-8 with no bare CR for line ends, and its encoding if not UTF-8.

    Unless the bytes prove to be Unicode, they are in the earlier ``reading``'s code page.
    """
    is_ascii, is_guessed = data.isascii(), encoding is None
    if is_guessed:
        # The first byte beyond ASCII may come anywhere. With none, the rest has nothing to add.
        size = chardet.DEFAULT_MAX_BYTES if is_ascii else len(data)
        candidates, earlier = reading.likely_encodings or _CANDIDATES, reading.encoding
        encoding = chardet.detect(data, max_bytes=size, include_encodings=candidates)["encoding"]
        if earlier and not _is_unicode(earlier) and not (encoding and _is_unicode(encoding)):
            encoding = earlier
    if encoding is None:
        raise InputError(f"it is not text; if it is, name its encoding with {option('encoding')}")
    try:
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig", "ascii")
        # Two copies of a large file take long, and chardet has checked all that it calls UTF-8.
        unchanged = is_utf8 and (is_ascii or (is_guessed and encoding == "utf-8"))
        text = data if unchanged else data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError as error:
        raise InputError(f'there is no encoding "{encoding}"; try one such as cp1250') from error
    except UnicodeError as error:
        remedy = f"name its encoding with {option('encoding')}"
        raise InputError(f"it is not text in {encoding} ({error}); {remedy}") from error
    return text if b"\n" in text else text.replace(b"\r", b"\n"), None if is_utf8 else encoding


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith(("utf", "ascii"))


def encoding_notes(encoding: str | None) -> list[str]:
    """Return the note that announces any encoding but UTF-8."""
    remedy = f"if letters look wrong, {option('encoding')} names another encoding"
    return [f"read as {encoding} text; {remedy}"] if encoding else []
