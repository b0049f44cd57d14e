"""`fit`: one model, one set of measurements."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, check_choice
from adaptfit.core.errors import ConvergenceError, Interrupted
from adaptfit.fitting import recovery, stalls
from adaptfit.fitting.binding import Bound, Model, as_double, bind, response, traces_truly
from adaptfit.fitting.intervals import curve_variance
from adaptfit.fitting.options import (
    check_bounds,
    named_parameters,
    read_loss,
    read_parameters,
    read_ridge,
    read_solver,
)
from adaptfit.fitting.posing import Rows, input_index, pose, read_rows, real_model
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.reporting import describe
from adaptfit.fitting.result import FitResult
from adaptfit.fitting.robust import TUNING
from adaptfit.fitting.solving import MAX_ITERATIONS, TOLERANCE, Outcome, solve, with_loss_scale
from adaptfit.fitting.starts.finding import find_starts
from adaptfit.fitting.workspace import Status


def fit(
    model: str | Callable[..., Any],
    x: Any,
    y: ArrayLike | None = None,
    start: Mapping[str, float] | Sequence[float] | None = None,
    *,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | Sequence[str] | None = None,
    eq: Any = (),
    ineq: Any = (),
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    loss: str = "squares",
    loss_scale: float | None = None,
    ridge: float | Mapping[str, float] | None = None,
    missing: str = "refuse",
    method: str = "more",
    max_iterations: int | None = None,
    tolerance: float | None = None,
    callback: Callable[[dict[str, float], float], object] | None = None,
    history: bool = False,
    strict: bool = True,
) -> FitResult:
    """Fit a formula, or a function `f(x, a, b, ...)`, to measurements.

    `x` is an array, which a formula calls x, or named columns. With an equation such as
    "log(y) = a + b*t", the left side comes from those columns and `y` may be left out.

    start: by name or in order. Values that are left out are searched for.
    bounds, fixed: {name: (low, high)} with None for no limit, and {name: value}.
    eq, ineq: conditions such as "a + b = 1" and "tau1 <= tau2", or functions of the parameters
        that must be zero, and not negative.
    sigma: each point's standard deviation. Only its ratios count, and the errors are scaled to
        the scatter of the residuals, unless `absolute_sigma` is true.
    loss: "squares", "poisson", or the robust "huber", "soft_l1", "cauchy" and "tukey", which
        discount weighted residuals beyond `loss_scale` (estimated unless given).
    ridge: adds ridge·parameter² to the cost, for all parameters or by name.
    missing: "refuse" rows with NaN, or "skip" and count them.
    method: the scaling of "more", "marquardt" or "levenberg", or undamped "gauss-newton".
    tolerance: the distance to the optimum, in standard errors, that counts as there (1e-10).
    callback: gets (params, cost) after each step, and stops the fit by returning True.
    strict: raise `ConvergenceError` unless the optimum was verified.
    """
    loss, loss_scale = read_loss(loss, loss_scale, sigma, absolute_sigma)
    skip = check_choice("missing", missing, ("refuse", "skip")) == "skip"
    options = read_solver(method, max_iterations, tolerance, MAX_ITERATIONS, TOLERANCE)
    bound, y = _bind_with_y(model, x, y, start, named_parameters(start, bounds, fixed))
    rows = read_rows(bound.columns, y, sigma, skip, loss == "poisson", bound.left or "y")
    first, low, high = _read_vectors(bound, start, bounds, fixed)
    penalty = read_ridge(bound.model.names, ridge)
    problem = pose(
        bound.model,
        rows,
        low=low,
        high=high,
        loss=loss,
        loss_scale=loss_scale,
        ridge=penalty,
        absolute=bool(absolute_sigma),
    )
    if not (eq and len(rows.y)):
        _require_enough_points(problem)
    # With constraints, the free fit is only the start of the descent that the user watches.
    watchers = (None, False) if eq or ineq else (callback, history)
    run = _Run(bound.model, rows, options, *watchers, max_iterations is not None)
    problem, outcome = run.checked(problem, first)
    finish = functools.partial(describe, run.model, rows, problem, dropped=y.size - len(rows.y))
    if eq or ineq:
        from adaptfit.fitting.constrained import ConstrainedFit

        descent = ConstrainedFit(problem, finish, options["max_iterations"], callback, history)
        result = descent.run(eq, ineq, first, outcome.params, run.fields.get("alternatives", ()))
    else:
        result = finish(outcome, **run.fields)
    if strict and not result.converged and result.status != "stopped":
        raise ConvergenceError(f"the fit did not converge: {result.message}", result)
    return result


def _bind_with_y(model: Any, x: Any, y: Any, start: Any, named: set[str]) -> tuple[Bound, Array]:
    """The model with its columns, and the values that its right side must match."""
    y = None if y is None else as_double("y", y)
    bound = bind(model, x, None if y is None else y.shape, start, named)
    if bound.left is not None:
        return bound, response(bound.left, x, y)
    if y is None:
        raise ValueError('y is missing; give it, or write the formula as "y = ..." over a table')
    return bound, y


def _read_vectors(bound: Bound, start: Any, bounds: Any, fixed: Any) -> tuple[Array, Array, Array]:
    names = bound.model.names
    lists = read_parameters(names, start, bounds, fixed, bound.defaults)
    try:
        vectors = np.array(lists)
        if vectors.ndim != 2 or vectors.dtype.kind not in "iuf":
            raise TypeError
    except (TypeError, ValueError):
        raise ValueError("start, bounds and fixed take one real number for each name") from None
    for name, first, low, high in zip(names, *lists, strict=True):
        if not low < high:
            check_bounds(name, low, high)
        if first < low or first > high or math.isinf(first):
            raise ValueError(
                f"{name} starts at {first:g}; give a finite start within ({low:g}, {high:g})"
            )
    vectors = vectors.astype(float, copy=False)
    return vectors[0], vectors[1], vectors[2]


def _require_enough_points(problem: Problem) -> None:
    points = len(problem.y)
    if points < len(problem.names):
        free = np.count_nonzero((problem.low < problem.high) & (problem.ridge == 0))
        if points < max(int(free), 1):
            raise ValueError(
                f"{points} point{'s' * (points != 1)} cannot determine {free} parameters; "
                "give more points, or fix some parameters"
            )


class _Run:
    """The descents of one call, and the fields of the result that they leave behind."""

    def __init__(
        self,
        model: Model,
        rows: Rows,
        options: dict[str, Any],
        callback: Callable[..., object] | None,
        history: bool,
        limited: bool,
    ) -> None:
        if callback is not None and not callable(callback):
            raise ValueError(f"callback must be a function of (params, cost), not {callback!r}")
        self.model, self.rows, self.options, self.limited = model, rows, options, limited
        self.callback, self.history = callback, history
        self.fields: dict[str, Any] = {}

    def checked(self, problem: Problem, start: Array) -> tuple[Problem, Outcome]:
        """As `_best`, but by differences where a function's trace proves false."""
        try:
            scaled, outcome = self._best(problem, start)
            if not traces_truly(self.model, outcome.params, self.rows.columns):
                self.model = self.model._replace(expression=None)
                called = real_model(self.model, problem.columns, np.iscomplexobj(self.rows.y))
                problem = replace(problem, model=called)
                scaled, outcome = self._best(problem, start)
        except KeyboardInterrupt as stop:
            reached = stop.result if isinstance(stop, Interrupted) else None
            raise Interrupted(
                reached and describe(self.model, self.rows, problem, reached)
            ) from None
        if outcome.status in (Status.UNDEFINED, Status.BAD_DATA):
            raise _undefined(scaled, self.rows, outcome)
        return scaled, outcome

    def _best(self, problem: Problem, start: Array) -> tuple[Problem, Outcome]:
        """The outcome, and the problem with the loss scale that it was reached under."""
        self.fields = {}
        if any(map(math.isnan, start.tolist())):
            scaled, outcome, self.fields = self._search(problem, start)
        else:
            scaled, outcome, self.fields = self._descend(problem, start)
            if not self.history:
                outcome = recovery.with_signs_of(start, scaled, outcome, **self.options)
            if self._may_search(outcome) and recovery.needs_search(scaled, start, outcome):
                unknown = np.where(problem.low < problem.high, np.nan, start)
                other, found, fields = self._search(problem, unknown)
                if other.loss_scale != scaled.loss_scale:  # costs compare under one scale only
                    outcome = solve(other, outcome.params, **self.options)
                    scaled = other
                if recovery.improves(scaled, found, outcome):
                    outcome, self.fields = found, fields | {"restarted": True}
        return scaled, recovery.doubt_looseness(scaled, recovery.excuse_flatness(scaled, outcome))

    def _may_search(self, outcome: Outcome) -> bool:
        """Not where the user asked to see one method or one budget at work."""
        out_of_budget = self.limited and outcome.status == Status.ITERATION_LIMIT
        return not out_of_budget and self.options["method"] != "gauss-newton"

    def _search(self, problem: Problem, start: Array) -> tuple[Problem, Outcome, dict[str, Any]]:
        best, rivals, ambiguities = find_starts(problem, start)
        problem, outcome, fields = self._descend(problem, best)
        fields["alternatives"] = [self._named(rival) for rival in rivals]
        fields["ambiguities"] = ambiguities
        return problem, outcome, fields

    def _descend(self, problem: Problem, start: Array) -> tuple[Problem, Outcome, dict[str, Any]]:
        if problem.loss in TUNING and problem.loss_scale is None:
            problem, start = with_loss_scale(problem, start)
        steps: list[tuple[Array, float]] = []

        def watch(params: Array, cost: float) -> object:
            steps.append((params, cost))
            return len(steps) > 1 and self.callback and self.callback(self._named(params), cost)

        watched = self.history or self.callback is not None
        outcome = solve(problem, start, callback=watch if watched else None, **self.options)
        if outcome.status == Status.STALLED:
            outcome = stalls.settle(problem, outcome, **self.options)
        if not self.history:
            return problem, outcome, {}
        path, costs = map(np.array, zip(*steps, strict=True))
        return problem, outcome, {"path": path, "history": costs}

    def _named(self, params: Array) -> dict[str, float]:
        return dict(zip(self.model.names, params.tolist(), strict=True))


def _undefined(problem: Problem, rows: Rows, outcome: Outcome) -> ValueError:
    if outcome.status == Status.BAD_DATA:
        return ValueError("the size of y/sigma is beyond 1e±140, where squares fail; rescale it")
    values = problem.predict(outcome.params)
    wrong = ~np.isfinite(values)
    if problem.loss == "poisson":
        wrong |= (values < 0) | ((values == 0) & (problem.y > 0))
    pairs = zip(problem.names[:12], outcome.params, strict=False)
    place = ", ".join(f"{name} = {value:g}" for name, value in pairs)
    steep = not wrong.any()
    if steep:
        wrong = ~np.isfinite(curve_variance(problem, outcome.params, np.eye(len(problem.names))))
    if not wrong.any():
        return ValueError(f"the cost overflows at {place}; start elsewhere, or rescale x")
    row = int(wrong.argmax())
    at = ", ".join(f"{name} = {part[row % len(part)]:g}" for name, part in rows.columns.items())
    return ValueError(
        f"the model {'has no finite slope' if steep else f'gives {values[row]:g}'} "
        f"at index {input_index(rows, row)} ({at}) with {place}; "
        "give a start or bounds that keep it "
        + ("positive" if problem.loss == "poisson" else "defined")
    )
