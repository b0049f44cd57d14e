"""The sums that the filters share, for every sample type.

A delay line holds the inputs of each sample side by side, oldest sample first. So the regressor
of sample k is the `size` = taps·inputs elements from k·inputs on, and weights lie in that order.
"""

from typing import Any

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, inlined
from adaptfit.core.vectors import (
    LANES,
    conjugate,
    item,
    keep,
    load,
    multiply_add,
    store,
    total,
    zeros,
)


@inlined
def power(value: Any) -> float:
    """|value|², in double precision."""
    real, imaginary = value.real * 1.0, value.imag * 1.0
    return real * real + imaginary * imaginary


@inlined
def dot(left: Array, at: int, right: Array, start: int, size: int, conjugated: bool = False) -> Any:
    """Σ left[at + i]·right[start + i] over i < size, with `left` conjugated on request."""
    even = odd = zeros(right)
    for i in range(0, size - LANES, LANES):
        values = load(left, at + i)
        values = conjugate(values) if conjugated else values
        even, odd = odd, multiply_add(values, load(right, start + i), even)
    last = (size - 1) & -LANES
    values = keep(load(left, at + last), size - last)
    values = conjugate(values) if conjugated else values
    return total(odd + multiply_add(values, load(right, start + last), even))


@inlined
def energy_of(line: Array, start: int, size: int) -> float:
    return dot(line, start, line, start, size, True).real * 1.0


@inlined
def add_scaled(
    target: Array, at: int, gain: Any, source: Array, start: int, size: int, conjugated: bool
) -> None:
    """target[at + i] += gain·source[start + i] over i < size; `source` may be conjugated."""
    for i in range(0, size, LANES):
        values = keep(load(source, start + i), size - i)
        values = conjugate(values) if conjugated else values
        store(target, at + i, multiply_add(gain, values, load(target, at + i)))


@inlined
def slide(factors: Array, at: int, count: int, line: Array, start: int, conjugated: bool) -> Any:
    """The vector whose lane j is Σ factors[at + i]·line[start + i + j] over i < count."""
    a = b = c = d = zeros(line)
    for i in range(0, count & -4, 4):
        a = _term(factors, at + i, line, start + i, conjugated, a)
        b = _term(factors, at + i + 1, line, start + i + 1, conjugated, b)
        c = _term(factors, at + i + 2, line, start + i + 2, conjugated, c)
        d = _term(factors, at + i + 3, line, start + i + 3, conjugated, d)
    for i in range(count & -4, count):
        a = _term(factors, at + i, line, start + i, conjugated, a)
    return (a + b) + (c + d)


@inlined
def _term(factors: Array, at: int, line: Array, start: int, conjugated: bool, sums: Any) -> Any:
    factor = item(factors, at)
    return multiply_add(factor.conjugate() if conjugated else factor, load(line, start), sums)


@bare
def convolve(weights: Array, line: Array, inputs: int, size: int, output: Array) -> None:
    """Run fixed weights, shaped (outputs, padded size), along the line."""
    samples, outputs = output.shape
    whole = samples & -LANES if inputs == outputs == 1 else 0
    for k in range(0, whole, LANES):
        store(output, k, slide(weights, 0, size, line, k, False))
    for k in range(whole, samples):
        for channel in range(outputs):
            output[k, channel] = dot(weights, channel * weights.shape[1], line, k * inputs, size)


@bare
def multiply(columns: Array, line: Array, start: int, conjugated: bool, product: Array) -> None:
    """A matrix, given as its padded columns, times the regressor or its conjugate."""
    size, width = columns.shape
    for rows in range(0, width, LANES):
        a = b = zeros(line)
        for i in range(size):
            a, b = b, _term(line, start + i, columns, i * width + rows, conjugated, a)
        store(product, rows, a + b)


@inlined
def clear(values: Array) -> None:
    for i in range(len(values)):
        values[i] = 0
