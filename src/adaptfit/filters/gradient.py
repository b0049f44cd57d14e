"""The kernel of LMS and NLMS: w ← retention·w + gain·conj(x), with the gain from the error.

On a single input it looks ahead, exactly. With gains g(m) since the weights w were last touched,

    y(k) = wᵀx(k) + Σ g(m)·x(m)ᴴx(k),

so sixteen samples cost one pass over the weights to filter and one to update, and the sums
x(m)ᴴx(k) depend on x alone. No pass has to add up the lanes of a vector.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core import vectors
from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, inlined
from adaptfit.core.vectors import LANES, conjugate, item, keep, load, multiply_add, store
from adaptfit.filters import levels
from adaptfit.filters.arithmetic import add_scaled, clear, convolve, dot, energy_of, power, slide
from adaptfit.filters.base import Filter
from adaptfit.filters.engine import Engine, Layout, aligned_zeros
from adaptfit.filters.stream import Port, entry_point, stream

# Looking ahead costs as much for one sample as for sixteen.
_SHORTEST_LOOK_AHEAD = 12


class Rule(NamedTuple):
    """gain = step·e/(1 + slowing·k)/divisor.

    The divisor is offset + share·energy, or, where the rule follows the level, the largest of
    that, the floor and smoothing·(recent energy).
    """

    step: float
    offset: float
    share: float
    follows_level: bool
    guarded: bool  # against bursts
    smoothing: float = 0.0
    slowing: float = 0.0
    retention: float = 1.0
    momentum: float = 0.0
    sign_error: bool = False


class _State(NamedTuple):
    weights: Array
    initial: Array
    velocity: Array
    levels: Array
    products: Array  # scratch: row m holds x(m)ᴴx(m + lag) for sixteen lags
    rows: Array  # scratch: the gains of a cell, and one channel of d and of the output
    looks_ahead: bool
    inputs: int
    size: int
    tiny: float  # a divisor this small means silence
    rule: Rule


@inlined
def _least_divisor(rule: Rule, level: Any, error_power: float) -> float:
    if not rule.follows_level:
        return 0.0
    return max(levels.floor_for(level, error_power), rule.smoothing * level.recent_energy)


@inlined
def _rate(state: _State, energy: float, least: float, count: int) -> float:
    rule = state.rule
    divisor = max(rule.offset + rule.share * energy, least)
    return rule.step / (divisor * (1 + rule.slowing * count)) if divisor > state.tiny else 0.0


@inlined
def _gain(state: _State, level: Any, error: Any, energy: float) -> Any:
    rate = _rate(state, energy, _least_divisor(state.rule, level, power(error)), level.count)
    if state.rule.sign_error:
        size = math.sqrt(power(error))
        scale = levels.typical_error(level, size) if state.rule.follows_level else 1.0
        rate = rate * scale / size if size > 0 else 0.0
    return error * rate


@bare
def _one_by_one(state: _State, line: Array, desired: Array, output: Array, channels: range) -> None:
    rule, size = state.rule, state.size
    for k in range(len(desired)):
        start = k * state.inputs
        energy = energy_of(line, start, size) if rule.share else 0.0
        for channel in channels:
            weights, velocity = state.weights[channel], state.velocity[channel]
            level, wanted = state.levels[channel], desired[k, channel]
            output[k, channel] = dot(weights, 0, line, start, size)
            if levels.starts_over(level, wanted, output[k, channel]) and rule.guarded:
                levels.restart(level, weights, state.initial[channel])
                clear(velocity)
                output[k, channel] = dot(weights, 0, line, start, size)
            error = wanted - output[k, channel]
            if level.muted and rule.guarded:
                output[k, channel] = 0
            gain = _gain(state, level, error, energy)
            if rule.retention < 1 or rule.momentum:
                _update_with_memory(rule, weights, velocity, gain, line[start:], size)
            else:
                add_scaled(weights, 0, gain, line, start, size, True)
            levels.observe(level, 1, energy, power(wanted), power(error))


@inlined
def _update_with_memory(
    rule: Rule, weights: Array, velocity: Array, gain: Any, line: Array, size: int
) -> None:
    for i in range(0, size, LANES):
        change = multiply_add(gain, keep(conjugate(load(line, i)), size - i), vectors.zeros(line))
        if rule.momentum:
            change = multiply_add(rule.momentum, load(velocity, i), change)
            store(velocity, i, change)
        store(weights, i, multiply_add(rule.retention, load(weights, i), change))


@bare
def _fill_products(products: Array, line: Array, taps: int, rows: int) -> None:
    """Sliding sums without subtraction, which would leave the rounding of a loud passage behind.

    Each is the part that its neighbours share, plus older terms, plus newer ones.
    """
    for start in range(0, rows, taps):
        stop = min(start + taps, rows)
        sums = slide(line, stop, start + taps - stop, line, stop, True)
        for m in range(stop - 1, start - 1, -1):
            sums = multiply_add(item(line, m).conjugate(), load(line, m), sums)
            store(products, m * LANES, sums)
        sums = vectors.zeros(line)
        for m in range(start + 1, stop):
            newest = m + taps - 1
            sums = multiply_add(item(line, newest).conjugate(), load(line, newest), sums)
            store(products, m * LANES, sums + load(products, m * LANES))


@inlined
def _settle_cell(
    state: _State, level: Any, ahead: Any, start: int, count: int, desired: Array, output: Array
) -> bool:
    """Turn the outputs of the old weights into true outputs and gains, for up to a cell.

    This takes the levels as they stood before the cell. It says whether that was right: an error
    that raises the floor, bursts or is muted is rare, and is left to `_one_by_one`.
    """
    rule, products, gains = state.rule, state.products, state.rows[0]
    least, seen, real = _least_divisor(rule, level, 0.0), level.count, gains.real.dtype.type
    energies = desired_powers = error_powers = peak = worst = 0.0
    weakest = math.inf
    errors = multiply_add(-1, ahead, load(desired, start))
    for m in range(count):
        k = start + m
        error, wanted, energy = (
            vectors.lane(errors, 0),
            item(desired, k),
            item(products, k * LANES).real,
        )
        rate = real(_rate(state, energy, least, seen + m))
        # Scaled ahead of time, so that the next error waits for one multiply-add only.
        row = multiply_add(-rate, vectors.shift(load(products, k * LANES)), vectors.zeros(gains))
        errors = multiply_add(error, row, vectors.shift(errors))
        gains[m] = error * rate
        output.flat[k] = wanted - error
        energies, weakest = energies + energy, min(weakest, energy)
        desired_powers, peak = desired_powers + power(wanted), max(peak, power(wanted))
        error_powers, worst = error_powers + power(error), max(worst, power(error))
    if not rule.follows_level:
        level.count += count
        return True
    if _least_divisor(rule, level, worst) > max(least, rule.share * weakest) or (
        rule.guarded and (level.muted > 0 or levels.may_burst(level, worst))
    ):
        return False
    level.peak = max(level.peak, peak)
    levels.observe(level, count, energies, desired_powers, error_powers)
    return True


@inlined
def _update(weights: Array, i: int, taps: int, change: Any) -> None:
    store(weights, i, load(weights, i) + keep(conjugate(change), taps - i))


@inlined
def _update_and_filter(weights: Array, taps: int, gains: Array, line: Array, start: int) -> Any:
    """Apply a whole cell's gains, and return the next cell's outputs.

    Loads limit the speed, and the vectors of the line that update sixteen weights are the same
    that the sixteen before them need for filtering.
    """
    _update(weights, 0, taps, slide(gains, 0, LANES, line, start, True))
    held = conjugate(load(gains, 0))  # in registers, or each store would force a reload
    a = b = c = d = vectors.zeros(line)
    for i in range(LANES, taps, LANES):
        even = odd = vectors.zeros(line)
        for m in range(LANES):
            values = load(line, start + i + m)
            even, odd = odd, multiply_add(vectors.lane(held, m), values, even)
            a, b, c, d = b, c, d, multiply_add(item(weights, i - LANES + m), values, a)
        _update(weights, i, taps, even + odd)
    last = (taps - 1) & -LANES
    rest = slide(weights, last, LANES, line, start + LANES + last, False)
    return (a + b) + (c + d) + rest


@bare
def _look_ahead(state: _State, line: Array, desired: Array, output: Array, channel: int) -> None:
    taps, weights, level = state.size, state.weights[channel], state.levels[channel]
    gains, wanted, predicted = state.rows[0], state.rows[1], state.rows[2]
    samples = len(desired)
    for k in range(samples):
        wanted[k] = desired[k, channel]
    start, ahead, known = 0, vectors.zeros(line), False
    while start < samples:
        count = min(samples - start, LANES - (level.count & (LANES - 1)))
        if not known:
            ahead = slide(weights, 0, taps, line, start, False)
        known, stop = False, start + count
        if not _settle_cell(state, level, ahead, start, count, wanted, predicted):
            alone = range(channel, channel + 1)
            _one_by_one(state, line[start:], desired[start:stop], output[start:stop], alone)
            for k in range(start, stop):
                predicted[k] = output[k, channel]
        elif count == LANES:
            ahead, known = _update_and_filter(weights, taps, gains, line, start), True
        else:
            for i in range(0, taps, LANES):
                _update(weights, i, taps, slide(gains, 0, count, line, start + i, True))
        start = stop
    for k in range(samples):
        output[k, channel] = predicted[k]


@bare
def _advance(state: _State, line: Array, desired: Array, output: Array, adapting: bool) -> None:
    (samples, outputs), span = desired.shape, len(state.products)
    if not adapting:
        convolve(state.weights, line, state.inputs, state.size, output)
    elif samples < _SHORTEST_LOOK_AHEAD or not state.looks_ahead:
        _one_by_one(state, line, desired, output, range(outputs))
    else:
        for start in range(0, samples, span):
            rows = slice(start, min(start + span, samples))
            _fill_products(state.products, line[start:], state.size, rows.stop - start)
            for channel in range(outputs):
                _look_ahead(state, line[start:], desired[rows], output[rows], channel)


@entry_point
def _run(state: _State, port: Port, x: Array, d: Array, adapt: Array, y: Array, e: Array) -> int:
    return stream(_advance, state, port, x, d, adapt, y, e)


class GradientFilter(Filter):
    """What LMS and NLMS share. They differ in their `Rule`."""

    _entry_point = staticmethod(_run)

    def _rule(self) -> Rule:
        raise NotImplementedError

    def _start_arrays(self, layout: Layout, working: np.dtype[Any]) -> dict[str, Array]:
        size = vectors.padded(self.taps * layout.inputs) if self._rule().momentum else 0
        velocity = np.zeros((layout.outputs, size), working)
        return {
            "velocity": velocity,
            "levels": levels.start_levels(layout.outputs, self._start is None),
        }

    def _kernel_state(self, engine: Engine) -> _State:
        inputs, dtype = engine.layout.inputs, engine.layout.dtype
        rule, span = self._rule(), 256 if self.taps < 1024 else 512
        plain = rule.retention == 1 and not rule.momentum and not rule.sign_error
        return _State(
            **engine.fields_of(_State),
            products=aligned_zeros((span, LANES), dtype),
            rows=aligned_zeros((3, span + LANES), dtype),
            looks_ahead=plain and inputs == 1,
            inputs=inputs,
            size=self.taps * inputs,
            tiny=1e4 * float(np.finfo(dtype).tiny),
            rule=rule,
        )
