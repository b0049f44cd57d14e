"""An input and an output as the regression that identification solves, read block by block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import Source, read_padded, spans
from adaptfit.core.checks import Array
from adaptfit.surface import lags
from adaptfit.surface.quadratic import channel_shape, paired_sources

MIN_SAMPLES = 8


def read_at_rest(source: Source, start: int, stop: int, rest: Array) -> Array:
    """Samples in double precision, with the level `rest` before the first and after the last."""
    block = lags.in_double(read_padded(source, start, stop))
    if start >= 0 and stop <= source.samples:
        return block
    index = np.arange(start, stop)[:, None]
    return np.where((index < 0) | (index >= source.samples), rest, block)


class _Channel:
    def __init__(self, source: Source, index: int) -> None:
        self._source, self._index = source, index
        self.samples, self.channels, self.rate = source.samples, 1, source.rate

    def read(self, start: int, stop: int) -> Array:
        return self._source.read(start, stop)[:, self._index, None]


@dataclass(frozen=True, eq=False)
class Centred:
    """A signal less its mean. `rest` is the level that it is taken to hold outside the record."""

    source: Source
    mean: Array
    rest: Array

    @classmethod
    def of(cls, source: Source) -> "Centred":
        # Summed relative to the first sample, so that a constant becomes exactly zero.
        first = lags.in_double(source.read(0, 1))[0]
        total = sum(np.sum(source.read(*span) - first, axis=0) for span in spans(0, source.samples))
        mean = first + total / source.samples
        return cls(source, mean, mean)

    def read(self, start: int, stop: int) -> Array:
        return read_at_rest(self.source, start, stop, self.rest) - self.mean

    def opening_level(self) -> Array:
        """The level at which the record starts, which an impulse on one sample does not move."""
        return lags.in_double(np.sort(self.source.read(0, 3), axis=0)[1])


@dataclass(frozen=True)
class Window:
    """The lags of a model: x[k − delay − j] for j < taps, and d[k − 1 − j] for j < past_outputs."""

    delay: int
    taps: int
    past_outputs: int = 0

    @property
    def depth(self) -> int:
        return max(self.taps, self.past_outputs)

    @property
    def reach(self) -> int:
        """The first sample whose regressors all lie in the record."""
        return max(self.delay + self.taps - 1, self.past_outputs, 0)

    def size(self, inputs: int) -> int:
        return self.taps * inputs + self.past_outputs

    def columns(self, inputs: int) -> Array:
        """Where the weights on x, and then those on d, lie among the columns of `Record.lines`."""
        stride = inputs + bool(self.past_outputs)
        on_x = stride * np.arange(self.taps)[:, None] + np.arange(inputs)
        return np.r_[on_x.ravel(), stride * np.arange(self.past_outputs) + inputs]


@dataclass(frozen=True, eq=False)
class Record:
    """`single_event` marks a step or impulse test, which starts at rest and cannot be split."""

    x: Centred
    d: Centred
    samples: int
    inputs: int
    input_shape: tuple[int, ...]
    single_event: bool

    @classmethod
    def of(cls, x: ArrayLike | Source, d: ArrayLike | Source) -> "Record":
        inputs, output = paired_sources(x, d)
        if output.channels != 1:
            raise ValueError(
                f"d has {output.channels} channels; give one output at a time, such as d[:, 0],"
                " since each has a delay and a length of its own"
            )
        if inputs.samples < MIN_SAMPLES:
            raise ValueError(f"x and d hold {inputs.samples} samples; give at least {MIN_SAMPLES}")
        signals = [Centred.of(inputs), Centred.of(output)]
        if single_event := _changes_once(inputs):
            signals = [replace(signal, rest=signal.opening_level()) for signal in signals]
        shape = channel_shape(inputs)
        return cls(signals[0], signals[1], inputs.samples, inputs.channels, shape, single_event)

    @classmethod
    def each(cls, x: Source, d: Source) -> "list[Record]":
        """A record for each channel of d."""
        return [cls.of(x, _Channel(d, index)) for index in range(d.channels)]

    def rows(self, *windows: Window) -> tuple[int, int]:
        """The span of samples on which these models can be judged."""
        first = 0 if self.single_event else max(window.reach for window in windows)
        return first, self.samples + min(0, *(window.delay for window in windows))

    def line(self, window: Window, start: int, stop: int) -> Array:
        first = start - window.depth + 1
        line = self.x.read(first - window.delay, stop - window.delay)
        return np.hstack([line, self.d.read(first - 1, stop - 1)]) if window.past_outputs else line

    def lines(self, window: Window, start: int, stop: int) -> Iterator[tuple[Array, Array]]:
        """Yield a line of `window.depth` taps, and d beside a column of ones for the offset."""
        for span in lags.row_spans(window.depth, self.inputs, start, stop):
            d = self.d.read(*span)
            yield self.line(window, *span), np.vstack([d.T, np.ones(len(d))]).T

    def liveliest(self, samples: int) -> tuple[int, int]:
        """The span of at most `samples` samples in which x has the most energy, or nearly."""
        if self.samples <= samples:
            return 0, self.samples
        size = -(-samples // 8)
        energy = [
            np.sum(np.abs(self.x.read(*s)) ** 2, axis=0) for s in spans(0, self.samples, size)
        ]
        shares = np.sum(energy / np.maximum(np.sum(energy, axis=0), np.finfo(float).tiny), axis=1)
        totals = np.convolve(shares, np.ones(min(8, len(shares))), "valid")
        start = min(size * int(np.argmax(totals >= totals.max() / 2)), self.samples - samples)
        return start, start + samples

    def sounding(self, start: int, stop: int, least: int) -> tuple[int, int]:
        """The span without long silences of x at its ends, if that leaves `least` samples."""
        size = max(-(-(stop - start) // 64), 32)
        levels = np.array([self.x.read(*span).var(axis=0) for span in spans(start, stop, size)])
        loud = np.flatnonzero((levels > 1e-4 * np.quantile(levels, 0.9, axis=0)).any(axis=1))
        if not len(loud):
            return start, stop
        first, last = start + size * max(int(loud[0]) - 1, 0), start + size * (int(loud[-1]) + 1)
        return (
            (first, min(last, stop))
            if least <= last - first < 0.75 * (stop - start)
            else (start, stop)
        )


def _changes_once(x: Source) -> bool:
    """Whether one step, or the two edges of one pulse, are nearly all the change in each input."""
    total, largest = np.zeros(x.channels), np.zeros(x.channels)
    for start, stop in spans(1, x.samples):
        change = np.abs(np.diff(lags.in_double(x.read(start - 1, stop)), axis=0)) ** 2
        total, largest = total + change.sum(axis=0), np.maximum(largest, change.max(axis=0))
    if not total.any():
        raise ValueError("x is constant, so it cannot show how the output responds to it")
    if not np.isfinite(total).all():
        raise ValueError("the squares of x overflow; scale it to below 1e150")
    return x.samples > 50 and bool(np.all(largest >= 0.495 * total))
