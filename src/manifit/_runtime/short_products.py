"""Dot products of 16-bit integers, of which AVX2 takes twice as many at once as it does of floats.

A *word* is an int32 that holds two of them. These are intrinsics on vectors of words, in the manner
of ``simd``. They compile on any CPU, but gain only where ``IS_FAST``.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from manifit._runtime.cpu import LEVEL
from manifit._runtime.vector_ir import Vector, broadcast, pair_products

# With AVX-512 the multiplication and the addition share two ports, so floats are as fast.
IS_FAST = LEVEL == "x86-64-v3"
_INSTRUCTION = "llvm.x86.avx2.pmadd.wd" if IS_FAST else None


@intrinsic
def add_products(typing: Any, sums: Any, words: Any, word: Any) -> Any:
    """Add to ``sums`` the products of each lane's two integers with the two of ``word``.

    With AVX2, the vectors must fill two registers.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = ir.VectorType(ir.IntType(16), 2 * words.lanes)
        repeated = broadcast(context, builder, args[2], word, words)
        first, second = (builder.bitcast(vector, halves) for vector in (args[1], repeated))
        pairs = pair_products(builder, first, second, _INSTRUCTION, first_is_signed=True)
        return builder.add(args[0], pairs)

    return sums(sums, words, word), emit


@intrinsic
def as_float32(typing: Any, sums: Any) -> Any:
    """Return a vector of integers converted to float32."""
    result = Vector(types.float32, sums.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(result))

    return result(sums), emit
