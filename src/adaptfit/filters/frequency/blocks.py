"""Partitioned overlap-save convolution that answers every sample at once.

The taps are cut into partitions of one block, each kept as a spectrum. A block that is not yet
complete is filtered as if zeros followed, which a causal filter cannot tell from the truth.
"""

from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare
from adaptfit.filters.arithmetic import power
from adaptfit.filters.frequency.transform import halves, part, transform
from adaptfit.filters.levels import CELL, calls_for_muting

# The input's lag-one correlation is measured over about a hundred blocks, and nearly all removed.
_EMPHASIS_MEMORY, _EMPHASIS = 0.99, 0.95
_SHORTEST_EMPHASISED = 16
# Weights are wrong when the error has this much more energy than d over five blocks, and over at
# least so many samples. A second voice raises both alike.
_HARMFUL, _SAMPLES_JUDGED = 1.3, 1280

# The energies of d and of the true error, with a short memory for muting and with a longer one.
LOUDNESS = np.dtype(
    [(name, "f8") for name in ("desired", "error", "lasting_desired", "lasting_error", "muted")]
)


class Blocks(NamedTuple):
    """Every row is real: a spectrum's two parts, or a frame's samples, real parts first."""

    weights: Array  # (outputs, partitions·inputs, row)
    spectra: Array  # (partitions, inputs, row), a ring
    emphasised: Array  # the same of x[k] − a·x[k − 1], whose weak bins suffer less from leakage
    errors: Array  # (outputs, row): the block's errors at the end of a frame; 0 where frozen
    taught: Array  # (block,): which of them count
    place: Array  # the samples that the block has so far, and its slot in the ring
    moments: Array  # the input's sums of products at lags 0 and 1
    loudness: Array  # one record for each output
    scratch: Array  # (4, row)
    table: Array
    taps: int
    frame: int


@part
def slot_of(blocks: Blocks, index: int) -> tuple[int, int]:
    """Where the spectrum lies that row `index` of an output's weights multiplies."""
    partitions, inputs, _ = blocks.spectra.shape
    slot = blocks.place[1] - index // inputs
    return slot + partitions * (slot < 0), index % inputs


@part
def clear(row: Array) -> None:
    for j in range(len(row)):
        row[j] = 0


@bare
def load_frame(blocks: Blocks, recent: Array, channel: int, row: Array) -> None:
    """Put one input's samples, which `recent` holds interleaved, at the start of `row`."""
    inputs, imag = blocks.spectra.shape[1], row[blocks.frame :]
    count = len(recent) // inputs
    if count < blocks.frame:
        clear(row)
    if inputs == 1 and not len(imag):
        for j in range(count):
            row[j] = recent[j].real
        return
    for j in range(count):
        row[j] = recent[j * inputs + channel].real
    for j in range(min(count, len(imag))):
        imag[j] = recent[j * inputs + channel].imag


@bare
def convolve(blocks: Blocks, output: int) -> None:
    """Leave one output's frame, times the number of bins, in the first scratch row."""
    total = blocks.scratch[0]
    clear(total)
    real, imag = halves(total)
    for index in range(blocks.weights.shape[1]):
        xr, xi = halves(blocks.spectra[slot_of(blocks, index)])
        wr, wi = halves(blocks.weights[output, index])
        for j in range(len(real)):
            real[j] += xr[j] * wr[j] - xi[j] * wi[j]
            imag[j] += xr[j] * wi[j] + xi[j] * wr[j]
    transform(total, blocks.scratch[1], blocks.table, True)


@bare
def predict(
    blocks: Blocks, recent: Array, desired: Array, predicted: Array, adapting: bool, unit: Any
) -> None:
    """Filter the next samples of a block. `recent` holds the frame so far; `unit` is i or 0."""
    for channel in range(blocks.spectra.shape[1]):
        row = blocks.spectra[blocks.place[1], channel]
        load_frame(blocks, recent, channel, row)
        transform(row, blocks.scratch[1], blocks.table, False)
    count, outputs = desired.shape
    first = blocks.frame - len(blocks.taught) + blocks.place[0]
    frame = blocks.scratch[0]
    real, imag = frame[first:], frame[len(frame) - blocks.frame + first :]
    scale, counted = frame.dtype.type(2 / len(frame)), frame.dtype.type(adapting)
    for output in range(outputs):
        convolve(blocks, output)
        errors = blocks.errors[output, first:]
        for j in range(count):
            value = scale * (real[j] + unit * imag[j])
            predicted[j, output] = value
            errors[j] = counted * (desired[j, output] - value).real
        for j in range(count * (len(frame) > blocks.frame)):
            errors[blocks.frame + j] = counted * (desired[j, output] - predicted[j, output]).imag
        if adapting:
            _weigh_output(blocks.loudness[output], desired, predicted, output)
    taught = blocks.taught[blocks.place[0] :]
    for j in range(count):
        taught[j] = counted
    blocks.place[0] += count


