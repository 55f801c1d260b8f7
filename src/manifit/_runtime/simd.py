"""Explicit vectors for Numba kernels, where the auto-vectoriser cannot find the loop's shape.

A ``Vector`` is an LLVM vector, so it compiles on any CPU: one that is wider than a register becomes
several registers. ``+ - * /`` work lane by lane, and a scalar operand fills every lane. Offsets
count elements from the start of a C-ordered array, and are checked only when ``NUMBA_BOUNDSCHECK``
is set.

Only kernels can call these functions, apart from ``aligned_zeros``. Most are Numba *intrinsics*:
the function gets the types of its arguments, and returns a signature together with a function that
emits the LLVM instructions. Each docstring describes the call as a kernel sees it, which is without
the first argument, ``typing``.
"""

import math
import operator
import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from manifit._runtime.cpu import LEVEL
from manifit._runtime.vector_ir import (
    I32,
    I64,
    Vector,
    broadcast,
    call_llvm,
    shuffle,
    vector_pointer,
)

# The number of float32 lanes in one register. Kernels size their blocks by it, so that their sums
# stay in registers.
LANES = 16 if LEVEL == "x86-64-v4" else 8


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """Return an array of zeros that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    space = np.zeros(size + 64, dtype)
    start = -space.ctypes.data % 64 // space.itemsize
    return space[start : start + size].reshape(shape)


def minimum(first: Any, second: Any) -> Any:
    """Return the smaller of two vectors, lane by lane."""


def maximum(first: Any, second: Any) -> Any:
    """Return the larger of two vectors, lane by lane."""


def _define_lanewise(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Teach Numba a ``function`` of two vectors, or of a vector and a scalar."""

    @type_callable(function)
    def typing(context: Any) -> Callable[..., Any]:
        def result(first: Any, second: Any) -> Any:
            vectors = {operand for operand in (first, second) if isinstance(operand, Vector)}
            return vectors.pop() if len(vectors) == 1 else None

        return result

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            broadcast(context, builder, value, given, signature.return_type)
            for value, given in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(lower)


# An operation that has no flags of its own takes the kernel's fast-math flags. Those would turn a
# division into an estimate and a Newton step, which add to the work of the multipliers, and the
# multipliers are already the bottleneck. So division is given a flag of its own.
for _plain, _in_place, _emit in (
    (operator.add, operator.iadd, lambda b, x, y: b.fadd(x, y)),
    (operator.sub, operator.isub, lambda b, x, y: b.fsub(x, y)),
    (operator.mul, operator.imul, lambda b, x, y: b.fmul(x, y)),
    (operator.truediv, operator.itruediv, lambda b, x, y: b.fdiv(x, y, flags=("contract",))),
):
    _define_lanewise(_plain, _emit)
    _define_lanewise(_in_place, _emit)
