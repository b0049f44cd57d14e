"""Optima that the Gauss-Newton model cannot describe, and so stalls at, verified by other means."""

from dataclasses import replace
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.solving import Outcome, solve
from adaptfit.fitting.workspace import DISPERSION, NOISE, Status

# Counts that stand in for 0, in turn, as a barrier that keeps the model above zero.
BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_MAX_CANDIDATES = 12


def settle(problem: Problem, outcome: Outcome, **options: Any) -> Outcome:
    """A verified outcome in place of a stalled one, where there is one."""
    found = None
    if problem.loss == "poisson" and not problem.y.all():
        found = _along_zero_counts(problem, outcome, options)
    found = found or _by_costs(problem, outcome, options)
    return (
        found._replace(iterations=outcome.iterations, evaluations=outcome.evaluations)
        if found
        else outcome
    )


def _along_zero_counts(problem: Problem, outcome: Outcome, options: Any) -> Outcome | None:
    """Where counts are 0 the likeliest model may touch zero, and no step may cross it."""
    for barrier in BARRIERS:
        outcome = solve(replace(problem, loss_scale=barrier), outcome.params, **options)
    return _verified(problem, outcome.params) if outcome.converged else None


def _by_costs(problem: Problem, outcome: Outcome, options: Any) -> Outcome | None:
    """For a breakpoint on a data point, or a slope that vanishes just at the optimum, as in a²·x.

    With the parameters at fault held, the others converge; and the cost rises when a held one
    moves either way and the others follow.
    """
    free = np.flatnonzero(problem.low < problem.high).tolist()
    kinked = [j for j in free if _slope_jumps(problem, outcome, j)]
    for held in [kinked] if kinked else [[j] for j in free[:_MAX_CANDIDATES]]:
        best = _held_at(problem, held, outcome.params, options)
        sides = ((j, sign) for j in held for sign in (-1, 1))
        if best.converged and all(_rises(problem, held, best, *side, options) for side in sides):
            return _verified(problem, best.params)
    return None


def _verified(problem: Problem, params: Array) -> Outcome | None:
    """The cost and the errors at a point that is known to be an optimum."""
    there = solve(problem, params, max_iterations=0)
    status = Status.UNDETERMINED if np.isinf(there.errors).any() else Status.CONVERGED
    return None if there.status == Status.UNDEFINED else there._replace(status=status)


def _held_at(problem: Problem, held: list[int], params: Array, options: Any) -> Outcome:
    low, high = problem.low.copy(), problem.high.copy()
    low[held] = high[held] = params[held]
    limit = {"max_iterations": min(200, options.get("max_iterations", 200))}
    return solve(replace(problem, low=low, high=high), params, **options | limit)


def _rises(
    problem: Problem, held: list[int], best: Outcome, j: int, sign: int, options: Any
) -> bool:
    """Whether the first change of the cost beyond rounding, or up to a bound, is no fall."""
    params, step = best.params.copy(), 1e-8 * abs(best.params[j]) or 1e-30
    for _ in range(100):
        params[j] = np.clip(best.params[j] + sign * step, problem.low[j], problem.high[j])
        side = _held_at(problem, held, params, options)
        if not side.converged:
            return False
        blur = 1e-8 * best.memory[DISPERSION] + 100 * side.memory[NOISE] * np.sqrt(best.cost)
        if abs(side.cost - best.cost) > blur:
            return bool(side.cost > best.cost)
        if params[j] in (problem.low[j], problem.high[j]):
            return True
        step *= 10
    return False


def _slope_jumps(problem: Problem, outcome: Outcome, j: int) -> bool:
    """On a smooth model a second difference shrinks with the square of the step."""
    nudge, middle = np.zeros(len(outcome.params)), problem.predict(outcome.params)
    nudge[j] = 1e-4 * outcome.errors[j]
    with np.errstate(all="ignore"):
        near, far = (
            np.abs(sum(problem.predict(outcome.params + s * nudge) - middle for s in (-k, k))).max()
            for k in (1, 10)
        )
    return bool(far / 30 < near < far / 3 and near > 1e-13 * np.abs(middle).max())
