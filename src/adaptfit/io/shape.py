"""The shape of a table's data rows, judged from a sample: separator, width and kinds of column."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from adaptfit.io.cells import Kind, kind_of
from adaptfit.io.lines import SPACE, WIDE_SPACE, Lines, is_blank, is_comment, split

MAX_COLUMNS = 16_384
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 50_000
# What a wrong separator leaves of numbers: "1,5;2,5" split at commas holds "5;2".
_DEBRIS = re.compile(r"(?=.*\d)(?=.*[,;|\s])[-+.\deE,;|\s]+")


@dataclass(frozen=True)
class Shape:
    """`rows` are the sample's rows of the usual width, and `support` their weight as evidence."""

    separator: str
    rows: list[list[str]]
    kinds: list[Kind]
    support: float

    @property
    def aligned(self) -> bool:
        return self.separator in (SPACE, WIDE_SPACE)

    @property
    def value_columns(self) -> list[int]:
        return [index for index, kind in enumerate(self.kinds) if kind.is_value]

    def fitting(self, cells: list[str]) -> int:
        """How many cells hold the kind of value that their column does."""
        pairs = zip(cells, self.kinds, strict=False)
        return sum(kind.is_value and kind_of(cell) is kind for cell, kind in pairs)


def find_shape(lines: Lines, first: int, separator: str | None) -> Shape:
    """The shape of the rows from line `first` on, with the separator given or the likeliest."""
    sample = _sample(lines.texts, first)
    if separator:
        shapes = {separator: _shape(lines, sample, separator, narrowest=1)}
    else:
        shapes = _candidates(lines, sample)
    best = max(shape.support for shape in shapes.values())
    if not best:
        raise ValueError(f"{lines.path} has no rows of numbers")
    return min((shape for shape in shapes.values() if shape.support > 0.7 * best), key=_has_debris)


def _candidates(lines: Lines, sample: list[str]) -> dict[str, Shape]:
    """The shape under each separator that is worth a try, the likeliest first."""
    present = "".join(sample)
    shapes = {s: _shape(lines, sample, s, narrowest=2) for s in "\t;|," if s in present}
    spaced = _shape(lines, sample, SPACE, narrowest=1)
    if spaced.support < len(sample) - 1 and WIDE_SPACE in present:  # labels may hold spaces
        wide = _shape(lines, sample, WIDE_SPACE, narrowest=2)
        spaced = wide if wide.support > spaced.support and not _has_debris(wide) else spaced
    if (tabs := shapes.get("\t")) and Kind.MISSING in tabs.kinds and spaced.support > tabs.support:
        # Tabs that only line the columns up come in varying numbers.
        widths = {len(split(line, SPACE)) for line in sample if "\t" in line}
        if widths == {len(spaced.kinds)}:
            del shapes["\t"]
    if (commas := shapes.get(",")) and commas.support and _has_header(sample, commas):
        return shapes  # so "1,2" is two numbers
    return shapes | {SPACE: spaced}


def _has_header(sample: list[str], shape: Shape) -> bool:
    rows = (split(line, shape.separator) for line in sample[:20])
    return len(shape.rows) > len(sample) / 3 and any(
        len(row) == len(shape.kinds) and all(re.fullmatch(r"[^\W\d]\S*", cell) for cell in row)
        for row in rows
    )


def _sample(texts: Sequence[str], first: int) -> list[str]:
    """Lines from all through the file."""
    count = max(0, len(texts) - first)
    length = max(map(len, texts[first :: max(1, count // 20)]), default=0)
    wanted = max(10, min(_SAMPLE_ROWS, _SAMPLE_CHARACTERS // (length + 1)))
    # An odd stride, since some files have an empty line after each row.
    spread = [line for line in texts[first :: count // wanted | 1] if not is_blank(line)]
    rows = [line for line in spread if not is_comment(line)]
    return rows if any(map(re.compile(r"\d").search, rows)) else spread


def _shape(lines: Lines, sample: list[str], separator: str, narrowest: int) -> Shape:
    groups: dict[tuple[int, bool], list[list[str]]] = defaultdict(list)
    for line in sample:
        cells = split(line, separator)
        if len(cells) >= narrowest and any(kind_of(cell).is_value for cell in cells):
            if len(cells) > MAX_COLUMNS + 1:
                message = f"has {len(cells):,} columns; the limit is {MAX_COLUMNS:,}"
                raise lines.error(lines.texts.index(line), f"{message}. Put samples in rows")
            groups[len(cells), line.lstrip(' \t"')[:1].isalpha()].append(cells)

    def support(key: tuple[int, bool]) -> float:
        # Rows that open with a word, and rows unlike any other, are mostly remarks above the data.
        count = len(groups[key])
        return count * (0.15 if key[1] else 1) * (0.2 if count == 1 else 1)

    if not groups:
        return Shape(separator, [], [], 0)
    usual = max(reversed(groups), key=support)
    rows = groups[usual]
    return Shape(separator, rows, list(map(_usual_kind, zip(*rows, strict=True))), support(usual))


def _usual_kind(cells: tuple[str, ...]) -> Kind:
    counts = Counter(map(kind_of, cells))
    del counts[Kind.MISSING]
    return max(counts, key=lambda kind: (counts[kind], -kind.value), default=Kind.MISSING)


def _has_debris(shape: Shape) -> bool:
    suspects = [
        cell
        for row in shape.rows[-20:]
        for cell, kind in zip(row, shape.kinds, strict=True)
        if kind is Kind.TEXT or (shape.separator in (",", WIDE_SPACE) and " " in cell)
    ]
    return any(map(_DEBRIS.fullmatch, suspects))
