"""What to do when the descent from a start ends without a verified answer."""

import operator
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.forms import forms_of
from adaptfit.fitting.many_kernel import EXACT
from adaptfit.fitting.origins import lacks_digits
from adaptfit.fitting.problem import GraphModel, Problem
from adaptfit.fitting.solving import Outcome, linearise, solve
from adaptfit.fitting.starts.finding import fits_another_feature
from adaptfit.fitting.workspace import DISPERSION, SLACK, Status
from adaptfit.models.calculus import gradient, is_linear
from adaptfit.models.graph import symbols

# A fit that leaves this share of the variation is looked into. A dip beside a peak leaves 0.3.
POOR = 0.2


def needs_search(problem: Problem, start: Array, outcome: Outcome) -> bool:
    """Whether the start failed. A sound local optimum is what a given start asks for."""
    if outcome.status == Status.CONVERGED:
        return _explains_little(problem, outcome) and missed_the_data(
            problem, start, outcome.params
        )
    if outcome.status <= Status.FLAT and _is_exact(outcome):
        return False
    if outcome.status == Status.UNDETERMINED:
        return not _linear_in(problem, problem.low < problem.high)
    return outcome.status not in (Status.STOPPED, Status.BAD_DATA)


def _is_exact(outcome: Outcome) -> bool:
    return bool(outcome.cost <= _rounding(outcome))


def _rounding(outcome: Outcome) -> float:
    """The cost that rounding errors alone can leave."""
    return float((EXACT * outcome.memory[SLACK]) ** 2)


def _explains_little(problem: Problem, outcome: Outcome) -> bool:
    y = problem.y
    if problem.weights is None and problem.loss == "squares":
        y = y - y[0]  # a large offset would cancel all digits
        return bool(outcome.cost > POOR * (y.dot(y) - y.sum() ** 2 / len(y)))
    return bool(np.var(y - problem.predict(outcome.params)) > POOR * np.var(y))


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
    effect = np.hypot.reduce(factor * start, axis=0, initial=0)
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
    margin = 1e-7 * old.cost + _rounding(old)
    if old.converged:
        # A start may well aim at the lesser of two peaks.
        noise = new.memory[DISPERSION]
        aimed = old.status == Status.CONVERGED and fits_another_feature(problem, old, new, noise)
        return bool(new.cost < old.cost - margin) and not aimed
    return bool(new.cost < old.cost - margin or (new.converged and new.cost <= old.cost + margin))


def with_signs_of(start: Array, problem: Problem, outcome: Outcome, **options: Any) -> Outcome:
    """The same optimum, where a width or the like has changed its sign on the way there."""
    crossed = min(map(operator.mul, start.tolist(), outcome.params.tolist())) < 0
    if not (crossed and isinstance(problem.model, GraphModel) and outcome.converged):
        return outcome
    params = outcome.params.copy()
    columns = (array[:, None] for array in (params, start, problem.low, problem.high))
    with np.errstate(all="ignore"):
        forms_of(problem.model, tuple(problem.columns)).fix_signs(*columns)
    if np.array_equal(params, outcome.params):
        return outcome
    mirrored = solve(problem, params, **options)
    counts = {"iterations": outcome.iterations, "evaluations": outcome.evaluations}
    return mirrored._replace(**counts) if mirrored.status == outcome.status else outcome


def doubt_looseness(problem: Problem, outcome: Outcome) -> Outcome:
    """Take back a convergence that rests on slopes which rounding has merged."""
    loose = outcome.status == Status.UNDETERMINED and not _is_exact(outcome)
    if loose and lacks_digits(problem, outcome):
        return outcome._replace(status=Status.STALLED)
    return outcome


def excuse_flatness(problem: Problem, outcome: Outcome) -> Outcome:
    """Parameters without a slope are merely undetermined where no other value could do better.

    So it is with an exact fit, an empty column, a term whose amplitude is held at zero, or the
    place of a jump, which the search has already put between the right two points.
    """
    if outcome.status == Status.CONVERGED and _is_exact(outcome) and not np.ptp(problem.y):
        # In constant data two levels differ by a rounding error, which gives false slopes.
        level = np.isclose(outcome.params, problem.y[0], 1e-10, 0)
        even = solve(problem, np.where(level, problem.y[0], outcome.params), 0)
        outcome = even if even.status == Status.FLAT else outcome
    if outcome.status != Status.FLAT:
        return outcome
    params = outcome.params
    held = ((params == 0) & ((problem.low == 0) | (problem.high == 0))).any()
    if _is_exact(outcome) or held or _slope_is_constant(problem, np.isinf(outcome.errors)):
        return outcome._replace(status=Status.UNDETERMINED)
    return outcome
