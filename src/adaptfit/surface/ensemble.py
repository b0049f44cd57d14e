"""Learning curves averaged over many seeded runs, to hold against the predicted ones."""

import copy
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from adaptfit.core.blocks import spans
from adaptfit.core.checks import Array, as_signal, check_count, check_number, require_finite
from adaptfit.core.errors import DivergenceError
from adaptfit.core.progress import progress_bar
from adaptfit.core.results import Result, Summary
from adaptfit.core.threads import map_jobs
from adaptfit.filters.base import Filter
from adaptfit.surface import gaussian
from adaptfit.surface.lags import in_double
from adaptfit.surface.quadratic import ErrorSurface
from adaptfit.surface.rules import NoTheory

Signals = Callable[[np.random.Generator, int], tuple[ArrayLike, ArrayLike]]

_SAMPLES_IN_A_JOB = 1 << 17
# A shorter run is mostly Python, for which threads would only queue.
_THREADED_WORK = 1 << 20
# Theory needs the eigenvalues, which above this size would take longer than the runs.
_MAX_PREDICTED_TAPS = 2048


@dataclass(frozen=True, eq=False)
class Ensemble(Result):
    """`curve` is the mean |e|² at each sample, and `steady_state` its mean over the last quarter.

    `predicted`, `floor` and `accuracy` are None where the theory does not cover the experiment.
    """

    filter: str
    runs: int
    steady_state: Any
    floor: Any
    accuracy: str | None
    mean_weights: Array
    curve: Array = field(repr=False)
    predicted: Array | None = field(repr=False)

    def summary(self) -> Summary:
        predicted = None if self.predicted is None else _settled(self.predicted)
        levels = {"steady state": self.steady_state, "predicted": predicted, "floor": self.floor}
        facts = [
            (name, ", ".join(f"{value:.5g}" for value in np.ravel(level)))
            for name, level in levels.items()
            if level is not None
        ]
        title = f"{self.filter}: {self.runs:,} runs of {len(self.curve):,} samples"
        return Summary(
            title, (), facts, [f"The prediction is {self.accuracy}."] * bool(self.accuracy)
        )


def _settled(curve: Array) -> Array:
    return curve[3 * len(curve) // 4 :].mean(axis=0)


def simulate(
    filter: Filter,
    system: ArrayLike | ErrorSurface | Signals,
    samples: int,
    *,
    runs: int = 100,
    noise: float | None = None,
    pole: float | None = None,
    seed: int | np.random.Generator | None = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Ensemble:
    """Average the learning curves of fresh copies of `filter`. One seed gives one answer.

    `system` is one of:

    - an impulse response, driven by unit-power Gaussian AR(1) input with this `pole` (white if
      left out), with white noise of power `noise` on its output (30 dB down if left out);
    - an `ErrorSurface`, for Gaussian signals that have it: independent rows for a filter of one
      tap, and otherwise a delay line;
    - a function `(rng, samples) -> (x, d)`.

    In the first two cases the delay line is already full at the first sample.
    """
    if not isinstance(filter, Filter):
        raise ValueError(f"filter must be a filter such as NLMS(32), not {filter!r}")
    samples, runs = check_count("samples", samples, high=10**9), check_count("runs", runs)
    blank = copy.deepcopy(filter)
    blank.reset()
    signals, surface = _experiment(blank, system, noise, pole)
    lead = blank.delay + blank.taps - 1 if isinstance(signals, gaussian.DelayLine) else 0
    entropy = int(np.random.default_rng(seed).integers(1 << 63))
    work = partial(_run_some, blank, signals, samples, lead, entropy)
    # The grouping fixes the order of the sums, so it must not depend on the workers.
    jobs = list(spans(0, runs, max(1, min(16, _SAMPLES_IN_A_JOB // samples))))
    if threads is None and samples * (blank.taps + 200) < _THREADED_WORK:
        threads = 1
    curve = weights = np.zeros(())
    with progress_bar(progress, len(jobs), "simulating") as advance:
        for squares, final in map_jobs(work, jobs, threads=threads, executor=executor, wait=False):
            curve, weights = curve + squares / runs, weights + final / runs
            advance(1)
    predicted = accuracy = None
    if surface is not None:
        try:
            prediction = surface.predict(blank)
            predicted, accuracy = prediction.learning_curve(samples), prediction.accuracy
        except NoTheory:
            pass
    floor = None if surface is None else surface.minimum
    name = type(blank).__name__
    return Ensemble(name, runs, _settled(curve), floor, accuracy, weights, curve, predicted)


def _experiment(
    filter: Filter,
    system: ArrayLike | ErrorSurface | Signals,
    noise: float | None,
    pole: float | None,
) -> tuple[Signals, ErrorSurface | None]:
    if isinstance(system, ErrorSurface) or callable(system):
        if noise is not None or pole is not None:
            raise ValueError("noise and pole go with an impulse response; this system sets its own")
        return (system, None) if callable(system) else (_signals_of(system, filter), system)
    response = in_double(as_signal("system", system))
    require_finite("system", response)
    if not len(response):
        raise ValueError("system must hold at least one tap")
    pole = check_number("pole", pole or 0, -1, 1)
    correlation = pole ** np.abs(np.arange(1 - len(response), len(response)))
    columns = response.reshape(len(response), -1).T
    power = np.mean([np.correlate(taps, taps, "full").real @ correlation for taps in columns])
    noise = 1e-3 * power if noise is None else check_number("noise", noise, ends="[)")
    signals = gaussian.DelayLine.of(np.array([1, pole], response.dtype), response, noise)
    if max(filter.taps, len(response)) > _MAX_PREDICTED_TAPS:
        return signals, None
    seen = filter.delay + np.arange(filter.taps)
    return signals, gaussian.autoregressive_surface(response, pole, noise, seen)


def _signals_of(surface: ErrorSurface, filter: Filter) -> Signals:
    if filter.taps == 1 and not filter.delay:
        return gaussian.IndependentRows.of(surface)
    correlation = surface.R[:, 0]
    stationary = np.abs(surface.R - linalg.toeplitz(correlation)).max() <= 0.1 * abs(correlation[0])
    if filter.taps != surface.size or not stationary:
        raise ValueError(
            f"a delay line has this surface only if R is Toeplitz and taps={surface.size};"
            " use taps=1 for independent regressors, or give a function that makes the signals"
        )
    optimum = surface.optimum.reshape(surface.p.shape)
    response = np.concatenate([np.zeros((filter.delay, *optimum.shape[1:])), optimum])
    padded = np.r_[correlation, 0] if surface.size == 1 else correlation
    return gaussian.DelayLine.of(padded, response, surface.minimum)


def _run_some(
    blank: Filter, signals: Signals, samples: int, lead: int, entropy: int, runs: tuple[int, int]
) -> tuple[Array, Array]:
    """The sums of |e|² and of the final weights over these runs."""
    squares = weights = np.zeros(())
    filter = copy.deepcopy(blank)
    for run in range(*runs):
        x, d = signals(np.random.default_rng([entropy, run]), lead + samples)
        x, d = as_signal("x", x), as_signal("d", d)
        if len(d) != lead + samples:
            raise ValueError(f"system returned {len(d)} samples when asked for {samples}")
        filter.reset()
        try:
            filter.process(x[:lead], d[:lead], adapt=False)
            error = in_double(filter.process(x[lead:], d[lead:])[1])
        except DivergenceError as failure:
            raise DivergenceError(
                f"run {run}: {failure}", failure.sample, failure.stable_step
            ) from None
        squares, weights = squares + (error * error.conj()).real, weights + filter.weights
    return squares, weights
