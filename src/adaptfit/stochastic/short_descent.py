"""The descents of the hybrid: cheap, in batches that an executor can share, and soon given up."""

import contextlib
import math

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.stochastic.trials import Trials

# Fractions of the box.
_FORWARD_STEP, _CENTRAL_STEP, _PROBE = 1e-9, 1e-7, 1e-7
_CLOSING_IN = 1e-5
# A descent ends when this many iterations close less than this share of the gap to the best value.
_PATIENCE, _PAYS = 4, 0.01
# Above this many variables, SLSQP's dense algebra takes longer than a cheap function.
_DENSE_LIMIT = 40


class _Stalled(Exception):
    pass


def descend(trials: Trials, start: Array, value: float, reach: float) -> None:
    """Take quasi-Newton steps from `start`, the first of them `reach` long, while that pays."""
    from scipy.optimize import Bounds, minimize

    if value == math.inf:
        return
    descent = _Descent(trials, start, value)
    with contextlib.suppress(_Stalled):
        # Dividing by this makes the steps independent of the cost's units.
        unit = math.hypot(*descent.gradient(start)) / reach
        if not 0 < unit < math.inf:
            return
        dense = trials.size <= _DENSE_LIMIT
        minimize(
            lambda point: min((descent.cost(point) - value) / unit, 1e10),
            start,
            jac=lambda point: descent.gradient(point) / unit,
            method="SLSQP" if dense else "L-BFGS-B",
            bounds=Bounds(0, 1),
            tol=1e-30,
            options={"maxiter": 20 + 15 * trials.size},
        )


class _Descent:
    def __init__(self, trials: Trials, start: Array, value: float) -> None:
        self.trials, self.rival = trials, trials.best_value
        self.point, self.value, self.lowest = start, value, value
        self.slopes: Array | None = None
        self.visited: list[tuple[Array, float]] = []

    def cost(self, point: Array) -> float:
        if not np.isfinite(point).all():
            raise _Stalled
        point = point.clip(0, 1)
        if (point != self.point).any():
            self.point, self.value, self.slopes = point, self.trials.cost(point), None
            self.lowest = min(self.lowest, self.value)
        return self.value

    def gradient(self, point: Array) -> Array:
        self.cost(point)
        if self.slopes is None:
            self.trials.end_iteration()
            self.visited.append((self.point, self.lowest))
            if len(self.visited) > _PATIENCE:
                gain = self.visited[-1 - _PATIENCE][1] - self.lowest
                if gain <= _PAYS * max(self.lowest - self.rival, 0):
                    raise _Stalled
            with np.errstate(invalid="ignore", over="ignore"):
                self.slopes = self._measure()
            if not np.isfinite(self.slopes).all():
                raise _Stalled
        return self.slopes

    def _measure(self) -> Array:
        trials, point = self.trials, self.point
        if trials.exact_gradient is not None:
            return trials.gradient(point)
        moved = np.abs(point - self.visited[-2][0]).max() if len(self.visited) > 1 else 1
        if moved < _CLOSING_IN and self.lowest <= self.rival:
            around = _neighbours(point, _CENTRAL_STEP)
            above, below = trials.costs(around).reshape(2, -1)
            return (above - below) / (around[: len(point)] - around[len(point) :]).diagonal()
        steps = np.where(point > 0.5, -_FORWARD_STEP, _FORWARD_STEP)
        return (trials.costs(point + np.diag(steps)) - self.value) / steps


def _neighbours(point: Array, step: float) -> Array:
    moves = step * np.eye(len(point))
    return np.vstack([point + moves, point - moves]).clip(0, 1)


def verify(trials: Trials) -> None:
    """Mark the best point verified if the cost rises smoothly from it along every axis.

    A descent also stalls on a crease, which every axis climbs out of. There the rise is in
    proportion to the distance, while at a smooth minimum it goes with the square.
    """
    point, value = trials.best, trials.best_value
    rises = [trials.costs(_neighbours(point, step)) - value for step in (_PROBE, 30 * _PROBE)]
    near, far = (rise.reshape(2, -1) for rise in rises)
    rounding = 1e-13 * abs(value)
    inside = np.abs(point - 0.5) < 0.5 - 30 * _PROBE
    creased = inside & (near.sum(axis=0) > far.sum(axis=0) / 150 + rounding)
    if np.min(rises) >= -rounding and np.max(rises) < math.inf and not creased.any():
        trials.verified = trials.best_value
