"""The colour of a signal, as a short autoregressive model."""

import math

import numpy as np
from scipy import linalg

from adaptfit.core.checks import Array
from adaptfit.surface import lags

_ORDER = 24


def autocorrelation(signal: Array) -> Array:
    """Σ conj(s[k − j])·s[k] for the lags j that `whitener` needs. Sums over blocks may be added."""
    return lags.correlate(np.r_[np.zeros(_ORDER), signal][:, None], signal[:, None])[:, 0]


def whitener(correlation: Array, samples: int) -> tuple[Array, float]:
    """The prediction-error filter of the order that Schwarz's rule picks, and the share of the
    signal's power that it leaves."""
    if not correlation[0].real > 0:
        return np.ones(1), 1.0
    matrix = linalg.toeplitz(correlation / correlation[0].real) + 1e-9 * np.eye(len(correlation))
    lower = np.linalg.cholesky(matrix)
    remaining = lower.diagonal().real[: 1 + samples // 10] ** 2
    order = int(
        np.argmin(samples * np.log(remaining) + np.arange(len(remaining)) * math.log(samples))
    )
    predictor = np.linalg.solve(matrix[:order, :order], matrix[1 : order + 1, 0])
    return np.r_[1, -predictor], float(remaining[order])


def whitened(signal: Array) -> Array:
    """The signal's innovations at unit power, with zeros where the filter had no past."""
    taps, _ = whitener(autocorrelation(signal), len(signal))
    innovations = np.r_[np.zeros(len(taps) - 1), np.convolve(signal, taps, "valid")]
    return innovations / (math.sqrt(np.mean(np.abs(innovations) ** 2)) or 1)


def shaping_filter(taps: Array) -> Array:
    """The impulse response that undoes a whitener, for as long as it matters."""
    response = np.fft.ifft(1 / np.fft.fft(taps, 1 << 13))
    tail = np.cumsum(np.abs(response[::-1]) ** 2)[::-1]
    response = response[: np.count_nonzero(tail > 1e-6 * tail[0])]
    return response if np.iscomplexobj(taps) else response.real
