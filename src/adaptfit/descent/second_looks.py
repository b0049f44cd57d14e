"""Verdicts that rest on the scales of the start, when the descent has left those far behind.

Seen from 1e20, (x − 3)⁴ is x⁴, and any x below 1e8 passes for its minimum. Only going on with
fresh scales tells the two apart, and for x⁴ only a jump to zero ends that.
"""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.monitor import Monitor, Stop
from adaptfit.descent.scales import natural_lengths
from adaptfit.descent.sqp import Problem
from adaptfit.descent.verification import SUSPECT_GROWTH, Minimum

_FAR_BELOW = 1e-4

# A point and the objective's value there.
Place = tuple[Array, float]


def doubt_minimum(problem: Problem, found: Minimum, start: Array) -> Place | None:
    """Where to start afresh, or None if the minimum stands."""
    land, x, value = problem.land, found.x, found.value
    shrunk = np.abs(x) < _FAR_BELOW * land.lengths
    if land.random or not (shrunk.any() or (land.vanished(value) and not found.bowl)):
        return None
    zeroed = land.clip(np.where(shrunk, 0.0, x))
    if _has_moved(problem, x, start) and _is_broken(problem, x) and _is_broken(problem, zeroed):
        return x, value
    if not (land.vanished(value) and _has_moved(problem, x, start)):
        return None
    x, value = _if_no_worse(problem, zeroed, x, value) or (x, value)
    height = land.objective.value(beside := land.clip(1.01 * x))
    if not found.bowl and abs(value) > land.tolerance**2 * abs(height - value):
        return x, value
    lengths = natural_lengths(land.objective.value, beside, height, land.box)
    return (x, value) if (lengths < _FAR_BELOW * land.lengths).any() else None


def doubt_failure(problem: Problem, stop: Stop, monitor: Monitor, start: Array) -> Place | None:
    """Beside a huge term, other variables seem to have no effect, or are flung far out."""
    land, x, value = problem.land, monitor.x, monitor.value
    if stop.status == "unbounded":
        back = np.where(np.abs(x) > SUSPECT_GROWTH * land.lengths, start, x)
        place = _if_no_worse(problem, back, x, value)
        return place if place and place[1] < value else None
    outgrown = land.vanished(value) and _has_moved(problem, x, start)
    return (x, value) if outgrown and stop.status in ("flat", "stalled") else None


def slow_runaway(problem: Problem, monitor: Monitor) -> Stop | None:
    """Along a curved valley steps stay short, so the iterations end before any huge value."""
    if monitor.method not in ("bfgs", "sqp") or monitor.iterations < 1024:
        return None
    land, x, sizes = problem.land, monitor.x, np.abs(monitor.milestones[-4:])
    growing = (sizes[1:] > 1.1 * sizes[:-1]).all(axis=0) & (np.abs(x) > 100 * land.lengths)
    axes = np.flatnonzero(growing & np.isinf(np.where(x < 0, *land.box)))
    return land.runaway(x, axes[0]) if len(axes) else None


def _has_moved(problem: Problem, x: Array, start: Array) -> bool:
    return bool((np.abs(x - start) > 1e-6 * problem.land.sizes(x)).any())


def _is_broken(problem: Problem, x: Array) -> bool:
    """Whether a constraint fails when measured against x itself, with no floor from the start."""
    levels = problem.constraints.values(x)
    spans = np.abs(problem.jacobian(x, levels)) @ np.abs(x)
    return bool((np.abs(problem.constraints.shortfalls(levels)) > 1e-6 * spans).any())


def _if_no_worse(problem: Problem, new: Array, old: Array, value: float) -> Place | None:
    constraints = problem.constraints
    after, before = (np.abs(constraints.shortfalls(constraints.values(x))) for x in (new, old))
    if (after <= before).all() and (low := problem.land.objective.value(new)) <= value:
        return new, low
    return None
