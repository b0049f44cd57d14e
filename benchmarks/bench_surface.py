"""Exact Wiener solutions beside SciPy's approximate route, and QR beside LAPACK's."""

from functools import partial

import numpy as np
from scipy import fft, linalg, signal

import adaptfit as af
from benchmarks.timing import print_table, race


def by_correlate(x, d, taps):
    lags = slice(len(x) - 1, len(x) - 1 + taps)
    auto, cross = (signal.correlate(y, x, method="fft")[lags] for y in (x, d))
    return linalg.solve_toeplitz(auto, cross)


def by_shared_fft(x, d, taps):
    """The same with the fewest and shortest whole-record FFTs."""
    size = fft.next_fast_len(len(x) + taps, real=True)
    spectrum = fft.rfft(x, size)
    auto, cross = (
        fft.irfft(other * spectrum.conj(), size)[:taps] for other in (spectrum, fft.rfft(d, size))
    )
    return linalg.solve_toeplitz(auto, cross)


def exact(x, d, taps):
    return af.ErrorSurface.from_signals(x, d, taps).optimum


def record(samples, pole):
    rng = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -pole], rng.standard_normal(samples))
    return x, signal.lfilter(rng.standard_normal(16), 1, x) + rng.standard_normal(samples)


def delay_lines():
    million = [(10**6, taps, 0.9) for taps in (16, 50, 200, 512, 1024)]
    for samples, taps, pole in [(10**4, 32, 0.9), *million, (10**6, 256, 0.999), (10**7, 256, 0.9)]:
        routes = (exact, by_correlate, by_shared_fft)
        data = record(samples, pole)
        ours, *peers = race(*(partial(route, *data, taps) for route in routes), rounds=2)
        yield f"{samples:,}", taps, pole, ours * 1e3, *(peer / ours for peer in peers)


def regressor_matrices():
    rng = np.random.default_rng(0)
    for samples, columns in [(1000, 10), (100_000, 10), (100_000, 100), (10**6, 10)]:
        x, d = rng.standard_normal((samples, columns)), rng.standard_normal(samples)
        ours, peer = race(partial(exact, x, d, 1), partial(np.linalg.lstsq, x, d), rounds=2)
        yield f"{samples:,}", columns, ours * 1e3, peer / ours


def main():
    header = ["samples", "taps", "AR pole", "ms", "× correlate + solve_toeplitz", "× shared FFTs"]
    print_table("Wiener solution of a delay line", header, delay_lines())
    header = ["samples", "columns", "ms", "× np.linalg.lstsq"]
    print_table("Wiener solution of a regressor matrix", header, regressor_matrices())
