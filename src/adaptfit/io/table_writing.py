"""Writing tables: new ones, and copies of a file with some columns replaced or added."""

import itertools
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.io.array_columns import with_fields
from adaptfit.io.atomic import FilePath, replacing
from adaptfit.io.audio import AUDIO_SUFFIXES
from adaptfit.io.cells import Kind, kind_of
from adaptfit.io.lines import (
    JOINED,
    PHRASE,
    REMARK,
    SPACE,
    WIDE_SPACE,
    WORD,
    WORKBOOKS,
    is_blank,
    quoted,
    raw_cells,
)
from adaptfit.io.text_columns import TextColumns

_FORMULA = re.compile(r"\s*(?:[=@]|[+-].*[a-zA-Z(])", re.DOTALL)
# What a line must hold for any cell of it to be a formula: a sign, but not just before a number.
_FORMULA_SIGN = re.compile(r"[=@]|[+-](?![\d.,: -]*(?:[eE][+-]?\d+)?(?:[;|\t]|$)|[\d.: -]*,)")
_SHEET_ROWS = 1_048_576


def as_text(cell: str) -> str:
    """Put a quote mark before text that a spreadsheet would run as a formula."""
    return "'" + cell if _FORMULA.match(cell) and kind_of(cell.strip()) is Kind.TEXT else cell


def check_table_name(path: FilePath) -> None:
    if Path(path).suffix.lower() in (AUDIO_SUFFIXES | WORKBOOKS) - {".xlsx"}:
        raise ValueError(f"{path} is to hold a table; end its name with .csv, .tsv, .xlsx or .npy")


def write_table(path: FilePath, columns: Mapping[str, Any], *, header: bool = True) -> None:
    """Write a new table in the format that the name's ending gives; by default CSV."""
    check_table_name(path)
    suffix = Path(path).suffix.lower()
    arrays = [np.asarray(column) for column in columns.values()]
    rows = itertools.chain(
        [list(columns)] * header, zip(*(a.tolist() for a in arrays), strict=True)
    )
    with replacing(path) as partial:
        if suffix == ".npy":
            numeric = all(array.dtype.kind in "biufc" for array in arrays)
            table = np.column_stack(arrays) if numeric else with_fields(list(columns), arrays)
            save_array(partial, table)
        elif suffix == ".xlsx":
            if len(arrays[0]) + header > _SHEET_ROWS:
                raise ValueError(f"a sheet holds {_SHEET_ROWS:,} rows; write {path} as .csv")
            _write_workbook(partial, rows)
        else:
            separator = "\t" if suffix in (".tsv", ".txt", ".dat") else ","
            with partial.open("w", encoding="utf-8") as file:
                for row in rows:
                    file.write(separator.join([_cell_text(cell, separator) for cell in row]) + "\n")


def save_array(path: Path, array: Array) -> None:
    with path.open("wb") as file:  # given a name, NumPy would add ".npy" to ".NPY"
        np.save(file, array, allow_pickle=False)


def _cell_text(value: Any, separator: str) -> str:
    return quoted(as_text(value), separator) if isinstance(value, str) else str(value).strip("()")


