"""How far to go along a direction, on a path that bends to follow the bounds."""

import math
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.landscape import Landscape, Point

_SUFFICIENT_FALL = 1e-4
_TRIALS = 100


class _Trial(NamedTuple):
    step: float
    value: float
    slope: float | None


def line_search(
    land: Landscape, start: Point, direction: Array, step: float = 1.0, exact: bool = False
) -> Point | None:
    """A lower point that meets Wolfe's conditions, or else the lowest one seen, or else None.

    With `exact` it is the line's minimum, which interpolation hits to rounding on a quadratic.
    """
    first_slope = float(start.gradient.dot(direction))
    if not -math.inf < first_slope < 0:
        return None
    low, high, best = _Trial(0.0, start.value, first_slope), None, None
    for _ in range(_TRIALS):
        x, expected = start.x + (direction if step == 1 else step * direction), step * first_slope
        if land.bounded:
            x = land.clip(x)
            expected = start.gradient.dot(x - start.x)
        value = land.objective.value(x)
        if value >= low.value or value > start.value + _SUFFICIENT_FALL * expected:
            high = _Trial(step, value, None)
        else:
            best = land.point(x, value)
            slope = float(best.gradient.dot(land.allowed(x, direction)))
            if abs(slope) <= -1e-4 * first_slope if exact else slope >= 0.9 * first_slope:
                break
            previous, low = low, _Trial(step, value, slope)
            if slope * (high.step - step if high else 1) >= 0:
                high = previous
            elif high is None:
                if np.abs(x / land.lengths).max() > 1e30:
                    break
                step *= min(max(_zero_of_slope(previous, low) / step, 1.0 if exact else 2.0), 7)
                continue
        span = high.step - low.step
        if land.negligible(start, span * direction, abs(span * (low.slope or 0))):
            break
        step = low.step + span * _fraction(low, high, exact)
        if step in (low.step, high.step):
            break
    return best


def first_step(land: Landscape, point: Point, direction: Array) -> float:
    """A cautious step for a direction of unknown length: a tenth of the variables' sizes."""
    reach = float((np.abs(direction) / np.maximum(land.lengths, np.abs(point.x))).max())
    return 0.1 / reach if reach else 0.0


def _zero_of_slope(a: _Trial, b: _Trial) -> float:
    assert a.slope is not None
    assert b.slope is not None
    bend = (b.slope - a.slope) / (b.step - a.step)
    return b.step - b.slope / bend if bend > 0 else math.inf


def _fraction(low: _Trial, high: _Trial, exact: bool) -> float:
    """Where between the two a parabola has its minimum, kept away from the ends."""
    span = high.step - low.step
    if high.slope is not None:
        fraction = (_zero_of_slope(low, high) - low.step) / span
    else:
        fall = -span * (low.slope or 0)
        bend = high.value - low.value + fall
        fraction = 0.5 * fall / bend if 0 < bend < math.inf else 0.25
    margin = 0.01 if exact else 0.1
    return min(max(fraction, margin), 1 - margin) if fraction < math.inf else 0.5