_define_lanewise(minimum, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
_define_lanewise(maximum, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic(prefer_literal=True)
def zeros(typing: Any, like: Any, lanes: Any) -> Any:
    """Return a vector of zeros, with the element type of the array ``like``."""
    result = Vector(like.dtype, lanes.literal_value)
    return result(like, lanes), lambda context, *_: context.get_value_type(result)(None)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Return ``array.flat[at : at + lanes]`` as a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = vector_pointer(context, builder, array, args[0], args[1], lanes.literal_value)
        return builder.load(pointer, align=array.dtype.bitwidth // 8)

    return Vector(array.dtype, lanes.literal_value)(array, types.int64, lanes), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector to ``array.flat[at : at + lanes]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = vector_pointer(context, builder, array, args[0], args[1], vector.lanes)
        builder.store(args[2], pointer, align=array.dtype.bitwidth // 8)

    return types.void(array, types.int64, vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start to bring ``array.flat[at]`` into the cache. An offset past the end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, into_second_level, as_data = I32(0), I32(2), I32(1)
        builder.call(function, [address, for_reading, into_second_level, as_data])

    return types.void(array, types.int64), emit


@intrinsic
def prefetch_for_writing(typing: Any, array: Any, at: Any) -> Any:
    """Ask for the only copy of ``array[at]``. An offset past the end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        if platform.machine().lower() in ("x86_64", "amd64"):
            # Every such CPU accepts this instruction, but LLVM emits it for no portable level.
            binding.initialize_native_asmparser()
            shape = ir.FunctionType(ir.VoidType(), [address.type])
            builder.asm(shape, "prefetchw ($0)", "r", [address], side_effect=True)
            return
        for_writing, into_first_level, as_data = (ir.IntType(32)(n) for n in (1, 3, 1))
        shape = ir.FunctionType(ir.VoidType(), [address.type, *[as_data.type] * 3])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, for_writing, into_first_level, as_data])

    return types.void(array, types.int64), emit


@intrinsic(prefer_literal=True)
def gather_pairs(typing: Any, pairs: Any, indices: Any, at: Any, lanes: Any) -> Any:
    """Return the two columns of ``pairs[indices[at : at + lanes]]`` as two vectors.

    ``pairs`` is float32, so that one 64-bit load reads a whole row. ``indices`` has 32 bits.
    """
    count = lanes.literal_value
    result = types.UniTuple(Vector(types.float32, count), 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Rows go two by two to alternate registers. One shuffle within each 128 bits then puts a
        # column in order, which is far cheaper on x86 than a shuffle across the whole register.
        halves = [ir.VectorType(ir.DoubleType(), count // 2)(ir.Undefined)] * 2
        places = []
        for lane in range(count):
            slot = vector_pointer(
                context, builder, indices, args[1], builder.add(args[2], I64(lane)), 1
            )
            row = builder.load(builder.bitcast(slot, I32.as_pointer()))
            offset = builder.shl(builder.zext(row, I64), I64(1))
            pair = vector_pointer(context, builder, pairs, args[0], offset, 2)
            both = builder.load(builder.bitcast(pair, ir.DoubleType().as_pointer()), align=4)
            half, place = lane // 2 % 2, lane // 4 * 2 + lane % 2
            halves[half] = builder.insert_element(halves[half], both, I32(place))
            places.append(half * count + 2 * place)
        first, second = (builder.bitcast(h, ir.VectorType(ir.FloatType(), count)) for h in halves)
        columns = [shuffle(builder, first, second, [at + c for at in places]) for c in (0, 1)]
        return context.make_tuple(builder, result, columns)

    if pairs.dtype != types.float32 or indices.dtype.bitwidth != 32:
        return None
    return result(pairs, indices, types.int64, lanes), emit


@intrinsic(prefer_literal=True)
def look_up(
    typing: Any, table: Any, start: Any, size: Any, indices: Any, at: Any, lanes: Any
) -> Any:
    """Return ``table.flat[start + indices[at : at + lanes]]``, for bytes that are below ``size``.

    The table holds float32. With AVX-512, one of 64 entries is searched within four registers.
    """
    count = lanes.literal_value

    def one_by_one(context: Any, builder: Any, args: Any) -> Any:
        found = ir.VectorType(ir.FloatType(), count)(ir.Undefined)
        for lane in range(count):
            slot = vector_pointer(
                context, builder, indices, args[3], builder.add(args[4], I64(lane)), 1
            )
            index = builder.zext(builder.extract_element(builder.load(slot), I32(0)), I64)
            entry = vector_pointer(context, builder, table, args[0], builder.add(args[1], index), 1)
            value = builder.extract_element(builder.load(entry, align=4), I32(0))
            found = builder.insert_element(found, value, I32(lane))
        return found

    def by_permuting(context: Any, builder: Any, args: Any) -> Any:
        whole = ir.VectorType(I32, 16)
        places = vector_pointer(context, builder, indices, args[3], args[4], 16)
        index = builder.zext(builder.load(places, align=1), whole)
        starts = (builder.add(args[1], I64(offset)) for offset in range(0, 64, 16))
        pointers = (vector_pointer(context, builder, table, args[0], first, 16) for first in starts)
        a, b, c, d = (builder.load(pointer, align=4) for pointer in pointers)
        shape = ir.FunctionType(a.type, [a.type, whole, a.type])
        name = "llvm.x86.avx512.vpermi2var.ps.512"
        permute = cgutils.get_or_insert_function(builder.module, shape, name)
        low, high = builder.call(permute, [a, index, b]), builder.call(permute, [c, index, d])
        return builder.select(builder.icmp_unsigned("<", index, whole(32)), low, high)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if count != 16 or LANES != 16:
            return one_by_one(context, builder, args)
        found = cgutils.alloca_once(builder, ir.VectorType(ir.FloatType(), count))
        with builder.if_else(builder.icmp_signed("==", args[2], I64(64))) as (fits, otherwise):
            with fits:
                builder.store(by_permuting(context, builder, args), found)
            with otherwise:
                builder.store(one_by_one(context, builder, args), found)
        return builder.load(found)

    integer = types.int64
    return Vector(types.float32, count)(table, integer, integer, indices, integer, lanes), emit


@intrinsic
def widen(typing: Any, vector: Any) -> Any:
    """Return the vector converted to float64."""
    result = Vector(types.float64, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if vector == result:
            return args[0]
        return builder.fpext(args[0], context.get_value_type(result))

    return result(vector), emit


@intrinsic
def join(typing: Any, first: Any, second: Any) -> Any:
    """Return one vector with the lanes of ``first`` and then those of ``second``."""
    lanes = [*range(2 * first.lanes)]
    signature = Vector(first.dtype, len(lanes))(first, second)
    return signature, lambda context, builder, _, args: shuffle(builder, args[0], args[1], lanes)


@intrinsic
def unzip(typing: Any, vector: Any) -> Any:
    """Return a vector of the even lanes, and one of the odd lanes."""
    result = types.UniTuple(Vector(vector.dtype, vector.lanes // 2), 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = [[*range(first, vector.lanes, 2)] for first in (0, 1)]
        parts = [shuffle(builder, args[0], args[0], lanes) for lanes in halves]
        return context.make_tuple(builder, result, parts)

    return result(vector), emit


def _sum_groups(builder: Any, value: Any, groups: int) -> Any:
    """Sum each of ``groups`` equal runs of lanes, by adding its halves until one lane is left."""
    while (width := value.type.count // groups) > 1:
        low = [group * width + lane for group in range(groups) for lane in range(width // 2)]
        high = [lane + width // 2 for lane in low]
        value = builder.fadd(*(shuffle(builder, value, value, half) for half in (low, high)))
    return value


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_sum_groups(builder, args[0], 1), I32(0))

    return vector.dtype(vector), emit


@intrinsic(prefer_literal=True)
def totals(typing: Any, vector: Any, groups: Any) -> Any:
    """Return a vector with the sum of each of ``groups`` equal runs of lanes."""
    count = groups.literal_value
    signature = Vector(vector.dtype, count)(vector, groups)
    return signature, lambda context, builder, _, args: _sum_groups(builder, args[0], count)


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    """Return the square root of each lane."""
    return vector(vector), lambda context, builder, _, args: call_llvm(builder, "sqrt", *args)


@intrinsic
def reciprocal(typing: Any, vector: Any) -> Any:
    """Return ``1 / vector``, with one division for both halves of the vector.

    It uses 1 / a = b / ab and 1 / b = a / ab, so the products of the halves must not overflow.
    """
    half = vector.lanes // 2

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low, high = (
            shuffle(builder, args[0], args[0], [*range(at, at + half)]) for at in (0, half)
        )
        both = builder.fdiv(low.type(1), builder.fmul(low, high), flags=("contract",))
        # These flags keep the products from being turned back into two divisions.
        first, second = (builder.fmul(both, other, flags=("nsz",)) for other in (high, low))
        return shuffle(builder, first, second, [*range(vector.lanes)])

    return vector(vector), emit


@intrinsic
def at_most(typing: Any, first: Any, second: Any) -> Any:
    """Return an integer whose bit i says whether ``first[i] <= second[i]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(first.lanes))
        return builder.zext(bits, I64)

    return types.int64(first, second), emit


@intrinsic
def equal_to(typing: Any, vector: Any, number: Any) -> Any:
    """Return an integer whose bit i says whether lane i, of integers, equals ``number``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        repeated = broadcast(context, builder, args[1], number, vector)
        mask = builder.icmp_signed("==", args[0], repeated)
        return builder.zext(builder.bitcast(mask, ir.IntType(vector.lanes)), I64)

    return types.int64(vector, number), emit


@intrinsic
def count_at_most(typing: Any, vector: Any, limit: Any) -> Any:
    """Return how many lanes, of floats or of integers, are at most the number ``limit``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_float = isinstance(vector.dtype, types.Float)
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed
        mask = compare("<=", args[0], broadcast(context, builder, args[1], limit, vector))
        return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(vector.lanes)), I64))

    return types.int64(vector, limit), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set. ``bits`` must not be zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@intrinsic
def product_error(typing: Any, first: Any, second: Any, product: Any) -> Any:
    """Return ``first * second - product``, rounded only once.

    The arguments are scalars or vectors, all of one type.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, "fma", args[0], args[1], builder.fneg(args[2]))

    return product(product, product, product), emit


@intrinsic(prefer_literal=True)
def lanes_in(typing: Any, array: Any, size: Any) -> Any:
    """Return how many of the array's elements fill ``size`` bytes, as a compile-time constant."""
    count = types.IntegerLiteral(8 * size.literal_value // array.dtype.bitwidth)
    return count(array, size), lambda *_: I64(count.literal_value)


def _extreme_lane(comparison: str) -> Any:
    """Make an intrinsic that returns the lane which wins ``comparison`` against all the others."""

    @intrinsic
    def extreme(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (half := value.type.count // 2) > 0:
                low, high = (
                    shuffle(builder, value, value, [*range(at, at + half)]) for at in (0, half)
                )
                value = builder.select(builder.fcmp_ordered(comparison, low, high), low, high)
            return builder.extract_element(value, I32(0))

        return vector.dtype(vector), emit

    return extreme


# These return the smallest and the largest of a vector's lanes.
least, greatest = _extreme_lane("<"), _extreme_lane(">")


@intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    """Return the absolute value of each lane."""
    return vector(vector), lambda context, builder, _, args: call_llvm(builder, "fabs", *args)
