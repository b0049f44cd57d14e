"""Formulas and Python functions as graphs, from which exact derivatives follow."""

import dis
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.models.calculus import gradient
from adaptfit.models.complex_parts import split_complex
from adaptfit.models.formula import parse
from adaptfit.models.graph import ZERO, Node
from adaptfit.models.program import program
from adaptfit.models.tracing import as_node, operation_limit, tracers

# Code that does one of these could keep, or show, a stand-in where it expects a number.
_KEEPING_OPERATIONS = {"STORE_GLOBAL", "STORE_ATTR"}
_KEEPING_NAMES = {"append", "extend", "put", "print", "write", "info", "debug", "random"}


class Graph:
    """Real expressions in the variables `names`. Derivatives are built when first asked for."""

    def __init__(self, roots: tuple[Node, ...], names: tuple[str, ...]) -> None:
        self.roots, self.names = roots, names

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.roots, self.names)

    @functools.cached_property
    def values(self) -> Callable[[Array], Array]:
        return program(self.roots, self.names)

    @functools.cached_property
    def derivative(self) -> "Graph":
        """The Jacobian, row after row."""
        slopes = (slope for root in self.roots for slope in gradient(root, self.names))
        return Graph(tuple(slopes), self.names)

    def __call__(self, x: Array) -> float:
        return float(self.values(np.ascontiguousarray(x, float))[0])


@functools.lru_cache(maxsize=256)
def graph_of(roots: tuple[Node, ...], names: tuple[str, ...]) -> Graph:
    return Graph(roots, names)


@functools.lru_cache(maxsize=256)
def real_expression(text: str) -> Node:
    real, imaginary = split_complex(parse(text).expression)
    if imaginary is not ZERO:
        raise ValueError(f"the formula {text[:40]!r} is complex; take abs() or real() of it")
    return real


def trace_function(function: Callable[[Array], Any], x: Array, values: Array) -> Graph | None:
    """The graph of a function that gave `values` at `x`, or None where it cannot be traced.

    Tracing costs as much as hundreds of calls, so long calculations in few variables are left
    to differences.
    """
    names = tuple(map(str, range(len(x))))
    try:
        with warnings.catch_warnings(action="ignore"), operation_limit(2000 + 50 * len(x)):
            answer = function(np.array(tracers(names), object))
            items = np.ravel(answer) if isinstance(answer, np.ndarray | list | tuple) else [answer]
            roots = tuple(split_complex(as_node(item))[0] for item in items)
    except Exception:  # The function has just worked on numbers, so the stand-ins are at fault.
        return None
    graph = graph_of(roots, names)
    return graph if len(roots) == len(values) and agrees(graph, x, values) else None


def agrees(graph: Graph, x: Array, values: Any) -> bool:
    """Whether a graph gives `values` at `x`, but for the order of rounding."""
    traced = graph.values(x)
    gap = np.abs(traced - values)
    if (gap <= 1e-12 * np.abs(values)).all():
        return True
    # Where terms cancel, rounding is as large as the effect of a slight move.
    moves: Sequence[Array] = [1e-10 * x * np.cos(turn * np.arange(len(x))) for turn in (0, 1, 2)]
    effect = sum(np.abs(graph.values(x + move) - traced) for move in moves)
    return bool((gap <= 1e-12 * np.abs(values) + effect).all())


def keeps_state(function: Any) -> bool:
    """Whether a function visibly records or prints what it is given, or draws random numbers."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return False
    return not _KEEPING_NAMES.isdisjoint(code.co_names) or any(
        step.opname in _KEEPING_OPERATIONS
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )
