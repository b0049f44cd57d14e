"""How far to trust each frame of an envelope. Heartbeats and syllables count for little, so
they neither bend the estimate of the hum nor ring in it."""

import numpy as np

from adaptfit.core.checks import Array

# No frame is trusted beyond this ratio of noise to line power, which keeps the smoother's digits.
_QUIETEST = 1e-9


def power(values: Array) -> Array:
    return values.real**2 + values.imag**2


def usable_frames(moving: Array) -> Array:
    """The frames whose window lies inside the record, and touches no flat cycle."""
    usable = np.zeros((len(moving), moving.shape[1] + 1), bool)
    usable[:, 1:-2] = moving[:, :-2] & moving[:, 1:-1]
    return usable


def jitter(envelopes: Array) -> Array:
    """The noise in envelopes, as far as it shows without knowing the hum: their fast changes."""
    change = np.zeros_like(envelopes)
    np.subtract(envelopes[..., 2:], envelopes[..., :-2], out=change[..., 1:-1])
    change[..., [1, -3]] = change[..., [2, -4]]  # these reach frames that the record cuts short
    change *= 0.5**0.5
    return change


def noise_weights(noise: Array, envelopes: Array, usable: Array) -> Array:
    """1/variance from the noise near each frame, but alike for all quiet frames."""
    squares = power(noise) * usable
    local = 3 * squares
    for shift in (1, 2):
        part = (3 - shift) * squares
        local[..., shift:] += part[..., :-shift]
        local[..., :-shift] += part[..., shift:]
    step = 1 + local.shape[-1] // 400
    sample = np.sort(np.where(usable[..., ::step], local[..., ::step], np.inf))
    fifth = np.isfinite(sample).sum(axis=-1, keepdims=True) // 5
    quiet = 3 * np.take_along_axis(sample, fifth, axis=-1)
    quiet += _QUIETEST * 9 * power(envelopes[..., ::step]).mean(axis=-1, keepdims=True)
    np.maximum(local, np.where(quiet > 0, quiet, np.inf), out=local)
    return np.divide(9 * usable, local, out=local)
