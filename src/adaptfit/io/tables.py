"""Tables of measurements, as a mapping from header to column."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from adaptfit.core.blocks import ArraySource, Sink, Source
from adaptfit.core.checks import Array, check_choice, check_count
from adaptfit.core.names import split_unit
from adaptfit.io import table_writing
from adaptfit.io.array_columns import ArrayColumns
from adaptfit.io.atomic import FilePath, replacing, require_distinct
from adaptfit.io.cells import Kind
from adaptfit.io.channels import Recording
from adaptfit.io.lines import SPACE, WORKBOOKS, read_sheet, read_text
from adaptfit.io.table_writing import write_table
from adaptfit.io.text_columns import Layout, TextColumns

__all__ = ["Table", "read_table", "write_table"]

_COUNT_NAME = re.compile(r"#|n|k|i|no\.?|idx|index|row|sample|samples|frame")
_SECONDS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **{"us": 1e-6, "μs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86_400.0},
}
_TIME_NAME = re.compile(
    r"(?:t|time|time ?stamp|elapsed(?: time)?|zeit|temps|(?=sec|milli))"
    rf"(?:[ _]|^|$)({'|'.join(_SECONDS)})"
)
_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": SPACE, "comma": ",", "semicolon": ";"}


def read_table(
    path: FilePath,
    *,
    sheet: str | int | None = None,
    header: int | None = None,
    skip: int = 0,
    last: int | None = None,
    names: str | Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
) -> "Table":
    """Read CSV, TSV, aligned text, a workbook or .npy. The options settle what a file leaves open.

    `header` is the line of names, counted from 1, or 0 for none; `skip` leaves out lines at the
    top, and `last` is the last line of data; `names` replaces the columns' names; `dates` is "dmy",
    "mdy" or "ymd".
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if separator is not None:
        separator = _SEPARATORS.get(separator, separator)
        if len(separator) != 1 or separator.isalnum() or separator in '"\r\n':
            raise ValueError(f"separator must be one character, tab or space, not {separator!r}")
    layout = Layout(
        header=None if header is None else check_count("header", header, low=0),
        skip=check_count("skip", skip, low=0),
        last=None if last is None else check_count("last", last),
        separator="\t" if suffix in WORKBOOKS else separator,
        decimal=decimal and check_choice("decimal", decimal, (".", ",")),
        dates=dates and check_choice("dates", dates, ("dmy", "mdy", "ymd")),
    )
    if suffix == ".npy":
        return Table(path, ArrayColumns(path), names)
    lines = read_sheet(path, sheet, decimal) if suffix in WORKBOOKS else read_text(path, encoding)
    return Table(path, TextColumns(lines, layout), names)


