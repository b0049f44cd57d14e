"""Runs the compiled solver from Python. A failure here is a status, never an exception."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.errors import Interrupted
from adaptfit.fitting import many_kernel, robust, single_kernel
from adaptfit.fitting.differences import Differences
from adaptfit.fitting.many_kernel import COUNTS, Batch
from adaptfit.fitting.problem import Problem, SuppliedModel
from adaptfit.fitting.rescaling import LARGE, in_units
from adaptfit.fitting.workspace import (
    COST,
    ERROR,
    EVALUATIONS,
    HIGH,
    ITERATIONS,
    LOSS_SCALE,
    LOSSES,
    LOW,
    METHODS,
    NUMBERS,
    POINT,
    RIDGE,
    RUNNING,
    STATUS,
    TRIAL,
    VECTORS,
    Status,
    state_size,
)
from adaptfit.models.lane_math import WIDTH
from adaptfit.models.lanes import aligned_zeros
from adaptfit.models.rows import RowCode

MAX_ITERATIONS = 5000
TOLERANCE = 1e-10
Callback = Callable[[Array, float], object]

_WORK_PER_CALL = 3_000_000  # a tenth of a second or less, so that Ctrl-C is heard
_RANK = 1e-12  # a column of exact slopes that others span this closely adds nothing
_FACTOR, _DAMPED = 1, 3  # places among the triangles of `State`
_NO_CONSTANTS = np.zeros(0)


class Outcome(NamedTuple):
    """One fit, or arrays with a row for each. `memory` is the solver's, for one fit only."""

    params: Array
    cost: Any
    status: Any
    iterations: Any
    evaluations: Any
    memory: Array = _NO_CONSTANTS

    @property
    def converged(self) -> Any:
        return self.status <= Status.UNDETERMINED

    @property
    def errors(self) -> Array:
        n = len(self.params)
        return self.memory[NUMBERS + ERROR * n :][:n]

    def triangle(self, place: int) -> Array:
        n = len(self.params)
        return self.memory[NUMBERS + VECTORS * n + place * n * (n + 1) :][: n * (n + 1)]

    @property
    def root(self) -> Array:
        """U, where U·Uᵀ is the covariance per unit dispersion."""
        n = len(self.params)
        return self.triangle(_DAMPED)[: n * n].reshape(n, n)


def settings_of(problem: Problem, method: str, tolerance: float, max_iterations: float) -> Array:
    differenced = isinstance(problem.model, SuppliedModel) and problem.model.jacobian is None
    rank, tolerance = (3e-9, max(tolerance, 1e-8)) if differenced else (_RANK, tolerance)
    return pack_settings(problem.loss, problem.absolute, method, tolerance, max_iterations, rank)


def pack_settings(
    loss: str,
    absolute: bool,
    method: str,
    tolerance: float,
    max_iterations: float,
    rank: float = _RANK,
) -> Array:
    choices = METHODS.index(method), LOSSES.index(loss)
    return np.array(
        [*choices, tolerance, rank, max_iterations, absolute or loss == "poisson"], float
    )


def solve(
    problem: Problem,
    start: Array,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
    method: str = "more",
    callback: Callback | None = None,
) -> Outcome:
    """Descend from `start`, moved inside the bounds. Ctrl-C raises `Interrupted(outcome)`.

    `callback(params, cost)` sees the start and every step taken, and stops by returning True.
    """
    if problem.loss in robust.TUNING and problem.loss_scale is None:
        problem, start = with_loss_scale(problem, start)
    n = len(start)
    memory = np.zeros(state_size(n))
    vectors = memory[NUMBERS : NUMBERS + VECTORS * n].reshape(VECTORS, n)
    vectors[TRIAL] = vectors[POINT] = np.minimum(np.maximum(start, problem.low), problem.high)
    vectors[LOW], vectors[HIGH], vectors[RIDGE] = problem.low, problem.high, problem.ridge**0.5
    memory[STATUS], memory[LOSS_SCALE] = RUNNING, problem.loss_scale or 0.0
    settings = settings_of(problem, method, tolerance, max_iterations)
    try:
        _iterate(problem, memory, vectors, settings, callback)
    except KeyboardInterrupt:
        memory[STATUS] = Status.STOPPED
        vectors[ERROR] = np.nan
        raise Interrupted(_outcome(memory, vectors)) from None
    outcome = _outcome(memory, vectors)
    sizes = [abs(value) for value in outcome.params.tolist() if value] or [1.0]
    extreme = max(sizes) > LARGE or min(sizes) < 1 / LARGE
    if (
        extreme
        and outcome.status != Status.STOPPED
        and (found := in_units(problem, outcome.params))
    ):
        scaled, units = found
        watch = callback and (lambda params, cost: callback(params * units, cost))
        left = max(max_iterations - outcome.iterations, 0)
        rest = solve(scaled, outcome.params / units, left, tolerance, method, watch)
        return _from_units(rest, units)._replace(iterations=outcome.iterations + rest.iterations)
    return outcome


def _from_units(outcome: Outcome, units: Array) -> Outcome:
    with np.errstate(all="ignore"):
        outcome.params[:] *= units
        outcome.errors[:] *= units
        outcome.root[:] *= units[:, None]
        outcome.triangle(_FACTOR).reshape(len(units), -1)[:, :-1] /= units
    return outcome


