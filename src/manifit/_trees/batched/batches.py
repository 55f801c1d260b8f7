"""The form in which the trees take rows that come a batch at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from manifit._table.encode.base import ColumnEncoder


class Batch(NamedTuple):
    """Some rows, of which there may be none. ``X`` is a frame or a matrix."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    # Marks the rows that stop the boosting, and never train. Otherwise random ones are chosen.
    validates: Any = None


class Batches(NamedTuple):
    """Rows that can be read again and again. A ``fit`` takes them as X, with None for y.

    ``read(*part)`` returns the same ``Batch`` each time. It may run on several threads at once, or
    in another process. A part's items may be Dask's delayed objects, whose values ``read`` gets.
    """

    read: Callable[..., Batch]
    parts: Sequence[tuple[Any, ...]]
    # Each part's number of rows, or a bound if ``read`` drops some. With None they are counted.
    lengths: Sequence[int] | None = None
    # Those of a fitted ``TreeEncoder``, whose columns each X has. The trees then keep none.
    encoders: Sequence[ColumnEncoder] = ()
    # Whether an open Dask client reads even parts that have nothing of Dask's, such as files.
    on_cluster: bool = False
