"""The constrained solver: SQP for speed, and the augmented Lagrangian for proof.

The KKT conditions also hold at constrained maxima and saddles. But a feasible point that
minimises the augmented Lagrangian, with no force on any slack constraint, is a local minimum
whatever the multipliers are. So the checks of the unconstrained solver serve here as well, and
where SQP stalls the same descent is the method of multipliers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.augmented import AugmentedLagrangian
from adaptfit.descent.constraints import Constraints
from adaptfit.descent.landscape import Landscape
from adaptfit.descent.local import descend
from adaptfit.descent.monitor import Monitor, Stop
from adaptfit.descent.objective import Objective
from adaptfit.descent.scales import natural_lengths
from adaptfit.descent.sqp import FEASIBLE, Problem, State, Step, correction, sqp
from adaptfit.descent.survey import quadratic_model
from adaptfit.descent.verification import SUSPECT_GROWTH, Minimum, noise_notes

_ROUNDS = 40


class ConstrainedDescent:
    """`multipliers` belong to the latest point, also after `run` has raised `Stop`.

    A caller may set `curvature`, which gives a positive definite estimate of the Hessian or None,
    and `ceiling`, the value from which on a minimum is not worth verifying.
    """

    def __init__(
        self,
        objective: Objective,
        constraints: Constraints,
        box: Array,
        monitor: Monitor,
        tolerance: float,
    ) -> None:
        self.objective, self.constraints, self.box = objective, constraints, box
        self.monitor, self.tolerance = monitor, tolerance
        self.curvature: Callable[[Array], Array | None] | None = None
        self.ceiling = math.inf
        self.land: Any = None
        self.multipliers = np.zeros(len(constraints.labels))

    def run(self, start: Array, value: float) -> Minimum:
        levels = self.constraints.values(start)
        for row in np.flatnonzero(~np.isfinite(levels)):
            label = self.constraints.labels[row]
            raise ValueError(f"the constraint {label} is undefined at the start; start elsewhere")
        self.objective.central = True
        lengths = natural_lengths(self._both, start, np.append(value, levels), self.box)
        self.land = Landscape(self.objective, self.box, lengths, value, self.tolerance)
        self.problem = Problem(self.land, self.constraints)
        try:
            if self._is_noisy(start, value):
                return self._solve_models(start, value)
            return self._solve(self.problem.state(start, self.multipliers, value, levels))
        except Stop as stop:
            if stop.status in ("stalled", "infeasible", "undefined"):
                self.land.require_finite_course(self.monitor.x, SUSPECT_GROWTH)
            raise

    def _is_noisy(self, x: Array, value: float) -> bool:
        objective = self.objective
        return not objective.exact and (objective.nudges is not None or objective.value(x) != value)

    def _solve_models(self, x: Array, value: float) -> Minimum:
        """For a noisy objective: measure a quadratic, minimise that exactly, and repeat."""
        land, reach = self.land, 4.0
        while True:
            model, widths = quadratic_model(land, x, value)
            region = np.clip([x - reach * widths, x + reach * widths], *self.box)
            feasible = self.problem.infeasibility(self.problem.state(x, self.multipliers)) < 1e-6
            inner = ConstrainedDescent(
                model,
                self.constraints,
                region if feasible else self.box,
                Monitor("", max_iterations=2000),
                self.tolerance,
            )
            found = inner.run(x, before := model.value(x))
            self.multipliers, value = inner.multipliers, self.objective.value(found.x)
            if feasible and value > before + 5 * land.noise and reach > 0.01:
                reach /= 4
                continue
            self.monitor.record(x := found.x, value)
            land.require_finite_course(x, SUSPECT_GROWTH)
            inside = ((x != region) | (x == self.box)).all()
            if feasible and inside and before - found.value <= land.noise:
                return found._replace(value=value, notes=noise_notes(land, x, value))
            reach *= 1 if inside else 2

    def _both(self, x: Array) -> Array:
        return np.append(self.objective.value(x), self.constraints.values(x))

    def _solve(self, state: State) -> Minimum:
        state = self._shorten_lengths(self._steps(state))
        if state.value >= self.ceiling and self.problem.infeasibility(state) < FEASIBLE:
            raise Stop("stopped", "a point as good is known")
        stiffness = 100.0
        for turn in range(_ROUNDS):
            if self.problem.infeasibility(state) > 1e-4 and turn < _ROUNDS // 4:
                state = self._steps(self._record(self._restore(state)))
                continue
            if (
                np.abs(state.multipliers) * self.problem.spans(state)
                > 1e30 * self.problem.height(state)
            ).any():
                break  # the multipliers run away where constraints all but agree
            self.land.top = max(self.land.top, state.value)
            outcome = self._minimise_lagrangian(state, stiffness)
            if isinstance(outcome, Minimum):
                self.monitor.amend(outcome.x, outcome.value)
                return outcome
            if outcome is None:
                stiffness = min(100 * stiffness, 1e12)
                continue
            # SQP takes over again in a new place. In the old one it would only stall as before.
            far = (np.abs(outcome.x - state.x) > 1e-3 * self.problem.extents(state.x)).any()
            state = self._record(outcome)
            if far or not turn:
                state = self._steps(state)
            if turn > 2 or not far:
                stiffness = min(5 * stiffness, 1e12)
        if self.problem.infeasibility(state) > 100 * FEASIBLE:
            self._restore(state)
        raise Stop("stalled", "the steps stall before the optimality conditions are met")

    def _shorten_lengths(self, state: State) -> State:
        """Go on with finer scales, where the start proves to have been far too large."""
        land = self.land
        if land.vanished(state.value) or (np.abs(state.x) > 1e-3 * land.lengths).all():
            return state
        local = natural_lengths(self.objective.value, state.x, state.value, self.box, land.lengths)
        if (local > 1e-3 * land.lengths).all():
            return state
        land.lengths = np.clip(local, 1e-6 * land.lengths, land.lengths)
        return self._steps(self.problem.state(state.x, state.multipliers))

    def _steps(self, state: State) -> State:
        guess = self.curvature(state.x) if self.curvature else None
        for count, new in enumerate(sqp(self.problem, state, guess)):
            self.multipliers = new.multipliers
            state = new if new.x is state.x else self._record(new)
            if count > 100 + 10 * len(state.x):  # its Hessian has gone stale
                break
        return state

    def _record(self, state: State) -> State:
        self.multipliers = state.multipliers
        self.monitor.record(state.x, state.value)
        self.land.require_finite_course(state.x)
        return state

    def _descend(
        self, merit: Objective, state: State, height: float, stop: Callable[[Array, float], bool]
    ) -> tuple[Minimum | Stop, Array, Landscape]:
        """Descend on a function made from the problem's, whose iterations are not reported."""
        value = merit.value(state.x)
        merit.central = True
        land = Landscape(merit, self.box, self.land.lengths, value + height, self.tolerance)
        inner = Monitor("", max_iterations=300 + 30 * len(state.x), callback=stop)
        inner.begin(state.x, value)
        try:
            return descend(land, state.x, value, inner), inner.x, land
        except Stop as reason:
            if self.objective.evaluations + self.objective.averages > self.objective.budget:
                raise
            return reason, inner.x, land

    def _restore(self, state: State) -> State:
        """Come back to the constraints by least squares, or find that they cannot be met."""
        constraints, spans = self.constraints, self.problem.spans(state)

        def squares(x: Array) -> float:
            return float(np.sum((constraints.shortfalls(constraints.values(x)) / spans) ** 2))

        def slopes(x: Array) -> Array:
            levels = constraints.values(x)
            return 2 * constraints.shortfalls(levels) / spans**2 @ self.problem.jacobian(x, levels)

        merit = Objective(squares, self.objective.names)
        merit.slopes = slopes
        enough = 1e-16 * squares(state.x)
        outcome, x, _ = self._descend(merit, state, 0.0, lambda x, value: value <= enough)
        if not math.isfinite(value := self.objective.value(x)):
            raise Stop("undefined", "the objective is undefined where the constraints hold")
        state = self.problem.state(x, 0 * state.multipliers, value, constraints.values(x))
        settled = isinstance(outcome, Minimum) or outcome.status not in ("stopped", "limit")
        if settled and squares(x) > enough and self.problem.infeasibility(state) > 100 * FEASIBLE:
            self._record(state)
            gaps = np.abs(constraints.shortfalls(state.levels) / spans)
            worst = [constraints.labels[row] for row in np.flatnonzero(gaps > 0.01 * gaps.max())]
            raise Stop(
                "infeasible",
                f"the problem is locally infeasible: no move from here comes closer to meeting "
                f"{' and '.join(worst[:4])}; check the constraints and bounds, or start elsewhere",
            )
        return state

    def _minimise_lagrangian(self, state: State, stiffness: float) -> Minimum | State | None:
        """The verified minimum, a better state, or None where the penalty is too weak."""
        problem, constraints = self.problem, self.constraints
        spans, height = problem.spans(state), problem.height(state)
        penalties = stiffness * np.maximum(height / spans**2, state.multipliers**2 / height)
        merit = AugmentedLagrangian(problem, state, penalties)

        def strayed(x: Array, value: float) -> bool:
            growth = max(1, np.abs(x / problem.extents(state.x)).max())
            broken = np.abs(constraints.shortfalls(constraints.values(x)))
            return bool((broken > 0.1 * growth * spans).any())

        drop = max(self.land.top - state.value, 0)
        outcome, x, land = self._descend(merit, state, drop, strayed)
        if isinstance(outcome, Stop) and outcome.status == "stopped":
            return None
        new = problem.state(x, merit.forces(constraints.values(x)))
        if not math.isfinite(new.value):
            return None
        if isinstance(outcome, Stop) and outcome.status == "flat" and self._is_constant(new):
            note = "The objective is flat here, so any point nearby that is feasible is as good."
            outcome = Minimum(x, merit.value(x), "converged: the constraints hold", [note])
        if isinstance(outcome, Stop):
            if outcome.status != "limit" and problem.infeasibility(new) < 1e-6:
                self._record(new)
                raise outcome
            return new
        # SQP's point meets the constraints to rounding, so it is kept if it is as good.
        slight = 20 * max(land.noise, land.rounding(state.value))
        if self.land.vanished(state.value):
            slight = max(slight, self.tolerance**2 * drop)
        near = (np.abs(x - state.x) <= self.tolerance * self.land.sizes(x)).all()
        as_good = merit.value(state.x) - outcome.value <= slight
        if (as_good or (near and state.value <= new.value)) and self._settled(merit, state):
            new = state
        elif not self._settled(merit, new):
            return new
        self.multipliers = new.multipliers
        x = self._projected(new)
        return outcome._replace(x=x, value=self.objective.value(x))

    def _is_constant(self, state: State) -> bool:
        return state.value == self.land.top and not state.gradient.any()

    def _settled(self, merit: AugmentedLagrangian, state: State) -> bool:
        """Whether each constraint holds, and is tight if it pushes."""
        gaps = merit.gaps(state.levels)
        cost = np.abs(gaps) @ np.abs(state.multipliers)
        loose = max(1.0, self.tolerance / 1e-8)
        near = self.problem.distances(state, gaps).max() <= FEASIBLE * loose
        return bool(near and cost <= 10 * FEASIBLE * loose * self.problem.height(state))

    def _projected(self, state: State) -> Array:
        """The point after one Newton step onto its active constraints, if that is a slight one."""
        active = self.constraints.equal | (state.multipliers > 0) | (state.levels < 0)
        step = Step(state.x, state.multipliers, active, (state.x == self.box).any(axis=0))
        move = correction(self.problem, state, step, state.levels)
        slight = (np.abs(move) <= 1e-7 * self.problem.extents(state.x)).all()
        return self.land.clip(state.x + move) if slight else state.x
