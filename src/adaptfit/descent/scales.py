"""How far each variable must move to matter, which is what frees the solvers from its units."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.differences import moved, stencil

# With more variables than this, nothing is done for each variable or each pair in turn.
MANY_VARIABLES = 600
_TRIAL_MOVE = 0.01


def natural_lengths(
    function: Callable[[Array], Any],
    x: Array,
    values: Any,
    box: Array,
    fallback: Array | None = None,
    slopes: Array | None = None,
) -> Array:
    """A typical size for each variable, given a function that has `values` at `x`.

    It is the size of the start. Where that is zero, or too small to matter, it is the distance
    over which the variable changes one of the values by about as much as that value's own level.
    `slopes`, with a row for each variable, spare some calls. `fallback` is for variables that have
    no effect.
    """
    room = box[1] - box[0]
    lengths, values = np.minimum(np.abs(x), room), np.atleast_1d(values)
    if len(x) <= MANY_VARIABLES:
        if slopes is None:
            changes = np.array(
                [_change(function, x, values, *pair, box) for pair in enumerate(lengths)]
            )
        else:
            changes = np.abs(slopes) * lengths[:, None]
        levels = np.abs(values) + changes.sum(axis=0, where=np.isfinite(changes))
        idle = (changes <= 1e-6 * levels).all(axis=1) & (room > 0)
        if fallback is None and lengths[idle].any():
            idle &= _stays_idle(function, x, lengths, idle, levels, box)
        # A length that is found may give a level to a value that had none, and so help the rest.
        for axis in np.flatnonzero(idle).tolist() * (1 if levels.all() else 2):
            if idle[axis]:
                found = _telling_distance(function, x, values, levels, axis, box, lengths[axis])
                lengths[axis], idle[axis] = (
                    max(lengths[axis] * (fallback is None), found),
                    not found,
                )
                if found and not levels.all():
                    change = _change(function, x, values, axis, found, box)
                    levels = np.where(levels > 0, levels, np.nan_to_num(change, posinf=0))
    if lengths.all():
        return lengths
    if fallback is None:
        fallback = np.where(np.isfinite(room) & (room > 0), room, 1.0)
    return np.where(lengths > 0, lengths, fallback)


@functools.lru_cache(maxsize=8)
def irregular(size: int) -> Array:
    """Fixed weights from ½ to 1, for a direction that no symmetry of a problem singles out."""
    return 0.5 + 0.5 * (np.arange(1, size + 1) * 0.6180339887 % 1)


def _change(
    function: Callable[[Array], Any], x: Array, values: Array, axis: int, length: float, box: Array
) -> Array:
    """How much the values would change over `length`, going by a short move."""
    if not length:
        return np.zeros(len(values))
    place = stencil(x[axis], _TRIAL_MOVE * length, *box[:, axis])[0]
    return np.abs(function(moved(x, axis, place)) - values) / _TRIAL_MOVE


def _stays_idle(
    function: Callable[[Array], Any],
    x: Array,
    lengths: Array,
    idle: Array,
    levels: Array,
    box: Array,
) -> Array:
    """Beside a start such as y = 1 in x·(1 − y), a variable may have its effect after all."""
    beside = np.clip(x + _TRIAL_MOVE * lengths * irregular(len(x)), *box)
    values = np.atleast_1d(function(beside))
    changes = [_change(function, beside, values, *pair, box) for pair in enumerate(lengths * idle)]
    return np.logical_not((np.array(changes) > 1e-6 * levels).any(axis=1))


def _telling_distance(
    function: Callable[[Array], Any],
    x: Array,
    values: Array,
    levels: Array,
    axis: int,
    box: Array,
    least: float,
) -> float:
    """Bisect, on a scale of logarithms, for the move whose effect is between 0.2 and 1."""
    short, long, distance = 0.0, math.inf, least or 1.0
    limit, previous = min(box[1, axis] - box[0, axis], 1e30), 0.0
    for attempt in range(30):
        distance = min(distance, limit)
        places = stencil(x[axis], distance, *box[:, axis])
        first, second = (function(moved(x, axis, place)) - values for place in places)
        effect = _effect(first, second, (places[1] - x[axis]) / (places[0] - x[axis]), levels)
        if 0.2 <= effect <= 1:
            return distance
        short, long = (distance, long) if effect < 0.2 else (short, distance)
        if long <= max(2 * short, least):
            return short
        if short >= limit or long < 1e-30:
            break
        leap = 10.0 ** min(attempt + 1, 6)
        factor = math.sqrt(0.5 / effect) if effect else leap
        if effect == previous:  # a pure power looks the same at every distance
            factor = leap if factor > 1 else 0
        distance, previous = distance * min(max(factor, 1 / leap), leap), effect
        if not short < distance < long or (attempt > 3 and 0 < short < long < math.inf):
            distance = math.sqrt(short * long)
    return 0.0


def _effect(first: Array, second: Array, ratio: float, levels: Array) -> float:
    change = np.maximum(np.abs(first), np.abs(second))
    if not np.isfinite(change).all():
        return math.inf
    if levels.all():
        return float((change / levels).max())
    # A value of zero has no level. There the bend, against the whole change, tells the scale.
    bend = np.abs(second - ratio * first) / np.where(change > 0, change, 1)
    return float(np.where(levels > 0, change / np.where(levels > 0, levels, 1), bend).max())
