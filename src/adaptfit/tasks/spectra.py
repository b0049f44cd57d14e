"""What a cleaning did to a recording: spectra and levels before and after, gathered by blocks."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from adaptfit.core.checks import Array

# Bounds on the work and on the result's size, whatever the recording's length.
_MOST_WINDOWS = 100
_MOST_LEVELS = 600
_LONGEST_WINDOW = 2**17


@dataclass(frozen=True, eq=False)
class BeforeAfter:
    """Row 0 of `spectra` and of `levels` is the input, and row 1 the output; channels averaged."""

    frequencies: Array = field(repr=False)
    spectra: Array = field(repr=False)  # one-sided densities, in units² per Hz
    times: Array = field(repr=False)
    levels: Array = field(repr=False)  # the variance around each time

    @property
    def reduction_db(self) -> float:
        before, after = self.levels.sum(axis=1)
        return 10 * math.log10(before / max(after, 1e-30 * before)) if before else 0.0


class Meter:
    """Watches consecutive blocks of real samples, shaped (samples, channels).

    The spectra resolve about `resolution` Hz, as far as the first block's length allows.
    """

    def __init__(self, samples: int, rate: float, resolution: float) -> None:
        self._samples, self._rate = samples, rate
        self._length = min(2 ** math.ceil(math.log2(max(16, rate / resolution))), _LONGEST_WINDOW)
        self._span = max(self._length // 4, math.ceil(samples / _MOST_LEVELS))
        self._seen = self._windows = 0
        self._spectra = np.zeros(1)
        self._times: list[float] = []
        self._levels: list[list[float]] = []

    def add(self, before: Array, after: Array) -> None:
        if not self._seen:
            self._length = min(self._length, len(before))
        edges = np.linspace(0, len(before), max(1, len(before) // self._span) + 1).astype(int)
        for start, stop in itertools.pairwise(edges):
            self._times.append((self._seen + (start + stop) / 2) / self._rate)
            self._levels.append([_variance(block[start:stop]) for block in (before, after)])
        self._seen += len(before)
        due = math.ceil(_MOST_WINDOWS * self._seen / self._samples) - self._windows
        count = min(due, 2 * len(before) // self._length - 1) if len(before) >= self._length else 0
        window = np.hanning(self._length + 2)[1:-1]
        window *= math.sqrt(2 / self._rate / (window @ window) / before.shape[1])
        for start in np.linspace(0, len(before) - self._length, count).astype(int):
            pair = np.stack([block[start : start + self._length].T for block in (before, after)])
            pair = np.ascontiguousarray(pair)
            spectra = np.fft.rfft((pair - pair.mean(axis=2, keepdims=True)) * window)
            self._spectra = self._spectra + (spectra.real**2 + spectra.imag**2).sum(axis=1)
        self._windows += count

    def result(self) -> BeforeAfter:
        frequencies = np.fft.rfftfreq(self._length, 1 / self._rate)
        spectra = self._spectra / self._windows
        return BeforeAfter(frequencies, spectra, np.array(self._times), np.array(self._levels).T)


def _variance(block: Array) -> float:
    # Matrix products are several times as fast as NumPy's sums over a few long columns.
    centred = np.subtract(block, block[0], dtype=float)
    mean = np.ones(len(block)) @ centred / len(block)
    return max(0.0, np.vdot(centred, centred) / centred.size - mean @ mean / len(mean))
