"""Dot products of bytes, of which AVX2 takes four times as many at once as it does of floats.

A *word* is an int32 that holds four bytes, the first in its lowest bits. These are intrinsics on
vectors of words, in the manner of ``simd``. They compile on any CPU, but gain only where
``IS_FAST``. The last few pick and count lanes without a branch, for the lists that products fill.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from manifit._runtime.cpu import LEVEL
from manifit._runtime.simd import LANES
from manifit._runtime.vector_ir import Vector, broadcast, call_llvm, pair_products, vector_pointer

IS_FAST = LEVEL in ("x86-64-v3", "x86-64-v4")
_INSTRUCTION = "llvm.x86.avx512.pmaddubs.w.512" if LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"


def _as_lanes_of(builder: Any, vector: Any, bits: int) -> Any:
    """Return the same bits as a vector of wider or narrower integers."""
    count = vector.type.count * vector.type.element.width // bits
    return builder.bitcast(vector, ir.VectorType(ir.IntType(bits), count))


@intrinsic
def add_products(typing: Any, sums: Any, words: Any, word: Any) -> Any:
    """Add the products of each lane's four unsigned bytes with the four signed bytes of ``word``.

    Either may be a vector, or one word for all the lanes. The vectors fill two registers. A lane of
    ``sums`` has two halves of 16 bits, which may wrap around. Each takes a pair of products, whose
    own sum must fit in it.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        unsigned = _as_lanes_of(builder, broadcast(context, builder, args[1], words, sums), 8)
        signed = _as_lanes_of(builder, broadcast(context, builder, args[2], word, sums), 8)
        instruction = _INSTRUCTION if IS_FAST else None
        pairs = pair_products(builder, unsigned, signed, instruction, first_is_signed=False)
        return _as_lanes_of(builder, builder.add(_as_lanes_of(builder, args[0], 16), pairs), 32)

    return sums(sums, words, word), emit


@intrinsic
def dot_products(typing: Any, sums: Any, like: Any) -> Any:
    """Return the total of each lane's two halves, in the type of the array ``like``.

    The total must fit in a signed integer of 16 bits, though its parts need not.
    """
    result = Vector(like.dtype, sums.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sixteen = args[0].type(16)
        total = builder.ashr(builder.add(args[0], builder.shl(args[0], sixteen)), sixteen)
        return builder.sitofp(total, context.get_value_type(result))

    return result(sums, like), emit


@intrinsic
def push_byte(typing: Any, words: Any, values: Any) -> Any:
    """Return the words with their first byte dropped, and a signed or unsigned byte appended."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        last = builder.shl(builder.fptosi(args[1], kind), kind(24))
        return builder.or_(builder.lshr(args[0], kind(8)), last)

    return Vector(types.int32, words.lanes)(words, values), emit


@intrinsic
def rounded(typing: Any, vector: Any) -> Any:
    """Return the whole number that is nearest to each lane."""
    return vector(vector), lambda context, builder, _, args: call_llvm(builder, "rint", *args)


@intrinsic
def store_bytes(typing: Any, words: Any, at: Any, vector: Any) -> Any:
    """Round each lane to an unsigned byte, and write the bytes from ``words.flat[at]`` on."""
    bits, mantissa = (32, 23) if vector.dtype == types.float32 else (64, 52)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Adding 2²³ to a float32 rounds it, and leaves the whole number in its lowest bits.
        shifted = builder.fadd(args[2], args[2].type(2.0**mantissa))
        whole = builder.bitcast(shifted, ir.VectorType(ir.IntType(bits), vector.lanes))
        packed = builder.trunc(whole, ir.VectorType(ir.IntType(8), vector.lanes))
        pointer = vector_pointer(context, builder, words, args[0], args[1], vector.lanes // 4)
        builder.store(_as_lanes_of(builder, packed, 32), pointer, align=4)

    return types.void(words, types.int64, vector), emit


def _set_bits(context: Any, builder: Any, bits: Any) -> tuple[Any, Any]:
    """Return the places of the bits that are set in the lowest byte, and their count."""
    byte = builder.and_(bits, bits.type(255))
    places = (bytes(i for i in range(8) if b >> i & 1).ljust(8, b"\0") for b in range(256))
    table = context.insert_const_bytes(builder.module, b"".join(places), "set_bits")
    entries = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    entry = builder.load(builder.gep(entries, [byte]), align=1)
    return builder.zext(entry, ir.VectorType(ir.IntType(32), 8)), builder.ctpop(byte)


@intrinsic
def append_set_bits(typing: Any, out: Any, at: Any, bits: Any, first: Any) -> Any:
    """Write ``first + i`` for each bit i that is set in the lowest byte, from ``out.flat[at]`` on.

    Return where those numbers end. It takes no branch, but always writes eight places of int32.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places, count = _set_bits(context, builder, args[2])
        firsts = broadcast(context, builder, args[3], types.int64, Vector(out.dtype, 8))
        pointer = vector_pointer(context, builder, out, args[0], args[1], 8)
        builder.store(builder.add(places, firsts), pointer, align=4)
        return builder.add(args[1], count)

    return types.int64(out, types.int64, types.int64, types.int64), emit


@intrinsic
def append_lanes(typing: Any, out: Any, at: Any, bits: Any, vector: Any) -> Any:
    """Do as ``append_set_bits`` does, but write lane i of a vector of eight numbers of 32 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places, count = _set_bits(context, builder, args[2])
        picked = values = builder.bitcast(args[3], places.type)
        if IS_FAST:
            shape = ir.FunctionType(places.type, [places.type] * 2)
            permute = cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.avx2.permd")
            picked = builder.call(permute, [values, places])
        else:
            for lane in map(ir.IntType(32), range(8)):
                value = builder.extract_element(values, builder.extract_element(places, lane))
                picked = builder.insert_element(picked, value, lane)
        pointer = vector_pointer(context, builder, out, args[0], args[1], 8)
        builder.store(builder.bitcast(picked, args[3].type), pointer, align=4)
        return builder.add(args[1], count)

    return types.int64(out, types.int64, types.int64, vector), emit


@intrinsic
def count_above(typing: Any, counts: Any, vector: Any, limit: Any) -> Any:
    """Return the counts, with one more in each lane whose integer is above the number ``limit``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.icmp_signed(
            ">", args[1], broadcast(context, builder, args[2], limit, vector)
        )
        return builder.sub(args[0], builder.sext(mask, args[0].type))

    return counts(counts, vector, limit), emit
