"""The update that both frequency-domain filters make at the end of a block.

In each bin of each partition, W += P·conj(X)·E / R. P is the expected |W − path|², and R the
expected |E|²: what the P of all partitions leave, plus the error's own recent power.

P has the units of the path, so no constant can start it. It starts at zero, and is raised to what
a running regression of E on X shows whenever that is beyond chance. An echo path that changes
shows there, and sooner if it makes the error louder than d, which raises P to |W|². Near-end talk
does neither: it only raises R, which holds the weights still.
"""

from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare
from adaptfit.filters.frequency import blocks as partitioned
from adaptfit.filters.frequency.blocks import Blocks, clear, slot_of
from adaptfit.filters.frequency.transform import copy, halves, transform
from adaptfit.filters.stream import Port, entry_point, stream

_NOISE_MEMORY = 0.92
# The share of what theory says a block teaches. Theory takes bins and partitions as independent.
_LEARNT = 0.35
# The regression sees only part of a misalignment, so P is set well above what it shows.
_BOOST = 8
# The same for a change of gain, which counts once its squared standard score passes _GAIN_CHANCE.
_GAIN_BOOST, _GAIN_CHANCE = 8, 12
# Bins below this share of the input's mean power hold mostly leakage. That is alike in all of them,
# so they would turn one fluke into overwhelming evidence.
_LEAKED = 0.02
_MOST_GROWTH = 16
# Without evidence FrequencyLMS's P fades, to this share of |W|², so that noise moves it less.
_LMS_FADE, _LMS_DOUBT = 0.99, 0.01


class Belief(NamedTuple):
    variances: Array  # P, shaped (outputs, partitions·inputs, bins)
    evidence: Array  # the same with 4 rows: the regression's two parts, its variance and Σ|X|²
    sleep: Array  # (outputs, partitions·inputs): blocks without any evidence, or −1 after some
    noise: Array  # (outputs, bins): the running |E|²
    leakage: Array  # see `leakage_window`
    step: float  # 0 for the Kalman rule
    regularization: float  # NaN to follow the signals
    process_noise: float
    tiny: Any


class State(NamedTuple):
    blocks: Blocks
    belief: Belief
    unit: Any  # i in the signals' type, or 0 if that is real
    lookback: int


def leakage_window(block: int, frame: int) -> Array:
    """The lag window that spreads power over the bins as cutting a block out of a frame does.

    The surplus at lag 0 puts a floor of 3% of the mean under every bin.
    """
    lags = np.minimum(np.arange(frame), frame - np.arange(frame))
    return np.maximum(1 - lags / block, 0) + 0.03 * (lags == 0)


@bare
def _expect(blocks: Blocks, belief: Belief, output: int, error: Array, gains: Array) -> float:
    """Fill `gains` with step/R. Returns the share of the error that P accounts for."""
    real, tiny, row = gains.dtype.type, belief.tiny, blocks.scratch[0]
    clear(row)
    for index in range(blocks.weights.shape[1]):
        xr, xi = halves(blocks.emphasised[slot_of(blocks, index)])
        variance = belief.variances[output, index]
        for j in range(len(gains)):
            row[j] += variance[j] * (xr[j] * xr[j] + xi[j] * xi[j])
    copy(row[: len(gains)], gains)
    transform(row, blocks.scratch[1], blocks.table, True)
    for j in range(len(row)):
        row[j] *= belief.leakage[j]
    transform(row, blocks.scratch[1], blocks.table, False)
    (er, ei), noise = halves(error), belief.noise[output]
    for j in range(len(gains)):
        noise[j] += real(1 - _NOISE_MEMORY) * (er[j] * er[j] + ei[j] * ei[j] + tiny - noise[j])
    share, step = real(len(blocks.taught) / blocks.frame), real(belief.step or 1)
    constant, accounted = real(belief.regularization), real(0)
    for j in range(len(gains)):
        predicted = share * max(real(0.8) * gains[j], row[j]) + tiny
        gains[j] = step / (predicted + (constant if constant >= 0 else noise[j]))
        accounted += predicted * gains[j]
    return accounted / step / len(gains)


