"""A Numba type that holds `WIDTH` numbers and acts like one, so that one source serves both.

Code written with `where` and `any_lane` in place of `if` compiles for a number or for lanes.
Each operation on lanes is a vector instruction, whatever LLVM's own vectoriser would have made.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from adaptfit.core.checks import Array
from adaptfit.models.graph import LIBRARY_FUNCTIONS
from adaptfit.models.lane_math import FLAGS, VECTOR, WIDTH, Emitter, any_set, call


class _Wide(types.Type):
    """`WIDTH` values of the type `single`, which converts to it by being repeated."""

    def __init__(self, single: Any) -> None:
        self.single = single
        super().__init__(f"lanes({single})")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if types.unliteral(other) == self.single else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.can_convert_from(context, other) else None


class _Span(types.Type):
    """Unchecked memory that holds numbers or lanes. It costs one register, unlike an array."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"span({item})")


LANES, _MASK = _Wide(types.float64), _Wide(types.boolean)
LANE_SPAN, _NUMBER_SPAN = _Span(LANES), _Span(types.float64)


@register_model(_Wide)
class _WideModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR if kind == LANES else FLAGS)


@register_model(_Span)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, manager[kind.item].get_value_type().as_pointer())


@lower_cast(types.Float, _Wide)
@lower_cast(types.Boolean, _Wide)
def _repeat(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    empty = context.get_value_type(target)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *key: Any) -> None:
    """Teach Numba `function` for the argument types to which `typer` gives a signature."""

    class Template(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            return typer(*args) if len(args) == len(key) else None

    infer_global(function)(Template)
    lower_builtin(function, *key)(lambda context, builder, _, args: emit(builder, *args))


def _elementwise(function: Any, count: int, takes: Any, gives: Any, emit: Any) -> None:
    signature = gives(*[takes] * count)
    _define(function, lambda *args: signature if takes in args else None, emit, *signature.args)


def _arithmetic(name: str, instruction: str, kind: Any) -> None:
    for function in (f"__{name}__", f"__i{name}__"):
        _elementwise(getattr(operator, function), 2, kind, kind, getattr(ir.IRBuilder, instruction))


def _comparison(function: Any, sign: str) -> None:
    compare = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    _elementwise(function, 2, LANES, _MASK, lambda builder, a, b: compare(builder, sign, a, b))


def _library_function(function: Any, name: str) -> None:
    count = 2 if name in ("pow", "atan2") else 1
    _elementwise(function, count, LANES, LANES, lambda builder, *a: Emitter(builder).emit(name, *a))


def _typed_read(span: Any, index: Any) -> Any:
    return span.item(span, types.intp) if isinstance(span, _Span) else None


def _typed_write(span: Any, index: Any, value: Any) -> Any:
    return types.none(span, types.intp, span.item) if isinstance(span, _Span) else None


def _read(builder: Any, span: Any, index: Any) -> Any:
    return builder.load(builder.gep(span, [index], inbounds=True), align=8)


def _write(builder: Any, span: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(span, [index], inbounds=True), align=8)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _arithmetic(_name, _instruction, LANES)
_arithmetic("and", "and_", _MASK)
_arithmetic("or", "or_", _MASK)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(getattr(operator, _name), _sign)
for _name in LIBRARY_FUNCTIONS:
    _library_function(getattr(math, _name), _name)
_library_function(np.floor, "floor")
_elementwise(operator.neg, 1, LANES, LANES, ir.IRBuilder.fneg)
_define(operator.getitem, _typed_read, _read, _Span, types.intp)
_define(operator.setitem, _typed_write, _write, _Span, types.intp, types.Any)


def _intrinsic(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, args: emit(builder, *args)


@intrinsic
def where(context: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, lane by lane."""
    kind = LANES if condition == _MASK or LANES in (a, b) else types.float64
    return _intrinsic(kind(types.unliteral(condition), kind, kind), ir.IRBuilder.select)


@intrinsic
def negated(context: Any, condition: Any) -> Any:
    """`not condition`, lane by lane."""
    ones = FLAGS(1) if condition == _MASK else ir.IntType(1)(1)
    return _intrinsic(condition(condition), lambda builder, flags: builder.xor(flags, ones))


@intrinsic
def any_lane(context: Any, condition: Any) -> Any:
    emit = any_set if condition == _MASK else lambda builder, flag: flag
    return _intrinsic(types.boolean(condition), emit)


@intrinsic
def fold(context: Any, value: Any, like: Any) -> Any:
    """The sum over the lanes where `like` is a span of numbers; otherwise the value as it is."""

    def emit(builder: Any, lanes: Any, _: Any) -> Any:
        if value == like.item:
            return lanes
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        total = call(builder, name, ir.DoubleType(), ir.DoubleType()(-0.0), lanes)
        total.fastmath.add("reassoc")
        return total

    return _intrinsic(like.item(value, like), emit)


@intrinsic
def zero_like(context: Any, span: Any) -> Any:
    """Zero, of the type that a span holds."""
    zero = VECTOR(0.0) if span.item == LANES else ir.DoubleType()(0.0)
    return _intrinsic(span.item(span), lambda builder, _: zero)


@intrinsic
def tail(context: Any, span: Any, start: Any) -> Any:
    """`span[start:]`."""
    return _intrinsic(span(span, types.intp), lambda builder, at, skip: builder.gep(at, [skip]))


def _view(kind: Any, source: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (data,) = args
        if isinstance(source, types.Array):
            data = context.make_array(source)(context, builder, data).data
        return builder.bitcast(data, context.get_value_type(kind))

    return kind(source), emit


@intrinsic
def as_lanes(context: Any, source: Any) -> Any:
    """A contiguous float64 array, or a span, as a span of lanes."""
    return _view(LANE_SPAN, source)


@intrinsic
def as_singles(context: Any, source: Any) -> Any:
    """A contiguous float64 array, or a span, as a span of numbers."""
    return _view(_NUMBER_SPAN, source)


@intrinsic
def call_at(context: Any, address: Any, args: Any) -> Any:
    """Call the C function at an address. A cached kernel can so run code compiled after it."""

    def emit(builder: Any, target: Any, packed: Any) -> None:
        values = [builder.extract_value(packed, index) for index in range(len(args))]
        signature = ir.FunctionType(ir.IntType(8).as_pointer(), [value.type for value in values])
        builder.call(builder.inttoptr(target, signature.as_pointer()), values)

    return _intrinsic(types.none(types.intp, args), emit)


def aligned_zeros(size: int) -> Array:
    """Zeros that begin on a cache line, so that no vector straddles two."""
    memory = np.zeros(size + 8)
    if size < 4096:  # finding the address would take longer than it saves
        return memory[:size]
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + size]
