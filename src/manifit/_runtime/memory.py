"""Refuse work that cannot fit in memory, which the system would kill only after a long wait."""

import ctypes
import math
import os
import sys
from pathlib import Path

from manifit._runtime.errors import InputError

# Where Linux states a container's limit, in versions 2 and 1 of its control groups.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 1e8  # For fewer bytes than this, the limit is not worth looking up.


class _MemoryStatus(ctypes.Structure):
    """The ``MEMORYSTATUSEX`` structure of Windows."""

    _fields_ = (
        ("dwLength", ctypes.c_uint32),
        ("dwMemoryLoad", ctypes.c_uint32),
        ("ullTotalPhys", ctypes.c_uint64),
        ("ullAvailPhys", ctypes.c_uint64),
        ("ullTotalPageFile", ctypes.c_uint64),
        ("ullAvailPageFile", ctypes.c_uint64),
        ("ullTotalVirtual", ctypes.c_uint64),
        ("ullAvailVirtual", ctypes.c_uint64),
        ("ullAvailExtendedVirtual", ctypes.c_uint64),
    )


def memory_limit() -> float:
    """Return the least of the machine's, the container's and the process's memory, in bytes."""
    if sys.platform == "win32":
        status = _MemoryStatus(dwLength=ctypes.sizeof(_MemoryStatus))
        known = ctypes.windll.kernel32.GlobalMemoryStatusEx(ctypes.byref(status))
        return status.ullTotalPhys if known else math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in _CONTAINER_LIMITS:
        if os.access(name, os.R_OK) and (text := Path(name).read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limit for limit in limits if limit > 0)  # A negative limit means that there is none.


def memory_left() -> float:
    """Return the limit, less what this process has taken, where the system tells that."""
    if not os.access(status := "/proc/self/statm", os.R_OK):
        return memory_limit()
    import resource

    addresses, resident, _, _, _, data, _ = (
        int(pages) * os.sysconf("SC_PAGE_SIZE") for pages in Path(status).read_text().split()
    )
    taken = {resource.RLIMIT_AS: addresses, resource.RLIMIT_DATA: data}
    limits = ((resource.getrlimit(kind)[0], size) for kind, size in taken.items())
    return min([memory_limit() - resident, *(limit - size for limit, size in limits if limit > 0)])


def spare_addresses() -> None:
    """Under ``ulimit``, have Polars give back the addresses that it frees, which count as memory.

    It reads this setting as it is imported.
    """
    if sys.platform == "linux":
        import resource

        kinds = resource.RLIMIT_AS, resource.RLIMIT_DATA
        if any(resource.getrlimit(kind)[0] > 0 for kind in kinds):
            given = os.environ.get(name := "_RJEM_MALLOC_CONF")  # A parent's Polars sets it too.
            os.environ[name] = f"{given},retain:false" if given else "retain:false"


def require_memory(size: float, what: str, remedy: str = "use fewer rows or columns") -> None:
    """Raise an error that names ``what`` and the ``remedy``, if ``size`` bytes cannot fit."""
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        raise InputError(
            f"{what} would take {size / 1e9:,.1f} GB of memory, and there is {limit / 1e9:,.1f} "
            f"GB; {remedy}"
        )
