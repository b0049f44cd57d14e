"""Dates and clock times, as seconds."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import numpy as np

from adaptfit.core.checks import Array

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}})"
)
CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d))?"
_STAMP = re.compile(rf"({DATE})?(?:(?(1)(?:T|,? +))({CLOCK}))?")
_CLOCK_PARTS = re.compile(
    r"(\d+):([0-5]\d)(?::([0-6]\d))?(?:[.,](\d+))? ?(?i:([ap])m)? ?(?:[A-Z]+|([+-])(\d\d):?(\d\d))?"
)
_MINUTES = re.compile(r"\d+:\d\d[.,]\d+")
_ORDERS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
    "": ("%Y %m %d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
}
_DAY = 86_400


class CellError(ValueError):
    """A cell that cannot be read. The message follows its text, as in "'x' is not a number"."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def is_time(cell: str) -> bool:
    return bool(cell and _STAMP.fullmatch(cell))


def with_dates(dates: Sequence[str], clocks: Sequence[str]) -> Sequence[str]:
    """Times of day joined to the dates beside them, if that is what the two columns hold."""
    if not (re.fullmatch(DATE, dates[0]) and re.fullmatch(CLOCK, clocks[0])):
        return clocks
    joined = [f"{date} {clock}" for date, clock in zip(dates, clocks, strict=True)]
    return joined if all(dates) and all(clocks) else clocks


def iso_seconds(cells: Sequence[str]) -> Array | None:
    """The quick way, for a column of ISO 8601 stamps with no zone or gap. None for any other."""
    lengths = set(map(len, cells))
    if min(lengths) < 10 or max(lengths) > 26:  # NumPy takes "5" for a year, and drops digits
        return None
    try:
        with warnings.catch_warnings(action="error"):
            stamps = np.array(cells, "datetime64[us]")
    except (ValueError, Warning):
        return None
    seconds = (stamps - stamps.min()) / np.timedelta64(1, "s")
    return seconds if seconds.max() < 1000 * 365 * _DAY else None


def to_seconds(cells: Mapping[int, str], rows: int, order: str | None) -> Array:
    """Seconds after the earliest of the cells, which are keyed by row; other rows are NaN.

    Times without a date that begin in hour 0 are taken as elapsed, and keep their value.
    """
    dates, clocks = {}, {}
    for row, cell in cells.items():
        if not (stamp := _STAMP.fullmatch(cell)):
            raise CellError(row, "is not a date or time; correct or clear it")
        dates[row], clocks[row] = stamp.groups("")
    undated = [row for row, date in dates.items() if not date]
    if 0 < len(undated) < len(dates):
        raise CellError(undated[0], "has no date, unlike others in its column")
    # A dict keeps the first row of each text when it is filled backwards.
    read = {c: _clock(c, row) for c, row in {c: r for r, c in reversed(clocks.items())}.items()}
    values = np.array([read[clock] for clock in clocks.values()])
    if not undated:
        days = _days({date: row for row, date in reversed(dates.items())}, order)
        values += _DAY * np.array([days[date] for date in dates.values()])
    elif values.max() < (lap := 3600 if all(map(_MINUTES.fullmatch, read)) else _DAY):
        values[1:] += lap * np.cumsum(np.diff(values) <= -lap / 2)  # past the hour, or midnight
    if not undated or values.min() >= 3600:
        values -= values.min()
    seconds = np.full(rows, np.nan)
    seconds[list(cells)] = values.round(9)
    return seconds


def _clock(text: str, row: int) -> float:
    if not text:
        return 0.0
    if not (parts := _CLOCK_PARTS.fullmatch(text)):
        raise CellError(row, "is not a time; correct or clear it")
    first, second, third, fraction, half, sign, zone_hours, zone_minutes = parts.groups("")
    if fraction and not third:
        return 60 * int(first) + float(f"{second}.{fraction}")
    if not third and int(first) > 24:
        raise CellError(row, "could be hours or minutes; write times as h:mm:ss")
    hours = int(first) % 12 + 12 * (half in "pP") if half else int(first)
    minutes = 60 * hours + int(second)
    if sign:
        minutes -= int(sign + "1") * (60 * int(zone_hours) + int(zone_minutes))
    return 60 * minutes + float(f"{third or 0}.{fraction}")


def _days(rows: Mapping[str, int], order: str | None) -> dict[str, int]:
    """Days after the earliest date, in the one order of day and month that fits them all."""
    usual = ["dmy"] if all("." in date for date in rows) else ["dmy", "mdy"]
    readings: list[dict[str, int]] = []
    faults = []
    for name in [order] if order else [*usual, "ymd"]:
        days = {date: _day(date, _ORDERS[""] + _ORDERS[name]) for date in rows}
        if all(days.values()):
            earliest = min(days.values())
            span = max(days.values()) - earliest
            # Most short dates can be read year first, so that counts only if they then lie closer.
            if name != "ymd" or all(span < max(other.values()) for other in readings):
                readings.append({date: day - earliest for date, day in days.items()})
        else:
            faults.append(min(rows[date] for date, day in days.items() if not day))
    if not readings:
        raise CellError(max(faults), "is not a date like the others; correct it, or see --dates")
    if any(other != readings[0] for other in readings):
        raise CellError(
            min(rows.values()), "leaves its order in doubt; give --dates dmy, mdy or ymd"
        )
    return readings[0]


def _day(date: str, formats: Iterable[str]) -> int:
    """The day's number, or 0 if no format fits."""
    words = " ".join(re.findall(r"\w+", date))
    for form in formats:
        try:
            return datetime.strptime(words, form).toordinal()
        except ValueError:
            continue
    return 0
