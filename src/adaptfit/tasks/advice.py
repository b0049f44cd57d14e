"""Choose a filter and its settings by trying them on the user's own data."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import Source
from adaptfit.core.checks import Array
from adaptfit.core.results import Result, Summary
from adaptfit.surface.quadratic import ErrorSurface, channel_shape, paired_sources
from adaptfit.tasks.arena import SPEED_PREMIUM, Arena, Trial, race_span
from adaptfit.tasks.candidates import FILTERS
from adaptfit.tasks.identification.record import Record, Window
from adaptfit.tasks.identification.result import ratio_db
from adaptfit.tasks.identification.structure import Structure
from adaptfit.tasks.identification.system import checked_structure

if TYPE_CHECKING:
    from adaptfit.filters.base import Filter

# LMS costs as much as NLMS and can diverge; LMS/Newton costs as much as RLS and is slower.
_ADVISED = ("nlms", "affine", "transform", "frequency", "kalman", "rls")
# What a cheaper filter may lose to the best one: 0.25 dB.
_ECONOMY = 1.06
# RLS gives way only to a filter that is this many times cheaper.
_WORTH_SAVING = 3


@dataclass(frozen=True, eq=False)
class Advice(Result):
    """A fresh `filter`, what it did on the data, and why it was chosen.

    `floor_db` is its error over the second half of the trial and `wiener_db` that of the best fixed
    weights, both against the power of d about its mean. `converged_at` is the sample from which
    the error stayed within 3 dB of its floor. `useful` is False if x explains nothing of d or comes
    too late, and `lead` is the number of samples by which d must then be delayed.
    """

    filter: "Filter"
    method: str
    taps: int
    delay: int
    settings: dict[str, float]
    floor_db: float
    wiener_db: float
    converged_at: int | None
    drifting: bool
    useful: bool
    lead: int
    reasons: list[str]
    power: float = field(repr=False)
    edges: Array = field(repr=False)
    curves: dict[str, Array] = field(repr=False)
    wiener_curve: Array = field(repr=False)

    def summary(self) -> Summary:
        settings = "".join(f", {name}={value:.12g}" for name, value in self.settings.items())
        call = f"{type(self.filter).__name__}(taps={self.taps}{settings}, delay={self.delay})"
        settles = self.converged_at
        facts = [
            ("filter", call),
            ("expected floor", f"{self.floor_db:.1f} dB"),
            ("Wiener floor", f"{self.wiener_db:.1f} dB"),
            (
                "converges in",
                "more than half the trial" if settles is None else f"{settles:,} samples",
            ),
        ]
        return Summary("Advice" if self.useful else "No filter will help", (), facts, self.reasons)


@dataclass(frozen=True)
class _Outcome:
    arena: Arena
    trials: list[Trial]
    drifting: bool

    @property
    def best(self) -> float:
        return min(self.arena.score(trial, self.drifting) for trial in self.trials)

    @property
    def chosen(self) -> Trial:
        """A cheap filter that settles as low as the best, and not unreasonably later."""
        arena = self.arena
        limit = _ECONOMY * max(self.best, 0 if self.drifting else SPEED_PREMIUM * arena.floor)
        good = [trial for trial in self.trials if arena.score(trial, self.drifting) <= limit]
        times = [len(arena.d) if (time := arena.convergence(t)) is None else time for t in good]
        patience = max(2 * min(times), len(arena.d) / 10)
        timely = [trial for trial, time in zip(good, times, strict=True) if time <= patience]
        budget = _WORTH_SAVING * min(arena.work(trial.method) for trial in timely)
        cheap = [trial for trial in timely if arena.work(trial.method) <= budget]
        # RLS alone also settles at once on sounds that the trial did not hold.
        return min(cheap, key=lambda trial: (trial.method != "rls", arena.work(trial.method)))


def advise(
    x: ArrayLike | Source,
    d: ArrayLike | Source,
    taps: int | None = None,
    *,
    delay: int | None = None,
) -> Advice:
    """Recommend a filter for signals like these, after trying it on them as they are.

    Several outputs get one filter, whose taps cover all their responses.
    """
    inputs, outputs = paired_sources(x, d)
    records = Record.each(inputs, outputs)
    structure = Structure.covering([checked_structure(r, taps, delay) for r in records], taps)
    window = replace(structure, leading=None).to_track(taps, delay)
    start, stop = race_span(records[0], window)
    start -= window.delay  # the filter makes its own delay
    x, d = (s.read(start, stop).reshape(-1, *channel_shape(s)) for s in (inputs, outputs))
    outcome = _tried(x, _at_equal_floors(x, d, window) if len(records) > 1 else d, window)
    if taps is None and not structure.leading:
        outcome = _with_room_to_drift(outcome, delay is None, structure.room)
    arena, chosen = outcome.arena, outcome.chosen
    lead = -structure.leading.window.delay if structure.leading else 0
    useful = (structure.causal.useful or outcome.drifting) and not lead
    return Advice(
        arena.make(chosen),
        chosen.method,
        arena.job.taps,
        arena.job.delay,
        {FILTERS[chosen.method].setting: arena.value(chosen)},
        ratio_db(chosen.settled, arena.power),
        ratio_db(arena.floor, arena.power),
        arena.convergence(chosen),
        outcome.drifting,
        useful,
        lead,
        list(_reasons(outcome, structure, taps is None)),
        arena.power,
        arena.edges,
        {FILTERS[t.method].kind: t.energies / np.diff(arena.edges) for t in outcome.trials},
        arena.wiener_curve,
    )


def _at_equal_floors(x: Array, d: Array, window: Window) -> Array:
    """The outputs in units that make each count alike, which changes no filter's settings."""
    skip = min(window.reach, len(d) // 2)
    surface = ErrorSurface.from_signals(x, d, window.taps, delay=window.delay, skip=skip)
    floors = np.maximum(surface.minimum, 1e-10 * surface.power)
    return (d / np.sqrt(np.where(floors > 0, floors, 1))).astype(d.dtype)


def _tried(x: Array, d: Array, window: Window) -> _Outcome:
    arena = Arena(x, d, window.taps, window.delay)
    affordable = arena.entrants(_ADVISED)
    cheap = [method for method in affordable if arena.is_quick(method)] or affordable
    outcome = _Outcome(arena, *arena.race(cheap))
    if outcome.drifting or outcome.best < 1.12 * max(arena.floor, arena.least):
        return outcome
    return _Outcome(arena, *arena.race(affordable))


def _with_room_to_drift(outcome: _Outcome, moves_start: bool, room: int) -> _Outcome:
    """Choose the length again by tracking, since a changing tap can average to nothing."""
    arena = outcome.arena
    first, last = arena.job.delay, arena.job.delay + arena.job.taps
    quick = [method for method in ("rls", "transform") if arena.is_quick(method)]
    method = outcome.chosen.method if outcome.drifting or not quick else quick[0]

    @functools.cache
    def tracked(first: int, last: int) -> float:
        if (
            not 0 < last - first <= room
            or first < 0
            or not (moves_start or first == arena.job.delay)
        ):
            return math.inf
        other = Arena(arena.x, arena.d, last - first, first)
        if not other.is_quick(method):
            return math.inf
        return other.score(other.tuned(method, tracking=True), tracking=True)

    stride = max(8, arena.job.taps // 2)
    span = max(first - stride, 0) if moves_start else first, last + stride
    if not outcome.drifting and tracked(*span) > arena.floor / _ECONOMY**2:
        return outcome
    span = min(span, (first, last), key=lambda span: tracked(*span))
    while stride > (span[1] - span[0]) // 8:
        moves = [(max(span[0] + by, 0), span[1]) for by in (stride, -stride)]
        moves += [(span[0], span[1] + by) for by in (stride, -stride)]
        best = min(moves, key=lambda move: tracked(*move))
        span, stride = (
            (best, stride) if tracked(*best) < 0.98 * tracked(*span) else (span, stride // 2)
        )
    if span == (first, last):
        return outcome
    other = _tried(arena.x, arena.d, Window(span[0], span[1] - span[0]))
    return other if other.drifting else outcome


def _reasons(outcome: _Outcome, structure: Structure, chose_taps: bool) -> Iterator[str]:
    arena, chosen = outcome.arena, outcome.chosen
    job, kind = arena.job, FILTERS[chosen.method].kind
    if structure.leading:
        lead = -structure.leading.window.delay
        yield (
            f"d leads x by {lead:,} samples, and a filter cannot look ahead. Delay d by at least"
            " that much, or swap x and d if they are the wrong way round, and ask again."
        )
        return
    if not (structure.causal.useful or outcome.drifting):
        yield "x explains nothing of d: neither fixed nor tracking weights predict unseen samples."
        return
    if (saving := arena.offset_cost()) > 0.5:
        yield (
            f"A filter has no offset of its own, which costs {saving:.1f} dB here: remove the means"
            " of x and d, and ask again."
        )
    if job.delay:
        yield f"d follows x after a dead time of {job.delay:,} samples, which needs no taps."
    if chose_taps and (outcome.drifting or not structure.causal.truncated):
        yield f"A length above {job.taps:,} did not lower the error on unseen samples."
    elif chose_taps:
        yield f"The response goes on past {job.taps:,} taps, the most that this record supports."
    if outcome.drifting:
        gain = ratio_db(arena.floor, chosen.settled)
        yield f"The system drifts: tracking it beats the best fixed weights by {gain:.1f} dB."
    else:
        yield "The system looks fixed, so the setting is one that keeps close to the floor."
    if len(outcome.trials) > 1:
        tried = ", ".join(
            f"{FILTERS[trial.method].kind} {ratio_db(trial.settled, arena.power):.1f} dB"
            for trial in outcome.trials
            if math.isfinite(trial.settled)
        )
        yield f"Tried at their best settings on {len(arena.d):,} samples: {tried}."
        yield f"{kind} settles as low as any and in good time, and none that does is much cheaper."
    if (gap := ratio_db(chosen.settled, max(arena.floor, arena.least))) > 1:
        yield f"It stayed {gap:.1f} dB above the Wiener floor: the trial may be too short."
