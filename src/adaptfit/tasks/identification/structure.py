"""Dead time and length: located by cross-correlation, then chosen on unseen samples."""

import math
from dataclasses import dataclass, replace

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.tasks.identification.echoes import MAX_LAG, Echoes
from adaptfit.tasks.identification.folds import Folds
from adaptfit.tasks.identification.record import Record, Window

# How far the search goes unaided.
MAX_SEARCHED_WEIGHTS, MAX_ORDER = 4096, 32


@dataclass(frozen=True)
class Choice:
    """A window, whether it beats the offset alone, and whether a limit cut the response short."""

    window: Window
    useful: bool
    truncated: bool = False


@dataclass(frozen=True)
class Structure:
    """The best causal window, a clearly better one that needs future inputs if there is one, and
    the span of lags at which d follows x if any was seen."""

    causal: Choice
    room: int
    leading: Choice | None = None
    echo: tuple[int, int] | None = None

    @property
    def best(self) -> Choice:
        return self.leading or self.causal

    @classmethod
    def covering(cls, each: "list[Structure]", taps: int | None) -> "Structure":
        """One structure for several outputs, around those that x explains."""
        explained = [structure for structure in each if structure.best.useful] or each[:1]
        if leading := [structure for structure in explained if structure.leading]:
            return min(leading, key=lambda structure: structure.best.window.delay)
        choices = [structure.causal for structure in explained]
        first = min(choice.window.delay for choice in choices)
        needed = max(choice.window.delay + choice.window.taps for choice in choices) - first
        window = Window(first, taps or min(needed, max(explained[0].room, choices[0].window.taps)))
        truncated = window.taps < needed or any(choice.truncated for choice in choices)
        return replace(explained[0], causal=Choice(window, choices[0].useful, truncated))

    def to_track(self, taps: int | None, delay: int | None) -> Window:
        """The window for a filter, which may learn a changing system where fixed weights fail."""
        if self.best.useful:
            return self.best.window
        first, last = self.echo or (0, 1)
        margin = (taps or 32 + last - first) // 4
        start = max(first - margin, 0) if delay is None else delay
        return Window(start, taps or min(max(last - start, 0) + 2 * margin, self.room))


