"""Finding the clocks and the fixed path of one channel over one segment."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array
from adaptfit.filters.base import Filter
from adaptfit.tasks.cancellation.alignment import (
    Clock,
    find_clock,
    find_slip,
    move_together,
    whiten,
)
from adaptfit.tasks.cancellation.frames import Frames, trust
from adaptfit.tasks.cancellation.model import (
    Loss,
    Model,
    best_taps,
    starts_too_late,
    worthwhile_taps,
)
from adaptfit.tasks.cancellation.path import DelayLines, PathProblem
from adaptfit.tasks.cancellation.resampling import resample

# Each round weighs by the last one's residual. Weights that vary much before the fit is close
# would hide its errors, so the floor under the residual's power comes down by steps.
_EARLY_FLOORS, _LAST_FLOOR = (2e-2, 2e-3), 1e-4
# The share of its energy by which a path is expected to differ from the last segment's.
_CHANGE = 3e-3
_FOLDS = 32
# Enough to tell whether a reference without a clear delay is related at all.
_TRIAL_TAPS = 256


@dataclass(frozen=True)
class Settings:
    taps: int | None
    longest: int  # of the paths that are tried when `taps` is None
    reach: int  # the largest delay that is looked for
    frame: int
    make_filter: Callable[..., Filter] | None


@dataclass(frozen=True, eq=False)
class Segment:
    """The references from `margin` samples before `start` to as many after the segment's end."""

    start: int
    margin: int
    references: Sequence[Array]  # each with unit power
    scales: Array  # back to their own units; 0 for a silent one
    frame: int
    abandoned: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def whitened(self) -> list[Array]:
        return [whiten(reference, self.frame) for reference in self.references]


