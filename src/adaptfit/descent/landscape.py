"""What a descent knows about its objective's scales, and so what counts as no progress."""

import math
import sys
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.monitor import Stop
from adaptfit.descent.objective import Objective

EPSILON = sys.float_info.epsilon
TOLERANCE = 1e-8
# A variable that has grown to this many times its length is taken to be running away.
_RUNAWAY = 1e25


class Point(NamedTuple):
    x: Array
    value: float
    gradient: Array


class Landscape:
    """An objective within its box. `lengths` are the variables' typical sizes.

    `noise` is the scatter of the objective's values as last measured, and `random` says that
    it gives different values at one point.
    """

    def __init__(
        self, objective: Objective, box: Array, lengths: Array, top: float, tolerance: float
    ) -> None:
        self.objective, self.box, self.lengths = objective, box, lengths
        self.top, self.tolerance = top, tolerance
        self.bounded = bool(np.isfinite(box).any())
        self.noise = 0.0
        self.random = False
        self._floor = 1e-4
        objective.box = box
        objective.widths = lengths * (6e-6 if objective.central else 1.5e-8)

    def point(self, x: Array, value: float) -> Point:
        if value == -math.inf:
            raise Stop("unbounded", "the problem is unbounded: the objective reaches infinity")
        return Point(x, value, self.objective.gradient(x, value))

    def clip(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.box[0]), self.box[1]) if self.bounded else x

    def blocked(self, x: Array, direction: Array) -> Array:
        """Which variables lie on a bound that `direction` points through."""
        return ((x <= self.box[0]) & (direction < 0)) | ((x >= self.box[1]) & (direction > 0))

    def allowed(self, x: Array, direction: Array) -> Array:
        return np.where(self.blocked(x, direction), 0.0, direction) if self.bounded else direction

    def sizes(self, x: Array) -> Array:
        """What a move is measured against. The floor serves variables that tend to zero."""
        return np.abs(x) + self._floor * self.lengths

    def note_stall(self, value: float) -> None:
        """Ask less of a singular minimum at zero, towards which rounding lets steps only creep."""
        if self.vanished(value):
            self._floor = min(30 * self._floor, 10.0)

    def vanished(self, value: float) -> bool:
        """Whether the objective has fallen to zero, where rounding sets no limit to progress."""
        return abs(value) <= self.tolerance**2 * (self.top - value)

    def rounding(self, value: float) -> float:
        """The least change in the objective that means anything."""
        return max(EPSILON * abs(value), self.noise if self.random else 0.0)

    def negligible(self, point: Point, step: Array, fall: float) -> bool:
        """Whether a step is lost in rounding, or within the tolerance in both length and gain.

        Either half alone misleads: a short step where a variable has a large offset, and a small
        gain after a very high start.
        """
        value = point.value
        if fall <= 2 * EPSILON * abs(value) or (self.random and fall <= 2 * self.noise):
            return True
        if fall > self.tolerance * self.tolerance * (self.top - value):
            return False
        sizes = self.sizes(point.x) if self.vanished(value) else np.abs(point.x)
        return bool((np.abs(step) <= self.tolerance * sizes).all())

    def require_finite_course(self, x: Array, limit: float = _RUNAWAY) -> None:
        growth = np.abs(x) / self.lengths
        if growth[axis := growth.argmax()] > limit:
            raise self.runaway(x, axis)

    def runaway(self, x: Array, axis: int | np.integer) -> Stop:
        return Stop(
            "unbounded",
            "the problem is apparently unbounded, or its best value lies far out: it keeps "
            f"improving as {self.name(axis)} passes {x[axis]:.2g}; add bounds or constraints",
        )

    def name(self, axis: int | np.integer) -> str:
        return self.objective.names[axis] if self.objective.names else f"x[{axis}]"
