"""The kernel of RLS and of LMS/Newton with an estimated correlation.

It carries P, the inverse of Σ forgetting^(k−i)·conj(x(i))·x(i)ᵀ. Four samples share one pass over
P to multiply and one to update; within them, Gram-Schmidt gives each sample its exact gain.

P is kept from growing without end by `_restrain`, which acts as one more measurement of a single
weight. That leaves the directions which the input does excite as they are.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, inlined
from adaptfit.core.vectors import LANES, item, load, multiply_add, padded, store, zeros
from adaptfit.filters.arithmetic import add_scaled, convolve, dot, power
from adaptfit.filters.base import Filter
from adaptfit.filters.engine import Engine, Layout, aligned_zeros
from adaptfit.filters.levels import LONG_MEMORY, is_burst
from adaptfit.filters.settings import require_matrix_size
from adaptfit.filters.stream import Port, entry_point, stream

_BLOCK = 4
# P is reviewed whenever forgetting has multiplied it by this, and restrained by the same factor.
_REVIEW = 16.0
# The most that a diagonal entry of P may be, times its input's energy. Rounding in P grows with it.
_CEILING = 1e11
# The most that xᵀP·conj(x) may be by default, which sets the first P from the first samples.
_LEVERAGE = 1e4
# noise·P[i, i] is a weight's variance. Where that passes _STARVED times the square that the gain
# from x to d makes plausible for a weight, the filter is only fitting noise. From then on it is
# held at _HELD times that square, until the input excites every direction again.
_STARVED = 8.0
_HELD = 0.1

_CLOCK = np.dtype([("count", "i8"), ("growth", "f8"), ("starved", "i8")], align=True)


class _State(NamedTuple):
    weights: Array
    inverse: Array  # P[r, c] is inverse[r // LANES, c, r % LANES], so that passes run in order
    clock: Array
    energies: Array  # of each input, with forgetting
    input_sums: Array  # the same, with a long memory
    desired_sums: Array
    noises: Array  # each output's recent |e|², less what the weights' own error adds
    peaks: Array  # of each output's |d|²
    gains: Array  # scratch: P·conj(x) for each sample of a block
    shares: Array  # scratch: P loses gain·share·gainᴴ
    inputs: int
    size: int
    forgetting: float
    boost: float  # of the RLS gain
    boost_rate: float  # added to that for each sample, where the correlation is a plain mean
    automatic: bool  # the regularisation follows the signals
    guarded: bool  # no overshoot, and no burst


@inlined
def _multiply(state: _State, line: Array, start: int) -> None:
    inverse, gains, inputs, size = state.inverse, state.gains, state.inputs, state.size
    width = gains.shape[1]
    for rows in range(0, width, LANES):
        a = b = c = d = zeros(line)
        for column in range(size):
            part, at = load(inverse, rows * size + column * LANES), start + column
            a = multiply_add(item(line, at).conjugate(), part, a)
            b = multiply_add(item(line, at + inputs).conjugate(), part, b)
            c = multiply_add(item(line, at + 2 * inputs).conjugate(), part, c)
            d = multiply_add(item(line, at + 3 * inputs).conjugate(), part, d)
        store(gains, rows, a)
        store(gains, width + rows, b)
        store(gains, 2 * width + rows, c)
        store(gains, 3 * width + rows, d)


@bare
def _downdate(state: _State, growth: float) -> None:
    """P ← growth·(P − Σ gain·share·gainᴴ)."""
    inverse, gains, shares, size = state.inverse, state.gains, state.shares, state.size
    width, none = gains.shape[1], zeros(gains)
    for rows in range(0, width, LANES):
        a = multiply_add(-growth * shares[0], load(gains, rows), none)
        b = multiply_add(-growth * shares[1], load(gains, width + rows), none)
        c = multiply_add(-growth * shares[2], load(gains, 2 * width + rows), none)
        d = multiply_add(-growth * shares[3], load(gains, 3 * width + rows), none)
        for column in range(size):
            at = rows * size + column * LANES
            part = multiply_add(growth, load(inverse, at), none)
            part = multiply_add(item(gains, column).conjugate(), a, part)
            part = multiply_add(item(gains, width + column).conjugate(), b, part)
            part = multiply_add(item(gains, 2 * width + column).conjugate(), c, part)
            part = multiply_add(item(gains, 3 * width + column).conjugate(), d, part)
            store(inverse, at, part)


@inlined
def _variance(state: _State, i: int) -> float:
    return state.inverse[i // LANES, i, i % LANES].real


@bare
def _restrain(state: _State, i: int, variance: float, channel: int) -> None:
    """Measure weight i so well that P[i, i] falls to `variance`.

    The measured value is the weight's own, which moves no weight; for `channel` it is zero.
    """
    inverse, column, before = state.inverse, state.gains[0], _variance(state, i)
    kept = variance / before
    for r in range(state.size):
        column[r] = inverse[r // LANES, i, r % LANES]
    state.shares[0] = (1 - kept) / before
    state.shares[1] = state.shares[2] = state.shares[3] = 0.0
    _downdate(state, 1.0)
    for r in range(state.size):  # the subtraction has cancelled every digit of these
        inverse[r // LANES, i, r % LANES] = kept * column[r]
        inverse[i // LANES, r, i % LANES] = kept * column[r].conjugate()
    if channel >= 0:
        weights = state.weights[channel]
        add_scaled(weights, 0, -weights[i] * state.shares[0], column, 0, state.size, False)


@bare
def _review(state: _State) -> None:
    """Undo the two things that forgetting amplifies: rounding, and unexcited directions."""
    inverse = state.inverse
    for r in range(state.size):
        for c in range(r + 1):
            lower, upper = inverse[r // LANES, c, r % LANES], inverse[c // LANES, r, c % LANES]
            mean = (lower + upper.conjugate()) / 2
            inverse[r // LANES, c, r % LANES] = mean
            inverse[c // LANES, r, c % LANES] = mean.conjugate()
    clock, clarity = state.clock[0], math.inf
    for channel in range(len(state.noises) if state.automatic else 0):
        if state.noises[channel] > 0:
            clarity = min(clarity, state.desired_sums[channel] / state.noises[channel])
    starved = False
    for i in range(state.size):
        energy, lasting = state.energies[i % state.inputs], state.input_sums[i % state.inputs]
        ceiling = _CEILING / max(energy, 1e-24 * lasting, 1e-130)
        plausible = clarity / (state.size * lasting)
        if _variance(state, i) > plausible * (_HELD if clock.starved else _STARVED):
            ceiling, starved = min(ceiling, plausible * _HELD), True
        if _variance(state, i) > ceiling:
            _restrain(state, i, ceiling / _REVIEW, -1)
    clock.growth, clock.starved = 1.0, starved


@bare
def _limit_leverage(state: _State, line: Array, start: int, limit: float, channel: int) -> bool:
    """Restrain each weight whose P[i, i]·|x|² is over `limit`. Says whether there was one."""
    found = False
    for source in range(state.inputs):
        peak = 0.0
        for i in range(source, state.size, state.inputs):
            peak = max(peak, power(line[start + i]))
        for i in range(source, state.size, state.inputs):
            if _variance(state, i) * peak > limit:
                _restrain(state, i, limit / (_REVIEW * peak), channel)
                found = True
    return found


@inlined
def _predict(state: _State, line: Array, start: int, desired: Array, output: Array) -> int:
    """Fill in one sample's outputs. Returns a channel whose error bursts, or -1."""
    bursting, width = -1, state.weights.shape[1]
    for channel in range(len(desired)):
        output[channel] = dot(state.weights, channel * width, line, start, state.size)
        state.peaks[channel] = peak = max(state.peaks[channel], power(desired[channel]))
        if is_burst(power(desired[channel] - output[channel]), peak, state.clock[0].count):
            bursting = channel
    return bursting if state.guarded else -1


