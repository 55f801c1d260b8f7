"""Read a large file into huge pages, as NumPy asks Linux to give to its large arrays.

Most of the time that ``read`` takes goes on setting up ordinary pages of 4 KB, one by one. Polars
parses only ``bytes`` in place, so an array will not do.
"""

import ctypes
import io
import mmap
from pathlib import Path

from manifit._runtime.errors import InputError
from manifit._runtime.files import open_file, read_bytes

_FEWEST_BYTES = 1 << 25


def read_into_huge_pages(path: Path, size: int) -> bytes:
    """Return the content of a file that is expected to have this size."""
    advice = getattr(mmap, "MADV_HUGEPAGE", None)
    if advice is None or size < _FEWEST_BYTES:
        return read_bytes(path)
    content = io.BytesIO(bytes(size))  # It lends and returns these bytes without copying them.
    try:
        with open_file(path) as stream:
            with content.getbuffer() as space:
                address = ctypes.addressof(ctypes.c_char.from_buffer(space))
                skipped = -address % mmap.PAGESIZE
                start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped)
                ctypes.CDLL(None).madvise(start, length, advice)  # A refusal does no harm.
                count = stream.readinto(space)  # type: ignore[attr-defined]
            content.truncate(count)
            return content.getvalue() + stream.read()  # The file may have grown.
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
