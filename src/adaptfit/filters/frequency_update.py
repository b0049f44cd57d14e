"""The update that both frequency-domain filters make at the end of a block.

In each bin of each partition, W += P·conj(X)·E / R. P is the expected |W − path|², and R the
expected |E|²: what the P of all partitions leave, plus the error's own recent power.

P has the units of the path, so no constant can start it. It starts at zero, and is raised to what
a running regression of E on X shows whenever that is beyond chance. An echo path that changes
shows there. Near-end talk does not: it only raises R, which holds the weights still.
"""

from typing import Any, NamedTuple

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare
from adaptfit.filters import frequency_blocks as partitioned
from adaptfit.filters.frequency_blocks import Blocks, clear, slot_of
from adaptfit.filters.frequency_transform import halves
from adaptfit.filters.stream import Port, entry_point, stream

_NOISE_MEMORY = 0.85
# Theory has 1 for both, with independent bins and partitions. Speech gives neither.
_CAUTION, _LEARNT = 1.4, 0.3
# The regression sees only part of a misalignment, so P is set well above what it shows.
_BOOST = 8
# The share of that which goes to the bins where the path is strong, as after a shift in time.
_SHAPED = 0.15


class Belief(NamedTuple):
    variances: Array  # P, shaped (outputs, partitions·inputs, bins)
    evidence: Array  # the same with 4 rows: the regression's two parts, its variance and Σ|X|²
    sleep: Array  # (outputs, partitions·inputs): blocks without any evidence, or −1 after some
    levels: Array  # (outputs, 2, bins): the running |E|², and what P predicts of it
    step: float  # 0 for the Kalman rule
    regularization: float  # NaN to follow the signals
    process_noise: float
    tiny: Any


class State(NamedTuple):
    blocks: Blocks
    belief: Belief
    unit: Any  # i in the signals' type, or 0 if that is real
    lookback: int


@bare
def _expect(blocks: Blocks, belief: Belief, output: int, error: Array, gains: Array) -> None:
    """Fill `gains` with 1/R."""
    real, tiny = gains.dtype.type, belief.tiny
    count = blocks.weights.shape[1]
    clear(gains)
    for index in range(count):
        xr, xi = halves(blocks.emphasised[slot_of(blocks, index)])
        variance = belief.variances[output, index]
        for j in range(len(gains)):
            gains[j] += variance[j] * (xr[j] * xr[j] + xi[j] * xi[j])
    er, ei = halves(error)
    noise, predicted = belief.levels[output, 0], belief.levels[output, 1]
    # Few partitions give a ragged spectrum, whose dips would take steps that are far too long.
    held = real(0.9 * max(0, 1 - len(blocks.spectra) / 6))
    share = real(len(blocks.taught) / blocks.frame * (1 if belief.step else _CAUTION))
    for j in range(len(gains)):
        noise[j] += real(1 - _NOISE_MEMORY) * (er[j] * er[j] + ei[j] * ei[j] + tiny - noise[j])
    for j in range(len(gains)):
        now = share * gains[j] + tiny
        predicted[j] = now + held * max(predicted[j] - now, real(0))
    step, constant = real(belief.step or 1), real(belief.regularization)
    if constant >= 0:
        for j in range(len(gains)):
            gains[j] = step / (predicted[j] + constant)
    else:
        for j in range(len(gains)):
            gains[j] = step / (predicted[j] + noise[j])


@bare
def _misalignment(
    blocks: Blocks, belief: Belief, output: int, index: int, error: Array
) -> tuple[float, float]:
    """Update the regression. Returns the P that it calls for, flat and as a share of |W|²."""
    real, tiny = error.dtype.type, belief.tiny
    (er, ei), (wr, wi) = halves(error), halves(blocks.weights[output, index])
    xr, xi = halves(blocks.emphasised[slot_of(blocks, index)])
    rows = belief.evidence[output, index]
    mr, mi, spread, energy = rows[0], rows[1], rows[2], rows[3]
    # Each partition explains only its share of the error. Until one has shown anything, its memory
    # grows, so that even a faint echo is found.
    sleep = belief.sleep[output, index]
    memory = real(1 - 1 / (max(10, blocks.weights.shape[1]) + min(max(sleep, 0) / 4, 2000)))
    share = real(len(blocks.taught) / blocks.frame)
    excess = flat = shaped = real(0)
    for j in range(len(er)):
        old = memory * energy[j]
        total = old + share * (xr[j] * xr[j] + xi[j] * xi[j]) + tiny
        inverse = real(1) / total
        kept, a, b = old * inverse, xr[j] * inverse, xi[j] * inverse
        ur, ui = a * er[j] + b * ei[j], a * ei[j] - b * er[j]
        energy[j], mr[j], mi[j] = total, kept * mr[j] + ur, kept * mi[j] + ui
        spread[j] = kept * kept * spread[j] + ur * ur + ui * ui + tiny
    for j in range(len(er)):
        precision = real(1) / spread[j]
        excess += (mr[j] * mr[j] + mi[j] * mi[j]) * precision
        flat += precision
        shaped += (wr[j] * wr[j] + wi[j] * wi[j]) * precision
    # By chance alone the mean of |m|²/variance is 1.
    beyond = _BOOST * (excess - (1.2 + 1.6 / len(er) ** 0.5) * len(er))
    if not beyond > 0:
        belief.sleep[output, index] += sleep >= 0
        return 0.0, 0.0
    if beyond > _BOOST * 0.3 * len(er):
        belief.sleep[output, index] = -1
    return (1 - _SHAPED) * beyond / flat, min(_SHAPED * beyond / (shaped + tiny), 4.0)


