"""BFGS, which learns the inverse Hessian from the changes of the gradient."""

import itertools
import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.landscape import Landscape, Point
from adaptfit.descent.line_search import first_step, line_search
from adaptfit.descent.plain_minimum import conjugate_axes
from adaptfit.descent.scales import MANY_VARIABLES

_MEMORY = 8
_FEW_VARIABLES = 40


class _DenseInverse:
    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    def direction(self, gradient: Array, held: Array | None = None) -> Array:
        """The minimum of the model with the `held` variables kept where they are."""
        direction = -self.matrix.dot(gradient)
        if held is not None:
            columns = self.matrix[:, held]
            direction -= columns @ np.linalg.solve(columns[held], direction[held])
            direction[held] = 0
        return direction

    def update(self, step: Array, change: Array, bend: float, growth: float) -> None:
        if growth != 1:
            self.matrix *= growth
        # H += s·uᵀ + u·sᵀ, with u = ((1 + yᵀHy/sᵀy)·s/2 − Hy)/sᵀy
        change = change / bend
        image = self.matrix.dot(change)
        rows = np.array((step, (0.5 / bend + 0.5 * float(change.dot(image))) * step - image, step))
        self.matrix += rows[:2].T.dot(rows[1:])


class _LimitedInverse:
    """Nocedal's two loops over the latest steps, on top of a diagonal."""

    def __init__(self, diagonal: Array) -> None:
        self.diagonal = diagonal
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)

    def direction(self, gradient: Array, held: Array | None = None) -> Array:
        pairs = list(self.pairs)
        if held is not None:
            gradient = np.where(held, 0, gradient)
            masked = [(np.where(held, 0, s), np.where(held, 0, y)) for s, y, _ in pairs]
            pairs = [(s, y, bend) for s, y in masked if (bend := float(s @ y)) > 0]
        direction, weights = -gradient, []
        for step, change, bend in reversed(pairs):
            weights.append(step.dot(direction) / bend)
            direction -= weights[-1] * change
        direction *= self.diagonal
        for step, change, bend in pairs:
            direction += (weights.pop() - change.dot(direction) / bend) * step
        return direction

    def update(self, step: Array, change: Array, bend: float, growth: float) -> None:
        self.diagonal = self.diagonal * (bend / change.dot(self.diagonal * change))
        self.pairs.append((step, change, bend))


def bfgs(land: Landscape, point: Point, guess: Array | None = None) -> Iterator[Point]:
    """Steps until they gain nothing. `guess` is an inverse Hessian to begin with."""
    size = len(point.x)
    cheap = land.objective.derivatives == "exact" and size <= _FEW_VARIABLES
    if guess is None and cheap and (found := conjugate_axes(land, point)):
        guess = found[0].dot(found[0].T)
    inverse = _first_inverse(land, point) if guess is None else _DenseInverse(guess)
    informed = guess is not None
    # A short memory is quicker at first. If it drags on, a measured Hessian takes over.
    brief = isinstance(inverse, _LimitedInverse) and size <= MANY_VARIABLES
    for _ in range(100 + size) if brief else itertools.count():
        direction = _direction(land, point, inverse)
        slope = float(point.gradient.dot(direction))
        if informed and land.negligible(point, direction, -0.5 * slope):
            return
        new = line_search(land, point, direction)
        if new is None:
            return
        yield new
        step, change = new.x - point.x, new.gradient - point.gradient
        if land.negligible(point, step, point.value - new.value):
            return
        bend = float(step.dot(change))
        if 0 < bend < math.inf:
            # sᵀBs/sᵀy. BFGS soon mends an inverse that is too large, and slowly one too small.
            along = float(point.gradient.dot(step))
            ratio = -along / slope * (along / bend)
            inverse.update(step, change, bend, max(ratio, 1.0) if informed else ratio)
            informed = True
        point = new


def _first_inverse(land: Landscape, point: Point) -> _DenseInverse | _LimitedInverse:
    squares = np.maximum(land.lengths, np.abs(point.x)) ** 2
    downhill = land.allowed(point.x, -squares * point.gradient)
    diagonal = squares * (first_step(land, point, downhill) or 1.0)
    if len(diagonal) > _FEW_VARIABLES:
        return _LimitedInverse(diagonal)
    return _DenseInverse(np.diag(diagonal))


def _direction(land: Landscape, point: Point, inverse: _DenseInverse | _LimitedInverse) -> Array:
    if not land.bounded:
        return inverse.direction(point.gradient)
    held = land.blocked(point.x, -point.gradient) | (land.box[0] == land.box[1])
    while True:
        try:
            direction = inverse.direction(point.gradient, held if held.any() else None)
        except np.linalg.LinAlgError:
            return np.zeros_like(point.x)
        if not (blocked := land.blocked(point.x, direction)).any():
            return direction
        held |= blocked
