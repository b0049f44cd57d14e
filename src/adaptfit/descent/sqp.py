"""Sequential quadratic programming, on the Lagrangian f − Σ multiplier·c.

Every quantity is compared with one of its own units, so no scaling of f, c or x changes the path.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.constraints import Constraints
from adaptfit.descent.landscape import EPSILON, Landscape, Point
from adaptfit.descent.subproblem import solve_quadratic

# A constraint holds if a move of this share of the variables' sizes would make it exact.
FEASIBLE = 1e-9


class State(NamedTuple):
    x: Array
    value: float
    gradient: Array
    levels: Array
    jacobian: Array
    multipliers: Array


class Problem:
    def __init__(self, land: Landscape, constraints: Constraints) -> None:
        self.land, self.constraints = land, constraints

    def state(self, x: Array, multipliers: Array, *known: float | Array) -> State:
        """`known` is the objective's value and the constraints' levels, where they are."""
        land = self.land
        value, levels = known or (land.objective.value(x), self.constraints.values(x))
        if not land.random:
            land.objective.widths = self._widths(x)
        levels = np.asarray(levels)
        return State(*land.point(x, float(value)), levels, self.jacobian(x, levels), multipliers)

    def jacobian(self, x: Array, levels: Array) -> Array:
        return self.constraints.jacobian(x, levels, self._widths(x), self.land.box)

    def _widths(self, x: Array) -> Array:
        return 6e-6 * np.maximum(np.abs(x), 0.01 * self.land.lengths)

    def extents(self, x: Array) -> Array:
        return np.maximum(np.abs(x), self.land.lengths)

    def spans(self, state: State) -> Array:
        """How much each constraint varies over the variables' extents; never zero."""
        spans = np.abs(state.jacobian) @ self.extents(state.x) + np.abs(state.levels)
        return np.where(spans > 0, spans, 1.0)

    def distances(self, state: State, levels: Array) -> Array:
        """Each of `levels` as the share of the variables' sizes that it takes to undo it."""
        reach = np.abs(state.jacobian) @ self.land.sizes(state.x) + np.abs(levels)
        return np.abs(levels) / np.where(reach > 0, reach, 1.0)

    def infeasibility(self, state: State) -> float:
        shortfalls = self.constraints.shortfalls(state.levels)
        return float(self.distances(state, shortfalls).max(initial=0))

    def height(self, state: State) -> float:
        """How much the objective varies over the variables' extents; never zero."""
        slope = float(np.abs(state.gradient) @ self.extents(state.x))
        return max(slope, abs(self.land.top - state.value) * 1e-6) or abs(state.value) or 1.0


class Step(NamedTuple):
    move: Array
    multipliers: Array
    active: Array
    held: Array


def sqp(problem: Problem, state: State, guess: Array | None = None) -> Iterator[State]:
    """Steps until they gain nothing, or the linearised constraints cannot be met.

    The last state repeats the last point with its own multipliers. `guess` is a Hessian.
    """
    land = problem.land
    hessian = guess
    if hessian is None:
        hessian = np.diag(problem.height(state) / problem.extents(state.x) ** 2)
    weights, fresh, idle = np.zeros_like(state.levels), guess is None, 0
    while idle < 3 and (step := quadratic_step(problem, state, hessian)):
        state = state._replace(multipliers=step.multipliers)
        # Powell's weights: above the multipliers, and slow to forget.
        needed = 1.5 * np.abs(step.multipliers) + 1e-6 * problem.height(state) / problem.spans(
            state
        )
        weights = np.maximum(needed, (weights + needed) / 2)
        length = (np.abs(step.move) / land.sizes(state.x)).max() / land.tolerance
        if length <= 1e-6:
            break
        if (found := _search(problem, state, step, weights)) is None:
            break
        new, fall = found
        idle += 2 if length <= 0.1 else land.negligible(Point(*state[:3]), new.x - state.x, fall)
        change = new.gradient - state.gradient - step.multipliers @ (new.jacobian - state.jacobian)
        hessian = _updated(hessian, new.x - state.x, change, fresh)
        state, fresh = new, False
        yield state
    yield state


def quadratic_step(problem: Problem, state: State, hessian: Array) -> Step | None:
    """The minimum of the quadratic model within the linearised constraints, or None.

    Variables that bounds held last time are first left out. That is quicker, and a constraint that
    is nearly parallel to a bound keeps its precision.
    """
    land, x = problem.land, state.x
    pinned = land.blocked(x, state.multipliers @ state.jacobian - state.gradient)
    if pinned.any() and not pinned.all():
        step = _solve_model(problem, state, hessian, pinned)
        if step and _meets_model(problem, state, step):
            slope = state.gradient + hessian @ step.move - step.multipliers @ state.jacobian
            if land.blocked(x, -slope)[pinned].all():
                return step
    return _solve_model(problem, state, hessian, np.zeros(len(x), bool))


def _meets_model(problem: Problem, state: State, step: Step) -> bool:
    left = problem.constraints.shortfalls(state.levels + state.jacobian @ step.move)
    return bool((problem.distances(state, left) <= FEASIBLE).all())


