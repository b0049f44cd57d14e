"""Where a table's data begins, and what the rows above it are: names, units, titles or data."""

import itertools
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from adaptfit.core.names import split_unit
from adaptfit.io.cells import Kind, kind_of
from adaptfit.io.lines import COMMENT, WIDE_SPACE, Lines, is_blank, is_comment, split
from adaptfit.io.shape import Shape

_BASE_UNIT = (
    r"[fpnuµμmcdhkMG]?(?:s|m|g|V|A|W|J|N|Pa|Hz|K|F|H|C|S|T|L|l|M|Ω|[Oo]hm|mol|bar|eV|Wh|Ah|rad|Nm)"
    r"|(?:°|deg ?)[CF]?|dB\w{0,3}|%\w{0,2}|(?i:min|h|hr|d|sec|rpm|pp[mb]|psi|a\.?u\.?|mmHg|cps"
    r"|(?:milli)?(?:second|minute|hour|day|volt|amp|ampere|count|degree|meter|metre|watt)s?)"
)
_UNIT = re.compile(rf"[(\[].*[)\]]|-|(?:1/)?(?:(?:{_BASE_UNIT})(?:\^?-?[1-3²³])?[/·* ]?){{1,3}}")
# Names that show "time,1,2" or "wavelength,400,410" to be a header, not a spoilt row of data.
_AXIS = re.compile(r"t|x|(?:time|date|wave|freq|index|sample|channel|depth|angle|x-)\w*", re.I)
_NUMBERLIKE = re.compile(r"[-+~<>≈]? ?\.?\d|(?:NaN|nan|N/A|n/a|#[A-Z/0]+[!?]?)$")
# Fixed-width numbers that touch, or that overflowed their field.
_RUN_TOGETHER = re.compile(r"-?\d*\.\d+(?:[eEdD][-+]\d+)?[-*][-+.*\deEdD]+")


@dataclass(frozen=True)
class Head:
    """`start` is the first line of data, and `line` that of the names, if there are any."""

    start: int
    names: list[str]
    line: int | None = None


def find_head(lines: Lines, shape: Shape, first: int, header: int | None) -> Head:
    """Read the top of the table from line `first` on. `header` counts from 1; 0 is for none."""
    reader = _Reader(lines, shape, first)
    if header:
        return reader.with_header_at(header - 1)
    anchor = reader.first_typical_row()
    doubtful = list(itertools.takewhile(reader.holds_data, reader.above(anchor)))
    if doubtful and reader.is_blank_units(doubtful[-1]):
        doubtful.pop()
    start = doubtful[-1] if doubtful else anchor
    if header == 0:
        return Head(start, [])
    return reader.header_above(start) or reader.without_text_header(start, [anchor, *doubtful])