def _outcome(memory: Array, vectors: Array) -> Outcome:
    numbers = memory[: COST + 1].tolist()
    counts = int(numbers[STATUS]), int(numbers[ITERATIONS]), int(numbers[EVALUATIONS])
    return Outcome(vectors[POINT], numbers[COST], *counts, memory)


def _iterate(
    problem: Problem, memory: Array, vectors: Array, settings: Array, callback: Callback | None
) -> None:
    n, data = vectors.shape[1], problem.data
    if problem.expression is None:
        address, constants, differences = 0, _NO_CONSTANTS, Differences(problem)
    else:
        code = problem.code
        address, constants = code.address, code.constants
    buffer = aligned_zeros(WIDTH * (n + len(constants) + single_kernel.BLOCK * (n + 1)))
    blocks = 1 + _WORK_PER_CALL // (40 + n * n + 10 * len(constants))
    stepwise = callback is not None or not address
    row, seen = 0, -1.0
    while memory[STATUS] == RUNNING:
        if not address and row == 0:
            _supply(problem, differences, vectors[TRIAL].copy())
        row = single_kernel.run(
            memory, n, settings, address, constants, data, buffer, row, blocks, stepwise
        )
        if callback is not None and row == 0 and memory[ITERATIONS] > seen:
            seen = memory[ITERATIONS]
            answer = callback(vectors[POINT].copy(), float(memory[COST]))
            if isinstance(answer, bool | np.bool_) and answer and memory[STATUS] == RUNNING:
                memory[STATUS] = Status.STOPPED
                single_kernel.run(memory, n, settings, 0, constants, data, buffer, 0, 0, True)


def _supply(problem: Problem, differences: Differences, params: Array) -> None:
    """Put the slopes and values at `params` where the kernel reads them."""
    assert isinstance(problem.model, SuppliedModel)
    rows = problem.data[:-2, : len(problem.y)]
    rows[-1] = problem.predict(params)
    with np.errstate(all="ignore"):
        if problem.model.jacobian is not None:
            rows[:-1] = problem.model.jacobian(params, problem.columns).T
        elif np.isfinite(rows[-1]).all():
            differences.fill(rows, params, rows[-1])


def with_loss_scale(problem: Problem, start: Array) -> tuple[Problem, Array]:
    """The problem with the scale of its robust loss, and the point that the scale was found at."""
    start = np.clip(start, problem.low, problem.high)
    spread, params = _settled_spread(problem, start, "huber")
    if problem.loss in robust.REDESCENDING:
        tighter, other = _settled_spread(problem, start, "cauchy")
        if tighter < robust.TIGHTER * spread:
            spread, params = tighter, other
    return replace(problem, loss_scale=robust.TUNING[problem.loss] * spread), params


def _settled_spread(problem: Problem, params: Array, loss: str) -> tuple[float, Array]:
    """Refit with the scale that the residuals have, until that settles."""
    weighted = problem.y if problem.weights is None else problem.y * problem.weights
    free, last = int(np.count_nonzero(problem.low < problem.high)), np.inf
    for _ in range(robust.SCALE_ROUNDS):
        spread = float(robust.spread(problem.residuals(params), free, weighted))
        if not abs(spread - last) > robust.SCALE_TOLERANCE * spread:
            break
        scaled = replace(problem, loss=loss, loss_scale=robust.ROUND_TUNING[loss] * spread)
        params, last = solve(scaled, params, **robust.ROUND_OPTIONS).params, spread
    return spread, params


def linearise(problem: Problem, params: Array) -> tuple[Array, Array, float]:
    """R, z and the cost, where cost(params + h) ≈ cost − |z|² + |z − R·h|²."""
    outcome = solve(problem, params, max_iterations=0)
    triangle = outcome.triangle(_FACTOR).reshape(len(params), -1)
    return triangle[:, :-1], triangle[:, -1], outcome.cost


def solve_batch(code: RowCode, batch: Batch, settings: Array) -> tuple[Array, Array]:
    """The `values` and `counts` that `many_kernel.store_fit` describes, with a column a fit."""
    n, (_, variables, points) = batch.start.shape[1], batch.columns.shape
    fits = len(batch.y)
    values, counts = np.empty((2 * n + 2, fits)), np.empty((COUNTS, fits), np.int32)
    room = n + len(code.constants) + many_kernel.BLOCK * (n + 1) + (variables + 2) * points
    many_kernel.run(
        aligned_zeros(WIDTH * state_size(n)),
        settings,
        code.address,
        code.constants,
        tuple(map(_read_only, batch)),
        aligned_zeros(WIDTH * room),
        np.full(WIDTH, -1),
        values,
        counts,
    )
    return values, counts


def _read_only(array: Array) -> Array:
    """Arrays of one type to Numba, whatever they were, so that the kernel compiles once."""
    view = np.ascontiguousarray(array, float)
    view = view.view() if view.flags.aligned else view.copy()
    view.flags.writeable = False
    return view


def solve_each(
    problem: Problem,
    starts: Array,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
) -> Outcome:
    """One problem from each row of `starts`."""
    # One at a time, the lanes hold points. That is as fast on all but the shortest curves, and
    # spares a single fit the compilation of the kernel for many.
    outcomes = [solve(problem, start, max_iterations, tolerance)[:-1] for start in starts]
    return Outcome(*map(np.array, zip(*outcomes, strict=True)))
