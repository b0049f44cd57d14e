"""Reading a signal between its samples, to follow another rate or a drifting clock."""

import functools
import math

import numpy as np

from adaptfit.core.blocks import Source
from adaptfit.core.checks import Array
from adaptfit.core.compiler import kernel

# A Kaiser-windowed sinc: errors are 80 dB down over 92% of the band.
_ZEROS, _KAISER_BETA, _PHASES = 32, 8.0, 256


def standardise(values: Array, offset: float) -> tuple[Array, float]:
    """(values − offset)/scale in float32 with unit power, and the scale; 0 if nothing is left."""
    centred = np.subtract(values, offset, dtype=float)
    if not (peak := float(np.abs(centred).max(initial=0))):
        return centred.astype(np.float32), 0.0
    centred /= peak
    level = math.sqrt(centred @ centred / len(centred))
    return np.multiply(centred, 1 / level, dtype=np.float32), peak * level


def read_standardised(
    source: Source, step: float, start: int, stop: int
) -> list[tuple[Array, float]]:
    """Each channel and its scale at samples start·step to stop·step, with zeros beyond the ends."""
    first, last = (
        min(max(0, edge), source.samples)
        for edge in (int(start * step) - _reach(step), int(stop * step) + _reach(step))
    )
    channels = (standardise(column, offset_of(column)) for column in source.read(first, last).T)
    return [(resample(x, start * step - first, step, stop - start), scale) for x, scale in channels]


def offset_of(values: Array) -> float:
    """The mean, unless it is as small as chance makes it: then it is part of the signal."""
    if not len(values):
        return 0.0
    low, high, mean = float(values.min()), float(values.max()), float(values.mean(dtype=float))
    return low if low == high else mean if abs(mean) > 0.01 * (high - low) else 0.0


def resample(signal: Array, first: float, step: float, count: int) -> Array:
    """A float32 signal at `first`, `first + step`, ..., with zeros beyond its ends."""
    result = np.zeros(count, np.float32)
    if step == 1 and first % 1 == 0:
        start = int(first)
        inside = signal[max(start, 0) : max(start + count, 0)]
        result[max(-start, 0) :][: len(inside)] = inside
    else:
        table = _sinc_table(_stretch(step))
        width = table.shape[1]
        padded = np.pad(signal.astype(np.float32, copy=False), width)
        _interpolate(padded, table, float(first + width // 2 + 1), float(step), result)
    return result


def _reach(step: float) -> int:
    return math.ceil(_ZEROS * _stretch(step))


def _stretch(step: float) -> float:
    # Lowering the rate needs a lower cut-off. A drift is too slight to alias.
    return step if step > 1.01 else 1.0


@functools.lru_cache(8)
def _sinc_table(stretch: float) -> Array:
    half = _reach(stretch)
    fractions = np.linspace(0, 1, math.ceil(_PHASES / stretch) + 1)
    offsets = np.arange(1 - half, half + 1) - fractions[:, None]
    window = np.i0(_KAISER_BETA * np.sqrt(1 - (offsets / half) ** 2))
    table = np.sinc(offsets / stretch) * window
    return (table / table.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _interpolate(signal: Array, table: Array, first: float, step: float, result: Array) -> None:
    phases, width = len(table) - 1, table.shape[1]
    for k in range(len(result)):
        place = first + k * step
        if 0 <= place < len(signal) - width:
            start = np.uint64(place)
            phase = (place - start) * phases
            row = np.uint64(min(int(phase), phases - 1))
            above, share = row + np.uint64(1), np.float32(phase - row)
            total = np.float32(0)
            for j in range(np.uint64(width)):
                low = table[row, j]
                total += (low + share * (table[above, j] - low)) * signal[start + j]
            result[k] = total
