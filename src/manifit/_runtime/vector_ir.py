"""The type of explicit vectors, and the pieces of LLVM code that their intrinsics share.

These functions run while a kernel compiles. Kernels call the intrinsics of ``simd`` and of the
modules beside it, which are built from them.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import models, register_model

I32, I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    """Numba's type for ``lanes`` floating-point numbers that are computed on together."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """Pick ``lanes`` from two vectors, whose lanes are numbered one after the other."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def broadcast(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    """Return a vector as it is, or a scalar repeated in every lane."""
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, single, single, [0] * wanted.lanes)


def vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, at: Any, lanes: int
) -> Any:
    """Return the address of ``array.flat[at]``, as a pointer to a vector of ``lanes``."""
    assert array_type.layout == "C"
    fields = context.make_array(array_type)(context, builder, array)
    if config.BOUNDSCHECK:
        for end in (at, builder.add(at, I64(lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    wanted = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
    return builder.bitcast(builder.gep(fields.data, [at]), wanted.as_pointer())


def call_llvm(builder: Any, name: str, *args: Any) -> Any:
    """Call the LLVM intrinsic ``name``, whose arguments and result all have one type."""
    kind = args[0].type
    if isinstance(kind, ir.VectorType):
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    else:
        suffix = kind.intrinsic_name
    shape = ir.FunctionType(kind, [kind] * len(args))
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


def pair_products(
    builder: Any, first: Any, second: Any, instruction: str | None, *, first_is_signed: bool
) -> Any:
    """Multiply two vectors of integers, and add each pair of products at twice their width.

    ``second`` is signed. If an ``instruction`` does this for one register, the vectors must fill
    two. Without one, the code suits any CPU.
    """
    count, narrow = first.type.count, first.type.element
    wide, half = ir.IntType(2 * narrow.width), count // 2
    if instruction is None:
        extend, kind = builder.sext if first_is_signed else builder.zext, ir.VectorType(wide, count)
        products = builder.mul(extend(first, kind), builder.sext(second, kind))
        pairs = (shuffle(builder, products, products, [*range(at, count, 2)]) for at in (0, 1))
        return builder.add(*pairs)
    register = ir.VectorType(narrow, half)
    shape = ir.FunctionType(ir.VectorType(wide, half // 2), [register, register])
    multiply = cgutils.get_or_insert_function(builder.module, shape, instruction)
    low, high = (
        builder.call(multiply, [shuffle(builder, own, own, lanes) for own in (first, second)])
        for lanes in ([*range(half)], [*range(half, count)])
    )
    return shuffle(builder, low, high, [*range(half)])
