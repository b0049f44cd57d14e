"""Derivatives from values alone, without leaving the bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adaptfit.core.checks import Array


def stencil(centre: float, width: float, low: float, high: float) -> tuple[float, float]:
    """Two places near `centre`: one on each side, or else both on the side that has room."""
    if low <= centre - width and centre + width <= high:
        return centre + width, centre - width
    room = high - centre if high - centre >= centre - low else low - centre
    step = min(width, abs(room) / 2) * (1 if room > 0 else -1)
    return centre + step, min(max(centre + 2 * step, low), high)


def moved(x: Array, axis: int, place: float) -> Array:
    point = x.copy()
    point[axis] = place
    return point


def differences(
    function: Callable[[Array], Any], x: Array, value: Any, widths: Array, box: Array, central: bool
) -> Array:
    """The derivative of a number or a vector by each variable, which runs along the last axis.

    It is the slope of the parabola through three values, or without `central` of the line through
    two. A side on which the function is undefined is left out.
    """
    slopes = np.zeros((len(x), *np.shape(value)))
    for axis, (centre, *limits) in enumerate(np.vstack((x, widths, box)).T.tolist()):
        chords = []
        for place in stencil(centre, *limits):
            if place != centre:
                chord = (function(moved(x, axis, place)) - value) / (place - centre)
                if np.isfinite(chord).all():
                    chords.append((place - centre, chord))
                    if not central:
                        break
        if len(chords) == 2 and chords[0][0] != chords[1][0]:
            (a, first), (b, second) = chords
            slopes[axis] = (first * b - second * a) / (b - a)
        elif chords:
            slopes[axis] = chords[0][1]
    return slopes.T