@bare
def _weigh_output(loudness: Any, desired: Array, predicted: Array, output: int) -> None:
    """Count in the energies of d and of the true error, and withhold an output that is muted."""
    wanted = left = 0.0
    for j in range(len(desired)):
        wanted += power(desired[j, output])
        left += power(desired[j, output] - predicted[j, output])
    loudness.desired += wanted
    loudness.error += left
    loudness.lasting_desired += wanted
    loudness.lasting_error += left
    if loudness.muted:
        clear(predicted[:, output])


@bare
def judge_output(blocks: Blocks, output: int, guarded: bool) -> bool:
    """Decide on muting for the next block, and say whether the weights are worse than none."""
    loudness, block = blocks.loudness[output], len(blocks.taught)
    loudness.muted = guarded and calls_for_muting(loudness.muted, loudness.error, loudness.desired)
    brief, lasting = 0.75 ** (block / CELL), max(0.8, 1 - block / _SAMPLES_JUDGED)
    loudness.desired *= brief
    loudness.error *= brief
    loudness.lasting_desired *= lasting
    loudness.lasting_error *= lasting
    return loudness.lasting_error > _HARMFUL * loudness.lasting_desired


@bare
def emphasise_inputs(blocks: Blocks, recent: Array) -> float:
    """Store the emphasised spectra of a whole frame and the sample before it. Returns a."""
    inputs = blocks.spectra.shape[1]
    factor = blocks.scratch.dtype.type(0)
    if len(blocks.taught) >= _SHORTEST_EMPHASISED:
        now = recent[len(recent) - len(blocks.taught) * inputs :]
        before = recent[len(recent) - len(now) - inputs :]
        same = apart = factor
        for j in range(len(now)):
            same += (now[j] * now[j].conjugate()).real
            apart += (now[j] * before[j].conjugate()).real
        moments = blocks.moments
        moments[0] = _EMPHASIS_MEMORY * moments[0] + same + 1e-300
        moments[1] = _EMPHASIS_MEMORY * moments[1] + apart
        factor = blocks.scratch.dtype.type(_EMPHASIS * max(-1, min(1, moments[1] / moments[0])))
    earlier = blocks.scratch[1]
    for channel in range(inputs):
        row = blocks.emphasised[blocks.place[1], channel]
        load_frame(blocks, recent[inputs:], channel, row)
        load_frame(blocks, recent[: len(recent) - inputs], channel, earlier)
        for j in range(len(row)):
            row[j] -= factor * earlier[j]
        transform(row, earlier, blocks.table, False)
    return factor


@bare
def error_spectrum(blocks: Blocks, output: int, factor: float, row: Array) -> bool:
    """The spectrum of the block's errors, emphasised as the inputs are. False if all are zero."""
    clear(row)
    taught, count = blocks.taught, len(blocks.taught)
    heard = False
    for first in range(blocks.frame - count, len(row), blocks.frame):
        errors, target = blocks.errors[output, first:], row[first:]
        # The error before the first was made with other weights.
        target[0] = errors[0] * (count < _SHORTEST_EMPHASISED)
        if count < _SHORTEST_EMPHASISED:
            for j in range(1, count):
                target[j] = errors[j]
        else:
            for j in range(count - 1):
                target[j + 1] = taught[j] * taught[j + 1] * (errors[j + 1] - factor * errors[j])
        for j in range(count):
            heard |= target[j] != 0
    transform(row, blocks.scratch[1], blocks.table, False)
    return heard


@bare
def add_constrained(blocks: Blocks, output: int, index: int, change: Array) -> None:
    """Add to a partition that part of a change which lies within its taps."""
    block = len(blocks.taught)
    length = min(block, blocks.taps - index // blocks.spectra.shape[1] * block)
    transform(change, blocks.scratch[1], blocks.table, True)
    for first in range(0, len(change), blocks.frame):
        clear(change[first + length : first + blocks.frame])
    transform(change, blocks.scratch[1], blocks.table, False)
    weights, scale = blocks.weights[output, index], change.dtype.type(2 / len(change))
    for j in range(len(weights)):
        weights[j] += scale * change[j]
