"""`minimize`: the nearest minimum of a function, a formula or an error surface."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adaptfit.core.checks import Array, as_numbers, check_count, check_number
from adaptfit.core.errors import ConvergenceError
from adaptfit.core.progress import progress_bar
from adaptfit.descent.box import default_start, given_names, natural_order, read_bounds, read_start
from adaptfit.descent.constraints import Constraints, as_list, constraint_names
from adaptfit.descent.landscape import TOLERANCE
from adaptfit.descent.methods import configured, method_name
from adaptfit.descent.monitor import Callback, Monitor
from adaptfit.descent.objective import Objective, VectorFunction, argument_names, as_objective
from adaptfit.descent.run import Run
from adaptfit.descent.solution import Solution
from adaptfit.models.formula import parse


def minimize(
    f: Any,
    start: Any = None,
    *,
    bounds: Any = None,
    eq: Any = (),
    ineq: Any = (),
    method: str | None = None,
    maximize: bool = False,
    gradient: VectorFunction | str | None = None,
    hessian: VectorFunction | None = None,
    step: float | None = None,
    momentum: float | None = None,
    beta: str | None = None,
    restart: int | None = None,
    averages: int = 1,
    nudge: Any = None,
    tolerance: float = TOLERANCE,
    max_iterations: int | None = None,
    budget: int | None = None,
    callback: Callback | None = None,
    history: bool = False,
    progress: bool = False,
    strict: bool = True,
) -> Solution:
    """Descend from `start` to a local minimum, and verify it.

    `f` is a function of a vector, a formula or an `ErrorSurface`. `start` is a sequence or a
    mapping by name; left out, it is zero, or the middle of the bounds. `bounds` are (low, high)
    pairs, `eq` are conditions h(x) = 0 and `ineq` conditions g(x) ≥ 0, as functions or as text
    such as "x + y <= 1".

    `method` is "bfgs", "sqp" (with constraints), "steepest", "momentum", "coordinate",
    "principal-axes", "conjugate-gradient", "newton" or "damped-newton". `step` fixes the step of
    steepest descent and momentum, x −= (step/2)·g, or of Newton, x −= step·H⁻¹g. Conjugate gradient
    takes `beta` ("polak-ribiere", "fletcher-reeves" or "hestenes-stiefel") and `restart`.

    Derivatives are exact where `f` can be traced, and otherwise differenced. `gradient` and
    `hessian` supply them, and `gradient="differences"` forbids tracing. For a noisy cost, each
    value is the mean of `averages` calls, and the gradient is measured over ±`nudge`.

    `tolerance` is relative to each variable, and `budget` limits the calls of `f`.
    `callback(x, value)` follows each iteration, and stops the run by returning True. `history`
    keeps the path. A run that ends unverified raises `ConvergenceError`, unless the callback
    stopped it or `strict` is off.
    """
    objective, x, box = _read_problem(f, start, bounds, eq, ineq, maximize)
    name = method_name(method, bool(as_list(eq) or as_list(ineq)))
    steps = configured(name, len(x), step=step, momentum=momentum, beta=beta, restart=restart)
    tolerance = check_number("tolerance", tolerance, 0, 1)
    _set_measurement(objective, averages, nudge, budget)
    _set_derivatives(objective, gradient, hessian)
    if max_iterations is None:
        max_iterations = (2000 if name in ("bfgs", "sqp") else 20_000) + 100 * min(len(x), 1000)
    limit = check_count("max_iterations", max_iterations, 0)
    # A measured gradient is asked for by these, so no derivative is taken in another way.
    trace = gradient != "differences" and objective.averages == 1 and nudge is None
    with np.errstate(all="ignore"), progress_bar(progress, limit, "minimize") as advance:
        monitor = Monitor(
            name,
            names=objective.names,
            maximize=maximize,
            max_iterations=limit,
            callback=_counting(callback, advance) if progress else callback,
            history=history,
        )
        constraints = Constraints(eq, ineq, objective.names, x, trace)
        run = Run(objective, constraints, box, monitor, tolerance)
        solution = run.solve(x, steps, trace)
    if strict and solution.status not in ("converged", "stopped"):
        raise ConvergenceError(solution.message, solution)
    return solution


def variable_names(f: Any, start: Any, bounds: Any, eq: Any, ineq: Any) -> list[str]:
    """In the order of `start` or `bounds` where one names them all, and otherwise alphabetical."""
    used = constraint_names(eq, ineq) + list(parse(f).names if isinstance(f, str) else ())
    given = given_names(start, bounds)
    if not isinstance(f, str) or given_names(start):
        return given or argument_names(f)
    return given if set(given) == set(used) else natural_order(set(used))


def _read_problem(
    f: Any, start: Any, bounds: Any, eq: Any, ineq: Any, maximize: bool
) -> tuple[Objective, Array, Array]:
    objective = as_objective(f, variable_names(f, start, bounds, eq, ineq), maximize=maximize)
    if isinstance(f, str):
        used = {*parse(f).names, *constraint_names(eq, ineq)}
        if unused := [name for name in objective.names if name not in used]:
            raise ValueError(f"start names {', '.join(unused)}, which no formula uses")
    if start is None:
        if objective.size is None and bounds is None:
            raise ValueError("give start, a first guess for each variable")
        box = read_bounds(bounds, objective.names, objective.size)
        x = default_start(box)
    else:
        x = read_start(start, objective.names)
        if len(x) != (objective.size or len(x)):
            raise ValueError(f"start has {len(x)} values for {objective.size} variables")
        box = read_bounds(bounds, objective.names, len(x))
    objective.size = len(x)
    return objective, np.clip(x, *box), box


def _set_measurement(objective: Objective, averages: Any, nudge: Any, budget: Any) -> None:
    objective.averages = check_count("averages", averages)
    if budget is not None:
        objective.budget = check_count("budget", budget, objective.averages)
    if nudge is not None:
        nudges, size = as_numbers("nudge", nudge).astype(float), objective.size or 1
        if nudges.shape not in ((), (size,)) or not ((nudges > 0) & (nudges < np.inf)).all():
            raise ValueError("nudge must be a positive distance, or one for each variable")
        objective.nudges = np.full(size, nudges)
        objective.use_differences()


def _set_derivatives(objective: Objective, gradient: Any, hessian: Any) -> None:
    if hessian is not None and not (callable(hessian) and callable(gradient)):
        raise ValueError("hessian must be a function, and needs gradient to be one too")
    if callable(gradient):
        objective.use_supplied(gradient, hessian)
    elif isinstance(gradient, str) and gradient == "differences":
        objective.use_differences()
    elif gradient is not None:
        raise ValueError(f"gradient must be a function or 'differences', not {gradient!r:.60}")


def _counting(callback: Callback | None, advance: Callable[[int], object]) -> Callback:
    def count(x: Array, value: float) -> object:
        advance(1)
        return callback and callback(x, value)

    return count
