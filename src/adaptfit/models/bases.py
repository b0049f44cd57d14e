"""Bases: functions of the input, as columns that any filter or surface takes with `taps=1`."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import (
    Array,
    as_numbers,
    as_signal,
    check_count,
    check_number,
    require_finite,
)
from adaptfit.core.results import Storable

__all__ = [
    "GaussianRBF",
    "gaussian_rbf",
    "memory_polynomial",
    "past_outputs",
    "polynomial",
    "sinusoids",
]

MAX_COLUMNS = 10_000
_ROWS_PER_CENTRE = 150  # more rows than this hardly move a centre
_BLOCK_VALUES = 32_768  # a block of this many values stays in the cache


def polynomial(x: ArrayLike, degree: int, *, constant: bool = True) -> Array:
    """Every product of up to `degree` inputs, lowest degree first: 1, u, v, u², uv, v², …"""
    inputs = _columns("x", x)
    degree = check_count("degree", degree, low=0 if constant else 1, high=MAX_COLUMNS)
    count = inputs.shape[1]
    basis = _empty(len(inputs), math.comb(count + degree, degree), inputs.dtype)
    basis[:, 0] = 1
    places: dict[tuple[int, ...], int] = {(): 0}
    for power in range(1, degree + 1):
        for term in itertools.combinations_with_replacement(range(count), power):
            column = basis[:, len(places)]
            np.multiply(basis[:, places[term[:-1]]], inputs[:, term[-1]], out=column)
            places[term] = len(places)
    return basis if constant else basis[:, 1:]


def memory_polynomial(
    x: ArrayLike, degree: int = 5, taps: int = 1, *, delay: int = 0, odd: bool = False
) -> Array:
    """x·|x|ᵏ⁻¹ for k = 1 … `degree`, each at `taps` lags: the usual model of a power amplifier.

    Columns run over lags (newest first), then k, then inputs. `odd` keeps k = 1, 3, 5, …
    """
    inputs = _columns("x", x)
    exponents = range(0, check_count("degree", degree, high=MAX_COLUMNS), 2 if odd else 1)
    terms = _empty(len(inputs), len(exponents) * inputs.shape[1], inputs.dtype)
    factor = np.abs(inputs) ** exponents.step
    term = inputs
    for first in range(0, terms.shape[1], inputs.shape[1]):
        terms[:, first : first + inputs.shape[1]] = term = term * factor if first else term
    return _lagged(terms, taps, check_count("delay", delay, low=0))


def past_outputs(d: ArrayLike, taps: int = 1, *, delay: int = 1) -> Array:
    """d[k − delay], …, d[k − delay − taps + 1] in row k, with zeros before the first sample."""
    return _lagged(_columns("d", d), taps, check_count("delay", delay, low=0))


def sinusoids(
    times: ArrayLike, frequencies: ArrayLike, *, rate: float = 1.0, harmonics: int = 1
) -> Array:
    """A cosine and a sine column for each harmonic of each frequency, at `times / rate`.

    A number in place of `times` counts samples from 0.
    """
    if np.ndim(times) == 0:
        times = np.arange(check_count("times", times, low=0))
    seconds = _columns("times", times, real=True)
    if seconds.shape[1] != 1:
        raise ValueError(f"times must be one column, not {seconds.shape[1]}")
    hertz = _columns("frequencies", np.ravel(as_numbers("frequencies", frequencies)), real=True)
    orders = np.arange(1, check_count("harmonics", harmonics, high=MAX_COLUMNS) + 1)
    basis = _empty(len(seconds), 2 * hertz.size * orders.size, seconds.dtype)
    for index, frequency in enumerate((hertz * orders).ravel() / check_number("rate", rate)):
        turns = frequency * seconds[:, 0].astype(float)
        angle = 2 * np.pi * (turns - np.rint(turns))
        basis[:, 2 * index], basis[:, 2 * index + 1] = np.cos(angle), np.sin(angle)
    return basis


@dataclass(frozen=True, eq=False)
class GaussianRBF(Storable):
    """Bumps exp(−½·‖(x − centre)/width‖²). Call it on any x to get one column for each bump.

    `centres` and `widths` are shaped (bumps, inputs), in the units of the inputs.
    """

    centres: Array = field(repr=False)
    widths: Array = field(repr=False)

    @classmethod
    def from_data(
        cls, x: ArrayLike, centres: int | ArrayLike = 20, *, overlap: float = 1.5, seed: int = 0
    ) -> "GaussianRBF":
        """Place `centres` bumps by k-means (fewer if x has fewer distinct rows), or as given.

        Each is `overlap` times as wide as its two nearest neighbours are far. Distances count
        in standard deviations of each input, so units do not matter.
        """
        inputs = _columns("x", x, real=True).astype(float, copy=False)
        if not len(inputs):
            raise ValueError("x is empty; centres and widths need at least one row")
        overlap = check_number("overlap", overlap)
        mean = inputs.mean(axis=0)
        varies = np.ptp(inputs, axis=0) > 0
        scale = np.where(varies, inputs.std(axis=0), np.where(mean, np.abs(mean), 1))
        if np.ndim(centres) == 0:
            count = check_count("centres", centres, high=MAX_COLUMNS)
            places = _cluster((inputs - mean) / scale, count, seed) * scale + mean
        else:
            places = _matching("centres", centres, len(mean)).astype(float)
            check_count("the number of centres", len(places), high=MAX_COLUMNS)
        return cls(places, overlap * _spacing((places - mean) / scale)[:, None] * scale)

    def __call__(self, x: ArrayLike) -> Array:
        inputs = _matching("x", x, self.centres.shape[1])
        basis = np.empty((len(inputs), len(self.centres)), inputs.dtype)
        # The squared distance, expanded about the middle of the centres, is one matrix product.
        middle = np.median(self.centres, axis=0)
        centres, curvature = self.centres - middle, -0.5 / self.widths**2
        expansion = np.hstack([curvature, -2 * curvature * centres]).T
        offset = (curvature * centres**2).sum(axis=1)
        rows = max(16, _BLOCK_VALUES // len(centres))
        for first in range(0, len(inputs), rows):
            block = inputs[first : first + rows] - middle
            exponent = np.hstack([block**2, block]) @ expansion + offset
            # Stopping short of underflow avoids subnormal numbers, which slow every later product.
            np.exp(np.clip(exponent, -80, 0, out=exponent), out=basis[first : first + rows])
        return basis


def gaussian_rbf(
    x: ArrayLike, centres: int | ArrayLike = 20, *, overlap: float = 1.5, seed: int = 0
) -> Array:
    """The columns of `GaussianRBF.from_data(x, …)` on x itself. Keep that object for new data."""
    return GaussianRBF.from_data(x, centres, overlap=overlap, seed=seed)(x)


def _cluster(points: Array, count: int, seed: int) -> Array:
    """k-means, started from points that are drawn far apart (k-means++)."""
    from scipy.cluster.vq import vq

    random = np.random.default_rng(seed)
    if len(points) > (enough := max(3000, _ROWS_PER_CENTRE * count)):
        points = points[random.choice(len(points), enough, replace=False)]
    axes = np.ascontiguousarray(points.T)
    chosen = [random.integers(len(points))]
    distance = np.full(len(points), np.inf)
    while len(chosen) < count:
        np.minimum(distance, ((axes - axes[:, chosen[-1], None]) ** 2).sum(axis=0), out=distance)
        shares = distance.cumsum()
        if not shares[-1]:
            break
        chosen.append(shares.searchsorted(random.random() * shares[-1], "right"))
    centres = points[chosen]
    for _ in range(10):
        nearest, _ = vq(points, centres, check_finite=False)
        members = np.bincount(nearest, minlength=len(centres))[:, None]
        sums = np.column_stack([np.bincount(nearest, axis, len(centres)) for axis in axes])
        np.divide(sums, members, out=centres, where=members > 0)
    return centres[np.lexsort(centres.T[::-1])]


def _spacing(centres: Array) -> Array:
    """Each centre's RMS distance from its two nearest neighbours; 1 where it has none."""
    from scipy.spatial import KDTree

    distinct = np.unique(centres, axis=0)
    if len(distinct) == 1:
        return np.ones(len(centres))
    distances, _ = KDTree(distinct).query(centres, k=[2, 3][: len(distinct) - 1])
    return np.sqrt(np.mean(distances**2, axis=1))


def _lagged(columns: Array, taps: int, delay: int) -> Array:
    samples, width = columns.shape
    basis = _empty(samples, check_count("taps", taps) * width, columns.dtype)
    for tap in range(int(taps)):
        lag = min(delay + tap, samples)
        block = basis[:, tap * width : (tap + 1) * width]
        block[:lag], block[lag:] = 0, columns[: samples - lag]
    return basis


def _empty(samples: int, columns: int, dtype: np.dtype) -> Array:
    if columns > MAX_COLUMNS:
        raise ValueError(f"this basis would have more than {MAX_COLUMNS:,} columns; ask for fewer")
    return np.empty((samples, columns), dtype, order="F")


def _columns(name: str, values: ArrayLike, *, real: bool = False) -> Array:
    array = as_signal(name, values)
    require_finite(name, array)
    if real and array.dtype.kind == "c":
        raise ValueError(f"{name} must be real; give real and imaginary parts as two columns")
    return array[:, None] if array.ndim == 1 else array


def _matching(name: str, values: ArrayLike, inputs: int) -> Array:
    array = _columns(name, values, real=True)
    if array.shape[1] != inputs:
        raise ValueError(f"{name} has {array.shape[1]} columns, and the basis has {inputs} inputs")
    return array