class _Reader:
    def __init__(self, lines: Lines, shape: Shape, first: int) -> None:
        self.lines, self.shape, self.first = lines, shape, first
        self.width = len(shape.kinds)

    def cells(self, index: int) -> list[str]:
        return split(self.lines.texts[index], self.shape.separator)

    def is_row(self, index: int) -> bool:
        line = self.lines.texts[index]
        labelled = self.shape.kinds[0] is Kind.TEXT and len(self.cells(index)) == self.width
        return not is_blank(line) and (labelled or not is_comment(line))

    def above(self, index: int) -> Iterator[int]:
        return filter(self.is_row, range(index - 1, self.first - 1, -1))

    def below(self, index: int) -> Iterator[int]:
        return filter(self.is_row, range(index + 1, len(self.lines.texts)))

    def first_typical_row(self) -> int:
        usual = statistics.median_high(map(self.shape.fitting, self.shape.rows))
        for index in self.below(self.first - 1):
            cells = self.cells(index)
            wide_enough = len(cells) == self.width or not self.shape.aligned
            if wide_enough and self.shape.fitting(cells) >= usual:
                return index
        raise ValueError(f"{self.lines.path} has no rows of numbers outside comments")

    def holds_data(self, index: int) -> bool:
        """Whether a row could be data, if spoilt or incomplete."""
        cells = self.cells(index)
        if all(kind_of(cell) is Kind.MISSING for cell in cells):
            return True
        if cells[0].endswith((":", "=")) or not self.shape.fitting(cells):
            return False
        return len(cells) == self.width or kind_of(cells[0]) is not Kind.TEXT

    def is_blank_units(self, index: int) -> bool:
        """Whether a row has only dashes, for columns without a unit, and a header above it."""
        return set(self.cells(index)) <= {"", "-"} and next(self.above(index), None) is not None

    def names(self, index: int) -> list[str] | None:
        """A line's cells, if they can be matched with the columns."""
        line = self.lines.texts[index]
        if (mark := COMMENT.match(line)) and line[mark.end() :][:1] not in ",;|":
            line = '"' * ('"' in mark[0]) + line[mark.end() :]
        cells = split(line, self.shape.separator)
        if self.shape.aligned or len(cells) == 1:
            return self._aligned_names(line)
        if len(cells) == self.width - 1 and self._has_row_names():
            cells.insert(0, "")
        filled = [index for index, kind in enumerate(self.shape.kinds) if kind is not Kind.MISSING]
        return (
            cells if len(cells) > max(self.shape.value_columns) or len(cells) > filled[-1] else None
        )

    def _has_row_names(self) -> bool:
        """R writes no name for its first column, which holds quoted labels."""
        last = next(self.above(len(self.lines.texts)))
        return self.lines.texts[last].startswith('"') and not self.lines.texts[last].endswith('"')

    def _aligned_names(self, line: str) -> list[str] | None:
        if not self.shape.aligned and self.width > 1:
            return None
        words = split(line, " ")
        with_units = re.findall(r"\S+(?: [(\[][^)\]]*[)\]]| / \S+)?", line)
        for cells in (with_units, words, split(line, WIDE_SPACE), re.split("[,;]", line)):
            if len(cells) == self.width + 1 and cells[0].endswith(":"):  # "Data:  y  x"
                cells = cells[1:]
            if len(cells) == self.width:
                return [cell.strip(' "') for cell in cells]
        return ["", *words] if len(words) == self.width - 1 and self._has_row_names() else None

    def with_header_at(self, line: int) -> Head:
        names = self.names(line)
        if names is None:
            raise self.lines.error(line, f"has no name for each of the {self.width} columns")
        for index in self.below(line):
            if self.holds_data(index) and not self.is_blank_units(index):
                return Head(index, names, line)
            if _are_units(units := self.names(index) or []):
                names = _with_units(names, units)
        raise ValueError(f"{self.lines.path} has no rows of numbers")

    def header_above(self, start: int) -> Head | None:
        """The nearest line of names, or the one above it where the nearest holds units."""
        nearby = [
            i for i in range(start - 1, self.first - 1, -1) if not is_blank(self.lines.texts[i])
        ]
        rows = [index for index in nearby if not is_comment(self.lines.texts[index])]
        span = max(self.shape.value_columns) + 1  # oscilloscopes put settings after the units
        for indices in (rows[:2], nearby[:2]):
            nearest, upper, *_ = [*map(self.names, indices), None, None]
            if nearest and upper and self._are_names(upper) and _are_units(nearest[:span], upper):
                return Head(start, _with_units(upper, nearest), indices[1])
            if nearest and self._are_names(nearest):
                if indices[0] in rows:
                    self._refuse_spoilt(indices[0], nearest, upper or [])
                elif any(re.search(r"(?<![\w^/-])\.?\d", split_unit(name)[0]) for name in nearest):
                    continue
                return Head(start, nearest, indices[0])
        if rows and not self.shape.aligned:
            words = [cell for cell in self.cells(rows[0]) if kind_of(cell) is Kind.TEXT]
            if len(words) > 1 and self.names(rows[0]) is None:
                raise self.lines.error(
                    rows[0],
                    f"has {len(words)} names for {self.width} columns; if it is a title, give"
                    " --header 0, or else check --separator, and quote numbers that hold commas",
                )
        return None

    def _are_names(self, cells: list[str]) -> bool:
        """A title fills the first cell only, and an index column may lack a name."""
        named = [bool(cells[index]) for index in self.shape.value_columns]
        labelled = cells[0].endswith((":", "=")) and not all(c.endswith(":") for c in cells if c)
        return not labelled and (all(named[1:]) or sum(named) > 1) and any(named)

    def _refuse_spoilt(self, index: int, cells: list[str], upper: list[str]) -> None:
        """Names that all look like numbers, or like one error code, may be a row of data."""
        values = [cells[column] for column in self.shape.value_columns]
        if len(set(values)) == 1 < len(values) <= len(set(upper) - {""}):
            raise self.lines.error(
                index, "has neither names nor numbers; give --header with the line of names"
            )
        if (
            all(map(_NUMBERLIKE.match, filter(None, values)))
            or any(cell.lower() in ("nan", "n/a", "#n/a") for cell in values)
            or (len(set(values)) == 1 < len(values) and not _are_units(values))
        ):
            raise self._doubt(index)

    def without_text_header(self, start: int, top_rows: list[int]) -> Head:
        """Make sure that the first rows are data, or a header with numbers for names."""
        cells, following = self.cells(start), next(self.below(start), None)
        counting = [str(number) for number in range(self.width)]
        text_over_values = kind_of(cells[0]) is Kind.TEXT and self.shape.kinds[0].is_value
        if following is not None and len(cells) == self.width:
            if text_over_values and _AXIS.fullmatch(split_unit(cells[0])[0]):
                return Head(following, cells, start)
            # pandas names columns 0, 1, 2 when it has nothing better.
            fractional = not any(map(str.isdecimal, self.cells(following)[1:]))
            if fractional and self.width > 1 and cells == ["", *counting[:-1]]:
                return Head(following, cells, start)
            if fractional and self.width > 2 and cells == counting:
                raise self._doubt(start)
            counts = _count_up(cells[1:]) and not _count_up(self.cells(following)[1:])
            if counts and not kind_of(cells[0]).is_value:  # "Country,2001,2002"
                raise self._doubt(start)
        above = next(self.above(start), None)
        if above is not None and any(map(_RUN_TOGETHER.fullmatch, self.cells(above))):
            raise self._doubt(above)
        for index in reversed(top_rows):
            cells = self.cells(index)
            if len(cells) <= max(self.shape.value_columns) or any(
                kind_of(cells[column]) not in (self.shape.kinds[column], Kind.MISSING)
                and self.shape.kinds[column] is not Kind.COMPLEX
                for column in self.shape.value_columns
            ):
                raise self._doubt(index)
        return Head(start, [])

    def _doubt(self, index: int) -> ValueError:
        text = self.lines.texts[index].strip()[:60]
        return self.lines.error(
            index,
            f"{text!r} could be names or data; give --header {index + 1} if it is the header,"
            f" --header 0 if it is data, or --skip {index + 1} to leave it out",
        )


def _are_units(cells: list[str], names: list[str] | None = None) -> bool:
    """Most cells are units, or half are and the row above names every column differently."""
    filled = [cell for cell in cells if cell]
    excess = 2 * sum(len(cell) < 30 and bool(_UNIT.fullmatch(cell)) for cell in filled) - len(
        filled
    )
    distinct = names is not None and len(set(filter(None, names))) >= len(filled) > 0
    variables = {"t", "x", "y", "time"} & {cell.lower() for cell in filled}
    return excess > 0 or (excess == 0 and distinct and not variables)


def _count_up(cells: list[str]) -> bool:
    """Whether cells rise in even steps, as years or wavelengths in a header do."""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = [int(b) - int(a) for a, b in itertools.pairwise(cells)]
    return len(set(steps)) == 1 and steps[0] > 0 and (len(steps) > 1 or int(cells[0]) > 1800)


def _with_units(names: list[str], units: list[str]) -> list[str]:
    bare = itertools.chain((unit.strip("()[]-") for unit in units), itertools.repeat(""))
    return [f"{n} ({unit})" if n and unit else n for n, unit in zip(names, bare, strict=False)]
