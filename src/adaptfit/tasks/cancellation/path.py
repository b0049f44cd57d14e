"""The one fixed path that best explains a stretch of signal: weighted least squares."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array
from adaptfit.tasks.cancellation.frames import Frames

_ITERATIONS, _INNER_ITERATIONS = 25, 12
# Stop when two iterations together gain less than this share of the cost.
_TOLERANCE = 2e-3
_MOST_REFITTED = 256


class DelayLines:
    """The regressor matrix X of several references, applied by overlap-save and never formed.

    `references` is shaped (references, taps − 1 + samples), and a path (references, taps).
    """

    def __init__(self, references: Array, taps: int) -> None:
        self.references, self.taps = references, taps
        self.samples = references.shape[1] - taps + 1
        self._size = max(256, 1 << (3 * taps).bit_length())
        self._hop = self._size - taps + 1
        self._spare = -self.samples % self._hop
        padded = np.pad(references, ((0, 0), (0, self._spare)))
        blocks = sliding_window_view(padded, self._size, axis=1)[:, :: self._hop]
        self._spectra = np.fft.rfft(blocks, norm="ortho")

    def convolve(self, path: Array) -> Array:
        """X·path"""
        response = np.fft.rfft(path, self._size).astype(np.complex64)
        product = self._spectra[0] * response[0]
        for spectra, gains in zip(self._spectra[1:], response[1:], strict=True):
            product += spectra * gains
        return np.fft.irfft(product, norm="ortho")[:, self.taps - 1 :].ravel()[: self.samples]

    def correlate(self, signal: Array) -> Array:
        """Xᵀ·signal"""
        blocks = np.zeros((self._spectra.shape[1], self._size), np.float32)
        blocks[:, self.taps - 1 :] = np.pad(signal, (0, self._spare)).reshape(-1, self._hop)
        spectra = np.fft.rfft(blocks, norm="ortho").conj()
        sums = np.array([(own * spectra).sum(axis=0) for own in self._spectra], np.complex128)
        return np.fft.irfft(sums.conj(), norm="forward")[:, : self.taps]


class PathProblem:
    """Minimise (d − Xh)ᵀT(d − Xh) + ridge·‖h‖², where T weighs by time and frequency.

    XᵀTX is nearly a Toeplitz matrix, whose products cost an FFT of the path and no pass over the
    signal. So conjugate gradients on that matrix precondition those on the true one.
    `lead` is the tap at which most of the path lies.
    """

    def __init__(self, lines: DelayLines, frames: Frames, weights: Array, lead: int) -> None:
        self._lines, self._frames, self._weights = lines, frames, weights
        self._size = size = max(32, 2 << (lines.taps - 1).bit_length())
        aligned = lines.references[:, lines.taps - 1 - lead :][:, : lines.samples]
        gains = np.sqrt(weights)
        padded = np.zeros((len(aligned), (lines.samples // size + 2) * size), np.float32)
        for row, reference in zip(padded, aligned, strict=True):
            row[size // 2 :][: lines.samples] = frames.weigh(reference, gains)
        window = np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size)
        pieces = sliding_window_view(padded, size, axis=1)[:, :: size // 2]
        spectra = np.fft.rfft(pieces * window, norm="ortho")
        # Shaped (references, references, frequencies).
        self._information = size * np.array(
            [[(a.conj() * b).sum(axis=0, dtype=complex) for b in spectra] for a in spectra]
        )
        levels, self._axes = np.linalg.eigh(self._information.transpose(2, 0, 1))
        self._levels = np.maximum(levels, 0)

    def solve(self, signal: Array, start: Array, ridge: float, anchored: bool = False) -> Array:
        """The best path. If `anchored`, the ridge pulls it towards `start` and not to zero."""
        lines = self._lines
        level = self._frames.weigh(np.ones_like(signal), self._weights)
        total = float(level.sum())

        def weigh(values: Array) -> Array:
            """T·values, after taking out the constant that fits them best."""
            return self._frames.weigh(values - float(level @ values) / total, self._weights)

        # Rounding would swamp directions far weaker than the strongest, as between twin references.
        ridge = max(ridge, 1e-9 * self._levels.mean())
        inverse = self._with_levels(1 / (self._levels + ridge))

        def precondition(downhill: Array) -> Array:
            return _descend(
                lambda path: self._filter(self._information, path) + ridge * path,
                lambda slope: self._filter(inverse, slope),
                downhill,
                _INNER_ITERATIONS // (1 + 2 * anchored),
            )

        def curvature(path: Array) -> Array:
            return lines.correlate(weigh(lines.convolve(path))) + ridge * path

        residual = signal - lines.convolve(start)
        weighed = weigh(residual)
        away = start * (not anchored)
        cost = float(residual @ weighed) + ridge * float(np.vdot(away, away))
        downhill = lines.correlate(weighed) - ridge * away
        return start + _descend(curvature, precondition, downhill, _ITERATIONS, cost)

    def loss_outside(self, path: Array, first: ArrayLike, stop: ArrayLike) -> float:
        """What it costs to keep only some taps. Taps that hold mere noise cost about 1 each."""
        taps = np.arange(path.shape[1])
        outside = (taps < np.reshape(first, (-1, 1))) | (taps >= np.reshape(stop, (-1, 1)))
        outside = np.broadcast_to(outside, path.shape)
        pull = self._filter(self._information, path * outside)
        loss = float(np.vdot(path * outside, pull))
        if path.size > _MOST_REFITTED or outside.all():
            return loss
        # In a short path the taps that are left can take over much of the others' work.
        kept = self._matrix[np.ix_(~outside.ravel(), ~outside.ravel())]
        return loss - float(pull[~outside] @ np.linalg.solve(kept, pull[~outside]))

    @cached_property
    def _matrix(self) -> Array:
        taps = np.arange(self._lines.taps)
        lags = np.fft.irfft(self._information)[..., taps[:, None] - taps]
        matrix = lags.transpose(0, 2, 1, 3).reshape(len(taps) * len(lags), -1)
        return matrix + (1e-9 * self._levels.mean() + 1e-30) * np.eye(len(matrix))

    def well_known(self, path: Array) -> Array:
        """The path without the bands that the references hardly excite."""
        usual = np.median(self._levels[:, -1]) + 1e-3 * self._levels.mean() + 1e-30
        gains = self._with_levels(np.sqrt(np.minimum(self._levels / usual, 1)))
        return self._filter(gains, path[:, : self._lines.taps])

    def _with_levels(self, levels: Array) -> Array:
        return np.einsum("fik,fk,fjk->ijf", self._axes, levels, self._axes.conj(), order="C")

    def _filter(self, matrices: Array, path: Array) -> Array:
        product = (matrices * np.fft.rfft(path, self._size)).sum(axis=1)
        return np.fft.irfft(product)[:, : path.shape[1]]


def _descend(
    curvature: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    downhill: Array,
    iterations: int,
    cost: float = 0.0,
) -> Array:
    """Conjugate gradients from zero. They keep every direction, so `precondition` may vary."""
    directions, bends = np.empty((2, iterations, downhill.size))
    move, falls = np.zeros(downhill.shape), [0.0]
    for k in range(iterations):
        direction = precondition(downhill)
        direction -= (bends[:k] @ direction.ravel() @ directions[:k]).reshape(move.shape)
        bend = curvature(direction)
        slope, stiffness = np.vdot(downhill, direction), np.vdot(bend, direction)
        if not (stiffness > 0 and slope**2 > 1e-9 * stiffness * sum(falls)):
            break
        move += slope / stiffness * direction
        downhill = downhill - slope / stiffness * bend
        directions[k], bends[k] = direction.ravel(), bend.ravel() / stiffness
        falls.append(slope**2 / stiffness)
        if sum(falls[-2:]) < _TOLERANCE * (cost - sum(falls)):
            break
    return move
