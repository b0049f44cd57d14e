"""A Fourier transform made for fast convolution inside kernels.

It evaluates a frame, as a polynomial, at the roots of zᴺ + 1: the frequencies midway between the
DFT's. Products then convolve with a change of sign on wrapping, which overlap-save discards anyway.
A real frame needs only the roots of z^(N/2) − i, and modulo that polynomial its first half is the
real part and its second half the imaginary part. So real and complex frames are both just two
rows of numbers, with nothing to pack or untangle. Bins stay in a scrambled order, and every stage
is the same long loop (Pease's constant geometry), which goes a vector at a time.
"""

import functools
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, kernel
from adaptfit.core.vectors import LANES, deinterleave, interleave, load, store
from adaptfit.filters.engine import aligned_zeros

# Inlined, and like its callers without reference counts: a view that one side counts and the other
# does not is freed twice.
part = kernel(cache=False, forceinline=True, _nrt=False, no_cpython_wrapper=True)


def angles(bins: int, real: bool) -> Array:
    """Where on the unit circle each bin lies. A stage splits z²ᵐ − r into zᵐ − √r and zᵐ + √r."""
    if bins == 1:
        return np.array([np.pi / 2 if real else np.pi])
    return (angles(bins // 2, real)[:, None] / 2 + [0, np.pi]).ravel()


@functools.lru_cache(16)
def twiddles(bins: int, real: bool, dtype: np.dtype[Any]) -> Array:
    """A row for each stage: the cosines of its √r, then the sines."""
    table = aligned_zeros((bins.bit_length() - 1, bins), dtype)
    for stage, row in enumerate(table):
        roots = np.resize(angles(1 << stage, real) / 2, bins // 2)
        row[:] = np.concatenate([np.cos(roots), np.sin(roots)])
    return table


@part
def halves(row: Array) -> tuple[Array, Array]:
    """The real and the imaginary part of a spectrum."""
    return row[: len(row) // 2], row[len(row) // 2 :]


@part
def _apart(a: Any, b: Any, c: Any, d: Any, cos: Any, sin: Any) -> tuple[Any, Any, Any, Any]:
    """(a + ic) ± (b + id)·(cos + i·sin): both real parts, then both imaginary ones."""
    real, imag = b * cos - d * sin, b * sin + d * cos
    return a + real, a - real, c + imag, c - imag


@part
def _together(p: Any, q: Any, u: Any, v: Any, cos: Any, sin: Any) -> tuple[Any, Any, Any, Any]:
    """The inverse of `_apart`, times two."""
    return p + q, (p - q) * cos + (u - v) * sin, u + v, (u - v) * cos - (p - q) * sin


@part
def _split(source: Array, target: Array, twiddle: Array) -> None:
    n = len(twiddle) // 2
    for j in range(n if n < LANES else 0):
        a, b, c, d = source[j], source[n + j], source[2 * n + j], source[3 * n + j]
        p, q, u, v = _apart(a, b, c, d, twiddle[j], twiddle[n + j])
        target[2 * j], target[2 * j + 1], target[2 * (n + j)], target[2 * (n + j) + 1] = p, q, u, v
    for j in range(0, n - LANES + 1, LANES):
        a, b = load(source, j), load(source, n + j)
        c, d = load(source, 2 * n + j), load(source, 3 * n + j)
        p, q, u, v = _apart(a, b, c, d, load(twiddle, j), load(twiddle, n + j))
        _store_two(target, 2 * j, LANES, interleave(p, q))
        _store_two(target, 2 * (n + j), LANES, interleave(u, v))


@part
def _merge(source: Array, target: Array, twiddle: Array) -> None:
    n = len(twiddle) // 2
    for j in range(n if n < LANES else 0):
        p, q, u, v = source[2 * j], source[2 * j + 1], source[2 * (n + j)], source[2 * (n + j) + 1]
        a, b, c, d = _together(p, q, u, v, twiddle[j], twiddle[n + j])
        target[j], target[n + j], target[2 * n + j], target[3 * n + j] = a, b, c, d
    for j in range(0, n - LANES + 1, LANES):
        p, q = deinterleave(load(source, 2 * j), load(source, 2 * j + LANES))
        u, v = deinterleave(load(source, 2 * (n + j)), load(source, 2 * (n + j) + LANES))
        a, b, c, d = _together(p, q, u, v, load(twiddle, j), load(twiddle, n + j))
        _store_two(target, j, n, (a, b))
        _store_two(target, 2 * n + j, n, (c, d))


@part
def _store_two(row: Array, place: int, gap: int, vectors: Any) -> None:
    store(row, place, vectors[0])
    store(row, place + gap, vectors[1])


@part
def copy(source: Array, target: Array) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@bare
def transform(row: Array, spare: Array, table: Array, inverse: bool) -> None:
    """Transform `row` in place. A round trip multiplies it by the number of bins."""
    source, target = row, spare
    for stage in range(len(table)):
        if inverse:
            _merge(source, target, table[len(table) - 1 - stage])
        else:
            _split(source, target, table[stage])
        source, target = target, source
    if len(table) % 2:
        copy(spare, row)


@kernel
def transform_rows(rows: Array, table: Array, inverse: bool) -> None:
    spare = np.empty_like(rows[0])
    for index in range(len(rows)):
        transform(rows[index], spare, table, inverse)