def _solve_model(problem: Problem, state: State, hessian: Array, pinned: Array) -> Step | None:
    equal, box, free = problem.constraints.equal, problem.land.box - state.x, ~pinned
    hessian, gradient = hessian[free][:, free], state.gradient[free]
    # Units in which the Hessian's diagonal and the rows are 1, and the free step no longer than 1.
    scales = hessian.diagonal() ** -0.5
    rows = state.jacobian[:, free] * scales
    norms = np.linalg.norm(rows, axis=1)
    norms[norms == 0] = 1
    rows, needs = rows / norms[:, None], -state.levels / norms
    unit = max(
        np.abs(gradient * scales).max(),
        np.abs(problem.constraints.shortfalls(-needs)).max(initial=0),
    )
    if not np.isfinite(rows).all() or not unit < math.inf:
        return None
    unit = unit or 1.0
    # Equalities that repeat each other are replaced by an orthogonal set, met in least squares.
    count = np.count_nonzero(equal)
    mix, independent = _orthogonal(rows[:count], 1e-11 if problem.constraints.exact else 1e-8)
    size, rank = len(scales), len(independent)
    lower = np.concatenate([needs[:count] @ mix, needs[count:]]) / unit
    upper = np.concatenate([lower[:rank], np.full(len(lower) - rank, np.inf)])
    hessian = hessian * scales * scales[:, None]
    hessian.flat[:: size + 1] += 1e-12
    rows, limits = np.concatenate([independent, rows[count:]]), box[:, free] / (scales * unit)
    answer = solve_quadratic(hessian, gradient * scales / unit, rows, lower, upper, limits)
    if answer is None:
        return None
    on_bounds, on_rows = answer[1][:size], answer[1][size:]
    multipliers = np.concatenate([mix @ on_rows[:rank], on_rows[rank:]]) * -unit / norms
    move, held = np.zeros(len(free)), pinned.copy()
    move[free], held[free] = answer[0] * scales * unit, on_bounds != 0
    if problem.land.bounded:
        held |= (move < box[0]) | (move > box[1])
        move[held] = np.where(np.abs(move - box[0]) <= np.abs(move - box[1]), *box)[held]
    step = Step(move, multipliers, equal | (multipliers != 0), held)
    # DAQP's error is relative to the free step, which may dwarf the constrained one.
    left = state.levels + state.jacobian @ move
    if (np.abs(left) > 4 * EPSILON * (np.abs(state.jacobian) @ np.abs(move)))[step.active].any():
        move += correction(problem, state, step, left)
    return step


def _orthogonal(rows: Array, least: float) -> tuple[Array, Array]:
    """A matrix `mix`, and the orthonormal mixᵀ·rows, for rows of length 1 or 0."""
    if len(rows) < 2 and rows.any(axis=1).all():
        return np.ones((len(rows), len(rows))), rows
    left, strengths, right = np.linalg.svd(rows, full_matrices=False)
    kept = strengths > least
    return left[:, kept] / strengths[kept], right[kept]


def correction(problem: Problem, state: State, step: Step, levels: Array) -> Array:
    """The shortest move of the free variables that cancels the `levels` of active constraints."""
    scales = problem.extents(state.x) * ~step.held
    rows = state.jacobian[step.active] * scales
    norms = np.linalg.norm(rows, axis=1)
    norms[norms == 0] = np.inf
    needs = -levels[step.active] / norms
    if not len(needs) or not np.isfinite(needs).all():
        return np.zeros_like(scales)
    return scales * np.linalg.lstsq(rows / norms[:, None], needs, rcond=1e-8)[0]


def _search(
    problem: Problem, state: State, step: Step, weights: Array
) -> tuple[State, float] | None:
    """Backtrack on f + Σ weight·violation, along an arc that follows the curved constraints."""
    land, constraints = problem.land, problem.constraints
    penalty = weights @ np.abs(constraints.shortfalls(state.levels))
    left = constraints.shortfalls(state.levels + state.jacobian @ step.move)
    slope = state.gradient @ step.move - penalty + weights @ np.abs(left)
    terms = np.abs(state.gradient) + weights @ np.abs(state.jacobian)
    rounding = 4 * EPSILON * (abs(state.value) + terms @ np.abs(state.x))
    extents, spans = problem.extents(state.x), problem.spans(state)
    reach = np.abs(step.move / extents).max()
    if slope > rounding or (reach > 1e3 and problem.infeasibility(state) > 1e-3):
        return None
    share, bend = min(1.0, 3 / reach), None
    for _ in range(25):
        x = state.x + share * step.move + (0 if bend is None else share**2 * bend)
        if share == 1 and land.bounded:  # x + (bound − x) may miss the bound by a rounding
            x = np.where(step.held, np.where(x - land.box[0] <= land.box[1] - x, *land.box), x)
        x = land.clip(x)
        value, levels = land.objective.value(x), constraints.values(x)
        broken = np.abs(constraints.shortfalls(levels))
        fall = state.value + penalty - value - weights @ broken
        if fall >= -1e-4 * share * slope - rounding and (broken <= 2 * spans).all():
            return problem.state(x, step.multipliers, value, levels), max(fall - rounding, 0)
        if bend is None:
            bend = correction(problem, state, step, levels) * (share == 1)
            if 0 < np.abs(bend / extents).max() <= reach:
                continue
            bend *= 0
        guess = 0.5 * share * slope / (share * slope + fall)
        share *= min(max(guess, 0.1), 0.5) if math.isfinite(guess) else 0.25
        if -share * slope < rounding:
            break
    return None


def _updated(hessian: Array, step: Array, change: Array, fresh: bool) -> Array:
    """BFGS with Powell's damping, which keeps it positive where the Lagrangian bends down."""
    image = hessian @ step
    expected, bend = step @ image, step @ change
    if not (0 < expected < math.inf and math.isfinite(bend)):
        return hessian
    if fresh and bend > 0:
        factor = max(bend / expected, 0.01)
        hessian, image, expected = hessian * factor, image * factor, expected * factor
    if bend < 0.2 * expected:
        share = 0.8 * expected / (expected - bend)
        change, bend = share * change + (1 - share) * image, 0.2 * expected
    new = hessian + change[:, None] * (change / bend) - image[:, None] * (image / expected)
    return new if (new.diagonal() > 0).all() and np.isfinite(new).all() else hessian
