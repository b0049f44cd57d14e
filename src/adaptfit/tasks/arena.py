"""Trying filters on one pair of signals, and measuring them against the Wiener filter."""

import contextlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.errors import DivergenceError
from adaptfit.surface import lags
from adaptfit.surface.quadratic import ErrorSurface
from adaptfit.tasks.candidates import FILTERS, Job
from adaptfit.tasks.identification.record import Record, Window

if TYPE_CHECKING:
    from adaptfit.filters.base import Filter

# Errors 130 dB below d count as equal: no measurement is that clean.
_RESOLUTION = 1e-13
# A filter's pace halves from one gear to the next, and gear 0 is its fastest.
_FIRST_GEAR, _UNTUNED_GEAR, _LAST_GEAR = 4, 6, 16
# The error that is given up for faster convergence: 0.15 dB.
SPEED_PREMIUM = 1.035
# On a fixed system, RLS remembers this many times the length of the trial.
_MEMORY = 4
# Nanoseconds in one trial, up to which a filter is tuned, and up to which it is tried at all.
_TUNED_WORK, _MAX_WORK = 1e9, 4e10


def race_span(record: Record, window: Window, samples: int | None = None) -> tuple[int, int]:
    """A lively stretch of d, with `samples` samples after the delay line has filled if it can."""
    length = samples or max(1 << 18, 128 * window.size(record.inputs))
    start, stop = record.liveliest(length + window.taps - 1 + abs(window.delay))
    # Filters are judged on the second half, where silence would make them all look alike.
    first, last = record.sounding(start, stop, 8 * window.size(record.inputs) + abs(window.delay))
    if last == stop:  # the sound may go on
        last = stop = min(stop + first - start, record.samples)
    return max(first + window.delay, start), min(last + window.delay, stop)


@dataclass(frozen=True, eq=False)
class Trial:
    """One run. The powers are means over the second half, and infinite if the filter diverged.

    `strayed` is the Wiener residual plus the distance from the Wiener filter's output. A fast
    filter can lower `settled` by predicting coloured noise, but that raises `strayed`.
    """

    method: str
    gear: int
    settled: float
    strayed: float
    energies: Array


