"""What a cell's text is, and the number that it spells."""

import enum
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.io.times import CellError, is_time

MISSING = frozenset(
    spelling
    for word in ("", "na", "n/a", "nan", "-nan", "nat", "null", "none", "<na>", "-", "--", "?", ".")
    for spelling in (word, word.upper(), word.title())
) | {"NaN", "NaT", "–", "—", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"}


class Kind(enum.Enum):
    NUMBER = enum.auto()
    QUANTITY = enum.auto()  # a number with its unit
    COMPLEX = enum.auto()
    TIME = enum.auto()
    TEXT = enum.auto()
    MISSING = enum.auto()

    @property
    def is_value(self) -> bool:
        return self not in (Kind.TEXT, Kind.MISSING)


def _digits(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[ '’{thousands}]\d{{3}})+|(?:,\d\d)+,\d{{3}}(?=\.))"
    fraction = r"\.\d*" if decimal == "." else r",\d+"
    return re.compile(rf"(?:{grouped}|\d+)(?:{fraction})?|[{decimal}]\d+")


_DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}
_NUMBER = re.compile(
    r"(?P<sign>[+-]?)(?P<currency>[$€£¥]?) ?(?P<digits>[.,]?\d(?:[\d.,'’]| (?=\d{3}))*)"
    # Fortran writes D for E, and leaves the letter out before three digits.
    r"(?:[eEdD](?P<power>[+-]?\d+)|(?<=\d{3})(?P<bare_power>[+-]\d{3}))?"
    r"(?: ?(?P<unit>(?![eEdD][+-]?$)(?:[^\W\d_]|[%‰°$€£¥])(?:[^\W\d_]|[/·*%°]|\^\d){0,9}))?",
)
_REAL = r"[\d.]+(?:[eE][+-]?\d+)?"
_COMPLEX = re.compile(rf"\(?(?:[+-]?{_REAL} ?)?[+-]? ?{_REAL}[ij]\)?")
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE)
_ONES = str.maketrans("23456789", "11111111")
_LONGEST = 100


def kind_of(cell: str) -> Kind:
    return _kind_of_pattern(cell.translate(_ONES)) if len(cell) < _LONGEST else Kind.TEXT


@functools.lru_cache(4096)
def _kind_of_pattern(cell: str) -> Kind:
    if cell in MISSING:
        return Kind.MISSING
    cell = _tidy(cell)
    if is_time(cell):
        return Kind.TIME
    if _COMPLEX.fullmatch(cell):
        return Kind.COMPLEX
    if (number := _NUMBER.fullmatch(cell)) and _possible_marks(number["digits"]):
        return Kind.QUANTITY if number["unit"] or number["currency"] else Kind.NUMBER
    return Kind.NUMBER if _INFINITY.fullmatch(cell) else Kind.TEXT


def _tidy(cell: str) -> str:
    """ASCII digits and spaces, and a plain leading minus, however the sign was written."""
    if not cell.isascii() and not re.search(r"\d[⁰¹²³⁴-⁹⁻¼½¾]", cell):
        cell = re.sub("(?<=[a-z])[²³]", lambda power: "^" + power[0], cell)
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
        cell = cell.replace("∞", "inf")
    if cell.endswith("-"):
        return "-" + cell[:-1]
    if cell[:1] == "(" and cell[-1] == ")" and cell[-2] not in "ij":
        return "-" + cell[1:-1]
    return cell


def _possible_marks(digits: str) -> str:
    return "".join(mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits))


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that cells prove: 1.5 and 1,234.5 prove a point, and 1.234 nothing."""
    patterns = {cell.translate(_ONES) for cell in cells if len(cell) < _LONGEST}
    numbers = filter(None, (_NUMBER.fullmatch(_tidy(pattern)) for pattern in patterns))
    return {mark for number in numbers if len(mark := _mark_of(number)) == 1}


def _mark_of(number: re.Match[str]) -> str:
    marks = _possible_marks(number["digits"])
    if len(marks) == 2 and (number["power"] or number["bare_power"]):
        return "".join(mark for mark in marks if mark in number["digits"]) or marks
    return marks


def plain_numbers(cells: Sequence[str]) -> Array | None:
    """The quick way, for cells that are missing or that Python reads. None if any is not."""
    try:
        values = [np.nan if cell in MISSING else float(cell) for cell in cells]
    except ValueError:
        return None
    return None if "_" in "".join(cells) else np.array(values)


def to_numbers(cells: Sequence[str], decimal: str | None, usual: str, unit: str = "") -> Array:
    """A column of numbers, with NaN where one is missing.

    The decimal mark is `decimal`, or the one that the cells prove, or the one in `usual`.
    Percentages become fractions, unless the header's `unit` is "%".
    """
    if not decimal:
        proven = proven_marks(cells)
        decimal = proven.pop() if len(proven) == 1 else None if proven else usual or None
    values = np.full(len(cells), np.nan)
    units: dict[str, int] = {}
    for row, cell in enumerate(cells):
        if cell in MISSING:
            continue
        text = _tidy(cell) if len(cell) < _LONGEST else ""
        if number := _NUMBER.fullmatch(text):
            values[row] = _value(number, decimal, row)
            units.setdefault(number["currency"] + (number["unit"] or ""), row)
        elif _INFINITY.fullmatch(text):
            values[row] = float(text)
        else:
            raise CellError(row, "is not a number; correct or clear it")
    if len(units) > 1:
        first, second = list(units.values())[:2]
        raise CellError(second, f"has another unit than {cells[first]!r}; use one for the column")
    return values / 100 if "%" in units and unit != "%" else values


def _value(number: re.Match[str], decimal: str | None, row: int) -> float:
    digits = number["digits"]
    if not digits.isdecimal():
        if not decimal or not _DIGITS[decimal].fullmatch(digits):
            if not _possible_marks(digits):
                raise CellError(row, "is not a number; correct or clear it")
            if decimal or "." in digits or "," in digits:
                raise CellError(
                    row, "leaves the decimal mark in doubt; give --decimal . or --decimal ,"
                )
        digits = re.sub(rf"[^\d{decimal or ''}]", "", digits).replace(",", ".")
    return float(f"{number['sign']}{digits}e{number['power'] or number['bare_power'] or 0}")


def to_complex(cells: Sequence[str]) -> Array:
    values = np.full(len(cells), np.nan, complex)
    for row, cell in enumerate(cells):
        if cell not in MISSING:
            try:
                values[row] = complex(re.sub(r"i(?=\)?$)", "j", cell.replace(" ", "")))
            except ValueError:
                raise CellError(row, "is not a complex number; correct or clear it") from None
    return values
