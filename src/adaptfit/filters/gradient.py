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
from adaptfit.core.vectors import LANES, conjugate, item, load, multiply_add, store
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
    restarts: bool  # from zero weights, after a burst
    smoothing: float = 0.0
    slowing: float = 0.0
    retention: float = 1.0
    momentum: float = 0.0
    sign_error: bool = False


class _State(NamedTuple):
    weights: Array
    velocity: Array
    levels: Array
    products: Array  # scratch: row m holds x(m)ᴴx(m + lag) for sixteen lags
    gains: Array  # scratch
    inputs: int
    size: int
    tiny: float  # a divisor this small means silence
    rule: Rule


@inlined
def _rate(state: _State, level: Any, energy: float, floor: float, count: int) -> float:
    rule = state.rule
    divisor = rule.offset + rule.share * energy
    if rule.follows_level:
        divisor = max(divisor, floor, rule.smoothing * level.recent_energy)
    return rule.step / (divisor * (1 + rule.slowing * count)) if divisor > state.tiny else 0.0


@inlined
def _gain(state: _State, level: Any, error: Any, energy: float, count: int) -> Any:
    rate = _rate(state, level, energy, levels.floor_for(level, power(error)), count)
    if state.rule.sign_error:
        size = math.sqrt(power(error))
        scale = levels.typical_error(level, size) if state.rule.follows_level else 1.0
        rate = rate * scale / size if size > 0 else 0.0
    return error * rate


@bare
def _one_by_one(state: _State, line: Array, desired: Array, output: Array) -> None:
    rule, size = state.rule, state.size
    for k in range(len(desired)):
        start = k * state.inputs
        energy = energy_of(line, start, size) if rule.share else 0.0
        for channel in range(len(state.levels)):
            weights, level, wanted = (
                state.weights[channel],
                state.levels[channel],
                desired[k, channel],
            )
            output[k, channel] = dot(weights, 0, line, start, size)
            if levels.starts_over(level, wanted, output[k, channel]) and rule.restarts:
                clear(weights)
                clear(state.velocity[channel])
                output[k, channel] = 0
            error = wanted - output[k, channel]
            gain = _gain(state, level, error, energy, level.count)
            if rule.retention < 1:
                add_scaled(weights, 0, rule.retention - 1, weights, 0, size, False)
            if rule.momentum:
                velocity = state.velocity[channel]
                add_scaled(velocity, 0, rule.momentum - 1, velocity, 0, size, False)
                add_scaled(velocity, 0, gain, line, start, size, True)
                add_scaled(weights, 0, 1.0, velocity, 0, size, False)
            else:
                add_scaled(weights, 0, gain, line, start, size, True)
            levels.observe(level, 1, energy, power(wanted), power(error))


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
            store(products, m * LANES, vectors.add(sums, load(products, m * LANES)))


@bare
def _look_ahead(state: _State, line: Array, desired: Array, output: Array, channel: int) -> None:
    rule, taps, gains, products = state.rule, state.size, state.gains, state.products
    weights, level = state.weights[channel], state.levels[channel]
    samples, outputs = desired.shape
    real = gains.real.dtype.type
    start = 0
    while start < samples:
        count = min(samples - start, LANES - (level.count & (LANES - 1)))
        ahead = slide(weights, 0, taps, line, start, False)
        energies = desired_powers = error_powers = 0.0
        peak = level.peak
        for m in range(count):
            k = start + m
            wanted, predicted = item(desired, k * outputs + channel), vectors.first(ahead)
            error, energy = wanted - predicted, item(products, k * LANES).real * 1.0
            peak = max(peak, power(wanted))
            if rule.restarts and levels.is_burst(power(error), peak, level.count + m):
                clear(weights)
                clear(gains)
                ahead = vectors.zeros(line)
                predicted, error = vectors.first(ahead), wanted
            # Kept free of the error, the division does not hold up the next sample.
            gains[m] = error * real(_rate(state, level, energy, level.floor, level.count + m))
            if rule.sign_error or (
                rule.follows_level
                and min(level.cap, level.surprise * power(error)) > energy * rule.share
            ):
                gains[m] = _gain(state, level, error, energy, level.count + m)
            ahead = vectors.shift(multiply_add(gains[m], load(products, k * LANES), ahead))
            output.flat[k * outputs + channel] = predicted
            energies += energy
            desired_powers += power(wanted)
            error_powers += power(error)
        level.peak = peak
        levels.observe(level, count, energies, desired_powers, error_powers)
        if count == LANES:  # a constant count unrolls, with the gains in registers
            _update(weights, taps, gains, LANES, line, start)
        else:
            _update(weights, taps, gains, count, line, start)
        start += count


@inlined
def _update(weights: Array, taps: int, gains: Array, count: int, line: Array, start: int) -> None:
    for i in range(0, taps, LANES):
        change = vectors.keep(conjugate(slide(gains, 0, count, line, start + i, True)), taps - i)
        store(weights, i, vectors.add(load(weights, i), change))


@bare
def _advance(state: _State, line: Array, desired: Array, output: Array, adapting: bool) -> None:
    rule, samples, span = state.rule, len(desired), len(state.products)
    if not adapting:
        convolve(state.weights, line, state.inputs, state.size, output)
    elif state.inputs > 1 or rule.momentum or rule.retention < 1 or samples < _SHORTEST_LOOK_AHEAD:
        _one_by_one(state, line, desired, output)
    else:
        for start in range(0, samples, span):
            rows = slice(start, min(start + span, samples))
            _fill_products(state.products, line[start:], state.size, rows.stop - start)
            for channel in range(desired.shape[1]):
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
        return {"velocity": velocity, "levels": levels.start_levels(layout.outputs)}

    def _kernel_state(self, engine: Engine) -> _State:
        inputs, dtype = engine.layout.inputs, engine.layout.dtype
        return _State(
            **engine.fields_of(_State),
            products=aligned_zeros((128 if self.taps < 1024 else 256, LANES), dtype),
            gains=aligned_zeros(LANES, dtype),
            inputs=inputs,
            size=self.taps * inputs,
            tiny=1e4 * float(np.finfo(dtype).tiny),
            rule=self._rule(),
        )
