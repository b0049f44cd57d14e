"""A Fourier transform made for fast convolution inside kernels.

It evaluates a frame, as a polynomial, at the roots of zᴺ + 1: the frequencies midway between the
DFT's. Products then convolve with a change of sign on wrapping, which overlap-save discards anyway.
A real frame needs only the roots of z^(N/2) − i, and modulo that polynomial its first half is the
real part and its second half the imaginary part. So real and complex frames are both just two
rows of numbers, with nothing to pack or untangle. Bins stay in a scrambled order, and every stage
is the same long loop (Pease's constant geometry), which the compiler vectorises.
"""

import functools
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, kernel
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
def _split(source: Array, target: Array, twiddle: Array) -> None:
    (real, imag), (new_real, new_imag), (cos, sin) = halves(source), halves(target), halves(twiddle)
    (a, b), (c, d) = halves(real), halves(imag)
    # As one loop, these two are not vectorised.
    for j in range(len(cos)):
        low, turned = a[j], b[j] * cos[j] - d[j] * sin[j]
        new_real[2 * j], new_real[2 * j + 1] = low + turned, low - turned
    for j in range(len(cos)):
        low, turned = c[j], b[j] * sin[j] + d[j] * cos[j]
        new_imag[2 * j], new_imag[2 * j + 1] = low + turned, low - turned


@part
def _merge(source: Array, target: Array, twiddle: Array) -> None:
    (real, imag), (new_real, new_imag), (cos, sin) = halves(source), halves(target), halves(twiddle)
    (a, b), (c, d) = halves(new_real), halves(new_imag)
    for j in range(len(cos)):
        p, q, u, v = real[2 * j], real[2 * j + 1], imag[2 * j], imag[2 * j + 1]
        a[j], c[j] = p + q, u + v
        b[j], d[j] = (p - q) * cos[j] + (u - v) * sin[j], (u - v) * cos[j] - (p - q) * sin[j]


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
