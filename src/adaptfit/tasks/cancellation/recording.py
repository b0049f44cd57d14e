"""`cancel`: a recording of any length, cleaned a segment at a time."""

import itertools
import math
import pkgutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import ArraySink, ArraySource, Sink, Source, as_source
from adaptfit.core.checks import Array, check_choice, check_count, check_number
from adaptfit.core.progress import progress_bar
from adaptfit.core.threads import thread_count
from adaptfit.tasks.cancellation.alignment import MAX_DRIFT
from adaptfit.tasks.cancellation.channel import Channel
from adaptfit.tasks.cancellation.resampling import read_standardised
from adaptfit.tasks.cancellation.result import Cancellation
from adaptfit.tasks.cancellation.segment import Segment, Settings
from adaptfit.tasks.candidates import FILTERS
from adaptfit.tasks.spectra import BeforeAfter, Meter

MIN_SAMPLES = 32
MAX_WEIGHTS = 1 << 16
MAX_REFERENCES = 32
MAX_RATE_RATIO = 1000

# A segment is fitted in memory, and fades into the next over _OVERLAP samples.
_SEGMENT, _OVERLAP = 1 << 19, 1024
# Each thread holds a segment's estimates.
_MOST_THREADS = 2
# Without a rate, lengths in seconds are taken as for wideband speech.
_USUAL_RATE = 16_000


