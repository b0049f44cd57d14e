"""Where a table's data ends: above closing remarks, and rows of totals or other statistics."""

import itertools
import re
import warnings
from collections.abc import Iterator

from adaptfit.io.cells import Kind, kind_of
from adaptfit.io.lines import Lines, split
from adaptfit.io.shape import Shape

_TOTAL = r"(?:grand )?(?:totals?|sum|summe|mean|average|avg|mittelwert)"
# The others also name things that are measured: a standard, a setting, a person.
_STATISTIC = re.compile(rf"{_TOTAL}|median|sd|sem|std\.? ?(?:dev)?|stdev|min(?:imum)?|max(?:imum)?")


def find_end(lines: Lines, shape: Shape, start: int, upwards: Iterator[int]) -> int:
    """The index after the last row of data. `upwards` gives the rows below `start`, last first."""
    first = split(lines.texts[start], shape.separator)
    labels: dict[int, str] = {}  # of the closing rows that hold numbers
    last = start
    for index in upwards:
        row = split(lines.texts[index], shape.separator)
        place, label = next(((p, cell) for p, cell in enumerate(row) if cell), (0, ""))
        if kind_of(label) is not Kind.TEXT or re.match(r"[-+.]?\d", label):
            last = index
            break
        name = label.lower().removesuffix(":")
        among_labels = shape.kinds[place : place + 1] == [Kind.TEXT] and shape.fitting(row)
        if _STATISTIC.fullmatch(name) or (label[-1] == ":" and not first[0].endswith(":")):
            if shape.fitting(row):
                labels[index] = name if among_labels and label[-1] != ":" else "total"
        elif not _is_remark(row, shape):
            last = index
            break
    if not labels:
        return last + 1
    named = [name for name in labels.values() if name != "total"]
    above = (line.lower() for line in itertools.islice(lines.texts, start, last + 1))
    cells = (split(line, shape.separator) for line in above if any(n in line for n in named))
    if len(set(named)) < len(named) or any(set(named).intersection(row) for row in cells):
        return max(labels) + 1  # a label that comes again names a group
    if not any(re.fullmatch(_TOTAL, name) for name in labels.values()):
        raise lines.error(
            min(labels),
            f"{named[-1]!r} could be data or a statistic of the rows above; give --last"
            f" {max(labels) + 1} if it is data, or --last {last + 1} to leave it out",
        )
    warnings.warn(
        f"{lines.path}: rows from {lines.place(min(labels))} on are left out as totals;"
        f" give --last {max(labels) + 1} if they are data",
        stacklevel=2,
    )
    return last + 1


def _is_remark(row: list[str], shape: Shape) -> bool:
    """Whether a row that opens with a word is too unlike the data to be part of it."""
    width, labelled = len(shape.kinds), shape.kinds[0] is Kind.TEXT
    if len(row) == width and (labelled or shape.aligned or all(row)):
        return False
    if shape.aligned:  # a label with spaces pushes its numbers to the right
        return not (labelled and shape.fitting(row[-width:]) == len(shape.value_columns))
    return not shape.fitting(row)
