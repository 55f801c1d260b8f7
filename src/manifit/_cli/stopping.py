"""How a command ends when it is told to stop, or when the disk fills."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that drafts are deleted; and report a full disk."""
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for name in {"SIGTERM", "SIGHUP"} & {*dir(signal)}:
        if signal.getsignal(signal.Signals[name]) == signal.SIG_DFL:  # nohup ignores the second.
            signal.signal(signal.Signals[name], interrupt)
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        place = error.filename or "the output"
        print(f"error: cannot write {place}: {error.strerror}", file=sys.stderr)
        # Otherwise Python tries again at exit to write what is left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2)
    finally:
        if received:
            sys.exit(128 + received[0])