class SegmentFit:
    """Every signal here has unit power. `problem` is the last one that was solved."""

    problem: PathProblem

    def __init__(self, settings: Settings, segment: Segment, signal: Array) -> None:
        self.settings, self.segment, self.signal = settings, segment, signal
        self.frames = Frames(settings.frame, len(signal))
        self._aligned: tuple[object, DelayLines] | None = None

    def lines(self, model: Model) -> DelayLines:
        """The references on the signal's clock, each delayed to its first tap."""
        if self.segment.abandoned.is_set():
            raise CancelledError
        key = model.clocks, model.lead, model.taps
        if self._aligned is None or self._aligned[0] != key:
            self._aligned = None  # frees its memory first
            segment, first = self.segment, model.lead - model.taps + 1
            count = len(self.signal) + model.taps - 1
            rows = []
            for reference, clock in zip(segment.references, model.clocks, strict=True):
                place = segment.margin + first - clock.at(segment.start + first)
                rows.append(resample(reference, place, 1 - clock.drift, count))
            self._aligned = key, DelayLines(np.array(rows), model.taps)
        return self._aligned[1]

    def resume(self, known: Model) -> Model | None:
        """Refine the last segment's model, unless a fresh start would do better."""
        residual = self._residual(known)
        weights = trust(self.frames, residual, _EARLY_FLOORS[-1])
        slip = find_slip(self.frames, weights, self.signal - residual, residual)
        if not (0.8 < slip.gain < 1.2 and abs(slip.clock.delay) < 1):
            return None
        if known.unplaced and any(self._search(residual, known.clocks, known.unplaced)):
            return None
        model = known
        if slip.drifts:
            model = self._refine(model, _EARLY_FLOORS[-1], anchored=True)
        model = self._refine(model, _LAST_FLOOR, anchored=True, retime=slip.drifts)
        # Taps that were chosen on far less evidence may be too few.
        return None if self._loss(model)(0, 0) > 5 * known.explained else model

    def start_afresh(self, known: Model | None) -> Model | None:
        """A model from this segment alone, or None where the references explain nothing."""
        taps, count = self.settings.taps, len(self.segment.references)
        before = known.clocks if known else (Clock(),) * count
        found = self._search(self.signal, before, range(count))
        clear = next(filter(None, found), None)
        clocks = tuple(own or clear or old for own, old in zip(found, before, strict=True))
        trial = min(self.settings.longest, _TRIAL_TAPS)
        if not (
            clear
            or self._moves_with(clocks)
            or self._predicts(_blank(clocks, _usual_lead(trial), trial))
        ):
            return None
        model = self._widest(clocks) if clear or taps else self._shortest(clocks)
        # A path that held for the lesser part of the segment shows only under even weights.
        evenly = self._loss(model)
        width = model.taps
        if clear and not taps:
            model = self._shorter_if_as_good(model)
        model = self._refine(model, _EARLY_FLOORS[0])
        model = replace(model, path=np.pad(model.path, ((0, 0), (0, width - model.taps))))
        model = self._settle(model, _EARLY_FLOORS[1])
        weighted = self._loss(model)

        def loss(first: ArrayLike, stop: ArrayLike) -> float:
            return evenly(first, stop) + weighted(first, stop)

        if taps:
            model = best_taps(model, taps, loss)
        elif clear:
            model = worthwhile_taps(model, loss)
        model = self._settle(model, _LAST_FLOOR)
        unplaced = tuple(index for index, own in enumerate(found) if clear and not own)
        return replace(model, explained=self._loss(model)(0, 0), unplaced=unplaced)

    def _search(
        self, signal: Array, around: tuple[Clock, ...], references: Sequence[int]
    ) -> list[Clock | None]:
        """The clock of each of these references, where one shows clearly."""
        segment, reach, samples = self.segment, self.settings.reach, len(signal)
        white = whiten(signal, self.settings.frame)
        # Any two smooth signals click where they start and end.
        white[: self.frames.hop] = white[-self.frames.hop :] = 0
        found: list[Clock | None] = []
        for index in references:
            centre = round(around[index].at(segment.start))
            near = segment.whitened[index][segment.margin - centre - reach :]
            if own := find_clock(near[: samples + 2 * reach], white):
                # References from one device share a clock.
                alike = (c.drift for c in found if c and abs(c.drift - own.drift) * samples < 4)
                drift = next(alike, own.drift)
                middle = centre + own.at(samples / 2)
                own = Clock(middle - drift * (segment.start + samples / 2), drift)
            found.append(own)
        return found

    def _moves_with(self, clocks: tuple[Clock, ...]) -> bool:
        references = self.lines(_blank(clocks, 0, 1)).references
        return any(move_together(reference, self.signal) for reference in references)

    def _predicts(self, model: Model) -> bool:
        """Whether a path fitted to every other stretch holds on those between.

        This finds the references, such as tones, whose correlation has no single peak.
        """
        frames = self.frames
        stretch = max(2, frames.count // _FOLDS)
        unseen = (np.arange(frames.count) // stretch % 2).astype(np.float32)[:, None]
        weights = trust(frames, self.signal, _EARLY_FLOORS[0]) * (1 - unseen)
        path = self._solve(model, weights, float(model.taps)).path
        # Any two slow wanders look alike, so only what is new in each sample is compared.
        carried = self.signal[1:] @ self.signal[:-1] / (self.signal @ self.signal)
        signal, estimate = (
            np.append(np.float32(0), values[1:] - carried * values[:-1])
            for values in (self.signal, self.lines(model).convolve(path))
        )
        weights = np.sqrt(trust(frames, signal, _EARLY_FLOORS[0])) * unseen
        weighed = frames.weigh(estimate, weights)
        starts = np.arange(0, len(signal), 2 * stretch * frames.hop)
        matches = np.add.reduceat(weighed * signal, starts).astype(float)
        energies = float(weighed @ estimate) * float(signal @ frames.weigh(signal, weights))
        # Smooth signals hold only about one independent value for each change of sign.
        chance = math.tanh(5 / math.sqrt(1 + np.count_nonzero(np.diff(signal > 0))))
        strong = matches.sum() > max(0.4, chance) * math.sqrt(max(energies, 0))
        steady = len(starts) >= 8 and matches.mean() * math.sqrt(len(starts)) > 5 * matches.std()
        return bool(strong or steady)

    def _widest(self, clocks: tuple[Clock, ...]) -> Model:
        """An even fit with room for the path on both sides of its peak."""
        taps = self.settings.taps
        length = taps or self.settings.longest
        lead = min(taps - 1, max(512, taps // 4)) if taps else _usual_lead(length)
        model = self._solve_evenly(_blank(clocks, lead, length))
        if lead < length - 1 and starts_too_late(model, self._loss(model)):
            # An even fit also fills the early taps with near-end speech. A weighted one does not.
            even = self.problem
            weighted = self._refine(model, _EARLY_FLOORS[0], retime=False)
            if starts_too_late(weighted, self._loss(weighted)):
                return self._solve_evenly(_blank(clocks, length - 1, length))
            self.problem = even
        return model

    def _shorter_if_as_good(self, model: Model) -> Model:
        """Noise that a long even fit takes in is slow to leave, so a short one starts better."""
        misfit = self._residual(model).var()
        length = (model.taps - model.lead + 3) // 4
        short = self._solve_evenly(_blank(model.clocks, model.lead, length))
        return short if self._residual(short).var() < 1.25 * misfit else model

    def _shortest(self, clocks: tuple[Clock, ...]) -> Model:
        """An even fit of the length that Schwarz's criterion picks. A tone needs few taps."""
        samples, longest = len(self.signal), self.settings.longest

        def fitted(length: int) -> Model:
            return self._solve_evenly(_blank(clocks, _usual_lead(length), length))

        def score(length: int) -> float:
            model = fitted(length)
            misfit = math.log(self._residual(model).var() + 1e-12)
            return samples * misfit + model.path.size * math.log(samples)

        lengths = (max(2, longest >> 2 * k) for k in range((longest.bit_length() + 1) // 2))
        return fitted(min(lengths, key=score))

    def _residual(self, model: Model) -> Array:
        """What the model leaves. Its mean is the signal's offset, and goes from both."""
        residual = self.signal - self.lines(model).convolve(model.path)
        offset = residual.mean()
        self.signal = self.signal - offset
        return residual - offset

    def _loss(self, model: Model) -> Loss:
        return partial(self.problem.loss_outside, model.path)

    def _solve(self, model: Model, weights: Array, ridge: float, anchored: bool = False) -> Model:
        lead = min(max(model.lead, 0), model.taps - 1)
        self.problem = PathProblem(self.lines(model), self.frames, weights, lead)
        return replace(model, path=self.problem.solve(self.signal, model.path, ridge, anchored))

    def _solve_evenly(self, model: Model) -> Model:
        even = np.ones((self.frames.count, self.frames.hop), np.float32)
        model = self._solve(model, even, 1e-5 * model.taps)
        # Now that the noise is known, so is the ridge that keeps it out of the weak bands.
        ridge = _ridge(self.problem.well_known(model.path), 4) * float(self._residual(model).var())
        return replace(model, path=self.problem.solve(self.signal, model.path, ridge))

    def _refine(
        self, model: Model, floor: float, anchored: bool = False, retime: bool = True
    ) -> Model:
        """Correct the clocks, then fit again with less weight where the near end is loud."""
        frames, residual = self.frames, self._residual(model)
        weights = trust(frames, residual, floor)
        if retime and (retimed := self._retime(model, weights, residual)).clocks != model.clocks:
            left = self._residual(retimed)
            if left @ frames.weigh(left, weights) < residual @ frames.weigh(residual, weights):
                model, weights = retimed, trust(frames, left, floor)
        # Where the microphone is muted the signal would teach a path of zero.
        heard, left_over = (frames.power(v).sum(axis=1) for v in (self.signal, residual))
        weights[heard < 0.03 * left_over] *= 1e-6
        if anchored:
            return self._solve(model, weights, _ridge(model.path, _CHANGE), anchored)
        return self._solve(model, weights, _ridge(self.problem.well_known(model.path), 4))

    def _settle(self, model: Model, floor: float) -> Model:
        """Refine until the residual's geometric mean over time and frequency stops falling."""

        def level(model: Model) -> float:
            return -float(np.log(trust(self.frames, self._residual(model), floor)).mean())

        before = level(model)
        for _ in range(4):
            model = self._refine(model, floor)
            if (after := level(model)) > before - 0.03:
                break
            before = after
        return model

    def _retime(self, model: Model, weights: Array, residual: Array) -> Model:
        clocks = list(model.clocks)
        for drift in {clock.drift for clock in clocks}:
            members = np.array([clock.drift == drift for clock in model.clocks])
            share = self.lines(model).convolve(model.path * members[:, None])
            _, (delay, change), drifts = find_slip(self.frames, weights, share, residual)
            if drifts and abs(change) * len(residual) < 4:
                for index in np.flatnonzero(members):
                    moved = clocks[index].delay + delay - change * self.segment.start
                    clocks[index] = Clock(moved, drift + change)
        return replace(model, clocks=tuple(clocks))


def _usual_lead(length: int) -> int:
    return max(length // 8, min(16, length // 2))


def _blank(clocks: tuple[Clock, ...], lead: int, length: int) -> Model:
    return Model(clocks, lead, np.zeros((len(clocks), lead + length)))


def _ridge(path: Array, share: float) -> float:
    """The ridge of a prior whose variance is `share` times that of these taps."""
    return path.size / share / (float(np.vdot(path, path)) + 1e-20)