@bare
def _block(
    state: _State, line: Array, desired: Array, output: Array, first: int, careful: bool
) -> tuple[int, int]:
    """Adapt on up to four samples. Returns how many, and what stopped it early.

    That is a channel that bursts, -1 for too much leverage, or -2 for nothing. With `careful` off,
    the first sample is taken regardless.
    """
    gains, shares, size, clock = state.gains, state.shares, state.size, state.clock[0]
    width, decay, done, trouble = gains.shape[1], 1.0, 0, -2
    sums, noises = state.desired_sums, state.noises
    _multiply(state, line, first * state.inputs)
    for j in range(min(_BLOCK, len(desired) - first)):
        k = first + j
        start = k * state.inputs
        for m in range(j):
            overlap = dot(gains, m * width, line, start, size).conjugate()
            add_scaled(gains, j * width, -overlap * shares[m], gains, m * width, width, False)
        spread = max(dot(gains, j * width, line, start, size).real, 0.0)
        bursting = _predict(state, line, start, desired[k], output[k])
        if (careful or j) and (bursting >= 0 or (state.automatic and spread > _LEVERAGE * decay)):
            trouble = bursting
            break
        decay *= state.forgetting
        shares[j] = 1 / (decay + spread)
        clock.count += 1
        rate = (state.boost + state.boost_rate * clock.count) * shares[j]
        if state.guarded and rate * spread > 1:
            rate = 1 / spread
        for channel in range(desired.shape[1]):
            error = desired[k, channel] - output[k, channel]
            add_scaled(state.weights, channel * width, rate * error, gains, j * width, width, False)
            sums[channel] = LONG_MEMORY * sums[channel] + power(desired[k, channel])
            noises[channel] += (power(error) * decay * shares[j] - noises[channel]) / 32
        for source in range(state.inputs):
            newest = power(item(line, start + size - state.inputs + source))
            state.energies[source] = state.forgetting * state.energies[source] + newest
            state.input_sums[source] = LONG_MEMORY * state.input_sums[source] + newest
        done += 1
        clock.growth /= state.forgetting
        if clock.growth > _REVIEW:
            break
    for j in range(done, _BLOCK):
        shares[j] = 0.0
    _downdate(state, 1 / decay)
    return done, trouble


