"""`search` under constraints: descents from many starts, around a search on an exact penalty.

Random points never meet an equality, so every candidate is finished by a constrained descent.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.errors import Interrupted
from adaptfit.core.progress import progress_bar
from adaptfit.descent.constraints import Constraints
from adaptfit.descent.monitor import Monitor, Stop
from adaptfit.descent.objective import Objective, call_defined, one_number
from adaptfit.descent.run import Run
from adaptfit.descent.solution import Solution

# A constraint holds if it is broken by no more than this share of its range over the box.
_FEASIBLE = 1e-8


def search_constrained(
    objective: Objective,
    conditions: tuple[Any, Any],
    box: Array,
    start: Array | None,
    monitor: Monitor,
    explore: Callable[[Any, int, Array], Solution],
    target: float,
    rng: np.random.Generator,
    progress: bool,
) -> Solution:
    """`explore(function, budget, start)` is the unconstrained search, by the user's method."""
    with (
        np.errstate(all="ignore"),
        progress_bar(progress, int(objective.budget), "searching") as advance,
    ):
        constraints = Constraints(*conditions, objective.names, box.mean(axis=0), trace=False)
        return _Search(objective, constraints, box, monitor, explore, target, advance).run(
            start, rng
        )


class _Search:
    def __init__(
        self,
        objective: Objective,
        constraints: Constraints,
        box: Array,
        monitor: Monitor,
        explore: Callable[[Any, int, Array], Solution],
        target: float,
        advance: Callable[[int], object],
    ) -> None:
        self.objective, self.constraints, self.box = objective, constraints, box
        self.monitor, self.explore, self.target, self.advance = monitor, explore, target, advance
        self.budget = int(objective.budget)
        self.spans = np.ones(len(constraints.labels))
        self.best: Solution | None = None
        self.rank = (math.inf, math.inf)

    def run(self, start: Array | None, rng: np.random.Generator) -> Solution:
        try:
            starts, spread = self._sample(start, rng)
            # An equality makes the penalty a narrow trench, where descents do better.
            share = 0.6 if self.constraints.equal.any() else 0.3
            while starts and self.objective.evaluations < share * self.budget:
                self._descend(starts.pop(), 0.1)
            self._descend(self._search_penalty(spread, 0.85), 1.0)
            while starts:
                self._descend(starts.pop(), 0.1)
            raise Stop("limit", f"spent {self.objective.evaluations:,} evaluations")
        except Stop as stop:
            return self._solution(stop.status, stop.message)
        except KeyboardInterrupt:
            raise Interrupted(self._solution("interrupted", "interrupted")) from None

    def _sample(self, start: Array | None, rng: np.random.Generator) -> tuple[list[Array], float]:
        """Starts with the most promising last, and the objective's range."""
        points = rng.uniform(
            self.box[0], self.box[1], (min(max(self.budget // 25, 1), 200), self.box.shape[1])
        )
        if start is not None:
            points[0] = start
        self.monitor.x = points[0]
        values = np.array([self.objective.value(x) for x in points])
        levels = np.array([self.constraints.values(x) for x in points])
        self.advance(len(points))
        defined = np.isfinite(values) & np.isfinite(levels).all(axis=1)
        if not defined.any():
            raise Stop("failed", "the function or a constraint had no finite value at any trial")
        points, values, levels = points[defined], values[defined], levels[defined]
        self.spans, spread = _spread(levels), float(_spread(values))
        merits = values + np.abs(self.constraints.shortfalls(levels)) @ (spread / self.spans)
        if start is not None and defined[0]:
            merits[0] = -math.inf
        order = np.argsort(-merits)
        self.monitor.begin(points[order[-1]], values[order[-1]])
        return list(points[order]), spread

    def _search_penalty(self, spread: float, share: float) -> Array:
        """With weights above the multipliers, f + Σ weight·violation has the same minimum."""
        weights = 3 * spread / self.spans
        if self.best and self.best.converged:
            forces = np.append(self.best.multipliers["eq"], self.best.multipliers["ineq"])
            weights = np.clip(3 * np.abs(forces), weights, 1e3 * weights)
        budget = int(share * self.budget) - self.objective.evaluations
        if budget < 1:
            return self.monitor.x
        objective = self.objective
        penalty = functools.partial(
            _penalised, objective.function, objective.sign, self.constraints, weights
        )
        found = self.explore(penalty, budget, self.monitor.x)
        objective.evaluations += found.evaluations
        self.advance(found.evaluations)
        return found.x

    def _descend(self, start: Array, share: float) -> None:
        objective, spent = self.objective, self.objective.evaluations
        if spent >= self.budget:
            raise Stop("limit", f"spent the budget of {self.budget:,} evaluations")
        objective.budget = min(self.budget, spent + max(share * self.budget, 300))
        inner = Monitor(
            "sqp", names=objective.names, maximize=objective.sign < 0, max_iterations=2000
        )
        run = Run(objective, self.constraints, self.box, inner)
        if self.best and self.best.converged:
            run.solver.ceiling = self.rank[1] - 1e-12 * abs(self.rank[1])
        found = run.solve(start, trace=False)
        self.advance(objective.evaluations - spent)
        broken = np.abs(self.constraints.shortfalls(self.constraints.values(found.x)) / self.spans)
        # An unfinished descent must be clearly lower to displace a verified minimum.
        value = objective.sign * found.value + (0 if found.converged else 1e-6 * abs(found.value))
        rank = (0.0 if found.converged or broken.max() <= _FEASIBLE else broken.sum(), value)
        if rank < self.rank:
            self.best, self.rank = found, rank
        if self.best:
            self.monitor.record(self.best.x, objective.sign * self.best.value)
        if not self.rank[0] and self.rank[1] <= self.target:
            raise Stop("converged", "reached the target")

    def _solution(self, status: str, message: str) -> Solution:
        evaluations, best = self.objective.evaluations, self.best
        if best is None:
            return self.monitor.solution(status, message, evaluations, bounds=self.box)
        if status == "limit" and self.rank[0]:
            status, message = "infeasible", "found no point in the box that meets the constraints"
        elif status == "limit" and best.converged:
            status, message = "converged", f"{message}; the best point is a verified local optimum"
        whole = self.monitor.solution(status, message, evaluations)
        kept = [
            "converged",
            "status",
            "message",
            "method",
            "evaluations",
            "iterations",
            "path",
            "history",
        ]
        return dataclasses.replace(best, **{name: getattr(whole, name) for name in kept})


def _spread(values: Array) -> Array:
    """The range of the middle half of each column, or else its size; never zero."""
    spread = np.subtract(*np.percentile(values, [75, 25], axis=0))
    size = np.abs(values).max(axis=0)
    return np.where(spread > 0, spread, np.where(size > 0, size, 1.0))


def _penalised(
    function: Any, sign: float, constraints: Constraints, weights: Array, x: Array
) -> float:
    broken = np.abs(constraints.shortfalls(constraints.values(x)))
    return sign * one_number(call_defined(function, x)) + float(weights @ broken)
