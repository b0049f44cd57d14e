"""Signals that are read and written a block at a time, so that long files never sit in memory."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, as_signal, require_finite

BLOCK_SAMPLES = 65_536


@runtime_checkable
class Source(Protocol):
    """A signal that can be read again and in any order. `rate` is None where unknown."""

    samples: int
    channels: int
    rate: float | None

    def read(self, start: int, stop: int) -> Array:
        """Finite samples shaped (stop - start, channels), for 0 ≤ start ≤ stop ≤ samples."""


class Sink(Protocol):
    def write(self, block: Array) -> None:
        """Append samples shaped (samples, channels)."""


class ArraySource:
    def __init__(self, name: str, values: ArrayLike, rate: float | None = None) -> None:
        self.array = as_signal(name, values)
        require_finite(name, self.array)
        self._columns = self.array[:, None] if self.array.ndim == 1 else self.array
        self.samples, self.channels = self._columns.shape
        self.rate = rate

    def read(self, start: int, stop: int) -> Array:
        return self._columns[start:stop]


class ArraySink:
    """Fills `array`, which is shaped (samples,) or (samples, channels), from its first row."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self._written = 0

    def write(self, block: Array) -> None:
        rows = self.array[self._written : self._written + len(block)]
        rows[...] = block.reshape(rows.shape)
        self._written += len(block)


def as_source(name: str, signal: ArrayLike | Source, rate: float | None = None) -> Source:
    return signal if isinstance(signal, Source) else ArraySource(name, signal, rate)


def spans(start: int, stop: int, size: int = BLOCK_SAMPLES) -> Iterator[tuple[int, int]]:
    """Consecutive (start, stop) pairs of at most `size` samples."""
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def read_padded(source: Source, start: int, stop: int) -> Array:
    """Like `source.read`, with zeros before the first sample and after the last."""
    first, last = (min(max(index, 0), source.samples) for index in (start, stop))
    inside = source.read(first, last)
    if len(inside) == stop - start:
        return inside
    block = np.zeros((stop - start, source.channels), inside.dtype)
    if len(inside):
        block[first - start : last - start] = inside
    return block