class Table(Recording, Mapping[str, Array]):
    """Columns by name, as numbers: NaN where a value is missing, and dates or times as seconds.

    A column is converted when first used, so text elsewhere in the file does no harm.
    """

    def __init__(
        self, path: Path, columns: TextColumns | ArrayColumns, names: str | Sequence[str] | None
    ) -> None:
        self._columns = columns
        self._numbers: dict[int, Array] = {}
        given = names.split(",") if isinstance(names, str) else names or columns.names
        if len(given) != len(columns.names):
            raise ValueError(f"{path} has {len(columns.names)} columns, but names has {len(given)}")
        self.has_header = any(given)
        super().__init__(path, _distinct_names(given), len(columns.rows))

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(f"{self.path} has no column {name!r}")
        return self.numbers(self.find(name), missing="skip")

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._look_up(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    # Mapping would compare every column, and so convert them all.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<Table {self.path}: {self.samples:,} rows of {', '.join(self.names)}>"

    def numbers(self, index: int, missing: str = "refuse") -> Array:
        """A column by its index. Missing and infinite values are refused, or left in place."""
        if index not in self._numbers:
            self._numbers[index] = self._columns.numbers(index)
        values = self._numbers[index]
        if missing == "refuse" and not (finite := np.isfinite(values)).all():
            row = int(finite.argmin())
            fault = "has no value" if np.isnan(values[row]) else "is infinite"
            raise ValueError(
                f"{self.path}, {self.place(row)}: column {self.names[index]!r} {fault};"
                " fill it or remove the row"
            )
        return values

    def labels(self, index: int) -> Array:
        """A column's cells as text."""
        return np.array(self._columns.labels(index), object)

    def place(self, row: int) -> str:
        """Where a row of data, counted from 0, lies in the file, as in "line 17"."""
        return self._columns.place(row)

    def source(self, indices: Sequence[int]) -> Source:
        columns = [self.numbers(index) for index in indices]
        values = columns[0] if len(columns) == 1 else np.column_stack(columns)
        return ArraySource(str(self.path), values, self.rate)

    @functools.cached_property
    def rate(self) -> float | None:
        """Rows per second, from a column of evenly spaced times."""
        for index in range(len(self)):
            seconds = self._time_unit(index)
            if seconds and (step := self._even_step(index)):
                return float(f"{1 / (step * seconds):.10g}")
        # An unnamed first column that counts in whole numbers is an index, not a time.
        step = None if self.has_header or len(self) == 1 else self._even_step(0)
        return float(f"{1 / step:.10g}") if step and step < 1 else None

    def signal_columns(self) -> list[int]:
        numeric = (Kind.NUMBER, Kind.QUANTITY, Kind.COMPLEX)
        columns = [index for index, kind in enumerate(self._columns.kinds) if kind in numeric]
        return [index for index in columns if not self._is_axis(index)] or columns

    def _is_axis(self, index: int) -> bool:
        if self._time_unit(index) or _COUNT_NAME.fullmatch(self.names[index].lower()):
            return not (np.diff(self.numbers(index, missing="skip").real) < 0).any()
        return index == 0 and self._even_step(0) is not None

    def _time_unit(self, index: int) -> float | None:
        """The seconds in one unit of a column, if it holds times."""
        if self._columns.kinds[index] is Kind.TIME:
            return 1.0
        name, unit = split_unit(self.names[index].casefold())
        named = _TIME_NAME.fullmatch(name)
        return _SECONDS.get(unit or named[1]) if named else None

    def _even_step(self, index: int) -> float | None:
        try:
            values = self.numbers(index).real.astype(float)
        except ValueError:
            return None
        if len(values) < 2:
            return None
        steps = np.diff(values)
        # Times are often rounded, as 360 Hz is to milliseconds, and a logger may lose a few rows.
        usual = steps[np.abs(steps - np.median(steps)) < 0.6 * np.median(steps)]
        if (steps <= 0).any() or len(usual) < 0.99 * len(steps):
            return None
        step = usual.mean()
        strays = np.abs(np.cumsum(usual - step)).max()
        return step if strays < step * max(0.6, 0.001 * len(usual)) else None

    @contextmanager
    def rewrite(self, path: FilePath, indices: Sequence[int]) -> Iterator[Sink]:
        blocks = self._collector(path)
        yield blocks
        self._write(Path(path), dict(zip(indices, blocks.columns(), strict=True)), {})

    @contextmanager
    def write_like(self, path: FilePath, names: Sequence[str]) -> Iterator[Sink]:
        blocks = self._collector(path)
        yield blocks
        self._write(Path(path), {}, dict(zip(names, blocks.columns(), strict=True)))

    def _write(self, path: Path, replaced: dict[int, Array], added: dict[str, Array]) -> None:
        columns, before, after = self._columns, self.path.suffix.lower(), path.suffix.lower()
        renamed = before != after and after in (".csv", ".tsv", ".xlsx", ".npy")
        if isinstance(columns, TextColumns) and before == after == ".xlsx":
            table_writing.copy_workbook(path, columns, replaced, added)
            if table_writing.has_formulas_or_drawings(self.path):
                self.notes.append(f"{path} has values in place of formulas, and no drawings.")
        elif isinstance(columns, TextColumns) and before not in WORKBOOKS and not renamed:
            table_writing.copy_text(path, columns, replaced, added)
        elif isinstance(columns, ArrayColumns) and after == ".npy" and not added:
            with replacing(path) as partial:
                table_writing.save_array(partial, columns.replaced(replaced))
        else:
            kept = {
                name: replaced[index] if index in replaced else self._as_written(index)
                for index, name in enumerate(self.names)
            }
            write_table(path, kept | added, header=self.has_header)

    def _as_written(self, index: int) -> Array:
        """A column for another format: as numbers where that loses nothing, or else as text."""
        labels = self.labels(index)
        padded = any(map(re.compile(r"0\d|\d{16}").match, labels))  # such as serial numbers
        if self._columns.kinds[index] is Kind.NUMBER and not padded:
            with suppress(ValueError):
                return self.numbers(index, missing="skip")
        return labels.astype(str)

    def _collector(self, path: FilePath) -> "_Blocks":
        require_distinct(path, self.path)
        table_writing.check_table_name(path)
        return _Blocks()


class _Blocks:
    def __init__(self) -> None:
        self._blocks: list[Array] = []

    def write(self, block: Array) -> None:
        self._blocks.append(np.array(block))

    def columns(self) -> list[Array]:
        values = np.concatenate(self._blocks)
        return list(values.reshape(len(values), -1).T)


def _distinct_names(given: Sequence[str]) -> list[str]:
    """Tidy names. An unnamed column is "col3", and twins are told apart by their number."""
    names = []
    for number, name in enumerate(given, 1):
        # Full-width letters and brackets become plain; the quote mark is that of `as_text`.
        plain = re.sub("[\uff01-\uff5e]", lambda c: unicodedata.normalize("NFKC", c[0]), name)
        names.append(
            re.sub(r"^'(?:(.*)'$|(?=[=@+-]))", r"\1", " ".join(plain.split())) or f"col{number}"
        )
    counts = Counter(names)
    return [n if counts[n] == 1 else f"{n} (column {i})" for i, n in enumerate(names, 1)]
