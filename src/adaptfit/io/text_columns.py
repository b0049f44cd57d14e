"""The columns of a text table or a sheet: plain numbers at once, the rest when asked for."""

import itertools
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adaptfit.core.blocks import spans
from adaptfit.core.checks import Array
from adaptfit.core.names import split_unit
from adaptfit.io import cells, times
from adaptfit.io.cells import Kind, kind_of
from adaptfit.io.footers import find_end
from adaptfit.io.headers import Head, find_head
from adaptfit.io.lines import SPACE, WIDE_SPACE, Lines, cell_at, is_blank, is_comment, split
from adaptfit.io.shape import Shape, find_shape

_CHUNK_CELLS = 30_000


@dataclass(frozen=True)
class Layout:
    """What the user has settled. Whatever is None is found from the file."""

    header: int | None = None
    skip: int = 0
    last: int | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None


class TextColumns:
    """`rows` are the data's indices among the lines, and `positions` the columns' among cells."""

    def __init__(self, lines: Lines, layout: Layout) -> None:
        self.lines, self._layout = lines, layout
        self._shape, self.head = _shape_and_head(lines, layout)
        self.separator = self._shape.separator
        width = max(len(self._shape.kinds), len(self.head.names))
        kinds = self._shape.kinds + [Kind.MISSING] * (width - len(self._shape.kinds))
        names = self.head.names + [""] * (width - len(self.head.names))
        # Some oscilloscopes put their settings to the left of the first rows.
        first = split(lines.texts[self.head.start], self.separator)[: self._shape.value_columns[0]]
        used = [p for p in range(width) if names[p] or kinds[p] is not Kind.MISSING]
        used = [0, *used] if any(first) else used
        self.positions = range(used[0], used[-1] + 1)
        self.names = [names[position] for position in self.positions]
        self.kinds = [kinds[position] for position in self.positions]
        self.decimal = layout.decimal or self._usual_mark()
        self._parsed: dict[int, list[Array]] = {}
        self.rows = self._read_rows()

    def _usual_mark(self) -> str:
        """The decimal mark of the sample, or else the separator's custom; "" if neither tells."""
        columns = self._shape.value_columns
        sample = [row[position] for row in self._shape.rows for position in columns]
        if proven := cells.proven_marks(sample):
            return proven.pop() if len(proven) == 1 else ""
        if self.separator == ";":
            return "" if any("." in cell for cell in sample) else ","
        if self.separator != "," and any(
            map(_has_thousands_points, zip(*self._shape.rows, strict=True))
        ):
            return ""
        return "" if any("," in cell for cell in sample) else "."

    def _read_rows(self) -> Array:
        shape = self._shape
        if self.decimal == "." or (self.decimal == "," and self.separator != ","):
            self._parsed = {p: [] for p, kind in enumerate(shape.kinds) if kind is Kind.NUMBER}
        fields = np.dtype(
            [(f"f{p}", "f8" if p in self._parsed else "U1") for p in range(len(shape.kinds))]
        )
        rows = []
        for start, stop in spans(
            self.head.start, self._end(), 1 + _CHUNK_CELLS // len(shape.kinds)
        ):
            indices = np.arange(start, stop)
            if not self._parse_quickly(self.lines.texts[start:stop], fields):
                indices = np.array(list(filter(self._is_row, range(start, stop))), int)
                texts = [self.lines.texts[index] for index in indices.tolist()]
                if len(texts) == stop - start or not self._parse_quickly(texts, fields):
                    self._parse_by_cell(indices, texts)
            rows.append(indices)
        return np.concatenate(rows)

    def _is_row(self, index: int) -> bool:
        line = self.lines.texts[index]
        if line[:1].isdecimal():
            return True
        if is_comment(line):  # but "#3" may be a label
            row = split(line, self.separator)
            return self._shape.kinds[0] is Kind.TEXT and self._shape.fitting(row) > 0
        return not is_blank(line)

    def _end(self) -> int:
        """The index after the last row of data."""
        start, count = self.head.start, len(self.lines.texts)
        if self._layout.last:
            return min(self._layout.last, count)
        upwards = filter(self._is_row, range(count - 1, start, -1))
        return find_end(self.lines, self._shape, start, upwards)

    def _pointed(self, texts: Sequence[str]) -> Sequence[str]:
        if self.decimal == "." or not texts:
            return texts
        # A point then marks thousands, which the quick parsers must not accept.
        return "\0".join(texts).replace(".", "x").replace(",", ".").split("\0")

    def _parse_quickly(self, texts: Sequence[str], fields: np.dtype) -> bool:
        """Let NumPy parse lines that are all alike, and say whether they were."""
        if not self._parsed or self.separator == WIDE_SPACE or not texts:
            return False
        try:
            with warnings.catch_warnings(action="ignore"):  # of lines that are all empty
                table = np.loadtxt(
                    self._pointed(texts),
                    fields,
                    comments=None,
                    delimiter=None if self.separator == SPACE else self.separator,
                    quotechar='"',
                    ndmin=1,
                )
        except ValueError:
            return False
        outside = (p for p in range(len(self._shape.kinds)) if p not in self.positions)
        if (
            len(table) != len(texts)
            or any(np.strings.strip(table[f"f{p}"]).astype(bool).any() for p in outside)
            or (fields[0].kind == "U" and np.isin(table["f0"], list("#%/!")).any())
        ):
            return False
        for position, parts in self._parsed.items():
            parts.append(table[f"f{position}"])
        return True

    def _parse_by_cell(self, indices: Array, texts: list[str]) -> None:
        rows = [split(text, self.separator) for text in texts]
        first, stop = self.positions.start, self.positions.stop
        for index, row in zip(indices, rows, strict=True):
            if len(row) != stop or first:
                self._check_width(index, row)
                row += [""] * (stop - len(row))
        for position in list(self._parsed):
            values = cells.plain_numbers(self._pointed([row[position] for row in rows]))
            if values is None:
                del self._parsed[position]
            else:
                self._parsed[position].append(values)

    def _check_width(self, index: int, row: list[str]) -> None:
        """Refuse a row whose cells may have slipped into other columns."""
        outside = row[: self.positions.start] + row[self.positions.stop :]
        if (self._shape.aligned and len(row) < self.positions.stop) or any(
            kind_of(cell).is_value for cell in outside if cell
        ):
            raise self.lines.error(
                index,
                f"has {len(row)} cells that do not line up with the {len(self.positions)} columns;"
                " correct it, or say how the table is laid out: --separator, --header or --skip",
            )

    def place(self, row: int) -> str:
        return self.lines.place(int(self.rows[row]))

    def labels(self, index: int) -> list[str]:
        texts = itertools.compress(self.lines.texts, self.data_lines())
        return [cell_at(text, self.separator, self.positions[index]) for text in texts]

    def data_lines(self) -> list[bool]:
        """For each line, whether it is a row of data."""
        flags = np.zeros(len(self.lines.texts), bool)
        flags[self.rows] = True
        return flags.tolist()

    def numbers(self, index: int) -> Array:
        if parts := self._parsed.get(self.positions[index]):
            return np.concatenate(parts)
        texts: Sequence[str] = self.labels(index)
        try:
            if self.kinds[index] is Kind.TIME:
                if index and self.kinds[index - 1] is Kind.TIME:
                    texts = times.with_dates(self.labels(index - 1), texts)
                if (seconds := times.iso_seconds(texts)) is not None:
                    return seconds
                present = {row: c for row, c in enumerate(texts) if c not in cells.MISSING}
                return times.to_seconds(present, len(texts), self._layout.dates)
            if self.kinds[index] is Kind.COMPLEX:
                return cells.to_complex(texts)
            unit = split_unit(self.names[index])[1]
            return cells.to_numbers(texts, self._layout.decimal, self.decimal, unit)
        except times.CellError as error:
            name = repr(self.names[index]) if self.names[index] else index + 1
            line = int(self.rows[error.row])
            message = f"{texts[error.row][:60]!r} in column {name} {error}"
            if not self._shape.fitting(split(self.lines.texts[line], self.separator)):
                message += f", or give --header {line + 1} if the table begins here"
                message += f", or --last {line} if it has ended"
            raise self.lines.error(line, message) from None