def cancel(
    signal: ArrayLike | Source,
    *,
    reference: ArrayLike | Source | Sequence[ArrayLike | Source],
    rate: float | None = None,
    reference_rate: float | Sequence[float | None] | None = None,
    taps: int | None = None,
    method: str = "auto",
    sink: Sink | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Cancellation:
    """Subtract from `signal` whatever filtered copy of `reference` it holds.

    Both are (samples,) or (samples, channels), of any lengths; `reference` may also be a list of
    such. Delay, clock drift and the path's length are found, and the whole recording is used.
    `reference_rate` is needed only where it differs from `rate`. `method` names a filter that
    follows the path in place of the default smoother.
    With block sources and a `sink`, a recording never sits in memory whole.
    """
    source = _real_source("signal", signal)
    rate = source.rate if rate is None else check_number("rate", rate)
    references = _references(reference, reference_rate, rate)
    method = check_choice("method", method, ("auto", *FILTERS))
    settings = _settings(source, sum(r.channels for r, _ in references), rate, taps, method)
    threads = thread_count(threads) if threads else min(thread_count(threads), _MOST_THREADS)
    cleaned = None
    if sink is None:
        whole = (source.samples, source.channels)
        shape = source.array.shape if isinstance(source, ArraySource) else whole
        cleaned = np.empty(shape, source.read(0, 1).dtype)
        sink = ArraySink(cleaned)
    channels = [Channel(settings) for _ in range(source.channels)]
    meter = Meter(source.samples, rate or 1, resolution=(rate or 1) / 1024)
    heard, levels = False, np.zeros(2)
    with progress_bar(progress, source.samples, "cancelling") as advance:
        for before, after, active in _clean(source, references, channels, threads):
            sink.write(after)
            meter.add(before, after)
            heard |= active
            levels += [sum(c.var(dtype=float) for c in block.T) for block in (before, after)]
            advance(len(after))
    return _result(cleaned, channels, meter.result(), levels, heard, method, rate)


def _real_source(name: str, values: Any) -> Source:
    source = as_source(name, values)
    if not source.samples:
        raise ValueError(f"{name} has no samples")
    if source.read(0, 1).dtype.kind == "c":
        raise ValueError(f"{name} must be real; for complex signals use a filter, such as RLS")
    if source.channels > max(source.samples, MAX_REFERENCES):
        raise ValueError(f"{name} is shaped {source.samples, source.channels}; put samples in rows")
    return source


def _references(reference: Any, rates: Any, rate: float | None) -> list[tuple[Source, float]]:
    """Each source, and how many of its samples pass during one of the signal's."""
    several = isinstance(reference, list | tuple) and all(
        isinstance(item, Source) or (np.ndim(item) and len(item) > len(reference))
        for item in reference
    )
    if several and reference:
        sources = [_real_source(f"reference[{i}]", item) for i, item in enumerate(reference)]
    else:
        sources = [_real_source("reference", reference)]
    if (count := sum(source.channels for source in sources)) > MAX_REFERENCES:
        raise ValueError(f"there are {count} references; give at most {MAX_REFERENCES}")
    rates = list(rates) if np.ndim(rates) else [rates] * len(sources)
    if len(rates) != len(sources):
        raise ValueError(f"reference_rate has {len(rates)} rates for {len(sources)} references")
    if rate is None and any(own is not None for own in rates):
        raise ValueError("reference_rate needs the signal's rate too; give rate")
    steps = []
    for source, own in zip(sources, rates, strict=True):
        own = source.rate if own is None else check_number("reference_rate", own)
        steps.append(own / rate if own and rate else 1.0)
        if not 1 / MAX_RATE_RATIO <= steps[-1] <= MAX_RATE_RATIO:
            raise ValueError(f"the rates {rate:g} and {own:g} differ over {MAX_RATE_RATIO}-fold")
    return list(zip(sources, steps, strict=True))


def _settings(
    source: Source, references: int, rate: float | None, taps: int | None, method: str
) -> Settings:
    if source.samples < MIN_SAMPLES:
        raise ValueError(f"signal has {source.samples} samples; give at least {MIN_SAMPLES}")
    if taps is not None:
        taps = check_count("taps", taps, high=MAX_WEIGHTS // references)
        if taps * references > source.samples:
            raise ValueError(
                f"{source.samples} samples cannot determine {taps * references} weights; "
                "give fewer taps, or leave taps out"
            )
    second = rate or _USUAL_RATE
    samples = min(source.samples, _SEGMENT)
    # Slowly sampled things, such as structures and ovens, ring for far longer than half a second.
    longest = max(64, 1024 // references, int(second / 2))
    longest = min(longest, max(2, samples // 16 // references))
    make_filter = None
    if method != "auto":
        make_filter = pkgutil.resolve_name(f"adaptfit:{FILTERS[method].kind}")
        make_filter(taps or 1)
    return Settings(
        taps=taps,
        longest=longest,
        reach=min(max(256, math.ceil(1.05 * second)), source.samples * 3 // 4, _SEGMENT),
        frame=min(max(32, 1 << round(math.log2(max(1, min(0.032 * second, samples / 64))))), 2048),
        make_filter=make_filter,
    )


def _spans(
    source: Source, references: list[tuple[Source, float]], taps: int
) -> list[tuple[int, int]]:
    """Overlapping segments, shorter where many channels share the memory."""
    width = max(
        source.channels / 8, sum(r.channels * max(1, step / 4) for r, step in references) / 2
    )
    length = max(int(_SEGMENT / max(1, width)), 8 * taps, 16 * _OVERLAP)
    # The first has everything to learn. The others build on it, so they can be shorter.
    first = (
        source.samples
        if source.samples <= 1.25 * length
        else min(length, source.samples - length // 2)
    )
    others = math.ceil((source.samples - first) / (0.55 * length))
    edges = [0, *np.linspace(first, source.samples, others + 1).astype(int)]
    return [(int(a), int(min(b + _OVERLAP, source.samples))) for a, b in itertools.pairwise(edges)]


def _clean(
    source: Source, references: list[tuple[Source, float]], channels: list[Channel], threads: int
) -> Iterator[tuple[Array, Array, bool]]:
    """Yield consecutive blocks before and after, and whether any reference sounded in them."""
    settings = channels[0].settings
    spans = _spans(source, references, settings.taps or settings.longest)
    fade = np.linspace(0, 1, _OVERLAP, dtype=np.float32)[:, None]
    last = None
    for start, stop in spans:
        segment = _read_segment(references, channels, start, stop)
        before = source.read(start, stop)
        # The first of several segments needs the most memory, and may have to compile as well.
        alone = len(spans) > 1 and not start
        estimates = _estimate(channels, segment, before, 1 if alone else threads)
        if last is not None:
            estimates[:_OVERLAP] = last + fade * (estimates[:_OVERLAP] - last)
        kept = len(before) - _OVERLAP * (stop < source.samples)
        last = estimates[kept:].copy()
        yield before[:kept], before[:kept] - estimates[:kept], bool(segment.scales.any())


def _read_segment(
    references: list[tuple[Source, float]], channels: list[Channel], start: int, stop: int
) -> Segment:
    settings = channels[0].settings
    clocks = [clock for channel in channels if channel.model for clock in channel.model.clocks]
    delay = max((abs(clock.at(start)) for clock in clocks), default=0)
    slack = 2 * (settings.taps or settings.longest) + 2 * MAX_DRIFT * (stop - start) + 64
    margin = int(delay + settings.reach + slack)
    read = (read_standardised(one, step, start - margin, stop + margin) for one, step in references)
    rows, scales = zip(*itertools.chain.from_iterable(read), strict=True)
    return Segment(start, margin, rows, np.array(scales), settings.frame)


def _estimate(channels: list[Channel], segment: Segment, block: Array, threads: int) -> Array:
    def estimate(index: int) -> Array:
        return channels[index].interference(segment, block[:, index])

    indices = range(len(channels))
    if min(threads, len(channels)) == 1:
        return np.column_stack([estimate(index) for index in indices])
    with ThreadPoolExecutor(threads) as pool:
        try:
            return np.column_stack(list(pool.map(estimate, indices)))
        finally:
            segment.abandoned.set()  # so that Ctrl-C need not wait for the threads


def _result(
    cleaned: Array | None,
    channels: list[Channel],
    measured: BeforeAfter,
    levels: Array,
    heard: bool,
    method: str,
    rate: float | None,
) -> Cancellation:
    found = [channel.finding() for channel in channels]
    common: dict[str, Any] = {
        "cleaned": cleaned,
        "reduction_db": 10 * math.log10(levels[0] / max(levels[1], 1e-30 * levels[0]))
        if any(found)
        else 0.0,
        "method": "smoother" if method == "auto" else method,
        "rate": rate,
        "message": _message([finding is not None for finding in found], measured, heard),
        "delays": [finding and finding.delays for finding in found],
        "measured": measured,
    }
    if not any(found):
        nothing = np.zeros((0, 0))
        return Cancellation(delay=0, drift_ppm=0.0, taps=0, path=nothing, lags=nothing, **common)
    best = max(filter(None, found), key=lambda finding: finding.strength)
    return Cancellation(
        delay=best.delays[best.loudest],
        drift_ppm=1e6 * best.drift,
        taps=len(best.path),
        path=best.path,
        lags=best.lags,
        **common,
    )


def _message(found: list[bool], measured: BeforeAfter, heard: bool) -> str:
    if not heard:
        return "The reference is silent, so the signal is unchanged."
    if not measured.levels[0].any():
        return "The signal is silent, so it is unchanged."
    if not any(found):
        return (
            "The reference is unrelated to the signal at every delay that was tried, "
            "so the signal is unchanged."
        )
    if missed := [str(number) for number, hit in enumerate(found, 1) if not hit]:
        return f"Interference was subtracted. Channels that held none: {', '.join(missed)}."
    return "Interference was subtracted."
