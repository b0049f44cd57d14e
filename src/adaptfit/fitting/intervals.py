"""Uncertainty beyond standard errors: profile intervals, and the variance of the fitted curve."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from adaptfit.core.blocks import spans
from adaptfit.core.checks import Array
from adaptfit.fitting.differences import Differences
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.solving import solve
from adaptfit.models.calculus import gradient
from adaptfit.models.graph import evaluate

_DOUBLINGS = 60


def quantile(level: float, freedom: float) -> float:
    """How many standard errors a two-sided interval reaches, by Student's t."""
    from scipy.special import ndtri, stdtrit

    tail = (1 + level) / 2
    if freedom <= 0:
        return math.inf
    return float(ndtri(tail) if freedom == math.inf else stdtrit(freedom, tail))


def curve_variance(problem: Problem, params: Array, root: Array) -> Array:
    """|slopes·root|² in each row. The covariance itself would lose twice the digits."""
    variance = np.empty(len(problem.y))
    if problem.expression is None:
        slopes = np.zeros((len(params), len(variance)))
        with np.errstate(all="ignore"):
            Differences(problem).fill(slopes, params, problem.predict(params))
        return np.sum((root.T @ slopes) ** 2, axis=0)
    graphs = gradient(problem.expression, problem.names)
    for first, last in spans(0, len(variance), 8192):
        values = dict(zip(problem.names, params, strict=True))
        values |= {name: column[first:last] for name, column in problem.columns.items()}
        slopes = np.array([np.broadcast_to(s, last - first) for s in evaluate(graphs, values)])
        with np.errstate(all="ignore"):
            variance[first:last] = np.sum((root.T @ slopes) ** 2, axis=0)
    return variance


def profile(
    problem: Problem,
    params: Array,
    errors: Mapping[str, float],
    root: Array,
    dispersion: float,
    reach: float,
) -> Array:
    """Ends, shaped (parameters, 2), at which the least cost has risen by reach²·dispersion."""
    least = solve(problem, params, max_iterations=0).cost
    ends = np.column_stack([problem.low, problem.high])
    for j, error in enumerate(errors.values()):
        if error == 0:
            ends[j] = params[j]
        elif error < math.inf:
            # How all parameters move with this one, were the model linear.
            direction = root[j] / np.abs(root[j]).max()
            drift = root @ direction / (root[j] @ direction)
            for side, sign in enumerate((-1, 1)):
                walk = _Profile(problem, params, j, drift, least, reach**2 * dispersion)
                ends[j, side] = walk.end(sign * reach * error / 2, ends[j, side])
    return ends


class _Profile:
    """One parameter moved away from the optimum in one direction, with the others following."""

    def __init__(
        self, problem: Problem, params: Array, j: int, drift: Array, least: float, rise: float
    ) -> None:
        self.problem, self.j, self.drift, self.least, self.rise = problem, j, drift, least, rise
        self.inside = params
        # A refit depends on where it starts, so no value is asked for twice.
        self.known = {params[j]: -1.0}

    def end(self, step: float, bound: float) -> float:
        from scipy.optimize import brentq

        for _ in range(_DOUBLINGS):
            inner = self.inside[self.j]
            outer = min(inner + step, bound) if step > 0 else max(inner + step, bound)
            if self.excess(outer) > 0:
                return float(brentq(self.excess, inner, outer, xtol=1e-8 * abs(step)))
            if outer == bound:
                break
            step *= 2
        return bound

    def excess(self, value: float) -> float:
        """Negative inside the interval, and about linear in the parameter."""
        if value not in self.known:
            self.known[value] = self._refit(value)
        return self.known[value]

    def _refit(self, value: float) -> float:
        low, high = self.problem.low.copy(), self.problem.high.copy()
        low[self.j] = high[self.j] = value
        held = replace(self.problem, low=low, high=high)
        starts = self.inside, self.inside + self.drift * (value - self.inside[self.j])
        outcomes = [solve(held, start, 500, 1e-6) for start in starts]
        best = min(outcomes, key=lambda outcome: np.nan_to_num(outcome.cost, nan=math.inf))
        share = (best.cost - self.least) / self.rise
        if share < 1:
            self.inside = best.params
        return math.sqrt(max(share, 0)) - 1 if share < 1e6 else 1e3
