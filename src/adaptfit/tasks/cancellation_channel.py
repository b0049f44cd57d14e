"""Estimating the interference in one channel, a segment at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array
from adaptfit.filters.base import Filter
from adaptfit.tasks.alignment import Clock, find_clock, find_slip, whiten
from adaptfit.tasks.cancellation_model import (
    Loss,
    Model,
    best_taps,
    starts_too_late,
    worthwhile_taps,
)
from adaptfit.tasks.cancellation_path import DelayLines, PathProblem
from adaptfit.tasks.cancellation_tracking import blend, harmless, run_filter, track
from adaptfit.tasks.frames import Frames, trust
from adaptfit.tasks.resampling import offset_of, resample, standardise

# Each round weighs by the last one's residual. Weights that vary much before the fit is close
# would hide its errors, so the floor under the residual's power comes down by steps.
_EARLY_FLOORS, _LATE_FLOORS = (2e-2, 2e-3), (1e-3, 1e-4)
_FOLDS = 32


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

    @cached_property
    def whitened(self) -> list[Array]:
        return [whiten(reference, self.frame) for reference in self.references]


class Finding(NamedTuple):
    """What a channel held. Delays are those of the recording's start."""

    strength: float
    delays: list[int]
    loudest: int  # the reference that explains the most
    drift: float
    path: Array  # (taps, references), as is `lags`
    lags: Array