@bare
def _learn(
    blocks: Blocks, belief: Belief, output: int, index: int, gains: Array, least: Any
) -> None:
    """The Kalman rule: P falls by what the block taught, and rises as the path may wander."""
    real = gains.dtype.type
    xr, xi = halves(blocks.emphasised[slot_of(blocks, index)])
    wr, wi = halves(blocks.weights[output, index])
    variance = belief.variances[output, index]
    learnt = real(_LEARNT * len(blocks.taught) / blocks.frame)
    wander = real(belief.process_noise * len(blocks.taught))
    flat, shaped = real(least[0]), real(least[1])
    for j in range(len(gains)):
        known = learnt * variance[j] * (xr[j] * xr[j] + xi[j] * xi[j]) * gains[j]
        strength = wr[j] * wr[j] + wi[j] * wi[j]
        left = variance[j] * (real(1) - known) + wander * strength
        variance[j] = max(left, flat + shaped * strength)


@bare
def _level(blocks: Blocks, belief: Belief, output: int, least: float) -> None:
    """The LMS rule: one P for all, so R normalises the step and the error regularises it."""
    weights, variances = blocks.weights[output].flat, belief.variances[output].flat
    energy = blocks.scratch.dtype.type(0)
    for j in range(len(weights)):
        energy += weights[j] * weights[j]
    level = 1.0 if belief.regularization >= 0 else max(least, 2 * energy / len(variances))
    for j in range(len(variances)):
        variances[j] = level


@bare
def _update(blocks: Blocks, belief: Belief, output: int, error: Array) -> None:
    change, gains = blocks.scratch[0], halves(blocks.scratch[3])[0]
    (cr, ci), (er, ei) = halves(change), halves(error)
    _expect(blocks, belief, output, error, gains)
    highest = 0.0
    for index in range(blocks.weights.shape[1]):
        xr, xi = halves(blocks.emphasised[slot_of(blocks, index)])
        variance = belief.variances[output, index]
        for j in range(len(gains)):
            gain = variance[j] * gains[j]
            cr[j] = gain * (xr[j] * er[j] + xi[j] * ei[j])
            ci[j] = gain * (xr[j] * ei[j] - xi[j] * er[j])
        least = _misalignment(blocks, belief, output, index, error)
        highest = max(highest, least[0])
        if not belief.step:
            _learn(blocks, belief, output, index, gains, least)
        partitioned.add_constrained(blocks, output, index, change)
    if belief.step:
        _level(blocks, belief, output, highest)


@bare
def _advance(state: State, line: Array, desired: Array, predicted: Array, adapting: bool) -> None:
    blocks = state.blocks
    block, inputs = len(blocks.taught), blocks.spectra.shape[1]
    done = 0
    while done < len(desired):
        count = min(block - blocks.place[0], len(desired) - done)
        rows = slice(done, done + count)
        done += count
        end = (state.lookback + done) * inputs
        first = end - (blocks.frame - block + blocks.place[0] + count) * inputs
        partitioned.predict(
            blocks, line[first:end], desired[rows], predicted[rows], adapting, state.unit
        )
        if blocks.place[0] == block:
            factor = partitioned.emphasise_inputs(blocks, line[first - inputs : end])
            error = blocks.scratch[2]
            for output in range(desired.shape[1] * adapting):
                if partitioned.error_spectrum(blocks, output, factor, error):
                    _update(blocks, state.belief, output, error)
            blocks.place[0], blocks.place[1] = 0, (blocks.place[1] + 1) % len(blocks.spectra)


@entry_point
def run(
    state: State, port: Port, x: Array, d: Array, adapt: Array, output: Array, error: Array
) -> int:
    return stream(_advance, state, port, x, d, adapt, output, error)
