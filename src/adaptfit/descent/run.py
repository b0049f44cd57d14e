"""One descent from its start to a `Solution`, however it ends."""

import math
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.errors import Interrupted
from adaptfit.descent.constraints import Constraints
from adaptfit.descent.lagrangian import ConstrainedDescent
from adaptfit.descent.landscape import TOLERANCE
from adaptfit.descent.local import Method, descend, landscape_at
from adaptfit.descent.monitor import Monitor, Stop
from adaptfit.descent.objective import Objective
from adaptfit.descent.optimality import kkt_report
from adaptfit.descent.quasi_newton import bfgs
from adaptfit.descent.second_looks import doubt_failure, doubt_minimum, slow_runaway
from adaptfit.descent.solution import Solution
from adaptfit.descent.sqp import Problem
from adaptfit.descent.verification import Minimum


class Run:
    """Constraints, if there are any, are handled by `solver`."""

    def __init__(
        self,
        objective: Objective,
        constraints: Constraints,
        box: Array,
        monitor: Monitor,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.objective, self.constraints, self.box = objective, constraints, box
        self.monitor, self.tolerance = monitor, tolerance
        self.solver = ConstrainedDescent(objective, constraints, box, monitor, tolerance)
        self.land: Any = None

    def solve(self, x: Array, steps: Method = bfgs, trace: bool = True) -> Solution:
        objective, monitor = self.objective, self.monitor
        monitor.x = x
        try:
            value = objective.value(x)
            if not math.isfinite(value):
                raise ValueError(
                    f"f is undefined or infinite at the start {np.array2string(x, threshold=8)}; "
                    "start elsewhere"
                )
            monitor.begin(x, value)
            if trace and objective.budget > 2:
                objective.try_tracing(x, value)
            objective.central = monitor.method != "bfgs"
            found = self._settle(x, value, steps)
        except Stop as stop:
            return self._solution(stop.status, stop.message, self._optimality())
        except KeyboardInterrupt:
            raise Interrupted(self._solution("interrupted", "interrupted", {})) from None
        fields = self._optimality() | {"notes": found.notes}
        if not found.smooth:
            fields["kkt_residual"] = None
        return self._solution("converged", found.message, fields)

    def _settle(self, x: Array, value: float, steps: Method) -> Minimum:
        """Descend, and start afresh for as long as the outcome may be due to stale scales."""
        while True:
            try:
                found = self._descend(x, value, steps)
            except Stop as stop:
                if self._problem is None:
                    raise
                if not (again := doubt_failure(self._problem, stop, self.monitor, x)):
                    late = stop.status == "limit" and slow_runaway(self._problem, self.monitor)
                    raise late or stop from None
            else:
                if not (again := doubt_minimum(self._problem, found, x)):
                    return found
            x, value = again
            self.monitor.amend(x, value)

    def _descend(self, x: Array, value: float, steps: Method) -> Minimum:
        if self.constraints.labels:
            return self.solver.run(x, value)
        self.land = landscape_at(self.objective, x, value, self.box, self.tolerance)
        return descend(self.land, x, value, self.monitor, steps)

    @property
    def _problem(self) -> Any:
        """None until the scales are known."""
        land = self.land or self.solver.land
        return land and Problem(land, self.constraints)

    def _optimality(self) -> dict[str, Any]:
        land = self.land or self.solver.land
        if land is None or not (land.bounded or self.constraints.labels):
            return {}
        x = self.monitor.x
        names = [land.name(axis) for axis in range(len(x))]
        try:
            return kkt_report(land, self.constraints, x, self.solver.multipliers, names)
        except Stop:  # the budget is spent
            return {}

    def _solution(self, status: str, message: str, fields: dict[str, Any]) -> Solution:
        objective = self.objective
        if status != "converged" and not self.constraints.labels:
            self.monitor.return_to_best()
        measured = objective.averages > 1 or objective.nudges is not None
        return self.monitor.solution(
            status,
            message,
            objective.evaluations,
            derivatives="measured" if measured and not objective.exact else objective.derivatives,
            bounds=self.box,
            _function=objective.function,
            _constraints=self.constraints.values if self.constraints.labels else None,
            **fields,
        )