def _write_workbook(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows:
        sheet.append([_filled(WriteOnlyCell(sheet), value) for value in row])
    book.save(path)


def _filled(cell: Any, value: Any) -> Any:
    if isinstance(value, str | complex) or (isinstance(value, float) and math.isinf(value)):
        cell.value = re.sub(r"[\0-\x08\x0b-\x1f]", " ", str(value))  # XML cannot hold these
        cell.data_type = "s"  # never a formula
    else:
        cell.value = None if isinstance(value, float) and math.isnan(value) else value
    return cell


def copy_workbook(
    path: FilePath, table: TextColumns, replaced: Mapping[int, Array], added: Mapping[str, Array]
) -> None:
    """Keep every sheet and its formatting. Formulas give way to their values."""
    from openpyxl import load_workbook

    book = load_workbook(table.lines.path, data_only=True)
    sheet = book[table.lines.sheet]
    columns = {table.positions[index] + 1: values for index, values in replaced.items()}
    if added and sheet.max_column > table.positions.stop:  # remarks beside the table move aside
        sheet.insert_cols(table.positions.stop + 1, len(added))
    for column, (name, values) in enumerate(added.items(), table.positions.stop + 1):
        columns[column] = values
        if table.head.line is not None:
            _filled(sheet.cell(table.head.line + 1, column), name)
    for column, values in columns.items():
        for line, value in zip(table.rows.tolist(), values.tolist(), strict=True):
            _filled(sheet.cell(line + 1, column), value)
    with replacing(path) as partial:
        book.save(partial)


def has_formulas_or_drawings(workbook: Path) -> bool:
    with zipfile.ZipFile(workbook) as parts:
        sheets = (parts.read(name) for name in parts.namelist() if "worksheets/" in name)
        return any(re.search(rb"<(?:f|drawing)[ >]", sheet) for sheet in sheets)


def copy_text(
    path: FilePath, table: TextColumns, replaced: Mapping[int, Array], added: Mapping[str, Array]
) -> None:
    """Keep the encoding, separator, decimal mark, titles, comments and other cells."""
    lines = table.lines
    with (
        replacing(path) as partial,
        partial.open("w", encoding=lines.encoding, errors="replace", newline=lines.newline) as file,
    ):
        texts = _edited_lines(table, replaced, added)
        file.write(next(texts))
        file.writelines("\n" + text for text in texts)


def _edited_lines(
    table: TextColumns, replaced: Mapping[int, Array], added: Mapping[str, Array]
) -> Iterator[str]:
    extra = range(table.positions.stop, table.positions.stop + len(added))
    positions = [*(table.positions[index] for index in replaced), *extra]
    columns = [_spelt(values, table.decimal) for values in (*replaced.values(), *added.values())]
    below_names = range(0) if table.head.line is None else range(table.head.line, table.head.start)
    new_rows = zip(*columns, strict=True)
    for index, (line, data) in enumerate(zip(table.lines.texts, table.data_lines(), strict=True)):
        if data:
            yield _edited(line, table.separator, positions, next(new_rows), len(added))
        elif index == table.head.line:
            yield _edited(line, table.separator, extra, list(added), len(added), append=True)
        elif index in below_names and not is_blank(line):
            units = ["-"] * len(added)
            yield _edited(line, table.separator, extra, units, len(added), append=True)
        elif line != JOINED:
            yield _edited(line, table.separator, [], []) if re.search("[=@+-]", line) else line


def _spelt(values: Array, decimal: str) -> Iterator[str]:
    for start in range(0, len(values), 10_000):
        texts = map(str, values[start : start + 10_000].tolist())
        yield from (text.replace(".", ",") for text in texts) if decimal == "," else texts


def _edited(
    line: str,
    separator: str,
    positions: Sequence[int],
    texts: Sequence[str],
    added: int = 0,
    append: bool = False,
) -> str:
    """The line with these cells. The last `added` are new, and move aside what stands there."""
    if separator in (SPACE, WIDE_SPACE):
        if append:
            return "  ".join([line.rstrip(), *(text.replace(" ", "_") for text in texts)])
        return _edited_aligned(line, separator, dict(zip(positions, texts, strict=True)))
    cells = raw_cells(line, separator)
    if added and any(cells[positions[-added] :]):
        cells[positions[-added] : positions[-added]] = [""] * added
    for position, text in zip(positions, texts, strict=True):
        cells += [""] * (position + 1 - len(cells))
        cells[position] = text
    edited = separator.join(cells)
    plain = '"' not in line and edited.count(separator) == len(cells) - 1
    if plain and not _FORMULA_SIGN.search(edited):
        return edited
    return separator.join([quoted(as_text(cell), separator) for cell in cells])


def _edited_aligned(line: str, separator: str, texts: dict[int, str]) -> str:
    """Change words in place, so that the spaces and tabs between them stay."""
    data, *remark = REMARK.split(line, maxsplit=1)
    positions = itertools.count()
    pattern = WORD if separator == SPACE else PHRASE
    edited = pattern.sub(lambda word: texts.pop(next(positions), word[0]), data)
    return "  ".join([edited, *texts.values()]) + "".join(remark[:1])