class Arena:
    """With `full_line`, the first samples only fill each filter's delay line, as theory assumes.

    The powers of several outputs are added.
    """

    def __init__(self, x: Array, d: Array, taps: int, delay: int, full_line: bool = False) -> None:
        skip = min(delay + taps - 1, len(d) // 2)
        self.surface = ErrorSurface.from_signals(x, d, taps, delay=delay, skip=skip)
        line = np.pad(x.reshape(len(x), -1), ((delay + taps - 1, 0), (0, 0)))[: len(x) + taps - 1]
        fitted = lags.convolve(
            lags.in_double(line), self.surface.optimum.reshape(self.surface.size, -1)
        )
        self.lead_in = lead = skip if full_line else 0
        self._past = x[:lead], d[:lead]
        self.x, d = x[lead:], d[lead:]
        self.d, self.residual = d, d - fitted[lead:].reshape(d.shape)
        self.job = Job(taps, delay, self.surface.size, float(self.surface.R.trace().real))
        # Bins that widen with time, as a learning curve slows.
        self.edges = np.unique(np.r_[0, np.geomspace(1, len(d), 300).round()]).astype(int)
        self.power = self._late(d - d.mean(axis=0)) or self._late(d)
        self.floor = self._late(self.residual)
        self.wiener_curve = self.binned(np.abs(self.residual) ** 2) / np.diff(self.edges)
        self.least = max(_RESOLUTION * self.power, np.finfo(float).tiny)
        self._trials: dict[tuple[str, int], Trial] = {}

    def _late(self, error: Array) -> float:
        late = lags.in_double(error[len(error) // 2 :])
        return float(np.vdot(late, late).real / len(late))

    def binned(self, powers: Array) -> Array:
        sums = np.add.reduceat(powers, self.edges[:-1], dtype=float)
        return sums.reshape(len(sums), -1).sum(axis=1)

    def value(self, trial: Trial) -> float:
        """The trial's step or forgetting factor."""
        return FILTERS[trial.method].value(self.job, 2.0**-trial.gear)

    def make(self, trial: Trial) -> "Filter":
        filter = FILTERS[trial.method].build(self.job.taps, self.job.delay, self.value(trial))
        filter.process(*self._past, adapt=False)
        return filter

    def work(self, method: str) -> float:
        return len(self.d) * FILTERS[method].cost(self.job)

    def is_quick(self, method: str) -> bool:
        return self.work(method) <= _TUNED_WORK

    def is_affordable(self, method: str) -> bool:
        return self.work(method) <= _MAX_WORK

    def entrants(self, methods: Iterable[str]) -> list[str]:
        """Those that suit this number of taps and are affordable."""
        suited = [name for name in methods if self.job.taps >= FILTERS[name].fewest_taps]
        return [name for name in suited if self.is_affordable(name)]

    def offset_cost(self) -> float:
        """The decibels that the Wiener floor would gain if the signals' means were removed."""
        x, d = self.x - self.x.mean(axis=0), self.d - self.d.mean(axis=0)
        if self._late(self.d - d) < 0.1 * self.floor and np.abs(self.x - x).max() < 0.1 * x.std():
            return 0.0
        centred = Arena(x, d, self.job.taps, self.job.delay)
        return 10 * math.log10(max(self.floor, self.least) / max(centred.floor, self.least))

    def trial(self, method: str, gear: int) -> Trial:
        if (method, gear) not in self._trials:
            trial = Trial(method, gear, math.inf, math.inf, np.full(len(self.edges) - 1, np.inf))
            with contextlib.suppress(DivergenceError):
                _, error = self.make(trial).process(self.x, self.d)
                strayed = self.floor + self._late(error - self.residual)
                energies = self.binned(np.abs(lags.in_double(error)) ** 2)
                trial = Trial(method, gear, self._late(error), strayed, energies)
            self._trials[method, gear] = trial
        return self._trials[method, gear]

    def score(self, trial: Trial, tracking: bool) -> float:
        return max(trial.settled if tracking else trial.strayed, self.least)

    def tuned(self, method: str, tracking: bool) -> Trial:
        """The fastest setting that settles about as low as any, but for RLS on a fixed system.

        There, forgetting gains no speed and loses what rare sounds have taught. It pays only where
        the first samples mislead, as when the record starts in mid-signal.
        """
        if method != "rls" or tracking:
            return self._fastest(method, tracking)
        gear = math.ceil(math.log2(_MEMORY * len(self.d) / (2 * self.job.size)))
        lasting = self.trial(method, max(gear, _UNTUNED_GEAR))
        fastest = self._fastest(method, tracking)
        as_low = self.score(lasting, tracking) <= SPEED_PREMIUM * self.score(fastest, tracking)
        return lasting if as_low else fastest

    def _fastest(self, method: str, tracking: bool) -> Trial:
        if not self.is_quick(method):
            return self.trial(method, _UNTUNED_GEAR)
        scores: dict[int, float] = {}
        for gear in range(_FIRST_GEAR, _LAST_GEAR):
            best = min(scores.values(), default=math.inf)
            scores[gear] = self.score(self.trial(method, gear), tracking)
            if math.isfinite(best) and scores[gear] * 1.01 > best:
                break
        for gear in reversed(range(_FIRST_GEAR)):
            if scores[gear + 1] > 1.2 * min(scores.values()):
                break
            scores[gear] = self.score(self.trial(method, gear), tracking)
        limit = SPEED_PREMIUM * min(scores.values())
        return self.trial(method, min(gear for gear, score in scores.items() if score <= limit))

    def race(
        self, methods: Iterable[str], advance: Callable[[int], object] = lambda amount: None
    ) -> tuple[list[Trial], bool]:
        """Each method at its best setting, and whether the system drifts."""
        trials = []
        for method in methods:
            trials.append(self.tuned(method, tracking=True))
            advance(1)
        if self._tracks(min(trials, key=lambda trial: trial.settled)):
            return trials, True
        return [self.tuned(trial.method, tracking=False) for trial in trials], False

    def _tracks(self, trial: Trial) -> bool:
        """Whether the trial beats the Wiener filter because the system changes.

        The control is a fixed system with noise of the same colour: the Wiener filter's output,
        plus its residual moved in time. The filter must gain clearly more on the real data.
        """
        if max(trial.settled, self.least) > 0.89 * self.floor:
            return False
        halves = np.split(self.residual, [len(self.d) // 2])
        moved = np.concatenate([np.roll(half, len(half) // 2, axis=0) for half in halves])
        control = (self.d - self.residual + moved).astype(np.result_type(self.x, self.d))
        try:
            _, error = self.make(trial).process(self.x, control)
        except DivergenceError:
            return True
        return trial.settled < 0.85 * self._late(error)

    def convergence(self, trial: Trial) -> int | None:
        """The sample from which the error stays within 3 dB of where it settles.

        The level follows the Wiener residual, so that loud passages do not count as a relapse.
        None if that takes more than half the samples.
        """
        edges = self.edges
        rise = max(trial.settled, self.least) / (self.floor or 1)
        allowed = (self.wiener_curve * max(rise, 1) + self.least) * np.diff(edges)
        ends = np.searchsorted(edges, 1.3 * edges[:-1] + 32)
        above = [
            index
            for index, end in enumerate(ends)
            if end < len(edges) and trial.energies[index:end].sum() > 2 * allowed[index:end].sum()
        ]
        sample = int(edges[above[-1] + 1]) if above else 0
        return sample if math.isfinite(trial.settled) and sample <= len(self.d) // 2 else None
