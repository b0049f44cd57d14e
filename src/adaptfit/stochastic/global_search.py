"""`search`: the lowest point in a box, from cost values alone."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NoReturn

import numpy as np

from adaptfit.core.checks import Array, check_choice, check_count, check_number
from adaptfit.core.errors import Interrupted
from adaptfit.core.progress import progress_bar
from adaptfit.descent.box import given_names, read_bounds, read_start
from adaptfit.descent.monitor import Callback, Monitor, Stop
from adaptfit.descent.objective import as_objective
from adaptfit.descent.solution import Solution
from adaptfit.stochastic.hybrid import hybrid
from adaptfit.stochastic.random_steps import blind, matyas, solis_wets
from adaptfit.stochastic.trials import Caller, Seed, Trials, generator, require_finite_box

# The hybrid factors a covariance matrix of this many rows as it goes.
MAX_VARIABLES = 2000


def search(
    f: Any,
    bounds: Any,
    *,
    eq: Any = (),
    ineq: Any = (),
    method: str = "hybrid",
    budget: int = 10_000,
    seed: Seed = 0,
    start: Any = None,
    maximize: bool = False,
    target: float | None = None,
    max_iterations: int | None = None,
    vectorized: bool = False,
    executor: Executor | None = None,
    callback: Callback | None = None,
    history: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Solution:
    """Find the lowest value of a function, a formula or an `ErrorSurface` within `bounds`.

    `f` is never called outside the box or more than `budget` times, and NaN is a failed trial.
    The search also ends at a value as good as `target`. `start` is the first point tried.
    A `vectorized` function gets points in rows. One seed gives one answer, with any `executor`.
    `eq` and `ineq` are constraints as in `minimize`, which then finishes each candidate.

    `method` and its `settings`:

    - "hybrid": descents, scans of the axes and random search with adapted covariance.
    - "blind": uniform draws.
    - "matyas": `step`, the standard deviation as a fraction of the box.
    - "solis-wets": `step`, `adapt` (let the step follow the rate of success) and `tolerance`.
    - "genetic": the settings of `evolve`.

    `converged` says that the target was met, or that the best point passed as a local minimum. No
    search can prove a minimum global. Ctrl-C raises `Interrupted`, with the best point in `result`.
    """
    method = check_choice("method", method, _METHODS)
    _check_settings(method, settings)
    budget = check_count("budget", budget)
    names = given_names(bounds, start)
    objective = as_objective(f, names=names, maximize=maximize)
    names = list(objective.names)
    size = objective.size or (None if start is None or names else np.size(start))
    box = require_finite_box(read_bounds(bounds, names, size), names)
    if method == "hybrid":
        check_count("the number of variables", box.shape[1], high=MAX_VARIABLES)
    monitor = Monitor(
        method,
        names=names,
        maximize=maximize,
        max_iterations=(
            math.inf if max_iterations is None else check_count("max_iterations", max_iterations)
        ),
        callback=callback,
        history=history,
    )
    goal = -math.inf if target is None else monitor.sign * check_number("target", target, -math.inf)
    vectorized = vectorized and not objective.exact
    caller = Caller(f if vectorized else objective.function, vectorized, executor)
    rng = generator(seed)
    if eq or ineq:
        from adaptfit.stochastic.constrained_search import search_constrained

        def explore(penalised: Any, budget: int, start: Array) -> Solution:
            shared: dict[str, Any] = {
                "method": method,
                "seed": rng,
                "executor": executor,
            } | settings
            return search(penalised, box.T, budget=budget, start=start, **shared)

        objective.budget = budget
        if vectorized:
            objective.function = functools.partial(_on_one_row, f)
        first = None if start is None else _checked_start(read_start(start, names), box)
        return search_constrained(
            objective, (eq, ineq), box, first, monitor, explore, goal, rng, progress
        )
    with progress_bar(progress, budget, "searching") as advance:
        trials = Trials(caller, box, monitor, budget, goal, advance, objective.slopes)
        drawn = None if vectorized else objective.function
        try:
            _begin(trials, None if start is None else read_start(start, names), rng)
            _METHODS[method](trials, rng, **settings)
        except Stop as stop:
            return _solution(trials, stop.status, stop.message, drawn)
        except KeyboardInterrupt:
            raise Interrupted(_solution(trials, "interrupted", "interrupted", drawn)) from None


def _genetic(trials: Trials, rng: np.random.Generator, **settings: Any) -> NoReturn:
    from adaptfit.stochastic.genetic import evolve

    if settings.get("mean_target") is not None:
        settings["mean_target"] *= -trials.monitor.sign
    defaults: dict[str, Any] = {
        "population": min(200, max(20, trials.budget // 50)),
        "generations": trials.budget,
    }
    result = evolve(
        lambda points: -trials.costs(points),
        bounds=[(0, 1)] * trials.size,
        start=trials.best,
        seed=rng,
        vectorized=True,
        callback=lambda x, value: trials.end_iteration(),
        **defaults | settings,
    )
    raise Stop(result.status, result.message)


_METHODS: dict[str, Callable[..., NoReturn]] = {
    "hybrid": hybrid,
    "blind": blind,
    "matyas": matyas,
    "solis-wets": solis_wets,
    "genetic": _genetic,
}
_SETTINGS = {
    "matyas": "step",
    "solis-wets": "step adapt tolerance",
    "genetic": "bits coding population generations selection tournament pressure crossover cuts "
    "crossover_rate mutation_rate elite mean_target uniformity",
}


def _check_settings(method: str, settings: dict[str, Any]) -> None:
    known = _SETTINGS.get(method, "").split()
    if unknown := [name for name in settings if name not in known]:
        takes = f"takes {', '.join(known)}" if known else "has no settings"
        raise ValueError(f"{unknown[0]} is not a setting of method {method!r}, which {takes}")
    for name in ("step", "tolerance"):
        if name in settings:
            check_number(f"{name} (a fraction of the box)", settings[name])


def _on_one_row(vectorized: Callable[[Array], Any], x: Array) -> Any:
    return vectorized(x[None])


def _checked_start(start: Array, box: Array) -> Array:
    low, high = box
    if start.shape != low.shape or (start < low).any() or (start > high).any():
        raise ValueError(f"start must be a point of {len(low)} values within the bounds")
    return start


def _begin(trials: Trials, start: Array | None, rng: np.random.Generator) -> None:
    if start is None:
        trials.cost(rng.random(trials.size))
    else:
        trials.costs_in_box(_checked_start(start, trials.box)[None], trials.in_cube(start)[None])
    trials.monitor.begin(trials.best_x, trials.best_value)
    if not trials.size:
        raise Stop("converged", "the bounds leave only one point")


def _solution(trials: Trials, status: str, message: str, function: Any) -> Solution:
    monitor, value = trials.monitor, trials.best_value
    if value == math.inf and status != "interrupted":
        status, message, value = "failed", "the function had no finite value at any trial", math.nan
    elif status == "limit" and trials.settled:
        status, message = "converged", f"{message}; no point close to the best one is better"
    if value != monitor.value:
        monitor.begin(trials.best_x, value)
    solution: Solution = monitor.solution(
        status, message, trials.evaluations, bounds=trials.box, _function=function
    )
    return solution
