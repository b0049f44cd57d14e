"""Slow and obvious versions of what the surface computes, and signals to try them on."""

import numpy as np
from scipy import signal

R2 = np.array([[1, 0.5], [0.5, 1]])


def delay_matrix(x, taps, delay=0):
    columns = np.reshape(x, (len(x), -1))
    padded = np.vstack([np.zeros((taps + delay, columns.shape[1])), columns])
    return np.hstack([padded[taps - lag : taps - lag + len(x)] for lag in range(taps)])


def noise(rng, shape, dtype=float):
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = (values + 1j * rng.standard_normal(shape)) / np.sqrt(2)
    return values.astype(dtype)


def coloured(rng, samples, pole, dtype=float):
    """AR(1) noise of unit power."""
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], noise(rng, samples, dtype))


def decibels(ratio):
    return 10 * np.log10(ratio)
