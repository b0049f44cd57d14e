"""Loading tables, beside np.loadtxt, which is told the layout that `read_table` has to find."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import adaptfit as af
from benchmarks.timing import print_table, race

# Rows, columns, number format, separator, decimal mark and line end.
CASES = [
    (1_000, 3, "%.6f", ",", ".", "\n"),
    (100_000, 3, "%.6f", ",", ".", "\n"),
    (1_000_000, 2, "%d", ",", ".", "\n"),
    (1_000_000, 3, "%.6f", ",", ".", "\n"),
    (1_000_000, 3, "%15.7e", "", ".", "\n"),
    (1_000_000, 3, "%.6f", ";", ",", "\n"),
    (1_000_000, 3, "%.6f", ",", ".", "\r\n"),
    (3_000, 1_000, "%.4f", "\t", ".", "\n"),
]


def write(path, rows, columns, form, separator, decimal, end):
    values = np.random.default_rng(0).normal(0, 300, (1000, columns))
    block = "".join(separator.join([form] * columns) % tuple(row) + "\n" for row in values)
    header = (separator or " ").join(f"c{n}" for n in range(columns))
    path.write_text(header + "\n" + block.replace(".", decimal) * (rows // 1000), newline=end)


def load(path):
    return list(af.read_table(path).values())


def main():
    results = []
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.txt"), Path(folder, "theirs.txt")
        for rows, columns, form, separator, decimal, end in CASES:
            write(ours, rows, columns, form, separator, decimal, end)
            write(theirs, rows, columns, form, separator, ".", end)  # it reads no decimal comma
            peer = functools.partial(np.loadtxt, theirs, delimiter=separator or None, skiprows=1)
            mine, other = race(functools.partial(load, ours), peer, rounds=2)
            layout = f"{form.replace('.', decimal)} with {separator or ' '!r}, {end!r}"
            results.append((f"{rows:,} × {columns}", layout, 1e3 * mine, 1e3 * other, mine / other))
    header = ["table", "layout", "read_table, ms", "np.loadtxt, ms", "time ratio"]
    print_table("Loading a table", header, results)
