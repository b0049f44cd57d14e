"""A Python function, a formula or an error surface, as values and derivatives."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, as_numbers
from adaptfit.descent.box import natural_order
from adaptfit.descent.differences import differences
from adaptfit.descent.monitor import Stop
from adaptfit.descent.symbolic import (
    Graph,
    agrees,
    graph_of,
    keeps_state,
    real_expression,
    trace_function,
)
from adaptfit.models.formula import parse

VectorFunction = Callable[[Array], Any]


class Objective:
    """What a method minimises: with `maximize`, the negative of `function`.

    An undefined value counts as infinity. Without `slopes` the gradient is differenced within
    `box` over `widths`, which the solver keeps suited to the point it has reached, unless the user
    has fixed them as `nudges`. Each value is the mean of `averages` calls.
    """

    box: Array
    widths: Array

    def __init__(
        self,
        function: VectorFunction,
        names: Sequence[str] = (),
        size: int | None = None,
        maximize: bool = False,
    ) -> None:
        self.function = function
        self.names = list(names)
        self.size = len(names) or size
        self.sign = -1.0 if maximize else 1.0
        self.formula = function.values if isinstance(function, Graph) else None
        self.slopes: VectorFunction | None = None
        self.curvatures: VectorFunction | None = None
        self.derivatives = "differenced"
        self.central = False
        self.averages = 1
        self.nudges: Array | None = None
        self.evaluations = 0
        self.budget = math.inf
        self._trace: Graph | None = None

    @property
    def exact(self) -> bool:
        return self.slopes is not None

    def value(self, x: Array) -> float:
        if self.evaluations + self.averages > self.budget:
            raise Stop("limit", f"spent the budget of {self.budget:,} evaluations")
        self.evaluations += self.averages
        if self.formula:
            value = self.formula(x).item()
        elif self.averages == 1:
            value = one_number(call_defined(self.function, x))
        else:
            calls = (one_number(call_defined(self.function, x)) for _ in range(self.averages))
            value = sum(calls) / self.averages
        return self.sign * value if value == value else math.inf

    def gradient(self, x: Array, value: float | None = None) -> Array:
        """`value` is the objective at `x`, where that is known."""
        if self._trace and value is not None and not agrees(self._trace, x, [self.sign * value]):
            self.use_differences()
        if self.slopes is not None:
            gradient = self.slopes(x) if self.sign > 0 else -self.slopes(x)
            if math.isfinite(gradient.dot(gradient)) or np.isfinite(gradient).all():  # quick first
                return gradient
        value = self.value(x) if value is None else value
        return differences(self.value, x, value, self.widths, self.box, self.central)

    def gradients(self, points: Array) -> Array:
        """The exact gradient at each row, undefined or not."""
        assert self.slopes
        return self.sign * np.array([self.slopes(x) for x in points])

    def use_graph(self, graph: Graph) -> None:
        self.slopes = lambda x: graph.derivative.values(x)
        self.curvatures = lambda x: graph.derivative.derivative.values(x).reshape(len(x), -1)
        self.derivatives = "exact"

    def use_differences(self) -> None:
        self.slopes = self.curvatures = self._trace = None
        self.derivatives = "differenced"

    def use_supplied(self, gradient: VectorFunction, hessian: VectorFunction | None) -> None:
        size = self.size or 0
        self.slopes = _checked("gradient", as_vector_function(gradient, self.names), (size,))
        if hessian is not None:
            hessian = as_vector_function(hessian, self.names)
            self.curvatures = _checked("hessian", hessian, (size, size))
        self.derivatives = "supplied"

    def try_tracing(self, x: Array, value: float) -> None:
        """Take derivatives from a trace, for as long as it agrees with the function itself."""
        if not self.exact and is_traceable(self.function):
            self.evaluations += 1
            self._trace = trace_function(self.function, x, np.array([self.sign * value]))
            if self._trace:
                self.use_graph(self._trace)


def as_objective(
    f: Any, names: Sequence[str] = (), size: int | None = None, maximize: bool = False
) -> Objective:
    """Without `names`, the variables of a formula are taken in alphabetical order."""
    if isinstance(f, str):
        names = names or natural_order(parse(f).names)
        if missing := [name for name in parse(f).names if name not in names]:
            raise ValueError(f"the formula uses {', '.join(missing)}; give each a start or bounds")
        if not names:
            raise ValueError("the formula has no variables")
        graph = graph_of((real_expression(f),), tuple(names))
        objective = Objective(graph, names, size, maximize)
        objective.use_graph(graph)
        return objective
    if hasattr(f, "optimum") and hasattr(f, "R"):
        return _surface_objective(f, names, maximize)
    if not callable(f):
        raise ValueError(f"f must be a function, a formula or an ErrorSurface, not {f!r:.60}")
    return Objective(as_vector_function(f, names), names, size, maximize)


def _surface_objective(surface: Any, names: Sequence[str], maximize: bool) -> Objective:
    correlation, best = np.asarray(surface.R), np.ravel(surface.optimum)
    if np.iscomplexobj(correlation) or np.iscomplexobj(best) or len(best) != len(correlation):
        raise ValueError("this takes a real ErrorSurface with one output; see surface.optimum")
    correlation, best = correlation.astype(float), best.astype(float)
    cost = functools.partial(_quadratic, correlation, best, float(np.sum(surface.minimum)))
    objective = Objective(cost, names, len(best), maximize)
    objective.slopes = lambda w: 2 * (correlation @ (w - best))
    objective.curvatures = lambda w: 2 * correlation
    objective.derivatives = "exact"
    return objective


def _quadratic(correlation: Array, best: Array, minimum: float, w: Array) -> float:
    # Written about the optimum, where the terms of the expanded form would cancel.
    return minimum + float((w - best) @ correlation @ (w - best))


def as_vector_function(function: VectorFunction, names: Sequence[str]) -> VectorFunction:
    """A function of one vector, from one whose arguments may be the variables by name."""
    try:
        arguments = inspect.signature(function).parameters if names else {}
    except (TypeError, ValueError):
        return function
    wanted = {name: index for index, name in enumerate(names) if name in arguments}
    # f(x) takes the vector, even if a variable is called x.
    if wanted and (len(arguments) > 1 or list(wanted) != ["x"]):
        return functools.partial(_call_by_name, function, wanted)
    return function


def argument_names(function: Any) -> list[str]:
    """The variables of a function that takes them one by one, as `lambda a, b: …` does."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_argcount < 2:  # quick first
        return []
    arguments = inspect.signature(function).parameters.values()
    names = [
        a.name for a in arguments if a.default is a.empty and a.kind == a.POSITIONAL_OR_KEYWORD
    ]
    return names if len(names) > 1 else []


