"""The exponential and the logarithm of a vector, as intrinsics in the manner of ``simd``.

LLVM's own would call the C library once for each lane.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from manifit._runtime.vector_ir import I32, call_llvm


@intrinsic
def exp(typing: Any, vector: Any) -> Any:
    """Return the exponential of each lane, to within the rounding of its input.

    It is computed as 2ⁿ times a Taylor series. The exponent n is clipped to ±100 in float32 and to
    ±400 in float64, so that no product is subnormal.
    """
    bits = vector.dtype.bitwidth
    degree, limit, mantissa = (7, 100, 23) if bits == 32 else (13, 400, 52)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, integers = args[0].type, ir.VectorType(ir.IntType(bits), vector.lanes)
        power = builder.fmul(args[0], kind(1 / math.log(2)))
        for comparison, end in (("<", kind(-limit)), (">", kind(limit))):
            power = builder.select(builder.fcmp_ordered(comparison, power, end), end, power)
        nearest = call_llvm(builder, "rint", power)
        fraction = builder.fsub(power, nearest)
        *terms, series = (kind(math.log(2) ** k / math.factorial(k)) for k in range(degree + 1))
        for term in reversed(terms):
            series = call_llvm(builder, "fmuladd", series, fraction, term)
        # Adding n to the bits of a number's exponent multiplies the number by 2ⁿ.
        exponent = builder.shl(builder.fptosi(nearest, integers), integers(mantissa))
        return builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), kind)

    return vector(vector), emit


@intrinsic
def log(typing: Any, vector: Any) -> Any:
    """Return the logarithm of each float32 lane, to within 2e-7 and the rounding of the result.

    A lane is split as 2ⁿ m with m near 1, and log m is the series of 2 artanh((m - 1) / (m + 1)).
    Zero and subnormal numbers give about -88. No lane may be negative.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, integers = args[0].type, ir.VectorType(I32, vector.lanes)
        bits, root_half = builder.bitcast(args[0], integers), integers(0x3F3504F3)
        exponent = builder.ashr(builder.sub(bits, root_half), integers(23))
        m = builder.bitcast(builder.sub(bits, builder.shl(exponent, integers(23))), kind)
        ratio = builder.fdiv(builder.fsub(m, kind(1)), builder.fadd(m, kind(1)))
        square, series = builder.fmul(ratio, ratio), kind(2 / 7)
        for power in (5, 3, 1):
            series = call_llvm(builder, "fmuladd", series, square, kind(2 / power))
        whole = builder.fmul(builder.sitofp(exponent, kind), kind(math.log(2)))
        return call_llvm(builder, "fmuladd", series, ratio, whole)

    return (vector(vector), emit) if vector.dtype == types.float32 else None
