"""QR by blocks of rows. Unlike the normal equations it does not square the condition number.

A triangle holds [R z] in n rows of n + 1. Values are numbers or lanes, as in `levenberg`.
"""

from math import sqrt
from typing import Any

from adaptfit.core.compiler import inlined, kernel
from adaptfit.models.lanes import any_lane, fold, negated, tail, where, zero_like

# A part of the solver that is compiled once and called, which keeps compile time down.
_PART: dict[str, Any] = {
    "cache": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
part = kernel(fastmath={"contract"}, **_PART)


@kernel(**_PART)
def absorb(triangle: Any, n: int, rows: Any, count: int, floors: Any) -> None:
    """Merge rows into a triangle by Householder reflections. Column j is `rows[j*count:]`.

    With `floors`, the rows are themselves triangular, and a column whose squared pivot would not
    pass its floor is left out. Lanes of rows can merge into a triangle of numbers.
    """
    for j in range(n):
        used = count if floors is None else j + 1
        column = tail(rows, j * count)
        row = tail(triangle, j * (n + 1))
        squares = zero_like(rows)
        for i in range(used):
            squares += column[i] * column[i]
        added = fold(squares, triangle)
        pivot = row[j]
        total = pivot * pivot + added
        floor = 1e-300 if floors is None else floors[j] + 1e-300
        live = negated((added < 1e-36 * total) | (total <= floor))
        if not any_lane(live):
            continue
        length = where(pivot > 0.0, -sqrt(total), sqrt(total))
        head = pivot - length
        gain = where(live, 1.0 / (length * head), 0.0)
        row[j] = where(live, length, pivot)
        for k in range(j + 1, n + 1):
            other = tail(rows, k * count)
            products = zero_like(rows)
            for i in range(used):
                products += column[i] * other[i]
            share = gain * (head * row[k] + fold(products, triangle))
            row[k] += share * head
            for i in range(used):
                other[i] += share * column[i]


@inlined
def column_norm(triangle: Any, n: int, j: int) -> Any:
    squares = zero_like(triangle)
    for i in range(j + 1):
        squares += triangle[i * (n + 1) + j] * triangle[i * (n + 1) + j]
    return sqrt(squares)


@part
def back_substitute(triangle: Any, n: int, step: Any, scale: Any) -> Any:
    """Solve R·step = z, with no step where a pivot is missing. Returns |scale·step|."""
    squares = zero_like(triangle)
    for j in range(n - 1, -1, -1):
        row = tail(triangle, j * (n + 1))
        value = row[n]
        for k in range(n - 1, j, -1):
            value -= row[k] * step[k]
        step[j] = value * where(row[j] != 0.0, 1.0 / row[j], 0.0)
        squares += (scale[j] * step[j]) * (scale[j] * step[j])
    return sqrt(squares)