@bare
def _misalignment(
    blocks: Blocks, belief: Belief, output: int, index: int, error: Array, caution: float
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
    floor = bins = excess = along = flat = shaped = real(0)
    for j in range(len(er)):
        old = memory * energy[j]
        total = old + share * (xr[j] * xr[j] + xi[j] * xi[j]) + tiny
        inverse = real(1) / total
        kept, a, b = old * inverse, xr[j] * inverse, xi[j] * inverse
        ur, ui = a * er[j] + b * ei[j], a * ei[j] - b * er[j]
        energy[j], mr[j], mi[j] = total, kept * mr[j] + ur, kept * mi[j] + ui
        spread[j] = kept * kept * spread[j] + ur * ur + ui * ui + tiny
        floor += total
    floor *= real(_LEAKED / len(er))
    for j in range(len(er)):
        # Each bin has a vote of energy/(energy + floor).
        precision = energy[j] / ((energy[j] + floor) * spread[j] + tiny)
        bins += precision * spread[j]
        excess += (mr[j] * mr[j] + mi[j] * mi[j]) * precision
        along += (mr[j] * wr[j] + mi[j] * wi[j]) * precision
        flat += precision
        shaped += (wr[j] * wr[j] + wi[j] * wi[j]) * precision
    # A change of gain is one number for all bins, so it shows far sooner than any other.
    gain = along / (shaped + tiny)
    share_of_path = _GAIN_BOOST * max(gain * along - caution * _GAIN_CHANCE, 0) / (shaped + tiny)
    # By chance alone the mean of |m|²/variance is 1, give or take less the more bins there are.
    beyond = excess - bins - caution * (0.05 * bins + 2 * bins**0.5 + 32)
    if beyond > 0.3 * bins:
        belief.sleep[output, index] = -1
    elif not beyond > 0:
        belief.sleep[output, index] += sleep >= 0
    return _BOOST * beyond / flat if beyond > 0 else 0.0, min(share_of_path, 4.0)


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
def _energy(blocks: Blocks, output: int) -> float:
    """The sum of one output's squared taps."""
    weights = blocks.weights[output].flat
    total = blocks.scratch.dtype.type(0)
    for j in range(len(weights)):
        total += weights[j] * weights[j]
    return total * 2 / blocks.weights.shape[2]


@bare
def _update(blocks: Blocks, belief: Belief, output: int, error: Array, wrong: bool) -> None:
    change, gains = blocks.scratch[0], halves(blocks.scratch[3])[0]
    (cr, ci), (er, ei) = halves(change), halves(error)
    accounted = _expect(blocks, belief, output, error, gains)
    highest, energy = 0.0, _energy(blocks, output)
    # Where the error is far above what P allows, a fluke would cost all that has been learnt.
    caution = 1 + 1 / (1 + 50 * accounted) if energy else 1.0
    for index in range(blocks.weights.shape[1]):
        xr, xi = halves(blocks.emphasised[slot_of(blocks, index)])
        variance = belief.variances[output, index]
        for j in range(len(gains)):
            gain = variance[j] * gains[j]
            cr[j] = gain * (xr[j] * er[j] + xi[j] * ei[j])
            ci[j] = gain * (xr[j] * ei[j] - xi[j] * er[j])
        flat, shaped = _misalignment(blocks, belief, output, index, error, caution)
        if energy:  # a fluke while x is faint must not claim a path far stronger than the known one
            flat = min(flat, _MOST_GROWTH * energy)
        highest = max(highest, flat)
        if not belief.step:
            _learn(blocks, belief, output, index, gains, (flat, max(shaped, wrong * 1.0)))
        partitioned.add_constrained(blocks, output, index, change)
    if belief.step:
        # One P for all makes R a normalisation, which the error's power regularises.
        variances = belief.variances[output].flat
        doubt = (1 if highest or wrong else _LMS_DOUBT) * energy / blocks.weights.shape[1]
        level = max(highest, doubt, _LMS_FADE * min(variances[0], energy))
        for j in range(len(variances)):
            variances[j] = 1.0 if belief.regularization >= 0 else level


@bare
def _advance(state: State, line: Array, desired: Array, predicted: Array, adapting: bool) -> None:
    blocks = state.blocks
    block, inputs = len(blocks.taught), blocks.spectra.shape[1]
    guarded, done = not state.belief.regularization >= 0, 0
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
                wrong = partitioned.judge_output(blocks, output, guarded)
                if partitioned.error_spectrum(blocks, output, factor, error):
                    _update(blocks, state.belief, output, error, wrong)
            blocks.place[0], blocks.place[1] = 0, (blocks.place[1] + 1) % len(blocks.spectra)


@entry_point
def run(
    state: State, port: Port, x: Array, d: Array, adapt: Array, output: Array, error: Array
) -> int:
    return stream(_advance, state, port, x, d, adapt, output, error)
