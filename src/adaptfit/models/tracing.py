"""NumPy-style functions to graphs, by calling them on stand-ins that record each operation."""

import numbers
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from adaptfit.models.functions import FUNCTIONS, OPERATORS
from adaptfit.models.graph import ONE, ZERO, Node, apply, constant, symbol

_ALLOWED: ContextVar[Iterator[int] | None] = ContextVar("operations", default=None)


@contextmanager
def operation_limit(count: int) -> Iterator[None]:
    """Make a trace fail after `count` operations: a large array costs one for each element."""
    token = _ALLOWED.set(iter(range(count)))
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def _truth(a: Node) -> Node:
    return apply("where", a, 1, 0)


_BUILDERS: dict[str, Callable[..., Node]] = {name: build for name, (_, build) in FUNCTIONS.items()}
# np.min and np.max reduce an array; in a formula they compare two values.
del _BUILDERS["min"], _BUILDERS["max"]
_BUILDERS |= {
    "add": OPERATORS["+"],
    "subtract": OPERATORS["-"],
    "multiply": OPERATORS["*"],
    "divide": OPERATORS["/"],
    "less": OPERATORS["<"],
    "less_equal": OPERATORS["<="],
    "greater": OPERATORS[">"],
    "greater_equal": OPERATORS[">="],
    "equal": OPERATORS["=="],
    "not_equal": OPERATORS["!="],
    "negative": lambda a: -a,
    "positive": lambda a: a,
    "reciprocal": lambda a: 1 / a,
    "float_power": lambda a, b: a**b,
    "logical_and": lambda a, b: _truth(a) * _truth(b),
    "logical_or": lambda a, b: apply("max", _truth(a), _truth(b)),
    "logical_not": lambda a: 1 - _truth(a),
    "zeros_like": lambda a: ZERO,
    "ones_like": lambda a: ONE,
}


def _method(name: str, reflected: bool = False) -> Callable[..., Any]:
    build = _BUILDERS[name]

    def method(self: "Tracer", *others: Any) -> Any:
        if others and isinstance(others[0], np.ndarray) and others[0].ndim:
            return NotImplemented
        nodes = [self.node, *map(as_node, others)]
        return Tracer(build(*nodes[::-1] if reflected else nodes))

    return method


class Tracer:
    """Stands for a number, or for one row of a column. What needs the value itself fails."""

    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        if (allowed := _ALLOWED.get()) is not None and next(allowed, None) is None:
            raise TypeError("too many operations to trace")
        self.node = node

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)
    __pow__, __rpow__ = _method("pow"), _method("pow", True)
    __mod__, __rmod__ = _method("mod"), _method("mod", True)
    __neg__, __pos__, __abs__ = _method("negative"), _method("positive"), _method("abs")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")
    __and__, __or__ = _method("logical_and"), _method("logical_or")
    __invert__ = _method("logical_not")
    conj = conjugate = _method("conj")
    real, imag = property(_method("real")), property(_method("imag"))

    def __bool__(self) -> NoReturn:
        raise TypeError("a branch depends on a traced value")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in _BUILDERS:
            return NotImplemented
        if any(isinstance(arg, np.ndarray) and arg.ndim for arg in args):
            return np.frompyfunc(ufunc, len(args), 1)(*map(_boxed, args))
        return Tracer(_BUILDERS[ufunc.__name__](*map(as_node, args)))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if options or function.__name__ not in _BUILDERS:
            return NotImplemented
        return Tracer(_BUILDERS[function.__name__](*map(as_node, args)))


# NumPy applies a function to an array of objects by calling their method of that name.
for _name in FUNCTIONS.keys() - {"min", "max", *vars(Tracer)}:
    setattr(Tracer, _name, _method(_name))


def _boxed(value: Any) -> Any:
    return np.array(value, object) if isinstance(value, Tracer) else value


def as_node(value: Any) -> Node:
    """The graph of what a traced function returned."""
    if isinstance(value, Tracer):
        return value.node
    if isinstance(value, float | int | numbers.Complex):
        return constant(complex(value))
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return as_node(value.item())
    raise TypeError(f"cannot trace {type(value).__name__}")


def tracers(names: Iterable[str]) -> list[Tracer]:
    return [Tracer(symbol(name)) for name in names]


def trace(function: Callable[..., Any], *args: Any, **keywords: Any) -> Node | None:
    """The graph of a call on tracers, or None where the function cannot be traced.

    A function that looks at its arguments' type or shape can trace to something else than it
    computes, so compare the two at one point.
    """
    try:
        return as_node(function(*args, **keywords))
    except Exception:  # A fault of the function's own shows again when it is called on numbers.
        return None