def _has_thousands_points(column: Sequence[str]) -> bool:
    """No format for fractions writes both 987 and 1.250, so the point may part thousands."""
    whole = any(cell.isdecimal() and cell != "0" for cell in column)
    return whole and any(re.fullmatch(r"-?\d+\.\d\d0", cell) for cell in column)


def _shape_and_head(lines: Lines, layout: Layout) -> tuple[Shape, Head]:
    first, separator = layout.skip, layout.separator
    if layout.last:
        lines = replace(lines, texts=lines.texts[: layout.last])
    if lines.texts and (hint := re.match(r'"?sep=(.)', lines.texts[0], re.IGNORECASE)):
        first, separator = max(first, 1), separator or hint[1]
    shape = find_shape(lines, max(first, layout.header or 0), separator)
    if not separator and shape.separator == "," and _may_be_one_column(shape):
        start = find_head(lines, shape, first, 0).start
        above = [line for line in lines.texts[first:start] if not is_blank(line)]
        one_name = bool(above) and "," not in above[-1] and not is_comment(above[-1])
        padded = not above and any(re.match(r"0\d", row[1]) for row in shape.rows)
        if layout.decimal == "," or (not layout.decimal and (one_name or padded)):
            shape = find_shape(lines, max(first, layout.header or 0), ";")
    return shape, find_head(lines, shape, first, layout.header)


def _may_be_one_column(shape: Shape) -> bool:
    """Whether rows such as "1,25" could each be one number."""
    pattern = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
    return all(pattern.fullmatch(",".join(row)) for row in shape.rows)
