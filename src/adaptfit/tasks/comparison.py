"""Race the adaptive filters on one record."""

import itertools
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import Source
from adaptfit.core.checks import Array, check_choice, check_count
from adaptfit.core.progress import progress_bar
from adaptfit.core.results import Result, Summary
from adaptfit.surface.quadratic import ErrorSurface
from adaptfit.tasks.arena import Arena, Trial, race_span
from adaptfit.tasks.candidates import FILTERS
from adaptfit.tasks.identification.estimate import Estimate
from adaptfit.tasks.identification.record import MIN_SAMPLES, Record, Window
from adaptfit.tasks.identification.result import ratio_db
from adaptfit.tasks.identification.system import checked_structure


@dataclass(frozen=True, eq=False)
class Entry:
    """One filter at its best setting. `floor_db` is its error over the second half, against d.

    `converged_at` is the sample from which the error stays within 3 dB of that floor, or None if
    this took over half the race. `curve` is the error power between `Comparison.edges`, and
    `path` holds the weights at some of them.
    """

    method: str
    filter: str
    settings: dict[str, float]
    floor_db: float
    converged_at: int | None
    ns_per_sample: float
    curve: Array = field(repr=False)
    path: Array = field(repr=False)

    @property
    def label(self) -> str:
        return ", ".join(f"{name} {value:.12g}" for name, value in self.settings.items())


@dataclass(frozen=True, eq=False)
class Comparison(Result):
    """The filters, lowest floor first, on `samples` samples from `first_sample` on.

    `wiener_db` is the floor of the best fixed weights, and `power` that of d, to which all
    figures in dB refer.
    """

    taps: int
    delay: int
    first_sample: int
    samples: int
    power: float
    wiener_db: float
    drifting: bool
    entries: list[Entry]
    notes: list[str]
    edges: Array = field(repr=False)
    wiener_curve: Array = field(repr=False)
    surface: ErrorSurface = field(repr=False)

    def summary(self) -> Summary:
        table = [["filter", "setting", "floor (dB)", "converges in (samples)", "ns per sample"]]
        for entry in self.entries:
            floor = f"{entry.floor_db:.1f}" if math.isfinite(entry.floor_db) else "diverged"
            settles = "not settled" if entry.converged_at is None else f"{entry.converged_at:,}"
            table.append([entry.filter, entry.label, floor, settles, f"{entry.ns_per_sample:,.0f}"])
        facts = [
            ("Wiener floor", f"{self.wiener_db:.1f} dB"),
            ("taps", f"{self.taps:,}"),
            ("delay", f"{self.delay:,} samples"),
        ]
        return Summary(f"Filters raced over {self.samples:,} samples", table, facts, self.notes)


def compare(
    x: ArrayLike | Source,
    d: ArrayLike | Source,
    taps: int | None = None,
    *,
    delay: int | None = None,
    methods: Iterable[str] | None = None,
    samples: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Tune each filter on the record, without its offsets, and measure floor, speed and cost.

    `taps` and `delay` are found as by `identify` if left out. Of a long record the race uses a
    lively stretch of `samples` samples.
    """
    names = [methods] if isinstance(methods, str) else methods or []
    chosen = list(dict.fromkeys(check_choice("methods", name, FILTERS) for name in names))
    samples = None if samples is None else check_count("samples", samples, MIN_SAMPLES)
    record = Record.of(x, d)
    structure = checked_structure(record, taps, delay)
    window = structure.to_track(taps, delay)
    return compare_on(record, window, chosen, samples, progress, structure.best.useful)


def compare_on(
    record: Record,
    window: Window,
    methods: list[str] | None = None,
    samples: int | None = None,
    progress: bool = False,
    useful: bool = True,
) -> Comparison:
    start, stop = race_span(record, window, samples)
    arena = Arena(
        *Estimate.fit(record, window).levelled(start, stop), window.taps, 0, full_line=True
    )
    racing = methods or arena.entrants(FILTERS)
    with progress_bar(progress, len(racing), "racing") as advance:
        trials, drifting = arena.race(racing, advance)
    trials.sort(key=lambda trial: trial.settled)
    start, excerpted = start + arena.lead_in, stop - start + abs(window.delay) < record.samples
    remarks = {
        f"The race used samples {start:,} to {stop:,} of {record.samples:,}.": excerpted,
        "The system drifts: filters that track it beat the best fixed weights.": drifting,
        "x explains nothing of d, so no filter has anything to learn.": not (useful or drifting),
        f"d leads x, so d was delayed by {-window.delay:,} samples.": window.delay < 0,
    }
    notes = [remark for remark, holds in remarks.items() if holds]
    slow = [FILTERS[name].kind for name in FILTERS if not arena.is_affordable(name)]
    if slow and not methods:
        notes.append(f"Too slow to race at this length: {', '.join(slow)}.")
    return Comparison(
        window.taps,
        window.delay,
        start,
        stop - start,
        arena.power,
        ratio_db(arena.floor, arena.power),
        drifting,
        [entry_for(arena, trial) for trial in trials],
        notes,
        arena.edges,
        arena.wiener_curve,
        arena.surface,
    )


def entry_for(arena: Arena, trial: Trial) -> Entry:
    """Run the trial once more, in pieces, for the path of its weights and for its cost."""
    candidate, path, fastest = FILTERS[trial.method], [np.zeros(arena.job.size)], math.inf
    if math.isfinite(trial.settled):
        filter = arena.make(trial)
        # Far enough to show where the path ends, without paying for the whole record again.
        reach = max(4 * (arena.convergence(trial) or len(arena.d)), 1 << 15)
        stops = arena.edges[arena.edges <= reach]
        for start, stop in itertools.pairwise(np.unique(np.r_[stops[::4], stops[-1]])):
            filter.process(arena.x[start:stop], arena.d[start:stop])
            path.append(filter.weights.ravel())
        count = min(len(arena.d), max(1024, int(2e6 / candidate.cost(arena.job))))
        for _ in range(3):
            filter = arena.make(trial)
            filter.process(arena.x[:1], arena.d[:1])  # sets up its buffers
            began = time.perf_counter()
            filter.process(arena.x[1:count], arena.d[1:count])
            fastest = min(fastest, (time.perf_counter() - began) / (count - 1))
    return Entry(
        trial.method,
        candidate.kind,
        {candidate.setting: arena.value(trial)},
        ratio_db(trial.settled, arena.power),
        arena.convergence(trial),
        1e9 * fastest,
        trial.energies / np.diff(arena.edges),
        np.array(path),
    )
