"""The affine projection algorithm: NLMS on several regressors at once, for coloured input."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, check_count, check_number
from adaptfit.core.compiler import bare, inlined
from adaptfit.filters import levels
from adaptfit.filters.arithmetic import add_scaled, clear, convolve, dot, power
from adaptfit.filters.base import Filter
from adaptfit.filters.engine import Engine, Layout
from adaptfit.filters.settings import check_regularization
from adaptfit.filters.stream import Port, entry_point, stream

MAX_ORDER = 64


class _State(NamedTuple):
    weights: Array
    initial: Array
    levels: Array
    gram: Array  # X·Xᴴ, lower triangle, oldest regressor first
    errors: Array  # of the present weights on those regressors, for each output
    rows: Array  # how many of the regressors were adapted on, with no pause between
    factor: Array  # scratch
    gains: Array  # scratch
    inputs: int
    size: int
    step: float
    regularization: float
    automatic: bool
    guarded: bool


@inlined
def _ridge(state: _State, level: Any, energy: float, error_power: float) -> float:
    if not state.automatic:
        return state.regularization
    # The whole floor would undo the decorrelation; it counts only where it passes the energy.
    floor = levels.floor_for(level, error_power)
    return 1e-4 * energy + 0.1 * floor + max(floor - energy, 0.0)


@bare
def _factorise(gram: Array, ridge: float, factor: Array, first: int) -> None:
    """gram + ridge·I = L·D·Lᴴ from row `first` on: L below the diagonal and 1/D on it.

    A regressor that the older ones already span gets 1/D = 0, and so no part in the update.
    """
    for i in range(first, len(gram)):
        pivot = gram[i, i].real + ridge
        for j in range(first, i):
            value = gram[i, j]
            for m in range(first, j):
                value -= factor[m, i] * factor[j, m].conjugate()
            factor[j, i] = value  # L·D, kept above the diagonal
            factor[i, j] = value * factor[j, j].real
            pivot -= power(value) * factor[j, j].real
        factor[i, i] = 1 / pivot if pivot > 1e-13 * gram[i, i].real + 1e-280 else 0.0


@inlined
def _solve(factor: Array, errors: Array, step: float, gains: Array, first: int) -> None:
    order = len(factor)
    for i in range(first, order):
        value = step * errors[i]
        for j in range(first, i):
            value -= factor[i, j] * gains[j]
        gains[i] = value
    for i in range(order - 1, first - 1, -1):
        value = gains[i] * factor[i, i].real
        for j in range(i + 1, order):
            value -= factor[j, i].conjugate() * gains[j]
        gains[i] = value


@inlined
def _take_regressor(state: _State, line: Array, start: int) -> int:
    """Move the Gram matrix on by one sample. Returns its first row that counts."""
    gram, last = state.gram, len(state.gram) - 1
    state.rows[0] = min(max(state.rows[0], 0) + 1, last + 1)
    for i in range(last):
        for j in range(i + 1):
            gram[i, j] = gram[i + 1, j + 1]
    newest = start + last * state.inputs
    for j in range(last + 1):
        gram[last, j] = dot(line, start + j * state.inputs, line, newest, state.size, True)
    return last + 1 - state.rows[0]


@bare
def _advance(state: _State, line: Array, desired: Array, output: Array, adapting: bool) -> None:
    gram, gains, inputs, size = state.gram, state.gains, state.inputs, state.size
    last = len(gram) - 1
    if not adapting:
        state.rows[0] = 0
        convolve(state.weights, line[last * inputs :], inputs, size, output)
        return
    for k in range(len(desired)):
        first = _take_regressor(state, line, k * inputs)
        energy, factorised = gram[last, last].real, -1.0
        for channel in range(len(state.levels)):
            weights, errors = state.weights[channel], state.errors[channel]
            level, wanted = state.levels[channel], desired[k, channel]
            output[k, channel] = dot(weights, 0, line, (k + last) * inputs, size)
            if levels.starts_over(level, wanted, output[k, channel]) and state.guarded:
                levels.restart(level, weights, state.initial[channel])
                clear(errors)
                output[k, channel] = dot(weights, 0, line, (k + last) * inputs, size)
            for i in range(last):
                errors[i] = errors[i + 1]
            errors[last] = error = wanted - output[k, channel]
            if level.muted and state.guarded:
                output[k, channel] = 0
            ridge = _ridge(state, level, energy, power(error))
            if ridge != factorised:
                _factorise(gram, ridge, state.factor, first)
                factorised = ridge
            _solve(state.factor, errors, state.step, gains, first)
            for i in range(first, last + 1):
                add_scaled(weights, 0, gains[i], line, (k + i) * inputs, size, True)
                for j in range(first, last + 1):  # the errors move by X·Xᴴ·gains
                    errors[j] -= (gram[j, i] if j >= i else gram[i, j].conjugate()) * gains[i]
            levels.observe(level, 1, energy, power(wanted), power(error))


@entry_point
def _run(state: _State, port: Port, x: Array, d: Array, adapt: Array, y: Array, e: Array) -> int:
    return stream(_advance, state, port, x, d, adapt, y, e)


class AffineProjection(Filter):
    """w += step·Xᴴ(X·Xᴴ + regularization·I)⁻¹·e, over the last `order` regressors and their errors.

    step: stable below 2.
    order: 1 gives NLMS. A higher one settles sooner on coloured input, and is noisier.
    regularization: left out, it follows the signals.
    """

    _entry_point = staticmethod(_run)
    _double = True

    def __init__(
        self,
        taps: int,
        step: float = 0.2,
        order: int = 4,
        *,
        regularization: float | None = None,
        delay: int = 0,
        weights: ArrayLike | None = None,
        missing: str = "refuse",
    ) -> None:
        self.step = check_number("step", step)
        self.order = check_count("order", order, high=MAX_ORDER)
        self.regularization = check_regularization(regularization)
        super().__init__(taps, delay, weights, missing)

    def _start_arrays(self, layout: Layout, working: np.dtype[Any]) -> dict[str, Array]:
        return {
            "levels": levels.start_levels(layout.outputs, self._start is None),
            "gram": np.zeros((self.order, self.order), working),
            "errors": np.zeros((layout.outputs, self.order), working),
            "rows": np.zeros(1, np.int64),
        }

    def _kernel_state(self, engine: Engine) -> _State:
        gram, automatic = engine.arrays["gram"], self.regularization is None
        return _State(
            **engine.fields_of(_State),
            factor=np.zeros_like(gram),
            gains=np.zeros(self.order, gram.dtype),
            inputs=engine.layout.inputs,
            size=self.taps * engine.layout.inputs,
            step=self.step,
            regularization=self.regularization or 0.0,
            automatic=automatic,
            guarded=automatic and self.step < 2,
        )

    def _is_stable(self, size: int) -> bool:
        return self.step < 2

    def _lookback(self) -> int:
        return self.taps + self.order - 2

    def _cost(self, layout: Layout) -> float:
        return super()._cost(layout) * self.order + 4 * layout.outputs * self.order**3
