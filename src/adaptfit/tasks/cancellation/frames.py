"""Measuring and weighing a float32 signal by time and frequency."""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import kernel
from adaptfit.filters.engine import aligned_zeros
from adaptfit.filters.frequency.transform import angles, halves, part, transform, twiddles


class Frames:
    """Half-overlapping sine windows of `size` samples, with size/2 bins in rising frequency."""

    def __init__(self, size: int, samples: int) -> None:
        self.size, self.hop, self.samples = size, size // 2, samples
        self.count = -(-samples // self.hop) + 1
        self._rows = aligned_zeros((3, size), np.float32)
        self._rows[0] = np.sin(np.pi * (np.arange(size) + 0.5) / size) / np.sqrt(self.hop)
        self._table = twiddles(self.hop, True, self._rows.dtype)
        self._places = np.argsort(np.argsort(-np.cos(angles(self.hop, True)))).astype(np.uint32)

    def power(self, signal: Array) -> Array:
        """Shaped (frames, bins), and scaled so that white noise has its variance in every bin."""
        power = np.empty((self.count, self.hop), np.float32)
        _measure(signal, self._rows, self._table, self._places, power)
        return power

    def weigh(self, signal: Array, gains: Array) -> Array:
        """Scale every bin of every frame. The map is symmetric, and gains of 1 change nothing."""
        result = np.zeros((self.count + 1) * self.hop, np.float32)
        _weigh(signal, self._rows, self._table, self._places, gains, result)
        return result[self.hop :][: self.samples]


@part
def _analyse(signal: Array, frame: int, rows: Array, table: Array) -> None:
    window, row = rows[0], rows[1]
    start = (frame - 1) * (len(row) // 2)
    skipped, inside = max(-start, 0), signal[max(start, 0) : start + len(row)]
    if len(inside) < len(row):
        for j in range(len(row)):
            row[j] = 0
    target, taper = row[skipped:], window[skipped:]
    for j in range(len(inside)):
        target[j] = inside[j] * taper[j]
    transform(row, rows[2], table, False)


@kernel(_nrt=False)
def _measure(signal: Array, rows: Array, table: Array, places: Array, power: Array) -> None:
    real, imag = halves(rows[1])
    for frame in range(len(power)):
        _analyse(signal, frame, rows, table)
        for j in range(len(real)):
            power[frame, places[j]] = real[j] * real[j] + imag[j] * imag[j]


@kernel(_nrt=False)
def _weigh(
    signal: Array, rows: Array, table: Array, places: Array, gains: Array, result: Array
) -> None:
    window, row, spare = rows[0], rows[1], rows[2]
    real, imag = halves(row)
    for frame in range(len(gains)):
        _analyse(signal, frame, rows, table)
        for j in range(len(real)):
            spare[j] = gains[frame, places[j]]
        for j in range(len(real)):
            real[j] *= spare[j]
            imag[j] *= spare[j]
        transform(row, spare, table, True)
        target = result[frame * len(real) :]
        for j in range(len(row)):
            target[j] += row[j] * window[j]


def smooth(values: Array, frames: int, bins: int) -> Array:
    """The mean over so many frames and bins to either side, as far as there are any."""
    for reach in (frames, bins):
        total, counts = values.copy(order="K"), np.ones((len(values), 1), values.dtype)
        for shift in range(1, reach + 1):
            total[shift:] += values[:-shift]
            total[:-shift] += values[shift:]
            counts[shift:] += 1
            counts[:-shift] += 1
        total /= counts
        values = total.T
    return values


def trust(frames: Frames, residual: Array, floor: float) -> Array:
    """One over the local power, which is taken as at least `floor` times the mean."""
    power = smooth(frames.power(residual), 1, 1)
    power += floor * power.mean() + 1e-14
    return np.reciprocal(power, out=power)
