"""Units for parameters such as a in a·exp(r·year), whose slopes have no square in a float."""

from dataclasses import replace

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import GraphModel, Problem
from adaptfit.models.calculus import gradient
from adaptfit.models.graph import evaluate, substitute, symbol

LARGE = 1e100


def is_extreme(values: Array) -> Array:
    size = np.abs(values)
    return (size > LARGE) | ((size < 1 / LARGE) & (size > 0))


def in_units(problem: Problem, params: Array) -> tuple[Problem, Array] | None:
    """The problem in params/units, with units that are powers of two; or None if it needs none."""
    if problem.expression is None:
        return None
    names, units = tuple(problem.names), np.ones(len(params))
    values = dict(zip(names, params, strict=True)) | problem.columns
    for j in np.flatnonzero(is_extreme(params) & (problem.low < problem.high)):
        (slope,) = evaluate(gradient(problem.expression, [names[j]]), values)
        size = np.fmax.reduce(np.abs(slope), axis=None)
        # Otherwise the parameter is just zero, or has run away.
        if size < np.inf and is_extreme(size) and not is_extreme(size * params[j]):
            units[j] = np.ldexp(1.0, np.frexp(params[j])[1] - 1)
    if (units == 1).all():
        return None
    scaled = {symbol(name): symbol(name) * unit for name, unit in zip(names, units, strict=True)}
    model = GraphModel(names, substitute(problem.expression, scaled))
    with np.errstate(all="ignore"):
        low, high, ridge = problem.low / units, problem.high / units, problem.ridge * units * units
    return replace(problem, model=model, low=low, high=high, ridge=ridge), units
