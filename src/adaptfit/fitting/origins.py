"""Fits that fail only because a variable, such as a timestamp, lies far from zero."""

from dataclasses import replace

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.rescaling import is_extreme
from adaptfit.fitting.solving import Outcome, solve
from adaptfit.fitting.workspace import FREEDOM, Status

_FAR = 30  # times a variable's own range


def _far_columns(problem: Problem) -> dict[str, Array]:
    columns = problem.columns.items()
    return {name: x for name, x in columns if 0 < _FAR * np.ptp(x) < np.abs(x).min()}


def lacks_digits(problem: Problem, outcome: Outcome) -> bool:
    """Whether parameters are undetermined by the floats, and not by the data.

    Over timestamps, x² is a straight line to rounding, and a in a·exp(−x/τ) overflows before τ
    fits. Neither end is an optimum. What the model itself leaves open, it does at any origin.
    """
    if not (far := _far_columns(problem)):
        return False
    if (is_extreme(outcome.params) & np.isinf(outcome.errors)).any():
        return True
    near = {name: x - x.min() + np.ptp(x) for name, x in far.items()}
    there = solve(replace(problem, columns=problem.columns | near), outcome.params, 0)
    return there.status < Status.UNDEFINED and there.memory[FREEDOM] < outcome.memory[FREEDOM] - 0.5


def origin_advice(problem: Problem) -> str:
    """A clause for the message of a fit that failed."""
    for name, x in _far_columns(problem).items():
        origin = f"{name} {'-+'[bool(x[0] < 0)]} {abs(x[0]):.15g}"
        return f". As {name} lies far from 0, first try ({origin}) in its place"
    return ""
