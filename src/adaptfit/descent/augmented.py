"""A function without constraints that has the constrained minimum, given the right multipliers."""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.differences import differences
from adaptfit.descent.objective import Objective
from adaptfit.descent.sqp import Problem, State


class AugmentedLagrangian(Objective):
    """f + Σ (−multiplier·gap + ½·penalty·gap²), after Powell, Hestenes and Rockafellar."""

    def __init__(self, problem: Problem, state: State, penalties: Array) -> None:
        self._inner = problem.land.objective
        super().__init__(self._value, self._inner.names)
        self._problem, self._multipliers, self._penalties = problem, state.multipliers, penalties
        if self._inner.exact:
            self.slopes = self._slopes

    def gaps(self, levels: Array) -> Array:
        """The levels, but for inequalities so slack that they exert no force."""
        slack = np.minimum(levels, self._multipliers / self._penalties)
        return np.where(self._problem.constraints.equal, levels, slack)

    def forces(self, levels: Array) -> Array:
        forces = self._multipliers - self._penalties * levels
        return np.where(self._problem.constraints.equal, forces, np.maximum(forces, 0))

    def gradient(self, x: Array, value: float | None = None) -> Array:
        """f and c are differenced apart: the sum's bend jumps where an inequality just touches."""
        if self.exact:
            return super().gradient(x, value)
        inner, constraints, reach = self._inner, self._problem.constraints, (self.widths, self.box)
        levels = constraints.values(x)
        slope = differences(inner.value, x, inner.value(x), *reach, True)
        return slope - self.forces(levels) @ constraints.jacobian(x, levels, *reach)

    def _value(self, x: Array) -> float:
        gaps = self.gaps(self._problem.constraints.values(x))
        return self._inner.value(x) + float(gaps @ (self._penalties * gaps / 2 - self._multipliers))

    def _slopes(self, x: Array) -> Array:
        levels = self._problem.constraints.values(x)
        return self._inner.gradient(x) - self.forces(levels) @ self._problem.jacobian(x, levels)
