"""The kernel of RLS and of LMS/Newton with an estimated correlation.

It carries P, the inverse of Σ forgetting^(k−i)·conj(x(i))·x(i)ᵀ. Four samples share one pass over
P and the weights to multiply, and one to update; Gram-Schmidt gives each sample its exact gain.

P is kept from growing without end by counting in measurements of single weights at their own
values, or at their starting values until the filter has helped. That leaves the directions which
the input does excite as they are. Wild outputs are withheld, and change nothing in the solution.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, inlined
from adaptfit.core.vectors import LANES, item, keep, load, multiply_add, padded, store, total, zeros
from adaptfit.filters import inverse_matrix, levels
from adaptfit.filters.arithmetic import add_scaled, clear, convolve, dot, power
from adaptfit.filters.base import Filter
from adaptfit.filters.defaults import matrix_forgetting
from adaptfit.filters.engine import Engine, Layout, aligned_zeros
from adaptfit.filters.inverse_matrix import BLOCK, diagonal, restrain
from adaptfit.filters.settings import require_matrix_size
from adaptfit.filters.stream import Port, entry_point, stream

# P is reviewed whenever forgetting has multiplied it by this, or an input's energy has grown as
# much, as in a fade-in. It is restrained by the same factor.
_REVIEW = 16.0
# The most that a diagonal entry of P may be, times its input's energy and the number of weights.
# Rounding in P grows with it.
_CEILING = 1e12
# The most that xᵀP·conj(x) may be by default, which sets the first P from the first samples.
_LEVERAGE = 1e4
# A weight whose P[i, i] passes _STARVED times the plausible value is only fitting noise. From then
# on P is held at _HELD times that value, until the input excites every direction again.
_STARVED = 4.0
_HELD = 0.1

_CLOCK = np.dtype([("since_review", "i8"), ("starved", "i8"), ("decay", "f8")], align=True)


class _State(NamedTuple):
    weights: Array
    initial: Array
    inverse: Array  # P times the clock's decay, which saves dividing by forgetting at each sample
    clock: Array
    energies: Array  # of each input, with forgetting
    reviewed: Array  # the same at the last review
    input_sums: Array  # the same with a long memory
    levels: Array
    regressors: Array  # scratch, as are the next four: one row for each sample of a block
    gains: Array  # P·conj(x)
    shares: Array  # P loses gain·share·gainᴴ
    rates: Array  # w gains gain·rate·e
    overlaps: Array  # [j, m]: regressor j times gain m
    inputs: int
    size: int
    forgetting: float
    review_period: int
    boost: float  # of the RLS gain
    boost_rate: float  # added to that for each sample, where the correlation is a plain mean
    automatic: bool  # the regularisation follows the signals
    guarded: bool  # no overshoot, and no burst


@inlined
def _plausible_variance(state: _State, i: int, input_sum: float) -> float:
    """The P[i, i] at which noise moves weight i by its own size, or by its share of the gain."""
    least = math.inf
    for channel in range(len(state.levels)):
        level = state.levels[channel]
        if level.noise > 0 and input_sum > 0:
            share = levels.CELL * level.sum_desired / (state.size * input_sum)
            least = min(least, max(share, power(state.weights[channel, i])) / level.noise)
    return least / max(state.boost, 1.0) ** 2


@inlined
def _review(state: _State, due: bool) -> None:
    """Undo the two things that forgetting amplifies: rounding, and unexcited directions."""
    inverse_matrix.make_hermitian(state.inverse, 1 / state.clock[0].decay)
    clock, starved = state.clock[0], False
    for i in range(state.size):
        energy, lasting = state.energies[i % state.inputs], state.input_sums[i % state.inputs]
        variance = diagonal(state.inverse, i)
        ceiling = _CEILING / state.size / max(energy, 1e-24 * lasting, 1e-130)
        plausible = _plausible_variance(state, i, lasting) if due and state.automatic else math.inf
        if variance > plausible * (_HELD if clock.starved else _STARVED):
            ceiling, starved = min(ceiling, plausible * _HELD), True
        if variance > ceiling:
            restrain(state.inverse, state.gains, state.shares, i, ceiling / _REVIEW)
    for source in range(state.inputs):
        state.reviewed[source] = state.energies[source]
    clock.decay = 1.0
    if due:
        clock.since_review, clock.starved = 0, starved


@bare
def _limit_leverage(state: _State, j: int) -> bool:
    """Restrain each weight whose P[i, i]·|x|² is over the limit. Says whether there was one."""
    found, size, limit = False, state.size, _LEVERAGE * state.clock[0].decay
    for source in range(state.inputs):
        peak = 0.0
        for i in range(source, size, state.inputs):
            peak = max(peak, power(state.regressors[j, i]))
        for i in range(source, size, state.inputs):
            if diagonal(state.inverse, i) * peak > limit:
                restrain(state.inverse, state.gains, state.shares, i, limit / (_REVIEW * peak))
                _draw_to_start(state, i)
                found = True
    return found


@inlined
def _fits_only_noise(state: _State) -> bool:
    unhelped = False
    for channel in range(len(state.levels)):
        unhelped |= not levels.has_helped(state.levels[channel])
    return unhelped


@inlined
def _draw_to_start(state: _State, i: int) -> None:
    """Make the last restraint a faint ridge for outputs whose weights may be nothing but noise."""
    for channel in range(len(state.levels)):
        if not levels.has_helped(state.levels[channel]):
            weights = state.weights[channel]
            pull = (state.initial[channel, i] - weights[i]) * state.shares[0]
            add_scaled(weights, 0, pull, state.gains, 0, state.size, False)


@inlined
def _find_gains(state: _State, line: Array, most: int, careful: bool) -> int:
    """All that depends on x alone. Returns how many samples come before too much leverage."""
    regressors, gains, shares, size = state.regressors, state.gains, state.shares, state.size
    width, decay = gains.shape[1], state.clock[0].decay
    for j in range(BLOCK):
        for i in range(0, width, LANES):
            store(regressors, j * width + i, keep(load(line, j * state.inputs + i), size - i))
    inverse_matrix.multiply(state.inverse, regressors, gains)
    overlaps, count = state.overlaps, most
    for j in range(BLOCK):
        for m in range(j + 1):
            overlaps[j, m] = dot(gains, m * width, regressors, j * width, width)
    for j in range(BLOCK):
        for m in range(j + 1):
            overlap = overlaps[j, m]
            for i in range(m):
                overlap -= overlaps[j, i] * overlaps[m, i].conjugate() * shares[i]
            overlaps[j, m] = overlap
        spread = max(overlaps[j, j].real, 0.0)
        if state.automatic and spread > _LEVERAGE * decay and (careful or j > 0):
            count = min(count, j)
        decay *= state.forgetting
        shares[j] = 1 / (decay + spread) if j < count else 0.0
        rate = (state.boost + state.boost_rate * (state.levels[0].count + j + 1)) * shares[j]
        state.rates[j] = 1 / spread if state.guarded and rate * spread > 1 else rate
    _orthogonalise(gains, overlaps, shares)
    return count


@inlined
def _orthogonalise(gains: Array, overlaps: Array, shares: Array) -> None:
    """Turn each gain into what it would be had P already counted in the samples before it."""
    width = gains.shape[1]
    for j in range(1, BLOCK):
        for i in range(0, width, LANES):
            part = load(gains, j * width + i)
            for m in range(j):
                factor = -overlaps[j, m].conjugate() * shares[m]
                part = multiply_add(factor, load(gains, m * width + i), part)
            store(gains, j * width + i, part)


@inlined
def _predict(state: _State, desired: Array, output: Array) -> None:
    regressors, overlaps, (count, outputs) = state.regressors, state.overlaps, desired.shape
    width = regressors.shape[1]
    for channel in range(outputs):
        a = b = c = d = zeros(regressors)
        for i in range(0, width, LANES):
            part = load(state.weights, channel * width + i)
            a = multiply_add(part, load(regressors, i), a)
            b = multiply_add(part, load(regressors, width + i), b)
            c = multiply_add(part, load(regressors, 2 * width + i), c)
            d = multiply_add(part, load(regressors, 3 * width + i), d)
        y0, y1, y2, y3 = total(a), total(b), total(c), total(d)
        for j in range(count):
            output.flat[j * outputs + channel] = y0
            step = (item(desired, j * outputs + channel) - y0) * item(state.rates, j)
            y0 = y1 + item(overlaps, (j + 1) * BLOCK + j) * step
            y1 = y2 + item(overlaps, (j + 2) * BLOCK + j) * step
            y2 = y3 + item(overlaps, (j + 3) * BLOCK + j) * step


@inlined
def _learn(state: _State, desired: Array, output: Array) -> None:
    gains, width = state.gains, state.gains.shape[1]
    for channel in range(desired.shape[1]):
        a, b = _step(state, desired, output, 0, channel), _step(state, desired, output, 1, channel)
        c, d = _step(state, desired, output, 2, channel), _step(state, desired, output, 3, channel)
        for i in range(0, width, LANES):
            part = multiply_add(a, load(gains, i), load(state.weights, channel * width + i))
            part = multiply_add(b, load(gains, width + i), part)
            part = multiply_add(c, load(gains, 2 * width + i), part)
            part = multiply_add(d, load(gains, 3 * width + i), part)
            store(state.weights, channel * width + i, part)
        _observe(state, desired, output, channel)


@inlined
def _observe(state: _State, desired: Array, output: Array, channel: int) -> None:
    level, (count, outputs) = state.levels[channel], desired.shape
    peak, desired_powers, error_powers = level.peak, 0.0, 0.0
    for at in range(channel, count * outputs, outputs):
        wanted, error = power(item(desired, at)), power(item(desired, at) - item(output, at))
        peak = max(peak, wanted)
        # Least squares on barely enough samples can miss wildly, and mends that by itself.
        if levels.is_burst(level, error, peak) and state.guarded:
            output.flat[at], error = 0, wanted
        desired_powers, error_powers = desired_powers + wanted, error_powers + error
    if level.muted and state.guarded:
        clear(output[:, channel])
    level.peak = peak
    levels.observe(level, count, 0.0, desired_powers, error_powers)


@inlined
def _count_in_energies(state: _State, most: int) -> tuple[int, bool]:
    """Returns how many samples it took, and whether it stopped at one that calls for a review."""
    width, grown = state.gains.shape[1], False
    for j in range(most):
        state.clock[0].decay *= state.forgetting
        for source in range(state.inputs):
            newest = power(item(state.regressors, j * width + state.size - state.inputs + source))
            state.energies[source] = state.forgetting * state.energies[source] + newest
            grown |= state.energies[source] > _REVIEW * state.reviewed[source]
            # At most doubled, or one glitch would set the input's level for good.
            lasting = levels.LONG_MEMORY * state.input_sums[source]
            state.input_sums[source] = lasting + (min(newest, lasting) if lasting else newest)
        if grown:
            return j + 1, True
    return most, False


@inlined
def _step(state: _State, desired: Array, output: Array, j: int, channel: int) -> Any:
    at = min(j, len(desired) - 1) * desired.shape[1] + channel
    return (item(desired, at) - item(output, at)) * (state.rates[j] if j < len(desired) else 0.0)


@bare
def _advance(state: _State, line: Array, desired: Array, output: Array, adapting: bool) -> None:
    if not adapting:
        convolve(state.weights, line, state.inputs, state.size, output)
        return
    clock, k, careful = state.clock[0], 0, True
    while k < len(desired):
        in_cell = levels.CELL - (state.levels[0].count & (levels.CELL - 1))
        most = min(
            BLOCK, len(desired) - k, in_cell, max(1, state.review_period - clock.since_review)
        )
        count = _find_gains(state, line[k * state.inputs :], most, careful)
        if count == 0:
            careful = _limit_leverage(state, 0)
            continue
        count, grown = _count_in_energies(state, count)
        _predict(state, desired[k : k + count], output[k : k + count])
        _learn(state, desired[k : k + count], output[k : k + count])
        for j in range(count, BLOCK):
            state.shares[j] = 0.0
        inverse_matrix.downdate(state.inverse, state.gains, state.shares)
        k, careful = k + count, True
        clock.since_review += count
        due = clock.since_review >= state.review_period
        if due or grown:
            if state.automatic and _fits_only_noise(state):
                _limit_leverage(state, count - 1)
            _review(state, due)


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
        return self.forgetting or matrix_forgetting(size)

    def _start_arrays(self, layout: Layout, working: np.dtype[Any]) -> dict[str, Array]:
        size = self.taps * layout.inputs
        require_matrix_size(size)
        # By default, larger than any signal needs: its first samples bring it down to their level.
        variance = 1 / (self.regularization or 1e-140)
        return {
            "inverse": inverse_matrix.scaled_identity(size, variance, working),
            "clock": np.array([(0, 0, 1.0)], _CLOCK),
            "energies": np.zeros(layout.inputs),
            "reviewed": np.zeros(layout.inputs),
            "input_sums": np.zeros(layout.inputs),
            "levels": levels.start_levels(layout.outputs),
        }

    def _kernel_state(self, engine: Engine) -> _State:
        inputs, weights = engine.layout.inputs, engine.arrays["weights"]
        size, automatic = self.taps * inputs, self.regularization is None
        forgetting, (boost, boost_rate) = self._forgetting(size), self._boost(size)
        return _State(
            **engine.fields_of(_State),
            regressors=aligned_zeros((BLOCK, padded(size)), weights.dtype),
            gains=aligned_zeros((BLOCK, padded(size)), weights.dtype),
            shares=np.zeros(BLOCK),
            rates=np.zeros(BLOCK),
            overlaps=np.zeros((2 * BLOCK, BLOCK), weights.dtype),
            inputs=inputs,
            size=size,
            forgetting=forgetting,
            review_period=math.ceil(math.log(_REVIEW) / max(-math.log(forgetting), 1e-15)),
            boost=boost,
            boost_rate=boost_rate,
            automatic=automatic,
            guarded=automatic and self._is_stable(size),
        )

    def _cost(self, layout: Layout) -> float:
        return super()._cost(layout) + 2 * math.pow(self.taps * layout.inputs, 2)
