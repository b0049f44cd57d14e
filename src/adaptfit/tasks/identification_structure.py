"""Dead time and length: located by cross-correlation, then chosen on unseen samples."""

import math
from dataclasses import dataclass, replace

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.surface import lags
from adaptfit.tasks.identification_colour import whitened
from adaptfit.tasks.identification_folds import Folds
from adaptfit.tasks.identification_record import Record, Window

# How far the search goes unaided.
MAX_LAG, MAX_SEARCHED_WEIGHTS, MAX_ORDER = 65_536, 4096, 32
_LOCATING_VALUES = 1 << 20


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
    if delay is not None:
        if past_outputs != 0:
            choice = _with_feedback(record, taps, delay, past_outputs)
        elif taps:
            choice = _fixed(record, Window(delay, taps))
        else:
            choice = _grown(record, delay, delay + 1, delay, None, trim=False)
        return Structure(choice, _room(record, delay, None))
    offsets, strength = _echoes(record)
    widest = 2 * taps + 32 if taps else None
    ahead = offsets >= 0
    span = _span(record, offsets[ahead], strength[ahead], widest)
    causal = _grown(record, *span, 0, widest)
    room, echo = _room(record, span[0], None), span if ahead.any() else None
    if past_outputs != 0:
        return Structure(_best_feedback(record, taps, causal.window.delay, past_outputs), room)
    if causal.useful and not len(offsets) and not _beyond_doubt(record, causal.window):
        causal = Choice(Window(0, 1), useful=False)
    leading = None
    if not ahead.all() and strength[~ahead].max() > 0.05 * strength.max():
        earliest = -min(MAX_LAG, record.samples // 3)
        other = _grown(record, *_span(record, offsets, strength, widest), earliest, widest)
        if other.useful and other.window.delay < 0 and _clearly_better(record, other, causal):
            leading = _slid(record, other, taps)
    return Structure(_slid(record, causal, taps), room, leading, echo)


def _fixed(record: Record, window: Window) -> Choice:
    if window.size(record.inputs) > 512:  # not worth four more factorisations
        return Choice(window, useful=True)
    power, error = _errors(record, [window])
    return Choice(window, useful=bool(error < power * (1 - 4 / record.samples)))


def _beyond_doubt(record: Record, window: Window) -> bool:
    """Whether the folds agree on a gain. Two unrelated slow signals can show one by luck."""
    folds, size = Folds.even(record, window, record.rows(window)), window.size(record.inputs)
    power, error = folds.errors(window.columns(record.inputs), np.array([0, size])).T
    gains = power - error
    return bool(gains.sum() > min(4 * gains.std() * math.sqrt(len(gains)), 0.7 * power.sum()))


def _echoes(record: Record) -> tuple[Array, Array]:
    """The lags at which x and d, both whitened, correlate beyond chance, and how strongly."""
    start, stop = record.liveliest(max(_LOCATING_VALUES // record.inputs, 1 << 14))
    x = np.column_stack([whitened(column) for column in record.x.read(start, stop).T])
    d = whitened(record.d.read(start, stop)[:, 0])
    before, after = min(MAX_LAG, len(d) // 4), min(MAX_LAG, len(d) // 2)
    line = np.pad(x, ((after, before), (0, 0)))
    offsets = np.arange(-before, after + 1)
    squares = np.abs(lags.correlate(line, d[:, None]).reshape(len(offsets), -1)) ** 2
    strength = squares / (len(d) - np.abs(offsets))[:, None]
    # Bursts, as in speech, scatter further than steady noise. 0.455 is the median of χ²(1).
    strength /= np.maximum(np.median(strength, axis=0) / 0.455, 1)
    surprise = math.log(1000 * strength.size)
    found = np.zeros(len(offsets), bool)
    for width in (1, min(32, len(offsets))):
        # The Laurent-Massart bound on χ²(width), for single taps and for spread-out responses.
        sums = [np.convolve(column, np.ones(width), "same") for column in strength.T]
        found |= np.max(sums, axis=0) > width + 2 * math.sqrt(width * surprise) + 2 * surprise
    return offsets[found], strength.max(axis=1)[found]


def _room(record: Record, delay: int, widest: int | None) -> int:
    """The most taps that leave two samples for each weight."""
    by_samples = (record.samples - abs(delay)) // (2 * record.inputs + 1)
    return max(1, min(by_samples, MAX_SEARCHED_WEIGHTS // record.inputs, widest or by_samples))


def _span(record: Record, offsets: Array, strength: Array, widest: int | None) -> tuple[int, int]:
    """The lags around the first strong echo that fit into one window."""
    if not len(offsets) or record.single_event:
        return 0, 1
    # A periodic input repeats every echo, so the one nearest to zero lag counts.
    strong = offsets[strength >= strength.max() / 2]
    peak = int(strong[np.abs(strong).argmin()])
    room = _room(record, peak, widest)
    first = int(offsets[offsets >= peak - room // 2].min())
    return first, int(offsets[offsets < first + max(1, 3 * room // 4)].max()) + 1


def _grown(
    record: Record, first: int, last: int, earliest: int, widest: int | None, trim: bool = True
) -> Choice:
    """Widen a window around these lags until the response ends well inside it."""
    margin = max(2, 16 // record.inputs, (last - first) // 8)
    first, last = max(earliest, first - margin), last + 2 * margin
    if record.single_event:
        last = first + _room(record, first, widest)
    while True:
        room = _room(record, first, widest)
        window = Window(first, min(last - first, room))
        choice = _trimmed(record, window, trim)
        lead_in, end = choice.window.delay - first, choice.window.delay + choice.window.taps
        open_before = choice.useful and first > earliest and lead_in < min(8, window.taps / 8)
        open_after = choice.useful and end - first > 0.75 * window.taps
        if window.taps == room or not (open_before or open_after):
            return replace(choice, truncated=open_after and end - first > 0.95 * room > 4)
        if open_before:
            first = max(earliest, first - min(window.taps, room - window.taps + 1) // 2)
        last += window.taps * open_after


def _lengths(taps: int, spread: int, longest: int) -> Array:
    """The lengths to try: `spread` of them up to `taps`, and all the shortest and `longest`."""
    even = np.linspace(0, taps, spread).round().astype(int)
    return np.unique(np.clip(np.r_[even, :64, taps - longest : taps], 0, taps))


def _trimmed(record: Record, window: Window, trim: bool) -> Choice:
    """Cut useless taps from the end of a window, and then from its start."""
    folds, inputs = Folds.even(record, window, record.rows(window)), record.inputs
    lengths = _lengths(window.taps, 512, 0)
    place = folds.simplest(window.columns(inputs), inputs * lengths)
    if not (end := int(lengths[place])):
        return Choice(Window(0 if trim else window.delay, 1), useful=False)
    taps = end
    if trim:
        lengths = _lengths(end, 64, 512)
        place = folds.simplest(np.arange(inputs * end)[::-1], inputs * lengths)
        taps = int(lengths[place]) or end
    return Choice(Window(window.delay + end - taps, taps), useful=True)


def _errors(record: Record, windows: list[Window]) -> Array:
    """The unseen error of each window on the same rows, after that of the offset alone."""
    rows = record.rows(*windows)
    totals = [
        Folds.even(record, window, rows)
        .errors(window.columns(record.inputs), np.array([0, window.size(record.inputs)]))
        .sum(axis=0)
        for window in windows
    ]
    return np.r_[totals[0][0], [total[1] for total in totals]] / (rows[1] - rows[0])


def _clearly_better(record: Record, leading: Choice, causal: Choice) -> bool:
    power, ahead, behind = _errors(record, [leading.window, causal.window])
    return bool(behind - ahead > 0.3 * min(behind, power - ahead) + 1e-10 * power)


def _slid(record: Record, choice: Choice, taps: int | None) -> Choice:
    """Place a given number of taps: at lag 0, unless a later start is better by half a decibel."""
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
    folds = Folds.even(record, window, record.rows(window))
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
