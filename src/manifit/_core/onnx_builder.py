"""Build an ONNX graph by writing arithmetic on its tensors. Only an export imports this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy import sparse

from manifit._runtime.errors import InputError

# Version 20 is the first that can split and match strings. ONNX Runtime has had it since 1.18.
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9
_MOST_BYTES = 2_000_000_000  # A protocol buffer holds no more.
_BLOCK_VALUES = 1 << 18  # in the widest tensor of a block of rows, which then stays in the cache


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph, whose operators add nodes. Text has the dtype ``object``.

    The other operand may be a number or an array, which becomes a constant of this one's dtype.
    """

    graph: "Graph"
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # An array on the left then leaves the operation to this class.

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Tensor":
        """Apply an operator to this and the ``others``. Pass ``dtype`` if the result's differs."""
        inputs = [self, *(self.graph.tensor(other, self.dtype) for other in others)]
        return self.graph.node(kind, inputs, dtype or self.dtype, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("StringConcat" if self.dtype == object else "Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.graph.tensor(other, self.dtype) - self

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __floordiv__(self, other: Any) -> "Tensor":
        """Divide, and round down. Integers must not be negative."""
        return self / other if self.dtype.kind == "i" else (self / other).op("Floor")

    def __mod__(self, other: Any) -> "Tensor":
        return self - self // other * other

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __gt__(self, other: Any) -> "Tensor":
        return self.op("Greater", other, dtype=bool)

    def __ge__(self, other: Any) -> "Tensor":
        return self.op("GreaterOrEqual", other, dtype=bool)

    def __lt__(self, other: Any) -> "Tensor":
        return self.op("Less", other, dtype=bool)

    def __and__(self, other: Any) -> "Tensor":
        return self.op("And", other)

    def __or__(self, other: Any) -> "Tensor":
        return self.op("Or", other)

    def __invert__(self) -> "Tensor":
        return self.op("Not")

    def equals(self, other: Any) -> "Tensor":
        """Return which elements are equal to the other's."""
        return self.op("Equal", other, dtype=bool)

    def is_nan(self) -> "Tensor":
        """Return which elements are NaN."""
        return self.op("IsNaN", dtype=bool)

    def matches(self, pattern: str) -> "Tensor":
        """Return which strings match a regular expression as a whole, in the syntax of RE2."""
        return self.op("RegexFullMatch", dtype=bool, pattern=pattern)

    def astype(self, dtype: Any) -> "Tensor":
        """Return the values as another type."""
        return self if self.dtype == dtype else self.op("Cast", dtype=dtype, to=_onnx_type(dtype))

    def rounded_to(self, dtype: Any) -> "Tensor":
        """Return the values in their own type, but with only the precision of another."""
        return self.astype(dtype).astype(self.dtype)

    def replaced(self, mask: "Tensor", other: Any) -> "Tensor":
        """Return these values, but the ``other`` ones where the mask is true."""
        inputs = [mask, self.graph.tensor(other, self.dtype), self]
        return self.graph.node("Where", inputs, self.dtype)

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Return the values within their limits, which may be arrays."""
        return self.op("Max", low).op("Min", high)

    def take(self, indices: Any, axis: int = 0) -> "Tensor":
        """Return the elements at these places along an axis, as ``numpy.take`` does."""
        return self.op("Gather", self.graph.tensor(indices, np.int64), axis=axis)

    def with_axis(self, axis: int = 1) -> "Tensor":
        """Add an axis of length 1. By default that makes a column of a vector."""
        return self.op("Unsqueeze", self.graph.tensor([axis], np.int64))

    def reshape(self, *shape: Any) -> "Tensor":
        """Return the values in another shape. A 0 keeps that axis, and a -1 takes the rest."""
        return self.op("Reshape", self.graph.shape(*shape))

    def reduce(self, how: str, axis: int = 1, keepdims: bool = False) -> "Tensor":
        """Return the ``"Sum"``, ``"Prod"`` or ``"Max"`` along an axis."""
        return self.op(f"Reduce{how}", self.graph.tensor([axis], np.int64), keepdims=int(keepdims))

    def cumsum(self) -> "Tensor":
        """Return the running totals along each row."""
        return self.op("CumSum", self.graph.tensor(1, np.int64))

    def argmax(self) -> "Tensor":
        """Return the place of each row's first largest value."""
        return self.op("ArgMax", dtype=np.int64, axis=1, keepdims=0)

    def nonzero(self) -> "Tensor":
        """Return the places of the true elements, with a row for each axis."""
        return self.op("NonZero", dtype=np.int64)

    def row_count(self) -> "Tensor":
        """Return the length of the first axis, as a vector of one number."""
        return self.op("Shape", dtype=np.int64, end=1)

    def refusing(self, faults: "Tensor", message: str) -> "Tensor":
        """Return these numbers, but make the run fail if any of the ``faults`` is true.

        ONNX has no assertion. So a fault reads past the end of a table, and the runtime's error
        then quotes the name of that node, which is the message.
        """
        any_fault = faults.astype(np.int32).op("ReduceMax", keepdims=0)
        zero = self.graph.tensor([0], self.dtype)
        name = f"manifit: {message} (check {len(self.graph.nodes)})"
        return self + zero.op("Gather", any_fault, name=name)


class Graph:
    """The inputs, nodes and constants of a model. No name of its own is among the ``taken``."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[object, onnx.TensorProto] = {}
        self._used: set[str] = set()
        self._count, self._prefix = 0, "_"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"

    def _new_name(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}"

    def input(self, name: str, dtype: Any, shape: Sequence[int], description: str) -> Tensor:
        """Declare an input, each of whose rows has this ``shape``."""
        self.inputs.append(_declared(name, dtype, ["rows", *shape], description))
        return Tensor(self, name, np.dtype(dtype))

    def node(self, kind: str, inputs: Sequence[Tensor], dtype: Any, **attributes: Any) -> Tensor:
        """Add an operator, and return its first output."""
        outputs = [self._new_name() for _ in range(2 if kind == "StringSplit" else 1)]
        self._used.update(own.name for own in inputs)
        self.nodes.append(helper.make_node(kind, [x.name for x in inputs], outputs, **attributes))
        return Tensor(self, outputs[0], np.dtype(dtype))

    def tensor(self, value: Any, dtype: Any = np.float64) -> Tensor:
        """Return a tensor as it is, or else a constant. Equal constants are stored once."""
        if isinstance(value, Tensor):
            return value
        if sparse.issparse(value):
            cells = sparse.coo_array(value)
            places = self.tensor(np.column_stack(cells.coords), np.int64)
            return self.zeros(*cells.shape).op("ScatterND", places, cells.data).astype(dtype)
        values = np.asarray(value, object if np.dtype(dtype) == object else None)
        # Single precision and small integers keep their size in the file, and widen as it loads.
        is_compact = values.size > 100 and values.dtype in (np.float32, np.uint8, np.uint16)
        values = values if is_compact else values.astype(dtype)
        content = repr(values.tolist()) if values.dtype == object else values.tobytes()
        if (key := (values.dtype, values.shape, content)) not in self._constants:
            self._constants[key] = numpy_helper.from_array(values, self._new_name())
        return Tensor(self, self._constants[key].name, values.dtype).astype(dtype)

    def shape(self, *lengths: Any) -> Tensor:
        """Return a shape, whose lengths are numbers or tensors of one number."""
        if not any(isinstance(length, Tensor) for length in lengths):
            return self.tensor(lengths, np.int64)
        parts = [own if isinstance(own, Tensor) else self.shape(own) for own in lengths]
        return concatenate(parts, axis=0)

    def zeros(self, *lengths: Any) -> Tensor:
        """Return doubles of this shape, which are all zero."""
        return self.tensor(0.0).op("Expand", self.shape(*lengths))

    def _subgraph(
        self, write: Callable[..., Tensor], rank: int, *inputs: Tensor
    ) -> tuple[Any, Any]:
        """Return the nodes that ``write`` adds as a graph of their own, and its output's dtype.

        Its inputs and its output all have ``rank`` axes.
        """
        outer, self.nodes = self.nodes, []
        result = write(*inputs).op("Identity")
        inner, self.nodes = self.nodes, outer
        *given, returned = (_declared(x.name, x.dtype, [None] * rank) for x in (*inputs, result))
        return helper.make_graph(inner, self._new_name(), given, [returned]), result.dtype

    def if_any(self, mask: Tensor, write: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
        """Return the vector that ``write`` computes, but skip that if nothing in a mask is true."""
        (then, dtype), (other, _) = self._subgraph(write, 1), self._subgraph(lambda: otherwise, 1)
        is_needed = mask.astype(np.int32).op("ReduceMax", keepdims=0) > 0
        return is_needed.op("If", dtype=dtype, then_branch=then, else_branch=other)

    def by_blocks(self, X: Tensor, write: Callable[[Tensor], Tensor], row_values: int) -> Tensor:
        """Return ``write(X)``, a matrix, computed for a few rows at a time to bound the memory.

        ``row_values`` is the most values that a row has in any tensor along the way.
        """
        most, rows = max(_BLOCK_VALUES // max(row_values, 1), 32), X.row_count()
        count = (rows + (most - 1)) // most
        size = (rows + count - 1) // count
        # The blocks must be equal, so the last is filled up with copies of the last row.
        zero = self.tensor(0, np.int64)
        places = zero.op("Range", (count * size).reshape(), 1).op("Min", rows - 1)
        body, dtype = self._subgraph(write, 2, Tensor(self, self._new_name(), X.dtype))
        blocks = X.take(places.reshape(count, size))
        results = blocks.op("Scan", dtype=dtype, body=body, num_scan_inputs=1)
        return results.reshape(count * size, -1).op("Slice", self.shape(0), rows)

    def serialised(
        self, outputs: Mapping[str, Tensor], description: str, metadata: Mapping[str, str]
    ) -> bytes:
        """Return the file of a model with these outputs, each of which has a value for each row."""
        if (size := sum(len(own.raw_data) for own in self._constants.values())) > _MOST_BYTES:
            raise InputError(
                f"this model takes {size / 1e9:.1f} GB, and an ONNX file holds 2; fit a smaller one"
            )
        named = [helper.make_node("Identity", [own.name], [name]) for name, own in outputs.items()]
        declared = [_declared(name, own.dtype, ["rows"]) for name, own in outputs.items()]
        constants = [own for own in self._constants.values() if own.name in self._used]
        model = helper.make_model(
            helper.make_graph(self.nodes + named, "manifit", self.inputs, declared, constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="manifit",
            doc_string=description,
        )
        helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())


def concatenate(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    """Join tensors of one dtype. By default they are matrices, which go side by side."""
    return parts[0].op("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def _onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(name: str, dtype: Any, shape: Any, description: str = "") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _onnx_type(dtype), shape, description)
