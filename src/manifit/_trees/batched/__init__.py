"""Boosting on rows that are never all in one process's memory.

``sources`` cuts the caller's data into batches, and ``fitting`` makes a few passes over them. The
first is a ``survey``, from which ``targets`` are coded and bins are chosen. The last turns each
batch into a ``piece`` of bytes. One process joins all the pieces, or each worker of a cluster joins
its own, and the workers then grow each tree together (``sharing``).
"""