@bare
def _advance(state: _State, line: Array, desired: Array, output: Array, adapting: bool) -> None:
    if not adapting:
        convolve(state.weights, line, state.inputs, state.size, output)
        return
    k, limit, careful = 0, _LEVERAGE, True
    while k < len(desired):
        done, trouble = _block(state, line, desired, output, k, careful)
        k += done
        if done:
            limit, careful = _LEVERAGE, True
        if state.clock[0].growth > _REVIEW:
            _review(state)
        if trouble == -1:
            careful = _limit_leverage(state, line, k * state.inputs, _LEVERAGE, -1)
        elif trouble >= 0:  # a stronger and stronger ridge, until the burst is gone
            limit /= _REVIEW
            _limit_leverage(state, line, k * state.inputs, limit, trouble)
            careful = limit > 0.1


@entry_point
def _run(state: _State, port: Port, x: Array, d: Array, adapt: Array, y: Array, e: Array) -> int:
    return stream(_advance, state, port, x, d, adapt, y, e)


class InverseFilter(Filter):
    """What RLS and LMS/Newton share. They differ in the multiple of the RLS gain that they take."""

    _entry_point = staticmethod(_run)
    _double = True
    forgetting: float | None
    regularization: float | None

    def _boost(self, size: int) -> tuple[float, float]:
        """The multiple of the RLS gain at sample k, as a + b·k."""
        return 1.0, 0.0

    def _forgetting(self, size: int) -> float:
        return self.forgetting or 1 - 1 / max(1000, 20 * size)

    def _start_arrays(self, layout: Layout, working: np.dtype[Any]) -> dict[str, Array]:
        size = self.taps * layout.inputs
        require_matrix_size(size)
        inverse = np.zeros((padded(size) // LANES, size, LANES), working)
        i = np.arange(size)
        # By default, larger than any signal needs: its first samples bring it down to their level.
        inverse[i // LANES, i, i % LANES] = 1 / (self.regularization or 1e-140)
        return {
            "inverse": inverse,
            "clock": np.array([(0, 1.0, 0)], _CLOCK),
            "energies": np.zeros(layout.inputs),
            "input_sums": np.zeros(layout.inputs),
            "desired_sums": np.zeros(layout.outputs),
            "noises": np.zeros(layout.outputs),
            "peaks": np.zeros(layout.outputs),
        }

    def _kernel_state(self, engine: Engine) -> _State:
        inputs, weights = engine.layout.inputs, engine.arrays["weights"]
        size, automatic = self.taps * inputs, self.regularization is None
        boost, boost_rate = self._boost(size)
        return _State(
            **engine.fields_of(_State),
            gains=aligned_zeros((_BLOCK, padded(size)), weights.dtype),
            shares=np.zeros(_BLOCK),
            inputs=inputs,
            size=size,
            forgetting=self._forgetting(size),
            boost=boost,
            boost_rate=boost_rate,
            automatic=automatic,
            guarded=automatic and self._is_stable(size),
        )

    def _cost(self, layout: Layout) -> float:
        return super()._cost(layout) + 2 * math.pow(self.taps * layout.inputs, 2)
