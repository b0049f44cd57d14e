"""Looking along one line by values alone, where slope and curvature do not settle the matter."""

import math
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.landscape import Landscape, Point

# A flat line is followed for this many times the variables' sizes.
_FLAT_REACH = 100


class Probe(NamedTuple):
    """The lowest point on a ray, and how the ray ended.

    It ends in a "rise", at a "wall" of bounds within a few steps, or stays "level" as far as it
    is followed. `wide` says that it was level for a good share of the variables' sizes.
    `edge` is the place where a level ray met the bounds.
    """

    x: Array
    value: float
    ending: str
    wide: bool
    edge: Array | None = None


def probe(land: Landscape, point: Point, direction: Array, leak: float = 0.0) -> Probe:
    """Step along `direction`, four times as far each time, until the objective clearly rises.

    `leak` is the bend that the direction's own error may bring in from the sides of a valley.
    """
    x, value = point.x, point.value
    reach = float((np.abs(direction) / (np.abs(x) + land.lengths)).max())
    last, step = x, 1.0
    while 0 < step * reach < (_FLAT_REACH if x is point.x else 1e30):
        trial = land.clip(point.x + step * direction)
        if land.bounded and (trial == last).all():
            return (
                Probe(x, value, "wall", False)
                if step <= 16
                else Probe(x, value, "level", True, trial)
            )
        height = land.objective.value(trial)
        # Rounding grows with the terms of the objective, so far away more is asked of a fall.
        margin = land.noise * (1 + (step * reach) ** 2)
        if height < value - 5 * margin:
            x, value = trial, height
        elif height > value + 10 * margin + leak * step**2:
            return Probe(x, value, "rise", step > 16 and step * reach > 0.1)
        last, step = trial, 4 * step
    return Probe(x, value, "level", True)


def levels_off(land: Landscape, point: Point, uphill: Array) -> bool:
    """Whether a slope that is flat behind `point` only tends to that level, as exp(x) does.

    The alternative is a slope that reaches it, as max(x, 0)² does. To rise by the same factor
    once more, a power takes several times the distance, and a tail no more than before.
    """
    base = max(30 * land.noise, 1e-12 * (land.top - point.value))
    far = 4 * _FLAT_REACH / (np.abs(uphill) / (np.abs(point.x) + land.lengths)).max()
    distances = []
    for rise in (base, 1e3 * base, 1e6 * base):
        low, high = 0.0, far
        for _ in range(36):
            middle = (low + high) / 2
            height = land.objective.value(land.clip(point.x + middle * uphill))
            low, high = (low, middle) if height > point.value + rise else (middle, high)
        distances.append(high if high < far else math.nan)
    near, further = np.diff(distances)
    return not further >= 3 * near - 1e-9 * far