class Channel:
    """Remembers the last model, in the signals' own units, from one segment to the next."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.model: Model | None = None
        self._first: Finding | None = None
        self._drifts: list[float] = []

    def interference(self, segment: Segment, values: Array) -> Array:
        if not (np.ptp(values) and segment.scales.any()):
            return np.zeros_like(values)
        signal, scale = standardise(values, float(values.mean(dtype=float)))
        fit = _Fit(self.settings, segment, signal)
        units = (segment.scales / scale)[:, None]
        known = self.model and replace(self.model, path=self.model.path * units)
        fitted = (known and fit.resume(known)) or fit.start_afresh(known)
        if not (model := fitted or known):
            return np.zeros_like(values)
        if fitted:
            kept = self.model.path if self.model and self.model.taps == model.taps else 0
            path = np.where(units > 0, model.path / np.where(units > 0, units, 1), kept)
            self.model = replace(model, path=path)
            self._first = self._first or fit.describe(model, path, scale)
            self._drifts.append(model.clocks[self._first.loudest].drift)
        estimate = fit.follow(model)
        heard = fit.signal if offset_of(values) else (values / scale).astype(np.float32)
        return harmless(fit.frames, heard, estimate) * values.dtype.type(scale)

    def finding(self) -> Finding | None:
        return self._first and self._first._replace(drift=float(np.median(self._drifts)))


class _Fit:
    """The work on one segment of one channel, with every signal at unit power."""

    def __init__(self, settings: Settings, segment: Segment, signal: Array) -> None:
        self.settings, self.segment, self.signal = settings, segment, signal
        self.frames = Frames(settings.frame, len(signal))
        self._aligned: tuple[object, DelayLines] | None = None

    def lines(self, model: Model) -> DelayLines:
        """The references on the signal's clock, each delayed to its first tap."""
        key = model.clocks, model.lead, model.taps
        if self._aligned is None or self._aligned[0] != key:
            self._aligned = None
            segment, history = self.segment, model.taps - 1
            rows = [
                resample(
                    reference,
                    segment.margin
                    + model.lead
                    - history
                    - clock.at(segment.start + model.lead - history),
                    1 - clock.drift,
                    history + len(self.signal),
                )
                for reference, clock in zip(segment.references, model.clocks, strict=True)
            ]
            self._aligned = key, DelayLines(np.array(rows), model.taps)
        return self._aligned[1]

    def residual(self, model: Model) -> Array:
        residual = self.signal - self.lines(model).convolve(model.path)
        offset = residual.mean()
        self.signal = self.signal - offset
        return residual - offset

    def resume(self, known: Model) -> Model | None:
        """Refine the last segment's model, if it still holds and there is enough to learn from."""
        residual = self.residual(known)
        weights = trust(self.frames, residual, _EARLY_FLOORS[0])
        slip = find_slip(self.frames, weights, self.signal - residual, residual)
        if not (0.8 < slip.gain < 1.2 and abs(slip.clock.delay) < 1):
            return None
        model = known
        for floor in _LATE_FLOORS:
            model = self._refine(model, floor)
        return model

    def start_afresh(self, known: Model | None) -> Model | None:
        """A model from this segment alone, or None where the references explain nothing."""
        taps, longest = self.settings.taps, self.settings.longest
        clocks, clear = self._find_clocks(known)
        length = taps or longest
        lead = min(taps - 1, max(512, taps // 4)) if taps else _usual_lead(longest)
        model = _blank(clocks, lead, length)
        if not (clear or self._predicts(model)):
            return None
        if not (clear or taps):
            model = self._shortest(clocks)
        model = self._solve_evenly(model)
        if clear and starts_too_late(model, self._loss(model)) and lead < length - 1:
            model = self._solve_evenly(_blank(clocks, length - 1, length))
        # A path that held for the lesser part of the segment shows only under even weights.
        evenly = self._loss(model)
        for floor in _EARLY_FLOORS:
            model = self._refine(model, floor)
        weighted = self._loss(model)

        def loss(first: ArrayLike, stop: ArrayLike) -> float:
            return evenly(first, stop) + weighted(first, stop)

        if taps:
            model = best_taps(model, taps, loss)
        elif clear:
            model = worthwhile_taps(model, loss)
        return self._refine(model, _LATE_FLOORS[-1])

    def follow(self, model: Model) -> Array:
        lines, signal = self.lines(model), self.signal
        if make_filter := self.settings.make_filter:
            adaptive = make_filter(model.taps, weights=model.path.T)
            return run_filter(adaptive, lines.references, signal)
        moving = track(self.frames, lines.references, signal, model.path)
        return blend(self.frames, signal, lines.convolve(model.path), moving)

    def describe(self, model: Model, path: Array, scale: float) -> Finding:
        """`path` is the model's in the signals' own units, and `scale` the signal's."""
        lines = self.lines(model)
        alone = np.eye(len(path))[:, :, None]
        sizes = [float(np.linalg.norm(lines.convolve(model.path * only))) for only in alone]
        loudest = int(np.argmax(sizes))
        starts = [round(clock.delay) - model.lead for clock in model.clocks]
        delays = starts + abs(self.problem.well_known(model.path)).argmax(axis=1)
        lags = np.arange(model.taps)[:, None] + starts
        return Finding(scale * sizes[loudest], delays.tolist(), loudest, 0.0, path.T, lags)

    def _find_clocks(self, known: Model | None) -> tuple[tuple[Clock, ...], bool]:
        """A clock for each reference, and whether any of them showed clearly."""
        segment, reach, samples = self.segment, self.settings.reach, len(self.signal)
        white = whiten(self.signal, self.settings.frame)
        before = known.clocks if known else (Clock(),) * len(segment.references)
        found: list[Clock | None] = []
        for reference, clock in zip(segment.whitened, before, strict=True):
            centre = round(clock.at(segment.start))
            near = reference[segment.margin - centre - reach :][: samples + 2 * reach]
            if own := find_clock(near, white):
                # References from one device share a clock.
                alike = (c.drift for c in found if c and abs(c.drift - own.drift) * samples < 4)
                drift = next(alike, own.drift)
                middle = centre + own.at(samples / 2)
                own = Clock(middle - drift * (segment.start + samples / 2), drift)
            found.append(own)
        clear = next(filter(None, found), None)
        return tuple(own or clear or old for own, old in zip(found, before, strict=True)), bool(
            clear
        )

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
        strong = matches.sum() > max(0.4, 5 / math.sqrt(len(signal))) * math.sqrt(max(energies, 0))
        steady = len(starts) >= 8 and matches.mean() * math.sqrt(len(starts)) > 5 * matches.std()
        return bool(strong or steady)

    def _shortest(self, clocks: tuple[Clock, ...]) -> Model:
        """The best length by Schwarz's criterion. Few taps serve a tone as well as many do."""

        def score(model: Model) -> float:
            samples, residual = len(self.signal), self.residual(model)
            return samples * math.log(residual @ residual + 1e-9) + model.path.size * math.log(
                samples
            )

        longest = self.settings.longest
        lengths = [max(2, longest >> 2 * k) for k in range((longest.bit_length() + 1) // 2)]
        return min(
            (self._solve_evenly(_blank(clocks, _usual_lead(n), n)) for n in lengths), key=score
        )

    def _loss(self, model: Model) -> Loss:
        return partial(self.problem.loss_outside, model.path)

    def _solve_evenly(self, model: Model) -> Model:
        even = np.ones((self.frames.count, self.frames.hop), np.float32)
        return self._solve(model, even, 1e-5 * model.taps)

    def _solve(self, model: Model, weights: Array, ridge: float) -> Model:
        lead = min(max(model.lead, 0), model.taps - 1)
        self.problem = PathProblem(self.lines(model), self.frames, weights, lead)
        return replace(model, path=self.problem.solve(self.signal, model.path, ridge))

    def _refine(self, model: Model, floor: float) -> Model:
        """Correct the clocks, then fit again with less weight where the near end is loud."""
        residual = self.residual(model)
        weights = trust(self.frames, residual, floor)
        if (retimed := self._retime(model, weights, residual)).clocks != model.clocks:
            left = self.residual(retimed)
            if left @ self.frames.weigh(left, weights) < residual @ self.frames.weigh(
                residual, weights
            ):
                model, weights = retimed, trust(self.frames, left, floor)
        # As if the taps were drawn with four times the variance that they show.
        ridge = model.path.size / 4 / (float(np.vdot(model.path, model.path)) + 1e-20)
        return self._solve(model, weights, ridge)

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
