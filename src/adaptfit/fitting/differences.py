"""Slopes of a model that cannot be traced, by second-order differences with steps that adapt."""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting.problem import Problem

_EPSILON = float(np.finfo(float).eps)


class Differences:
    """Each step is set from what the model does, so no parameter's size or origin matters."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.steps = np.zeros(len(problem.names))

    def fill(self, slopes: Array, params: Array, values: Array) -> None:
        """Write each parameter's slopes into its row."""
        for j in np.flatnonzero(self.problem.low < self.problem.high).tolist():
            slopes[j] = self._slope(params, j, values)

    def _slope(self, params: Array, j: int, values: Array) -> Array:
        least = 64 * _EPSILON * abs(params[j])
        step = max(self.steps[j], least) if self.steps[j] else 1e-5 * abs(params[j]) or 1e-5
        size = _EPSILON * self._length(values)
        best, least_error, too_long = np.zeros(len(values)), np.inf, np.inf
        for _ in range(12):
            step, slope, bend = self._differences(params, j, values, step)
            change = step * self._length(slope)
            if not np.isfinite(change):
                too_long, factor = step, 1e-3
            elif change <= size:
                # Nothing moved; or both sides moved alike, as when a peak leaves the data.
                overshot = self._length(bend) > 64 * size
                too_long, factor = (step, 1e-3) if overshot else (too_long, 1e5)
            else:
                # Rounding falls as 1/step and truncation grows as step². Balance the two.
                rounding = max(size / change, _EPSILON)
                truncation = (max(self._length(bend) - 8 * size, 0) / change) ** 2
                if rounding + truncation < least_error:
                    best, least_error, self.steps[j] = slope, rounding + truncation, step
                factor = min((rounding / (truncation + 1e-300)) ** (1 / 3), rounding / 1e-12)
                if least_error < 2e-10 or 0.2 < factor < 5:
                    break
            following = max(min(step * factor, too_long / 30), least)
            if following == step:
                break
            step = following
        return best if least_error < np.inf or np.isfinite(change) else slope

    def _differences(
        self, params: Array, j: int, values: Array, step: float
    ) -> tuple[float, Array, Array]:
        """The step taken, the slope and the second difference, from inside the bounds."""
        below, above = params[j] - self.problem.low[j], self.problem.high[j] - params[j]
        step = min(step, max(below, above) / 2)
        step = (params[j] + step) - params[j]

        def change(steps: int) -> Array:
            moved = params.copy()
            moved[j] += steps * step
            return self.problem.predict(moved) - values

        if min(below, above) >= step:
            up, down = change(1), change(-1)
            return step, (up - down) / (2 * step), up + down
        side = 1 if above > below else -1
        near, far = change(side), change(2 * side)
        return step, side * (4 * near - far) / (2 * step), far - 2 * near

    def _length(self, values: Array) -> float:
        weights = self.problem.weights
        return float(np.linalg.norm(values if weights is None else values * weights))
