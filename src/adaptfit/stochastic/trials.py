"""What every search shares: the box, the budget, the best point and who evaluates."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.threads import map_jobs, thread_count
from adaptfit.descent.monitor import Monitor, Stop
from adaptfit.descent.objective import call_defined, one_number

Seed = int | np.random.Generator | None


class Caller:
    """Calls the user's function on each row: one by one, all at once, or through an executor."""

    def __init__(
        self, function: Callable[[Array], Any], vectorized: bool, executor: Executor | None
    ) -> None:
        if not callable(function):
            raise ValueError(f"expected a function to evaluate, not {function!r}")
        self.function, self.vectorized, self.executor = function, vectorized, executor
        self.evaluations = 0

    def fill(self, values: Array, rows: Array) -> None:
        """Write each value as it arrives, so that Ctrl-C loses none."""
        if self.executor is not None:
            self._share(values, rows)
        elif self.vectorized:
            values[:] = _call(self.function, True, rows)
            self.evaluations += len(rows)
        else:
            for index, row in enumerate(rows):
                values[index] = _value(self.function, row)
                self.evaluations += 1

    def _share(self, values: Array, rows: Array) -> None:
        pieces = np.array_split(
            rows, min(len(rows), thread_count() if self.vectorized else len(rows))
        )
        call = functools.partial(_call, self.function, self.vectorized)
        first = 0
        for answer in map_jobs(call, pieces, executor=self.executor):
            values[first : first + len(answer)] = answer
            first += len(answer)
            self.evaluations += len(answer)


def _call(function: Callable[[Array], Any], vectorized: bool, rows: Array) -> Array:
    if not vectorized:
        return np.array([_value(function, row) for row in rows])
    values = np.asarray(function(rows.copy()))
    if values.shape not in ((len(rows),), (len(rows), 1)) or values.dtype.kind not in "biuf":
        raise ValueError(
            f"a vectorized function must return one real number for each of its {len(rows)} "
            f"rows, not {values.dtype} shaped {values.shape}"
        )
    return values.ravel()


def _value(function: Callable[[Array], Any], row: Array) -> float:
    answer = call_defined(function, row)
    return float(answer) if isinstance(answer, float | int | np.integer) else one_number(answer)


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"seed must be a whole number of at least 0, a Generator or None, not {seed!r}"
        ) from None


def require_finite_box(box: Array, names: Sequence[str]) -> Array:
    with np.errstate(over="ignore"):
        endless = np.flatnonzero(~np.isfinite(box[1] - box[0]))
    for index in endless.tolist():
        name = names[index] if names else f"x[{index}]"
        raise ValueError(f"a search needs finite bounds; give {name} a low and a high limit")
    return box


class Trials:
    """Costs over the unit cube, which stands for the variables that the box leaves free.

    A failed trial costs infinity. `Stop` is raised once the budget is spent or the target met.
    """

    def __init__(
        self,
        caller: Caller,
        box: Array,
        monitor: Monitor,
        budget: int,
        target: float,
        advance: Callable[[int], object],
        exact_gradient: Callable[[Array], Array] | None,
    ) -> None:
        self.caller, self.box, self.monitor = caller, box, monitor
        self.budget, self.target, self._advance = budget, target, advance
        self.exact_gradient = exact_gradient
        self.free = np.flatnonzero(box[0] < box[1])
        self.size = len(self.free)
        self._rejected = 0
        # The best value that has passed a test of being a local minimum.
        self.verified = math.nan
        self._low, self._high = box[:, self.free]
        self._width = self._high - self._low
        self.best = np.full(self.size, 0.5)
        self.best_x, self.best_value = self.in_box(self.best[None])[0], math.inf

    @property
    def evaluations(self) -> int:
        return self.caller.evaluations

    @property
    def left(self) -> int:
        return self.budget - self.caller.evaluations - self._rejected

    @property
    def settled(self) -> bool:
        return self.best_value >= self.verified - 1e-9 * abs(self.verified)

    def in_box(self, points: Array) -> Array:
        rows = np.minimum(self._low + points * self._width, self._high)
        np.copyto(rows, self._high, where=points == 1)
        if self.size == self.box.shape[1]:
            return rows
        whole = np.tile(self.box[0], (len(points), 1))
        whole[:, self.free] = rows
        return whole

    def in_cube(self, x: Array) -> Array:
        return (x[..., self.free] - self._low) / self._width

    def cost(self, point: Array) -> float:
        return float(self.costs(point[None])[0])

    def costs(self, points: Array) -> Array:
        return self.costs_in_box(self.in_box(points), points)

    def costs_in_box(self, rows: Array, points: Array) -> Array:
        allowed = min(len(rows), self.left)
        values = np.full(allowed, np.nan)
        try:
            if allowed:
                self.caller.fill(values, rows[:allowed])
        finally:
            values = np.fmin(self.monitor.sign * values, np.inf)
            if allowed and values[lowest := values.argmin()] < self.best_value:
                self.best, self.best_x = points[lowest].copy(), rows[lowest].copy()
                self.best_value = float(values[lowest])
        self._advance(allowed)
        if self.best_value == -math.inf:
            raise Stop("unbounded", "the function is infinite at this point")
        if self.best_value <= self.target:
            raise Stop("converged", "reached the target")
        if allowed < len(rows):
            raise self._spent()
        return values

    def gradient(self, point: Array) -> Array:
        assert self.exact_gradient is not None
        slopes = self.exact_gradient(self.in_box(point[None])[0])
        return self.monitor.sign * slopes[self.free] * self._width

    def reject(self) -> None:
        """Count a point outside the box, which fails without an evaluation."""
        if not self.left:
            raise self._spent()
        self._rejected += 1
        self._advance(1)

    def _spent(self) -> Stop:
        return Stop("limit", f"spent the budget of {self.budget:,} trials")

    def end_iteration(self) -> None:
        self.monitor.record(self.best_x, self.best_value)