def find_structure(
    record: Record, taps: int | None, delay: int | None, past_outputs: int | None = 0
) -> Structure:
    """Choose what is None."""
    if delay is None and taps == 1 and record.inputs > 1:
        delay = 0  # a regressor matrix, whose rows need not be in order of time
    if delay is not None and (taps or past_outputs != 0):
        if past_outputs != 0:
            choice = _with_feedback(record, taps, delay, past_outputs)
        else:
            choice = _fixed(record, Window(delay, taps or 1))
        return Structure(choice, _room(record, delay, None))
    echoes, earliest, widest = Echoes(record), delay or 0, 2 * taps + 32 if taps else None
    echo = None if record.single_event else echoes.strongest(earliest)
    causal = _grown(record, *(echo or (earliest, earliest + 1)), earliest, widest)
    room = _room(record, echo[0] if echo else earliest, None)
    if past_outputs != 0:
        return Structure(_best_feedback(record, taps, causal.window.delay, past_outputs), room)
    if record.single_event:
        return Structure(_placed(record, causal, taps, delay), room)
    if causal.useful and not echo and not _beyond_doubt(record, causal.window):
        causal = Choice(Window(earliest, 1), useful=False)
    causal = _with_further_echoes(record, echoes, causal, earliest, widest)
    leading = None
    if delay is None and (early := echoes.strongest(-math.inf, 0)):
        span = _joined(record, causal, early, widest) or early
        other = _grown(record, *span, -min(MAX_LAG, record.samples // 3), widest)
        if other.useful and other.window.delay < 0 and _gain(record, other, causal) > 0.3:
            leading = _placed(record, other, taps, None)
    return Structure(_placed(record, causal, taps, delay), room, leading, echo)


def _with_further_echoes(
    record: Record, echoes: Echoes, choice: Choice, earliest: int, widest: int | None
) -> Choice:
    """Take in the echoes that the residual still shows, for as long as they lower the error."""
    while choice.useful:
        echoes.look_past(choice.window)
        echo = echoes.strongest(earliest)
        if not echo:
            break
        # A look at the echo alone is far cheaper than a window that reaches out to it.
        power, error = _errors(echoes.remainder(), [Window(echo[0], echo[1] - echo[0])])
        if error > 0.995 * power:
            break
        if not (span := _joined(record, choice, echo, widest)):
            return replace(choice, truncated=not widest)
        wider = _grown(record, *span, earliest, widest)
        if wider.window == choice.window or _gain(record, wider, choice) < 0.005:
            break
        choice = wider
    return choice


def _joined(
    record: Record, choice: Choice, echo: tuple[int, int], widest: int | None
) -> tuple[int, int] | None:
    """The span of a window and an echo together, if one window can hold it."""
    window = choice.window
    first, last = min(window.delay, echo[0]), max(window.delay + window.taps, echo[1])
    return (first, last) if choice.useful and last - first <= _room(record, first, widest) else None


def _fixed(record: Record, window: Window) -> Choice:
    if window.size(record.inputs) > 512:  # not worth four more factorisations
        return Choice(window, useful=True)
    power, error = _errors(record, [window])
    return Choice(window, useful=bool(error < power * (1 - 4 / record.samples)))


def _beyond_doubt(record: Record, window: Window) -> bool:
    """Whether the folds agree on a gain. Two unrelated slow signals can show one by luck."""
    folds, size = Folds(record, window, record.rows(window), pieces=10), window.size(record.inputs)
    power, error = folds.errors(window.columns(record.inputs), np.array([0, size])).T
    gains = power - error
    return bool(gains.sum() > min(4 * gains.std() * math.sqrt(len(gains)), 0.7 * power.sum()))


def _room(record: Record, delay: int, widest: int | None) -> int:
    """The most taps that leave two samples for each weight."""
    by_samples = (record.samples - abs(delay)) // (2 * record.inputs + 1)
    return max(1, min(by_samples, MAX_SEARCHED_WEIGHTS // record.inputs, widest or by_samples))


def _grown(record: Record, first: int, last: int, earliest: int, widest: int | None) -> Choice:
    """Widen a window around these lags until the response ends well inside it."""
    margin = max(2, 16 // record.inputs)
    first, last = max(earliest, first - margin), last + max(2 * margin, (last - first) // 2)
    if record.single_event:  # no echo has located the response
        last = first + 512
    while True:
        room = _room(record, first, widest)
        window = Window(first, min(last - first, room))
        folds = Folds(record, window, record.rows(window))
        spread = 512 if window.taps <= 1024 else 128  # more would cost as much as the factor
        end = _fewest_taps(folds, window.columns(record.inputs), window.taps, spread, 0)
        open_after = end > 0.75 * window.taps or (record.single_event and not end)
        if open_after and window.taps < room and window.taps > 256:
            last += window.taps  # the start can wait: trimming it costs as much again
            continue
        choice = _trimmed_at_start(record, folds, Window(first, end))
        lead_in = choice.window.delay - first
        open_before = choice.useful and first > earliest and lead_in < min(8, window.taps / 8)
        if window.taps == room or not (open_before or open_after):
            return replace(choice, truncated=open_after and end > 0.95 * room > 4)
        if open_before:
            first = max(earliest, first - min(window.taps, room - window.taps + 1) // 2)
        last += window.taps * open_after


def _fewest_taps(folds: Folds, columns: Array, taps: int, spread: int, longest: int) -> int:
    """The taps needed, in this order: of `spread` lengths, all the shortest and the `longest`."""
    even = np.linspace(0, taps, spread).round().astype(int)
    lengths = np.unique(np.clip(np.r_[even, :64, taps - longest : taps], 0, taps))
    return int(lengths[folds.simplest(columns, len(columns) // taps * lengths)])


def _trimmed_at_start(record: Record, folds: Folds, window: Window) -> Choice:
    """Cut useless taps from the start of a window."""
    if not (end := window.taps):
        return Choice(Window(0, 1), useful=False)
    taps = _fewest_taps(folds, window.columns(record.inputs)[::-1], end, 64, 512) or end
    return Choice(Window(window.delay + end - taps, taps), useful=True)


def _errors(record: Record, windows: list[Window]) -> Array:
    """The unseen error of each window on the same rows, after that of the offset alone."""
    rows = record.rows(*windows)
    totals = [
        Folds(record, window, rows)
        .errors(window.columns(record.inputs), np.array([0, window.size(record.inputs)]))
        .sum(axis=0)
        for window in windows
    ]
    return np.r_[totals[0][0], [total[1] for total in totals]] / (rows[1] - rows[0])


def _gain(record: Record, new: Choice, old: Choice) -> float:
    """The fall in error, as a share of the old error or, if less, of all that is explained."""
    power, after, before = _errors(record, [new.window, old.window])
    return float((before - after) / (min(before, abs(power - after)) + 1e-10 * power))


def _placed(record: Record, choice: Choice, taps: int | None, delay: int | None) -> Choice:
    """Honour what was given. Taps start at lag 0, unless a later start gains half a decibel."""
    if delay is not None:
        end = choice.window.delay + choice.window.taps
        room = _room(record, delay, None)
        window = Window(delay, min(max(end - delay, 1), room))
        return Choice(window, choice.useful, choice.truncated or end - delay > room)
    if not taps:
        return choice
    found = choice.window
    shifts = np.linspace(0, max(found.taps - taps, 0), 9).round().astype(int)
    delays = sorted({found.delay + int(shift) for shift in shifts} - {0})
    fitting = [
        delay for delay in delays if abs(delay) + taps * (1 + record.inputs) < record.samples
    ]
    windows = [Window(delay, taps) for delay in (0, *fitting)]
    if len(windows) == 1:
        return Choice(windows[0], choice.useful)
    power, *errors = _errors(record, windows)
    best = int(np.argmin(errors))
    best = best if errors[best] < 0.89 * errors[0] - 1e-10 * power else 0
    return Choice(windows[best], choice.useful)


def _best_feedback(record: Record, taps: int | None, onset: int, order: int | None) -> Choice:
    """An ARX model near the onset that the FIR search found, which feedback can move a little."""
    first = max(0, onset - 8)
    choice = _with_feedback(record, None, first, order, trim=True)
    found = choice.window
    if not taps:
        return choice
    delays = range(max(found.delay - 2, 0), found.delay + min(max(found.taps - taps, 0), 8) + 1)
    windows = [Window(delay, taps, found.past_outputs) for delay in delays]
    _, *errors = _errors(record, windows)
    best = int(np.argmax(np.array(errors) <= 1.02 * min(errors)))
    return Choice(windows[best], choice.useful)


def _with_feedback(
    record: Record, taps: int | None, delay: int, order: int | None, trim: bool = False
) -> Choice:
    """Choose the past outputs beside plenty of taps, and then the taps."""
    inputs = record.inputs
    room = max(1, _room(record, delay, None) // 2)
    window = Window(delay, taps or min(MAX_ORDER + 8, room), order or min(MAX_ORDER, room))
    folds = Folds(record, window, record.rows(window))
    on_x, on_d = np.split(window.columns(inputs), [window.taps * inputs])
    if order is None:
        order = folds.simplest(np.r_[on_x, on_d], len(on_x) + np.arange(len(on_d) + 1))
    on_d = on_d[:order]
    end = folds.simplest(np.r_[on_d, on_x], order + inputs * np.arange(window.taps + 1))
    if taps or not end:
        return Choice(Window(delay, taps or 1, order), useful=end > 0)
    kept = end
    if trim:
        columns = np.r_[on_d, on_x[: end * inputs][::-1]]
        kept = folds.simplest(columns, order + inputs * np.arange(end + 1))
    return Choice(Window(delay + end - (kept or end), kept or end, order), useful=True)
