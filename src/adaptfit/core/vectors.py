"""Sixteen real or complex samples as one value in a kernel.

LLVM splits these over whatever registers the processor has. Written out like this, a loop keeps
its sums in registers and has neither a remainder loop nor alias checks. Nothing here checks
bounds: arrays are C-contiguous, indexed flat, and padded by their owners.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16


def padded(count: int) -> int:
    """`count` rounded up to whole vectors."""
    return -(-count // LANES) * LANES


class Vector(types.Type):
    """Complex lanes lie as they do in memory, with real and imaginary parts in turn."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.parts = 2 if isinstance(dtype, types.Complex) else 1
        self.size = LANES * self.parts
        self.bits = dtype.bitwidth // self.parts
        super().__init__(f"Vector({dtype})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.bits == 32 else ir.DoubleType(), self.size)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _integers(values: Iterable[int]) -> Any:
    listed = list(values)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(listed)), listed)


def _pick(builder: Any, value: Any, places: Iterable[int], other: Any = None) -> Any:
    """Rearrange `value`. Places past its end take from `other`, or are zero."""
    return builder.shuffle_vector(value, other or ir.Constant(value.type, None), _integers(places))


def _repeat(builder: Any, parts: list[Any], size: int) -> Any:
    value = ir.Constant(ir.VectorType(parts[0].type, size), None)
    for place, part in enumerate(parts):
        value = builder.insert_element(value, part, ir.IntType(32)(place))
    return _pick(builder, value, (place % len(parts) for place in range(size)))


def _conjugate(builder: Any, value: Any) -> Any:
    size = value.type.count
    return _pick(builder, value, (i + size * (i % 2) for i in range(size)), builder.fneg(value))


def _lane(context: Any, builder: Any, vector: Vector, value: Any, index: Any) -> Any:
    start = builder.mul(index, index.type(vector.parts))
    places = (builder.add(start, index.type(part)) for part in range(vector.parts))
    parts = [builder.extract_element(value, place) for place in places]
    if vector.parts == 1:
        return parts[0]
    return cgutils.make_anonymous_struct(builder, parts, context.get_value_type(vector.dtype))


def _address(context: Any, builder: Any, array: Any, args: Any) -> Any:
    data = context.make_array(array)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), Vector(array.dtype).llvm.as_pointer())


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """Zeros of the array's type."""
    vector = Vector(array.dtype)
    return vector(array), lambda *_: ir.Constant(vector.llvm, None)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args), align=4)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args), align=4)

    return types.void(array, types.intp, Vector(array.dtype)), emit


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """One element, without the test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load(builder.gep(data, [args[1]]))

    return array.dtype(array, types.intp), emit


def _define_operator(function: Any, instruction: str) -> None:
    """So that one formula serves vectors and numbers. Complex products need `multiply_add`."""

    def result_type(left: Any, right: Any) -> Any:
        alike = isinstance(left, Vector) and left == right
        return left if alike and (left.parts == 1 or function is not operator.mul) else None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, Vector, Vector)(emit)


for _pair in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"):
    _define_operator(*_pair)


@intrinsic
def interleave(_: Any, even: Any, odd: Any) -> Any:
    """Two real vectors' lanes in turn, as a first and a second vector."""
    return _rearranged(even, [i // 2 + LANES * (i % 2) for i in range(2 * LANES)])


@intrinsic
def deinterleave(_: Any, first: Any, second: Any) -> Any:
    """The even and the odd lanes of two real vectors."""
    return _rearranged(first, [*range(0, 2 * LANES, 2), *range(1, 2 * LANES, 2)])


def _rearranged(vector: Vector, places: list[int]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = [_pick(builder, args[0], places[i : i + LANES], args[1]) for i in (0, LANES)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(vector, 2)(vector, vector), emit


@intrinsic
def multiply_add(_: Any, factor: Any, vector: Any, addend: Any) -> Any:
    """factor·vector + addend, where the factor is a vector or a number."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        left, right, result = args
        size = vector.size
        if not isinstance(factor, Vector):
            parts = [left] if vector.parts == 1 else cgutils.unpack_tuple(builder, left, 2)
            left = _repeat(builder, parts, size)
        fused = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector.llvm, [vector.llvm] * 3),
            f"llvm.fmuladd.v{size}f{vector.bits}",
        )
        if vector.parts == 2:  # (a + ib)·z = a·z + b·(iz)
            turned = _pick(builder, _conjugate(builder, right), (i ^ 1 for i in range(size)))
            imaginary = _pick(builder, left, (i | 1 for i in range(size)))
            result = builder.call(fused, [imaginary, turned, result])
            left = _pick(builder, left, (i & ~1 for i in range(size)))
        return builder.call(fused, [left, right, result])

    return vector(factor if isinstance(factor, Vector) else vector.dtype, vector, vector), emit


@intrinsic
def conjugate(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return args[0] if vector.parts == 1 else _conjugate(builder, args[0])

    return vector(vector), emit


@intrinsic
def keep(_: Any, vector: Any, count: Any) -> Any:
    """The first `count` lanes, and zeros after them."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        lanes = _integers(i // vector.parts for i in range(vector.size))
        kept = builder.icmp_signed("<", lanes, _repeat(builder, [args[1]], vector.size))
        return builder.select(kept, args[0], ir.Constant(vector.llvm, None))

    return vector(vector, types.int32), emit


@intrinsic
def shift(_: Any, vector: Any) -> Any:
    """Drop the first lane, and put a zero last."""
    places = range(vector.parts, vector.size + vector.parts)
    return vector(vector), lambda _, builder, __, args: _pick(builder, args[0], places)


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _lane(context, builder, vector, *args)

    return vector.dtype(vector, types.intp), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) >= vector.parts:
            halves = (_pick(builder, value, range(start, start + half)) for start in (0, half))
            value = builder.fadd(*halves)
        return _lane(context, builder, vector, value, ir.IntType(32)(0))

    return vector.dtype(vector), emit
