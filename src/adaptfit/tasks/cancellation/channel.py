"""Estimating the interference in one channel, a segment at a time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.tasks.cancellation.model import Model
from adaptfit.tasks.cancellation.resampling import offset_of, standardise
from adaptfit.tasks.cancellation.segment import Segment, SegmentFit, Settings
from adaptfit.tasks.cancellation.tracking import follow, harmless, run_filter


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
        self._finding: Finding | None = None
        self._drifts: list[float] = []

    def interference(self, segment: Segment, values: Array) -> Array:
        if not (np.ptp(values) and segment.scales.any()):
            return np.zeros_like(values)
        signal, scale = standardise(values, float(values.mean(dtype=float)))
        fit = SegmentFit(self.settings, segment, signal)
        units = (segment.scales / scale)[:, None]
        known = self.model and replace(self.model, path=self.model.path * units)
        fitted = (known and fit.resume(known)) or fit.start_afresh(known)
        if not (model := fitted or known):
            return np.zeros_like(values)
        if fitted:
            kept = self.model.path if self.model and self.model.taps == model.taps else 0
            path = np.where(units > 0, model.path / np.where(units > 0, units, 1), kept)
            self.model = replace(model, path=path)
            self._note(_describe(fit, model, path, scale), model)
        lines = fit.lines(model)
        if make_filter := self.settings.make_filter:
            adaptive = make_filter(model.taps, weights=model.path.T)
            estimate = run_filter(adaptive, lines.references, fit.signal)
        else:
            estimate = follow(fit.frames, lines, fit.signal, model.path)
            estimate += _after_a_jump(fit, model, estimate, known)
        heard = fit.signal if offset_of(values) else (values / scale).astype(np.float32)
        return harmless(fit.frames, heard, estimate) * values.dtype.type(scale)

    def _note(self, finding: Finding, model: Model) -> None:
        """Keep the earliest finding that is not much fainter than a later one."""
        if self._finding is None or finding.strength > 3 * self._finding.strength:
            self._finding = finding
        self._drifts.append(model.clocks[self._finding.loudest].drift)

    def finding(self) -> Finding | None:
        return self._finding and self._finding._replace(drift=float(np.median(self._drifts)))


def _after_a_jump(
    fit: SegmentFit, model: Model, estimate: Array, known: Model | None
) -> Array | float:
    """Where the delay jumped out of the model's taps, the estimate is silent: fill that in."""
    fixed = fit.lines(model).convolve(model.path)
    if estimate @ estimate > 0.9 * (fixed @ fixed):
        return 0.0
    rest, scale = standardise(fit.signal - estimate, 0)
    again = SegmentFit(fit.settings, fit.segment, rest)
    if not (scale and (other := again.start_afresh(known))):
        return 0.0
    return scale * follow(again.frames, again.lines(other), again.signal, other.path)


def _describe(fit: SegmentFit, model: Model, path: Array, scale: float) -> Finding:
    """`path` is the model's in the signals' own units, and `scale` the signal's."""
    lines = fit.lines(model)
    alone = np.eye(len(path))[:, :, None]
    sizes = [float(np.linalg.norm(lines.convolve(model.path * only))) for only in alone]
    loudest = int(np.argmax(sizes))
    starts = [round(clock.delay) - model.lead for clock in model.clocks]
    delays = starts + abs(fit.problem.well_known(model.path)).argmax(axis=1)
    lags = np.arange(model.taps)[:, None] + starts
    return Finding(scale * sizes[loudest], delays.tolist(), loudest, 0.0, path.T, lags)
