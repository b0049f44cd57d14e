"""`identify` beside least squares on a written-out delay line, and the cost of the other tasks."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

import adaptfit as af
from benchmarks.timing import print_table, race


def record(samples, taps):
    rng = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -0.8], rng.standard_normal(samples))
    response = rng.standard_normal(taps) * np.exp(-3 * np.arange(taps) / taps)
    return x, 5 + signal.oaconvolve(x, response)[:samples] + 0.1 * rng.standard_normal(samples)


def by_lstsq(x, d, taps):
    """Weights and offset only: no validation and no standard errors."""
    rows = sliding_window_view(x, taps)[:, ::-1]
    return np.linalg.lstsq(np.c_[rows, np.ones(len(rows))], d[taps - 1 :])[0]


def identification():
    for samples, taps in [(1000, 32), (100_000, 100), (10**6, 100), (10**6, 1000)]:
        x, d = record(samples, taps)
        runners = [partial(af.identify, x, d), partial(af.identify, x, d, taps, delay=0)]
        runners += [partial(by_lstsq, x, d, taps)] if samples * taps <= 10**7 else []
        searched, given, *peer = race(*runners, rounds=1)
        yield f"{samples:,}", taps, searched * 1e3, given * 1e3, peer[0] / given if peer else "-"


def trials():
    for samples, taps in [(2000, 16), (50_000, 32), (500_000, 32)]:
        data = record(samples, taps)
        times = race(partial(af.advise, *data), partial(af.compare, *data), rounds=1)
        yield f"{samples:,}", taps, *(time * 1e3 for time in times)


def ensembles():
    system = np.random.default_rng(0).standard_normal(32)
    for samples, runs in [(1000, 100), (20_000, 200)]:
        run = partial(af.simulate, af.NLMS(32, 0.1), system, samples, runs=runs, pole=0.9)
        one, every = race(partial(run, threads=1), run, rounds=1)
        yield f"{samples:,}", runs, one * 1e9 / samples / runs, one / every


def main():
    header = ["samples", "taps", "ms, no settings", "ms, taps and delay given", "× np.linalg.lstsq"]
    print_table("identify", header, identification())
    print_table("Trying filters", ["samples", "taps", "advise, ms", "compare, ms"], trials())
    header = ["samples", "runs", "ns a sample, one thread", "gain on all cores"]
    print_table("simulate, NLMS of 32 taps", header, ensembles())
