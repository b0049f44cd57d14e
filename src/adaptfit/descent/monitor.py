"""The one way in which every method reports its steps and is stopped."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.solution import Solution

Callback = Callable[[Array, float], object]


class Stop(Exception):
    """Ends a run from any depth. The solver's entry point turns it into a `Solution`."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message


class Monitor:
    """Holds the point to report, counts iterations, keeps the path and calls the callback.

    Methods always minimise. With `maximize` they are given −f, and the sign is put back here.
    `callback(x, value)` runs after each iteration and stops the run by returning True.
    """

    def __init__(
        self,
        method: str,
        *,
        names: Sequence[str] = (),
        maximize: bool = False,
        max_iterations: float = math.inf,
        callback: Callback | None = None,
        history: bool = False,
    ) -> None:
        if callback is not None and not callable(callback):
            raise ValueError(f"callback must be a function of (x, value), not {callback!r}")
        self.method = method
        self.names = names
        self.sign = -1.0 if maximize else 1.0
        self.max_iterations = max_iterations
        self.callback = callback
        self.iterations = 0
        self.x: Array = np.empty(0)
        self.value = math.nan
        self.milestones: list[Array] = []  # the points after 1, 2, 4, … iterations
        self._best = self.x, math.inf
        self._path: list[tuple[Array, float]] | None = [] if history else None

    def begin(self, x: Array, value: float) -> None:
        """Take a point without counting an iteration. `x` must not be changed afterwards."""
        self.x, self.value = x, value
        if value < self._best[1]:
            self._best = x, value
        if self._path is not None:
            self._path.append((x, value))

    def return_to_best(self) -> None:
        """Report the lowest point in place of the latest, for steps that may have climbed."""
        if self._best[1] < self.value:
            self.x, self.value = self._best

    def amend(self, x: Array, value: float) -> None:
        """Replace the latest point by a refinement of it."""
        if self._path and self.iterations:
            self._path.pop()
        self.begin(x, value)

    def record(self, x: Array, value: float) -> None:
        """Count an iteration that ended at `x`. Raises `Stop` at the limit or on request."""
        if self.iterations >= self.max_iterations:
            raise Stop("limit", f"reached max_iterations = {self.iterations:,}")
        self.iterations += 1
        self.begin(x, value)
        if self.iterations.bit_count() == 1:
            self.milestones.append(x)
        if self.callback is not None:
            answer = self.callback(x.copy(), self.sign * value)
            if isinstance(answer, bool | np.bool_) and answer:
                raise Stop("stopped", "the callback stopped the run")

    def solution(
        self, status: str, message: str, evaluations: int, kind: Any = Solution, **fields: Any
    ) -> Any:
        """The latest point as a `Solution`, or as its subclass `kind`. `fields` take precedence."""
        known: dict[str, Any] = {
            "x": self.x.copy(),
            "value": float(self.sign * self.value) + 0.0,
            "converged": status == "converged",
            "status": status,
            "message": message,
            "method": self.method,
            "evaluations": evaluations,
            "iterations": self.iterations,
            "maximized": self.sign < 0,
            "params": dict(zip(self.names, self.x.tolist(), strict=False)),
        }
        if self._path:
            known["path"] = np.array([x for x, _ in self._path])
            known["history"] = self.sign * np.array([value for _, value in self._path])
        return kind(**known | fields)
