"""A text file or a sheet as numbered lines, and a line as cells."""

import csv
import datetime
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adaptfit.io.cells import MISSING
from adaptfit.io.paged_lines import PagedLines
from adaptfit.io.times import CLOCK, DATE

WORKBOOKS = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SPACE, WIDE_SPACE = " ", "  "
# Stands for a line that was joined to the one above, so that line numbers stay true.
JOINED = "\x1e"

WORD = re.compile(rf'"[^"]*"(?!\S)|{DATE} {CLOCK}(?!\S)|\S+')
REMARK = re.compile(r"(?<=\S)(\s+#(?:\s.*)?$)")
PHRASE = re.compile(r"\S+(?: \S+)*")
COMMENT = re.compile(r'\s*"?(?:#+|%+|//|!|```)\s*')
_BLANK = re.compile(r'[\s,;|"\x1a]*|[\s,;|+:]*[-=_─]{3}[-=_─\s,;|+:]*')
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t])"(?:[^"]|"")*$')


@dataclass(frozen=True)
class Lines:
    """`sheet` is set for a workbook, whose cells are parted by tabs; the rest is for text."""

    path: Path
    texts: Sequence[str]
    sheet: str | None = None
    encoding: str = "utf-8"
    newline: str = "\n"

    def place(self, index: int) -> str:
        return f"line {index + 1}" if self.sheet is None else f"row {index + 1}"

    def error(self, index: int, message: str) -> ValueError:
        return ValueError(f"{self.path}, {self.place(index)}: {message}")


def is_blank(line: str) -> bool:
    """Whether a line is empty, but for separators or a ruler."""
    return bool(_BLANK.fullmatch(line))


def is_comment(line: str) -> bool:
    return bool(COMMENT.match(line)) and re.split(r'[\s,;|"]', line.strip(' "'))[0] not in MISSING


def split(line: str, separator: str) -> list[str]:
    """A line's cells, without their quotes and outer spaces."""
    if separator == SPACE:
        if '"' not in line and ":" not in line and "#" not in line:
            return line.split()
        return [word.strip('"') for word in WORD.findall(REMARK.sub("", line))]
    if separator == WIDE_SPACE:
        return PHRASE.findall(line)
    return [cell.strip() for cell in raw_cells(line, separator)]


def cell_at(line: str, separator: str, position: int) -> str:
    cells = split(line, separator) if separator[0] == SPACE else raw_cells(line, separator)
    return cells[position].strip() if position < len(cells) else ""


def raw_cells(line: str, separator: str) -> list[str]:
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # a cell past the module's size limit, or a line break outside quotes
            pass
    return line.split(separator)


def quoted(cell: str, separator: str) -> str:
    if separator in cell or '"' in cell or "\n" in cell or "\r" in cell:
        return '"' + cell.replace('"', '""') + '"'
    return cell


def read_text(path: Path, encoding: str | None) -> Lines:
    text, encoding = _decoded(path, encoding)
    if "\0" in text:
        raise ValueError(f"{path} is not text; if it is UTF-16, give --encoding utf-16-le")
    newline = "\n"
    if "\r" in text:
        newline, text = "\r\n", io.IncrementalNewlineDecoder(None, True).decode(text, True)
    broken = any(line.count('"') % 2 for line in text[: text.rfind('"') + 1].split("\n"))
    return Lines(path, _join_quoted(text) if broken else PagedLines(text), None, encoding, newline)


def _decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    if encoding is not None:
        try:
            return path.read_bytes().decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"{path} cannot be read as {encoding}: {error}") from None
    # Numbers are not prose, so take the first encoding that fits, however odd the text looks.
    matches = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1e9)
    match = min(matches, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
    if match is None:
        raise ValueError(f"{path} is not a table in UTF-8, UTF-16 or cp1252; give --encoding")
    marked = match.bom and match.encoding == "utf_8"
    return str(match).removeprefix("\ufeff"), "utf_8_sig" if marked else match.encoding


def _join_quoted(text: str) -> list[str]:
    """The lines, where a row with a line break inside quotes is kept as one."""
    texts = text.split("\n")
    start = None
    for index in [index for index, line in enumerate(texts) if line.count('"') % 2]:
        if start is not None:
            texts[start] = "\n".join(texts[start : index + 1])
            texts[start + 1 : index + 1] = [JOINED] * (index - start)
            start = None
        elif (quote := _OPEN_QUOTE.search(texts[index])) and index + 1 < len(texts):
            # A lone quote, such as a ditto mark, must not swallow the rows of numbers below it.
            following = texts[index + 1]
            separator = quote[0][0].replace('"', ",")
            before = texts[index][: quote.start() + 1].count(separator)
            if not (re.match(r"[-+.\d]", following) and following.count(separator) >= before):
                start = index
    return texts


def read_sheet(path: Path, sheet: str | int | None, decimal: str | None) -> Lines:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = visible if sheet is None else [_named(path, book.sheet_names, str(sheet))]
        opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = {each.name: each.to_python(skip_empty_area=False) for each in opened}
    except CalamineError as error:
        raise ValueError(f"{path} is damaged or not a workbook: {error}") from None
    name = _only_table(path, sheets)
    texts = ["\t".join([_text(value, decimal) for value in row]) for row in sheets[name]]
    return Lines(path, texts, name)


def _named(path: Path, names: list[str], sheet: str) -> str:
    for name in names:
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(f"{path} has no sheet {sheet!r}; it has {', '.join(map(repr, names))}")


def _only_table(path: Path, sheets: dict[str, list[list[Any]]]) -> str:
    """The one sheet with rows of numbers. A cover sheet may hold a few numbers too."""
    if len(sheets) == 1:
        return next(iter(sheets))
    number = re.compile(r"[-+\d.,eE ]*\d")
    counts = {
        name: sum(bool(number.fullmatch(str(value))) for row in rows[:1000] for value in row)
        for name, rows in sheets.items()
    }
    tables = [name for name, count in counts.items() if count >= min(6, max(counts.values()))]
    if len(tables) != 1:
        choices = " or ".join(map(repr, tables))
        raise ValueError(f"{path} has several sheets; give --sheet {choices}")
    return tables[0]


def _text(value: Any, decimal: str | None) -> str:
    if isinstance(value, float):
        # The exponent keeps 1.234 from passing for a thousand and more, beside text cells.
        text = repr(value).removesuffix(".0")
        return (text + "e0" * (text[-4:-3] == ".")).replace(".", decimal or ".")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return quoted(str(int(value) if isinstance(value, bool) else value), "\t")
