"""Dot products of bytes, of which AVX2 takes four times as many at once as it does of floats.

A *word* is an int32 that holds four bytes, the first in its lowest bits. These are intrinsics on
vectors of words, in the manner of ``simd``. They compile on any CPU, but gain only where
``IS_FAST``.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from manifit._runtime.cpu import LEVEL
from manifit._runtime.simd import LANES, Vector, _broadcast, _call_llvm, _shuffle

IS_FAST = LEVEL in ("x86-64-v3", "x86-64-v4")
_INSTRUCTION = "llvm.x86.avx512.pmaddubs.w.512" if LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"


def _as_lanes_of(builder: Any, vector: Any, bits: int) -> Any:
    """Return the same bits as a vector of wider or narrower integers."""
    count = vector.type.count * vector.type.element.width // bits
    return builder.bitcast(vector, ir.VectorType(ir.IntType(bits), count))


def _pair_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Multiply two vectors of bytes, and add each pair of products in 16 bits."""
    count = unsigned.type.count
    if not IS_FAST:
        wide = ir.VectorType(ir.IntType(16), count)
        products = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
        pairs = (_shuffle(builder, products, products, [*range(at, count, 2)]) for at in (0, 1))
        return builder.add(*pairs)
    size = 4 * LANES
    register = ir.VectorType(ir.IntType(8), size)
    shape = ir.FunctionType(ir.VectorType(ir.IntType(16), size // 2), [register, register])
    multiply = cgutils.get_or_insert_function(builder.module, shape, _INSTRUCTION)
    low, high = (
        builder.call(multiply, [_shuffle(builder, own, own, lanes) for own in (unsigned, signed)])
        for lanes in ([*range(size)], [*range(size, count)])
    )
    return _shuffle(builder, low, high, [*range(size)])


@intrinsic
def add_products(typing: Any, sums: Any, words: Any, word: Any) -> Any:
    """Add the products of each lane's four unsigned bytes with the four signed bytes of ``word``.

    The vectors fill two registers. A lane of ``sums`` has two halves of 16 bits, which may wrap
    around. Each takes a pair of products, whose own sum must fit in it.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        repeated = _broadcast(context, builder, args[2], word, words)
        pairs = _pair_products(builder, *(_as_lanes_of(builder, v, 8) for v in (args[1], repeated)))
        return _as_lanes_of(builder, builder.add(_as_lanes_of(builder, args[0], 16), pairs), 32)

    return sums(sums, words, word), emit


@intrinsic
def dot_products(typing: Any, sums: Any, offset: Any, like: Any) -> Any:
    """Return the total of each lane's halves and of ``offset``, in the type of the array ``like``.

    The total must fit in a signed integer of 16 bits, though its parts need not.
    """
    result = Vector(like.dtype, sums.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sixteen = args[0].type(16)
        low = builder.add(args[0], _broadcast(context, builder, args[1], offset, sums))
        total = builder.ashr(builder.add(args[0], builder.shl(low, sixteen)), sixteen)
        return builder.sitofp(total, context.get_value_type(result))

    return result(sums, offset, like), emit


@intrinsic
def push_byte(typing: Any, words: Any, values: Any) -> Any:
    """Return the words with their first byte dropped, and a whole number from 0 to 255 appended."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        last = builder.shl(builder.fptosi(args[1], kind), kind(24))
        return builder.or_(builder.lshr(args[0], kind(8)), last)

    return Vector(types.int32, words.lanes)(words, values), emit


@intrinsic
def rounded(typing: Any, vector: Any) -> Any:
    """Return the whole number that is nearest to each lane."""
    return vector(vector), lambda context, builder, _, args: _call_llvm(builder, "rint", *args)
