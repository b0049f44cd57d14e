"""Finding how far a signal lags its reference, and how that lag drifts."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from adaptfit.core.checks import Array
from adaptfit.tasks.cancellation.frames import Frames, trust

MAX_DRIFT = 1e-3
# Chance gives peaks of about 5 standard deviations among the lags and drifts that are tried.
_CLEAR_PEAK = 7.0
_CHUNK = 8192
# Lags that count as none, and enough others beside them to show what chance does.
_NEAR, _FEWEST_CHANGES = 3, 64
# The central difference of tenth order.
_SLOPE = np.array([2, -25, 150, -600, 2100, 0, -2100, 600, -150, 25, -2], np.float32) / 2520


class Clock(NamedTuple):
    """Sample n of the signal goes with sample n − delay − drift·n of the reference."""

    delay: float = 0.0
    drift: float = 0.0

    def at(self, sample: float) -> float:
        return self.delay + self.drift * sample


def whiten(signal: Array, frame: int) -> Array:
    """Flatten the level over time and frequency, so that nothing loud outvotes the rest."""
    frames = Frames(frame, len(signal))
    # Unclipped, any two clicks would make a peak.
    return frames.weigh(signal, np.sqrt(trust(frames, signal, 1e-4))).clip(-3, 3)


def find_clock(reference: Array, signal: Array) -> Clock | None:
    """The line through the cross-correlation's peaks, or None where no peak stands out.

    Both are whitened. The reference has as many extra samples at each end as there are lags to try.
    """
    reach = (len(reference) - len(signal)) // 2
    chunk = min(_CHUNK, -(-len(signal) // 8))
    rows = _correlations(reference, signal, chunk)
    times = (np.arange(len(rows)) + 0.5) * chunk - len(signal) / 2
    total = rows.sum(axis=0)
    spread = _chance(reference, signal, total)
    centre = _nearest_peak(total, reach)
    drift = 0.0
    if (travel := int(MAX_DRIFT * len(signal))) >= 2:
        # Fourth powers find a peak that moves from row to row, which the plain sum smears.
        moving = _nearest_peak(np.sqrt(np.sqrt(sum(np.square(row * row) for row in rows))), reach)
        for near in {centre, moving}:
            slope, along = _sharpest_line(rows, times / len(signal), near, travel)
            if abs(along).max() > 1.15 * abs(total).max():
                drift, total, centre = slope / len(signal), along, int(np.argmax(abs(along)))
    if not abs(total[centre]) > _CLEAR_PEAK * spread[centre]:
        return None
    return Clock(centre - reach - drift * len(signal) / 2, drift)


def _correlations(reference: Array, signal: Array, chunk: int) -> Array:
    """One row for each chunk of the signal, and one column for each lag from the most negative."""
    lags = len(reference) - len(signal) + 1
    size = 1 << (chunk + lags - 2).bit_length()
    rows = np.empty((-(-len(signal) // chunk), lags), np.float32)
    for row, start in zip(rows, range(0, len(signal), chunk), strict=True):
        product = np.fft.rfft(reference[start : start + chunk + lags - 1], size, norm="ortho")
        product *= np.fft.rfft(signal[start : start + chunk], size, norm="ortho").conj()
        row[:] = np.fft.irfft(product)[lags - 1 :: -1]
    return rows


def _chance(reference: Array, signal: Array, correlation: Array) -> Array:
    """The correlation's standard deviation at each lag: more where both signals sound at once."""
    size = max(1, len(signal) // 1024)
    first, second = (np.add.reduceat(v**2, np.arange(0, len(v), size)) for v in (reference, signal))
    overlap = np.correlate(first, second, "valid")[::-1] + 1e-30
    shape = np.sqrt(np.interp(np.arange(len(correlation)) / size, range(len(overlap)), overlap))
    sounding = shape > 0.3 * shape.max()
    return (
        1.48 * np.median(abs(correlation / shape)[sounding]) * np.maximum(shape, 0.3 * shape.max())
    )


def _nearest_peak(correlation: Array, zero: int) -> int:
    """The highest peak. Of those that a periodic reference makes alike, the nearest to zero."""
    lean = 1 - 0.25 * abs(np.arange(len(correlation)) - zero) / max(zero, 1)
    return int(np.argmax(abs(correlation) * lean))


def _sharpest_line(rows: Array, times: Array, near: int, travel: int) -> tuple[int, Array]:
    """The slope, in lags from first row to last, whose sums are sharpest; and those sums."""
    half = travel // 2 + 16
    margin = 2 * half
    width = 2 * half + 1
    first, last = max(near - margin, 0), min(near + margin + 1, rows.shape[1])
    patch = np.pad(rows[:, first:last], ((0, 0), (first - near + margin, near + margin + 1 - last)))
    slopes = np.arange(-travel, travel + 1)
    sums = np.zeros((len(slopes), width), np.float32)
    for row, time in zip(patch, times, strict=True):
        shifts = np.clip(np.rint(slopes * time).astype(int), -half, half)
        sums += sliding_window_view(row, width)[half + shifts]
    best = int(np.argmax(np.square(np.square(sums / (abs(sums).max() + 1e-30))).sum(axis=1)))
    along = np.zeros(rows.shape[1] + 2 * half, np.float32)
    along[near : near + width] = sums[best]
    return int(slopes[best]), along[half:-half]


def move_together(reference: Array, signal: Array) -> bool:
    """Whether, at some coarser rate, their changes match far better now than at any other lag.

    This finds slow, rare events such as blinks, which whitening all but removes.
    """
    pair = np.array([reference, signal])
    while pair.shape[1] >= _FEWEST_CHANGES:
        first, second = np.fft.rfft(np.diff(pair), pair.shape[1] // 2 * 2)
        match = np.roll(abs(np.fft.irfft(first.conj() * second)), _NEAR)
        now, other = match[: 2 * _NEAR + 1], match[2 * _NEAR + 1 :]
        if now.max() > 2 * other.max():
            return True
        pair = pair[:, 1::2] + pair[:, :-1:2]
    return False


class Slip(NamedTuple):
    """How a residual says that an estimate should change."""

    gain: float
    clock: Clock  # to be added to the estimate's own
    drifts: bool  # whether the change of drift is beyond chance


def find_slip(frames: Frames, weights: Array, estimate: Array, residual: Array) -> Slip:
    """One Gauss-Newton step: a further delay τ changes the estimate by −τ times its slope."""
    samples = len(estimate)
    slope = np.convolve(estimate, _SLOPE, "same")
    columns = np.array([estimate, slope, slope * np.linspace(-0.5, 0.5, samples, dtype="f")])
    weighed = np.array([frames.weigh(column, weights) for column in columns])
    pull = (weighed @ residual).astype(float)
    spread = np.linalg.pinv(np.array([weighed @ column for column in columns], float), 1e-7)
    gain, shift, stretch = map(float, spread @ pull)
    cost = float(residual @ frames.weigh(residual, weights))
    drifts = bool(stretch**2 > max(1e-3, 100 / samples) * cost * spread[2, 2])
    return Slip(1 + gain, Clock(stretch / 2 - shift, -stretch / samples), drifts)
