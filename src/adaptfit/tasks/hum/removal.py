"""`remove_hum`: mains hum out of a recording of any length, a stretch at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import ArraySink, ArraySource, Sink, Source, as_source
from adaptfit.core.checks import Array, check_number
from adaptfit.core.progress import progress_bar
from adaptfit.core.results import Result, Summary
from adaptfit.tasks.hum.tracking import Track, clean_stretch
from adaptfit.tasks.spectra import BeforeAfter, Meter

MAINS = (50.0, 60.0)
FEWEST_CYCLES = 24

# A stretch is as long as fits in this many values, within these limits in cycles.
_STRETCH_VALUES = 3_000_000
_STRETCH_CYCLES = (500, 6000)
_TRACK_CYCLES = 10  # the result keeps one point of the hum's course for this many


@dataclass(frozen=True, eq=False)
class HumRemoval(Result):
    """`frequency` is the hum's mean frequency in Hz, or None where there is no hum.

    `cleaned` is None where it went to a sink. `frequencies` and `amplitudes` (the RMS of what was
    removed) follow the hum over `times`. `channels` had hum, and count from 0.
    """

    cleaned: Array | None = field(repr=False)
    frequency: float | None
    harmonics: list[int]
    channels: list[int]
    amplitude: float
    reduction_db: float
    message: str
    times: Array = field(repr=False)
    frequencies: Array = field(repr=False)
    amplitudes: Array = field(repr=False)
    measured: BeforeAfter = field(repr=False)

    def summary(self) -> Summary:
        if self.frequency is None:
            return Summary("Hum removal", notes=[self.message])
        low, high = np.nanpercentile(self.frequencies, [1, 99])
        few = len(self.harmonics) <= 12
        listed = ", ".join(map(str, self.harmonics))
        facts = [
            ("frequency", f"{self.frequency:.3f} Hz, from {low:.3f} to {high:.3f}"),
            ("harmonics", listed if few else f"{len(self.harmonics)}, up to {self.harmonics[-1]}"),
            ("hum removed", f"{self.amplitude:.3g} RMS"),
            ("reduction", f"{self.reduction_db:.2f} dB of the total power"),
        ]
        return Summary("Hum removal", facts=facts, notes=[self.message])


def remove_hum(
    signal: ArrayLike | Source,
    *,
    rate: float | None = None,
    frequency: float | None = None,
    sink: Sink | None = None,
    progress: bool = False,
) -> HumRemoval:
    """Subtract mains hum and its harmonics, following their wander in frequency and amplitude.

    `signal` is (samples,) or (samples, channels), at `rate` samples a second. The hum is sought
    near 50 and 60 Hz, or near `frequency`. A channel that has none comes back unchanged.
    With a block source and a `sink`, a recording never sits in memory whole.
    """
    source = as_source("signal", signal, rate)
    if rate is None and source.rate is None:
        raise ValueError("rate is needed to find hum; give the number of samples a second")
    rate = check_number("rate", source.rate if rate is None else rate)
    nominals = _nominals(frequency, rate, source)
    dtype = source.read(0, 1).dtype
    if dtype.kind == "c":
        raise ValueError("signal must be real; give real and imaginary parts as two channels")
    cleaned = None
    if sink is None:
        whole = (source.samples, source.channels)
        cleaned = np.empty(source.array.shape if isinstance(source, ArraySource) else whole, dtype)
        sink = ArraySink(cleaned)
    meter = Meter(source.samples, rate, resolution=max(nominals[0] / 200, rate / 60_000))
    course = _Course(rate, source.channels)
    with progress_bar(progress, source.samples, "removing hum") as advance:
        for before, after in _clean(source, rate, nominals, course):
            sink.write(after.astype(dtype, copy=False))
            meter.add(before, after)
            advance(len(after))
    return course.result(cleaned, meter.result(), nominals)


def _nominals(frequency: float | None, rate: float, source: Source) -> list[float]:
    wanted = MAINS if frequency is None else (check_number("frequency", frequency),)
    nominals = [nominal for nominal in wanted if nominal <= rate / 2]
    if not nominals:
        raise ValueError(
            f"a rate of {rate:g} Hz cannot hold hum at {wanted[0]:g} Hz; check the rate, "
            "or give the frequency to which the hum folds down"
        )
    if source.samples < (needed := math.ceil(FEWEST_CYCLES * rate / nominals[0])):
        raise ValueError(
            f"signal has {source.samples} samples, and {needed} ({FEWEST_CYCLES} cycles) are "
            "needed to tell hum from the rest; give a longer record, with samples in rows"
        )
    return nominals


def _clean(
    source: Source, rate: float, nominals: Sequence[float], course: "_Course"
) -> Iterator[tuple[Array, Array]]:
    """Consecutive blocks, before and after. Stretches overlap, and fade into one another."""
    period = rate / nominals[0]
    length = np.clip(_STRETCH_VALUES / source.channels / period, *_STRETCH_CYCLES) * period
    edges = np.linspace(0, source.samples, math.ceil(source.samples / length) + 1).astype(int)
    margin = int(length / 24)
    fade = np.sin(np.linspace(0, np.pi / 2, 2 * margin))[:, None] ** 2
    carried = np.empty((0, source.channels))
    for start, stop in itertools.pairwise(edges):
        first, last = max(0, start - margin), min(source.samples, stop + margin)
        before = np.require(source.read(first, last), float, ["C", "W"])
        after, tracks = clean_stretch(before, rate, nominals)
        course.add(tracks, first, start, stop)
        if start:
            after = before.copy() if after is before else after
            after[: 2 * margin] += (1 - fade) * (carried - after[: 2 * margin])
        done = len(after) if stop == source.samples else len(after) - 2 * margin
        carried = after[done:].copy()
        yield before[:done], after[:done]


class _Course:
    """The hum's frequency and power over the whole recording, from the tracks of its stretches."""

    def __init__(self, rate: float, channels: int) -> None:
        self._rate, self._channels = rate, channels
        self._points: list[Array] = []
        self._harmonics: set[int] = set()
        self._touched: set[int] = set()

    def add(self, tracks: Sequence[Track], first: int, start: int, stop: int) -> None:
        """Keep samples `start` to `stop` of tracks that begin at sample `first`."""
        cycles = (stop - start) / self._rate * tracks[0].nominal if tracks else 0
        times = np.linspace(start, stop, int(cycles / _TRACK_CYCLES) + 2) / self._rate
        points = np.array([times, np.full(len(times), np.nan), np.zeros(len(times))])
        for track in sorted(tracks, key=lambda track: track.power.sum()):
            frames = (times - first / self._rate) * track.nominal
            points[1] = np.interp(frames, np.arange(len(track.frequency)) + 0.5, track.frequency)
            points[2] += np.interp(frames, np.arange(len(track.power)), track.power)
            self._harmonics.update(track.harmonics.tolist())
            self._touched.update(track.channels.tolist())
        self._points.append(points)

    def result(
        self, cleaned: Array | None, measured: BeforeAfter, nominals: Sequence[float]
    ) -> HumRemoval:
        times, frequencies, power = np.hstack(self._points)
        power /= max(1, len(self._touched))
        frequencies[power < 0.01 * np.percentile(power, 90)] = np.nan  # too faint to be measured
        known = ~np.isnan(frequencies)
        if known.any():
            frequency = float(np.average(frequencies[known], weights=power[known]))
            share = f" from {len(self._touched)} of {self._channels} channels"
            message = f"Removed hum at {frequency:.1f} Hz{share if self._channels > 1 else ''}."
        else:
            frequency = None
            near = " or ".join(f"{nominal:g}" for nominal in nominals)
            message = f"Found no hum near {near} Hz, so the signal is unchanged."
        return HumRemoval(
            cleaned=cleaned,
            frequency=frequency,
            harmonics=sorted(self._harmonics),
            channels=sorted(self._touched),
            amplitude=math.sqrt(np.trapezoid(power, times) / times[-1]),
            reduction_db=measured.reduction_db,
            message=message,
            times=times,
            frequencies=frequencies,
            amplitudes=np.sqrt(power),
            measured=measured,
        )
