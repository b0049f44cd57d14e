"""Placing a jump of the hum to the sample, where its envelopes know it only to a cycle or two."""

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.tasks.hum.carrier import Carrier

_BLURRED = np.arange(-5, 5)  # the frames in which a jump may really lie, if a heartbeat hides it


def sharpen_jumps(
    carrier: Carrier, signal: Array, envelopes: Array, moving: Array, jumps: Array, cleaned: Array
) -> None:
    """Carry the hum on from both sides, and change over where that leaves `cleaned` smoothest."""
    frames = np.flatnonzero(jumps[7:-7]) + 7
    early, late = np.empty((2, *signal.shape))
    for out, anchor, side in (early, _BLURRED[0] - 1, -1), (late, _BLURRED[-1] + 1, 1):
        held, wander = envelopes.copy(), carrier.wander.copy()
        for frame in frames:
            known = frame + anchor
            pace = (wander[known + side] - wander[known]) * side
            held[..., frame + _BLURRED] = held[..., known, None]
            wander[frame + _BLURRED] = wander[known] + pace * (_BLURRED - anchor)
        Carrier(carrier.period, wander).subtract(signal, held, moving, out)
    for frame in frames:
        span = slice(*np.ceil((frame + _BLURRED[[0, -1]]) * carrier.period).astype(int))
        _change_over(early[span], late[span], cleaned[span])


def _change_over(early: Array, late: Array, cleaned: Array) -> None:
    # Each channel counts by its own level, so that units do not matter.
    scales = np.diff(early, axis=0).var(axis=0) + np.diff(late, axis=0).var(axis=0)
    scales = 1 / np.where(scales > 0, scales, np.inf)
    before, after, kept = (np.diff(part, axis=0) ** 2 @ scales for part in (early, late, cleaned))
    seams = (late[1:] - early[:-1]) ** 2 @ scales
    roughness = (before.cumsum() - before) + seams + (after.sum() - after.cumsum())
    if roughness[cut := roughness.argmin()] < kept.sum():
        cleaned[: cut + 1], cleaned[cut + 1 :] = early[: cut + 1], late[cut + 1 :]
