"""Following a path that moves, and using the best estimate at each time and frequency."""

from collections.abc import Iterator

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.filters.base import Filter
from adaptfit.filters.frequency.kalman import FrequencyKalman
from adaptfit.tasks.cancellation.frames import Frames, smooth
from adaptfit.tasks.cancellation.path import DelayLines

_BAND_BINS = 8
# Estimates are compared over this many frames and bands to either side.
_JUDGED_FRAMES, _JUDGED_BANDS = 3, 8
# A moving path can also bend towards the wanted signal, so it must win by 0.4 dB.
_HANDICAP = 0.1
_SHARPNESS = 30
# If the first pass wins no more of the time than this, the path stands still.
_RARE = 1e-3


def run_filter(adaptive: Filter, references: Array, signal: Array) -> Array:
    """The filter's estimate of `signal`. The references start earlier, to fill the taps."""
    history = references.shape[1] - len(signal)
    x = np.ascontiguousarray(references.T)
    adaptive.process(x[:history], np.zeros(history, np.float32), adapt=False)
    return adaptive.process(x[history:], signal)[0]


def follow(frames: Frames, lines: DelayLines, signal: Array, path: Array) -> Array:
    """The fixed path's estimate, improved wherever a path that moves does clearly better.

    Kalman filters give estimates from the past and from the future. Before a change of path the
    first is right, after it the second, and their mean does not lag behind a steady movement.
    """
    fixed = lines.convolve(path)
    floor = 1e-4 * np.mean((signal - fixed) ** 2) + 1e-14
    passes = _passes(frames, lines.references, signal, path)
    fixed_loss, zero_loss, first_loss = (
        _loss(frames, signal - estimate, floor) for estimate in (fixed, 0, next(passes))
    )
    moving = []
    if np.mean(first_loss + _HANDICAP < fixed_loss) > _RARE:
        backward, forward = passes
        moving = [backward, forward, (backward + forward) / 2]
    rivals = [*(_loss(frames, signal - estimate, floor) for estimate in moving), zero_loss]
    losses = np.array([fixed_loss, *(loss + _HANDICAP for loss in rivals)])
    shares = np.exp(np.maximum(_SHARPNESS * (losses.min(axis=0) - losses), -30))
    shares /= shares.sum(axis=0)
    total = np.zeros_like(signal)
    for estimate, share in zip([fixed, *moving], shares[:-1], strict=True):
        total += frames.weigh(estimate, np.repeat(share, _BAND_BINS, axis=1))
    return total


def _passes(frames: Frames, references: Array, signal: Array, path: Array) -> Iterator[Array]:
    """Forwards, backwards and forwards again, each starting where the last one ended."""
    block = max(frames.hop, 1 << (path.shape[1] // 16).bit_length())
    weights = path.T
    for way in (1, -1, 1):
        kalman = FrequencyKalman(len(weights), block, weights=weights[::way])
        yield run_filter(kalman, references[:, ::way], signal[::way])[::way].copy()
        weights = kalman.weights[::way]


def _loss(frames: Frames, residual: Array, floor: float) -> Array:
    # In logarithms, the few bins where the near end is loud do not outvote those where it is not.
    power = frames.power(residual)
    logs = np.log(power[:, ::2] + power[:, 1::2] + floor).reshape(-1, _BAND_BINS // 2)
    bands = logs @ np.full(_BAND_BINS // 2, 2 / _BAND_BINS, np.float32)
    return smooth(bands.reshape(frames.count, -1), _JUDGED_FRAMES, _JUDGED_BANDS)


def harmless(frames: Frames, signal: Array, estimate: Array) -> Array:
    """The estimate, faded out wherever subtracting it would make the signal much louder.

    Over a short stretch the wanted signal and the interference can cancel each other by chance,
    so the shorter the stretch, the more gain is allowed.
    """
    starts = np.arange(0, len(signal), max(8, frames.hop // 4))
    energies = np.array([np.add.reduceat(v**2, starts) for v in (signal, signal - estimate)]).T
    loud = np.zeros((len(starts), 1), np.float32)
    for reach, most in ((0, 1000), (3, 10), (12, 3)):
        before, after = smooth(energies, reach, 0).T
        loud[after > most * before] = 1
    if not loud.any():
        return estimate
    kept = np.interp(np.arange(len(signal)), starts + starts[1] / 2, smooth(loud, 1, 0)[:, 0] == 0)
    # The fade spares what it would spoil, such as an onset straight after digital silence.
    kept[np.repeat(energies[:, 1] < 0.1 * energies[:, 0], starts[1])[: len(signal)]] = 1
    return estimate * kept.astype(np.float32)
