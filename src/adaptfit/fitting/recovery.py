"""What to do when the descent from a start ends without a verified answer."""

from dataclasses import replace
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.solving import Outcome, linearise, solve
from adaptfit.fitting.starts import fits_another_feature
from adaptfit.fitting.workspace import DISPERSION, NOISE, Status
from adaptfit.models.calculus import gradient, is_linear
from adaptfit.models.graph import symbols


def needs_search(problem: Problem, start: Array, outcome: Outcome) -> bool:
    """Whether the start failed. A sound local optimum is what a given start asks for."""
    if outcome.status == Status.CONVERGED:
        return _explains_little(problem, outcome) and missed_the_data(
            problem, start, outcome.params
        )
    if outcome.status == Status.UNDETERMINED:
        return not _linear_in(problem, problem.low < problem.high)
    return outcome.status != Status.STOPPED


def _explains_little(problem: Problem, outcome: Outcome) -> bool:
    y = problem.y
    if problem.weights is None and problem.loss == "squares":
        return bool(2 * outcome.cost > y.dot(y) - y.sum() ** 2 / len(y))
    return bool(2 * np.var(y - problem.predict(outcome.params)) > np.var(y))


def missed_the_data(problem: Problem, start: Array, params: Array) -> bool:
    """Whether a poor fit is the start's fault: it leaves more than noise, or had no slope."""
    if _linear_in(problem, problem.low < problem.high):
        return False
    left = problem.residuals(params)
    left = left[np.lexsort(list(problem.columns.values())[::-1])]
    # Neighbours in white noise have a correlation of 0 ± 1/√points.
    if left[1:] @ left[:-1] > min(0.4, 4 / np.sqrt(len(left))) * (left @ left):
        return True
    factor, _, cost = linearise(problem, start)
    effect = np.linalg.norm(factor, axis=0) * np.abs(start)
    faint = (effect < 1e-3 * np.sqrt(cost)) & (start != 0) & (problem.low < problem.high)
    return bool(faint.any()) and not _linear_in(problem, faint)


def _linear_in(problem: Problem, chosen: Array) -> bool:
    names = [name for name, taken in zip(problem.names, chosen, strict=True) if taken]
    return problem.expression is not None and is_linear(problem.expression, names)


def _slope_is_constant(problem: Problem, chosen: Array) -> bool:
    """Whether no chosen parameter's slope could appear at other values of them."""
    names = [name for name, taken in zip(problem.names, chosen, strict=True) if taken]
    if problem.expression is None:
        return False
    return not set(symbols(*gradient(problem.expression, names))) & set(names)


def improves(problem: Problem, new: Outcome, old: Outcome) -> bool:
    """Whether `new` fits clearly better, or as well and with a verified optimum."""
    if not np.isfinite(new.cost) or not np.isfinite(old.cost):
        return bool(np.isfinite(new.cost))
    margin = 1e-7 * old.cost + (1e3 * old.memory[NOISE]) ** 2
    if old.converged:
        # A start may well aim at the lesser of two peaks.
        noise = new.memory[DISPERSION]
        aimed = old.status == Status.CONVERGED and fits_another_feature(problem, old, new, noise)
        return bool(new.cost < old.cost - margin) and not aimed
    return bool(new.cost < old.cost - margin or (new.converged and new.cost <= old.cost + margin))


def excuse_flatness(problem: Problem, outcome: Outcome) -> Outcome:
    """Parameters without a slope are merely undetermined where no other value could do better.

    So it is with an exact fit, an empty column, a term whose amplitude is held at zero, or the
    place of a jump, which the search has already put between the right two points.
    """
    if outcome.status != Status.FLAT:
        return outcome
    params = outcome.params
    exact = outcome.cost <= (1e3 * outcome.memory[NOISE]) ** 2
    held = ((params == 0) & ((problem.low == 0) | (problem.high == 0))).any()
    if exact or held or _slope_is_constant(problem, np.isinf(outcome.errors)):
        return outcome._replace(status=Status.UNDETERMINED)
    return outcome


def settle_on_kink(problem: Problem, outcome: Outcome, **options: Any) -> Outcome:
    """Verify a stall by costs alone, as at a breakpoint that lies on a data point.

    No gradient vanishes there. But with the kinked parameters held the others converge, and the
    cost rises when a held one moves either way and the others follow.
    """
    if outcome.status != Status.STALLED or not np.isfinite(outcome.errors).all():
        return outcome
    free = problem.low < problem.high
    nudges = 1e-4 * np.diag(outcome.errors)
    kinked = np.array(
        [free[j] and _slope_jumps(problem, outcome, nudges, j) for j in range(len(free))]
    )
    if not kinked.any():
        return outcome

    def held_at(params: Array) -> Outcome:
        params = params.clip(problem.low, problem.high)
        low, high = (np.where(kinked, params, end) for end in (problem.low, problem.high))
        return solve(replace(problem, low=low, high=high), params, **options)

    best = held_at(outcome.params)
    least = best.cost - 1e-10 * outcome.memory[DISPERSION] - 1e-14 * best.cost
    sides = (held_at(best.params + sign * nudge) for nudge in nudges[kinked] for sign in (-10, 10))
    if best.converged and all(side.converged and side.cost >= least for side in sides):
        errors = solve(problem, best.params, max_iterations=0)
        return errors._replace(
            status=Status.CONVERGED, iterations=outcome.iterations, evaluations=outcome.evaluations
        )
    return outcome


def _slope_jumps(problem: Problem, outcome: Outcome, nudges: Array, j: int) -> bool:
    """On a smooth model a second difference shrinks with the square of the step."""
    middle = problem.predict(outcome.params)
    near, far = (
        np.abs(sum(problem.predict(outcome.params + s * nudges[j]) - middle for s in (-k, k))).max()
        for k in (1, 10)
    )
    return bool(near > far / 30 and near > 1e-13 * np.abs(middle).max())
