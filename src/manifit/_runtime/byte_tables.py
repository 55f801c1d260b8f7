"""Look up 64 rows' leaves at once with AVX2, whose gathers are no quicker than single loads.

The instruction ``vpshufb`` looks up 32 bytes in a table of 16, and gives zero for a negative index.
So a tree's float32 values are cut into *sections* of 16 leaves, and each section into four tables,
one for each byte of a value. A section holds its exclusive or with the one before it. A row then
looks up ``leaf``, ``leaf - 16`` and so on, and the exclusive or of all that it finds is its value.

These are intrinsics, as in ``simd.py``, and only kernels can call them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from manifit._runtime.vector_ir import I64, Vector, broadcast, shuffle, vector_pointer

ROWS = 64  # that are looked up together
SECTION = 16  # leaves

_REGISTER = ir.VectorType(ir.IntType(8), 32)
# Bytes are interleaved within each half of a register, which takes the rows in this order.
_ORDER = [8 * group + 4 * half + at for half in (0, 1) for group in range(4) for at in range(4)]


@intrinsic
def descend(typing: Any, leaves: Any, bins: Any, cut: Any) -> Any:
    """Return ``2 * leaves + (bins > cut)``, for two vectors of bytes and a single byte."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limit = broadcast(context, builder, args[2], cut, bins)
        is_above = builder.icmp_unsigned(">", args[1], limit)
        return builder.sub(builder.add(args[0], args[0]), builder.sext(is_above, limit.type))

    return leaves(leaves, bins, cut), emit


@intrinsic
def as_section(typing: Any, values: Any, before: Any) -> Any:
    """Return the four tables of 16 float32 values, given the 16 values before them or zeros."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), 4 * SECTION)
        both = builder.xor(*(builder.bitcast(own, kind) for own in args))
        by_byte = [4 * leaf + byte for byte in range(4) for leaf in range(SECTION)]
        return shuffle(builder, both, both, by_byte)

    return Vector(types.uint8, 4 * SECTION)(values, before), emit


def _interleaved(builder: Any, first: Any, second: Any, bits: int) -> list[Any]:
    """Return what ``vpunpckl`` and ``vpunpckh`` make of two registers of ``bits``-bit elements."""
    count = 256 // bits
    first, second = (
        builder.bitcast(own, ir.VectorType(ir.IntType(bits), count)) for own in (first, second)
    )
    results = []
    for start in (0, count // 4):
        places = [half + start + at for half in (0, count // 2) for at in range(count // 4)]
        lanes = [place + offset for place in places for offset in (0, count)]
        results.append(shuffle(builder, first, second, lanes))
    return results


def _joined(builder: Any, vectors: list[Any]) -> Any:
    """Return one vector with the lanes of all these, whose number is a power of two."""
    while len(vectors) > 1:
        lanes = [*range(2 * vectors[0].type.count)]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(builder, first, second, lanes) for first, second in pairs]
    return vectors[0]


@intrinsic
def leaf_values(typing: Any, tables: Any, sections: Any, leaves: Any) -> Any:
    """Return the values of a vector of ``ROWS`` leaves, from the first ``sections`` of a tree."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = ir.FunctionType(_REGISTER, [_REGISTER, _REGISTER])
        pshufb = cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.avx2.pshuf.b")
        orders = ([first + row for row in _ORDER] for first in range(0, ROWS, 32))
        indices = [
            cgutils.alloca_once_value(builder, shuffle(builder, args[2], args[2], order))
            for order in orders
        ]
        found = [
            [cgutils.alloca_once_value(builder, _REGISTER(None)) for _ in range(4)] for _ in indices
        ]
        with cgutils.for_range(builder, args[1]) as section:
            start = builder.mul(section.index, I64(4 * SECTION))
            for byte in range(4):
                at = builder.add(start, I64(byte * SECTION))
                pointer = vector_pointer(context, builder, tables, args[0], at, SECTION)
                table = builder.load(pointer, align=1)
                table = shuffle(builder, table, table, [*range(SECTION)] * 2)
                for index, own in zip(indices, found, strict=True):
                    more = builder.call(pshufb, [table, builder.load(index)])
                    builder.store(builder.xor(builder.load(own[byte]), more), own[byte])
            for index in indices:
                builder.store(builder.sub(builder.load(index), _REGISTER(SECTION)), index)
        values = []
        for own in found:
            a, b, c, d = map(builder.load, own)
            halves = _interleaved(builder, a, b, 8), _interleaved(builder, c, d, 8)
            for low, high in zip(*halves, strict=True):
                values += _interleaved(builder, low, high, 16)
        floats = ir.VectorType(ir.FloatType(), 8)
        return _joined(builder, [builder.bitcast(own, floats) for own in values])

    return Vector(types.float32, ROWS)(tables, types.int64, leaves), emit
