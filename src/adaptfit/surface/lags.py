"""Exact products with the matrix X of a delay line, which is never formed.

A `line` is shaped (taps - 1 + samples, inputs): the samples, after the history that the first of
them needs. Row k of X is then line[k + taps - 1], ..., line[k], ordered as `weights.ravel()`.
"""

import copy
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from adaptfit.core.blocks import BLOCK_SAMPLES, Source, read_padded, spans
from adaptfit.core.checks import Array

# Up to here one matrix product for each lag is faster than FFTs.
_DIRECT_TAPS = 8
# And up to this many multiplications, so is one plain sum for each pair of channels.
_SHORT_WORK = 1 << 20


def in_double(values: Array) -> Array:
    return values.astype(np.result_type(values, np.float64), copy=False)


def read_lines(
    x: Source, d: Source, taps: int, delay: int, start: int, stop: int
) -> Iterator[tuple[Array, Array]]:
    """Yield (line, d) for rows `start` to `stop`."""
    for first, last in row_spans(taps, x.channels, start, stop):
        line = read_padded(x, first - delay - taps + 1, last - delay)
        yield in_double(line), in_double(d.read(first, last))


def row_spans(taps: int, inputs: int, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Blocks of rows that fill a whole number of FFT frames, and stay in the cache."""
    hop = _frame_size(taps) - taps + 1
    return spans(start, stop, hop * max(1, BLOCK_SAMPLES // inputs // hop))


def _frame_size(taps: int) -> int:
    return 1 << (min(max(8 * taps, 512), max(2 * taps, BLOCK_SAMPLES)) - 1).bit_length()


def _framing(taps: int, samples: int) -> tuple[int, int, int]:
    """The FFT size, the new samples in a frame, and the number of frames."""
    size = min(_frame_size(taps), 1 << (samples + taps - 2).bit_length())
    hop = size - taps + 1
    return size, hop, -(-samples // hop)


def _spectra(signal: Array, length: int, framing: tuple[int, int, int], real: bool) -> Array:
    """FFTs of frames of `length` samples, shaped (channels, frames, frequencies)."""
    size, hop, frames = framing
    channels = signal.T
    if missing := (frames - 1) * hop + length - len(signal):
        channels = np.concatenate([channels, np.zeros((len(channels), missing))], axis=1)
    padded = np.zeros((len(channels), frames, size), float if real else complex)
    padded[..., :length] = sliding_window_view(channels, length, axis=1)[:, ::hop]
    return np.fft.rfft(padded) if real else np.fft.fft(padded, out=padded)


def _is_short(taps: int, samples: int, pairs: int) -> bool:
    """Each lag and each sample also costs a call, as much as a hundred multiplications do."""
    return samples > 0 and pairs * (taps + 100) * (samples + 100) <= _SHORT_WORK


def correlate(line: Array, *signals: Array) -> Array:
    """Xᴴ·[signals side by side], shaped (taps·inputs, their channels)."""
    samples = len(signals[0])
    taps = len(line) - samples + 1
    if taps <= _DIRECT_TAPS:
        columns = line.conj().T
        lagged = [columns[:, first : first + samples] for first in reversed(range(taps))]
        return np.hstack([np.vstack([rows @ y for rows in lagged]) for y in signals])
    channels = [channel for y in signals for channel in y.T]
    if _is_short(taps, samples, line.shape[1] * len(channels)):
        pairs = np.array([[np.correlate(x, y) for y in channels] for x in line.T])
        return pairs.conj().transpose(2, 0, 1)[::-1].reshape(-1, len(channels))
    real = not any(map(np.iscomplexobj, (line, *signals)))
    framing = size, hop, _ = _framing(taps, samples)
    history = _spectra(line, size, framing, real)[:, None]
    # Summed over the frames first, the products need one inverse FFT in all.
    sums = [np.vecdot(history.mT, _spectra(y, hop, framing, real).mT) for y in signals]
    circular = (np.fft.irfft if real else np.fft.ifft)(np.concatenate(sums, axis=1), size)
    lags = circular[..., np.arange(1 - taps, 1)]
    return np.moveaxis(lags, -1, 0).reshape(taps * line.shape[1], -1)


def convolve(line: Array, weights: Array) -> Array:
    """X·weights, for weights shaped (taps·inputs, outputs)."""
    responses = weights.reshape(-1, line.shape[1], weights.shape[1])
    taps = len(responses)
    samples = len(line) - taps + 1
    if taps <= _DIRECT_TAPS or samples == 0:
        products = (np.dot(line[k : k + samples], w) for k, w in enumerate(responses[::-1]))
        return sum(products, np.zeros((samples, weights.shape[1])))
    if _is_short(taps, samples, responses[0].size):
        pairs = [zip(line.T, each, strict=True) for each in responses.T]
        return np.transpose([sum(np.convolve(x, w, "valid") for x, w in each) for each in pairs])
    real = not (np.iscomplexobj(line) or np.iscomplexobj(weights))
    framing = size, _, _ = _framing(taps, samples)
    gains = (np.fft.rfft if real else np.fft.fft)(responses.T, size)
    spectra = np.einsum("oif,ikf->okf", gains, _spectra(line, size, framing, real))
    frames = (np.fft.irfft if real else np.fft.ifft)(spectra, size)
    return frames[..., taps - 1 :].reshape(len(gains), -1)[:, :samples].T


def rows(line: Array, taps: int) -> Array:
    """X itself, for a short piece of a line."""
    if taps == 1:
        return line
    windows = sliding_window_view(line, taps, axis=0)[..., ::-1]
    return windows.transpose(0, 2, 1).reshape(len(windows), -1)


def row_energies(line: Array, taps: int) -> Array:
    """The squared length of each row of X."""
    energy = np.einsum("ki,ki->k", line, line.conj()).real
    if taps > 1:
        running = np.cumsum(energy)
        energy = running[taps - 1 :].copy()
        energy[1:] -= running[:-taps]
    return energy


class LagSums:
    """XᴴX, Xᴴd and dᴴd over blocks of rows, without any pass that costs samples·taps.

    XᴴX follows from its first block column: one step down a diagonal gains the product of two
    samples before the first row, and loses that of two samples at the end.
    """

    def __init__(self, taps: int) -> None:
        self.taps = taps
        self.samples = 0
        # For each run of consecutive rows, the samples before it and at its end, newest first.
        self._heads: list[Array] = []
        self._tails: list[Array] = []

    def add(self, line: Array, d: Array) -> None:
        history, self._inputs = self.taps - 1, line.shape[1]
        products = correlate(line, line[history:], d)
        energy = np.vecdot(d.T, d.T).real
        self._products: Array = self._products + products if self.samples else products
        self.energy: Array = self.energy + energy if self.samples else energy
        head = line[:history][::-1].flatten()
        if self.samples and np.array_equal(head, self._tails[-1]):
            self._tails.pop()
        else:
            self._heads.append(head)
        self._tails.append(line[len(d) :][::-1].flatten())
        self.samples += len(d)

    @classmethod
    def of_run(cls, parts: "list[LagSums]") -> "LagSums":
        """The sums over parts that fill one run of rows: the first opens it, the last ends it."""
        whole = copy.copy(parts[0])
        whole._heads, whole._tails = parts[0]._heads[:1], parts[-1]._tails[-1:]
        whole.samples = sum(part.samples for part in parts)
        whole.energy = np.sum([part.energy for part in parts], axis=0)
        whole._products = np.sum([part._products for part in parts], axis=0)
        return whole

    @property
    def cross(self) -> Array:
        return self._products[:, self._inputs :]

    def gram(self, factor: float = 1.0, taps: int | None = None) -> Array:
        """factor·XᴴX, or its part for the first `taps` taps."""
        inputs, ends = self._inputs, np.array(self._heads + self._tails)
        size = (taps or self.taps) * inputs
        ends = np.hstack([np.zeros((len(ends), inputs)), ends[:, : size - inputs]])
        gram = ends.conj().T @ (ends * np.repeat([factor, -factor], len(self._heads))[:, None])
        first = factor * self._products[:size, :inputs]
        first = first if np.iscomplexobj(gram) else first.real
        gram[:, :inputs], gram[:inputs] = first, first.conj().T
        gram[:inputs, :inputs] = (first[:inputs] + first[:inputs].conj().T) / 2
        for row in range(inputs, len(gram), inputs):
            gram[row : row + inputs, inputs:] += gram[row - inputs : row, :-inputs]
        return gram