def _call_by_name(function: Any, places: dict[str, int], x: Array) -> Any:
    return function(**{name: x[place] for name, place in places.items()})


def is_traceable(function: Any) -> bool:
    by_name = getattr(function, "func", None) is _call_by_name
    return not keeps_state(function.args[0] if by_name else function)


def call_defined(function: VectorFunction, x: Array) -> Any:
    """Call on a copy of `x`. Where Python raises or turns complex, give NaN as NumPy would."""
    try:
        answer = function(x.copy())
        return math.nan if type(answer) is complex else answer
    except (OverflowError, ZeroDivisionError):
        return math.nan
    except ValueError as error:
        if str(error).startswith(("math domain", "expected a positive", "expected a nonneg")):
            return math.nan
        raise


def one_number(answer: Any) -> float:
    if isinstance(answer, float):
        return float(answer)
    if isinstance(answer, tuple) and len(answer) > 1:
        raise ValueError("the function must return its value alone; give a gradient as gradient=")
    value = np.asarray(answer)
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise ValueError(f"the function must return one real number, not {answer!r:.60}")
    return float(value.item())


def _checked(name: str, function: VectorFunction, shape: tuple[int, ...]) -> VectorFunction:
    def call(x: Array) -> Array:
        answer = as_numbers(name, function(x.copy()))
        if answer.size != math.prod(shape) or answer.dtype.kind == "c":
            raise ValueError(f"{name} must return real numbers shaped {shape}, not {answer.shape}")
        return answer.astype(float).reshape(shape)

    return call
