"""Dot products of 16-bit integers, of which AVX2 takes twice as many at once as it does of floats.

A *word* is an int32 that holds two of them. These are intrinsics on vectors of words, in the manner
of ``simd``. They compile on any CPU, but gain only where ``IS_FAST``.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from manifit._runtime.cpu import LEVEL
from manifit._runtime.simd import Vector, _broadcast, _shuffle

# With AVX-512 the multiplication and the addition share two ports, so floats are as fast.
IS_FAST = LEVEL == "x86-64-v3"


def _pair_products(builder: Any, first: Any, second: Any) -> Any:
    """Multiply two vectors of 16-bit integers, and add each pair of products in 32 bits."""
    count = first.type.count
    if not IS_FAST:
        wide = ir.VectorType(ir.IntType(32), count)
        products = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
        pairs = (_shuffle(builder, products, products, [*range(at, count, 2)]) for at in (0, 1))
        return builder.add(*pairs)
    register = ir.VectorType(ir.IntType(16), 16)
    shape = ir.FunctionType(ir.VectorType(ir.IntType(32), 8), [register, register])
    multiply = cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.avx2.pmadd.wd")
    low, high = (
        builder.call(multiply, [_shuffle(builder, own, own, lanes) for own in (first, second)])
        for lanes in ([*range(16)], [*range(16, count)])
    )
    return _shuffle(builder, low, high, [*range(16)])


@intrinsic
def add_products(typing: Any, sums: Any, words: Any, word: Any) -> Any:
    """Add to ``sums`` the products of each lane's two integers with the two of ``word``.

    With AVX2, the vectors must fill two registers.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = ir.VectorType(ir.IntType(16), 2 * words.lanes)
        repeated = _broadcast(context, builder, args[2], word, words)
        operands = (builder.bitcast(vector, halves) for vector in (args[1], repeated))
        return builder.add(args[0], _pair_products(builder, *operands))

    return sums(sums, words, word), emit


@intrinsic
def as_float32(typing: Any, sums: Any) -> Any:
    """Return a vector of integers converted to float32."""
    result = Vector(types.float32, sums.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(result))

    return result(sums), emit
