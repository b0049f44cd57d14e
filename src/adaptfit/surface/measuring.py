"""From signals, or from R and p, to the bottom of the surface, as accurately as they allow."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import BLOCK_SAMPLES, spans
from adaptfit.core.checks import Array, as_signal, require_finite, require_same_length
from adaptfit.surface import lags
from adaptfit.surface.roots import (
    EPSILON,
    Root,
    column_scales,
    digits_left,
    in_basis,
    root_of_gram,
    root_of_triangle,
    triangulate,
)

# R and its root take 2 GB each at this size.
MAX_WEIGHTS = 16_384
# Below this many digits in the weights, or in the minimum, the signals are read again.
_WANTED_DIGITS, _WANTED_MINIMUM_DIGITS = 10, 5
# QR costs samples·weights² and is the last resort for a delay line: up to a few seconds of it.
_QR_WORK = 2e10

Lines = Iterable[tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Bowl:
    """A solved surface, with a column or an entry for each output in all but R and its root."""

    R: Array
    p: Array
    power: Array
    root: Root
    optimum: Array
    minimum: Array
    digits: float
    samples: int | None = None
    peak_energy: float | None = None
    # Set where the root came from QR, and so holds more than R does: the data's own precision.
    resolution: float | None = None

    def cost(self, weights: Array) -> Array:
        """Cmin + vᴴRv, which unlike the expanded form does not cancel near the bottom."""
        whitened = self.root.matrix @ (weights - self.optimum)
        return self.minimum + np.sum(np.abs(whitened) ** 2, axis=-2)

    def as_rows(self, basis: Array | None = None) -> Array:
        """A short [X, d] with the same surface, in the coordinates w = basis·w′ if given."""
        matrix = self.root.matrix
        regressors = matrix if basis is None else in_basis(matrix, basis)
        beside = np.zeros((len(self.minimum), regressors.shape[1]))
        floor = np.diag(np.sqrt(self.minimum))
        return np.block([[regressors, matrix @ self.optimum], [beside, floor]])


def check_size(taps: int, inputs: int) -> None:
    if taps * inputs > MAX_WEIGHTS:
        raise ValueError(
            f"{taps:,} taps on {inputs:,} input(s) exceed the limit of {MAX_WEIGHTS:,} weights for"
            " an exact solution; use fewer taps, or a filter such as FrequencyKalman"
        )


def solve_correlations(
    R: Array, p: Array, power: Array, inputs: int, resolution: float = EPSILON
) -> Bowl:
    _require_range(R.diagonal(), power)
    root = root_of_gram(R, column_scales(R, inputs), resolution)
    whitened = root.whiten(p)
    minimum = np.maximum(power - np.sum(np.abs(whitened) ** 2, axis=0), 0)
    digits = digits_left(4 * resolution * root.condition**2)
    return Bowl(R, p, power, root, root.unwhiten(whitened), minimum, digits)


def solve_rows(rows: Array, size: int, inputs: int, samples: int | None, resolution: float) -> Bowl:
    """Solve by QR from [X, d]/√samples, or from any rows with the same products."""
    triangle = triangulate(rows)
    upper, right = triangle[:size, :size].copy(), triangle[:size, size:]
    R, power = upper.conj().T @ upper, np.sum(np.abs(triangle[:, size:]) ** 2, axis=0)
    _require_range(R.diagonal(), power)
    scales = column_scales(R, inputs)
    cutoff = max(EPSILON * max(samples or 0, 4 * size), resolution)
    root, whitened = root_of_triangle(upper, right, scales, cutoff)
    optimum = root.unwhiten(whitened)
    minimum = np.sum(np.abs(triangle[:, size:] - triangle[:, :size] @ optimum) ** 2, axis=0)
    # Least squares magnifies rounding by κ + κ²·‖residual‖/(‖X‖·‖w‖), for the κ of X.
    reach = float(np.linalg.norm(optimum * scales[:, None]))
    leverage = math.sqrt(minimum.sum()) / reach if reach else 0.0
    digits = digits_left(4 * EPSILON * root.condition * (1 + root.condition * leverage))
    p = upper.conj().T @ right
    return Bowl(R, p, power, root, optimum, minimum, digits, samples, resolution=resolution)


def _require_range(*powers: Array) -> None:
    if not all(np.isfinite(power).all() for power in powers):
        raise ValueError("the squares of the signals overflow; scale them to below 1e150")


def measure_once(lines: Lines, taps: int, resolution: float) -> Bowl:
    """One pass: QR for a regressor matrix, correlations for a delay line."""
    peak = 0.0

    def watched() -> Iterator[tuple[Array, Array]]:
        nonlocal peak
        for line, d in lines:
            peak = max(peak, float(lags.row_energies(line, taps).max()))
            yield line, d

    with np.errstate(over="ignore", invalid="ignore"):
        bowl = _by_qr(watched(), 1, resolution) if taps == 1 else _by_lags(watched(), taps)
    return replace(bowl, peak_energy=peak)


def _by_lags(lines: Lines, taps: int) -> Bowl:
    sums = lags.LagSums(taps)
    for line, d in lines:
        sums.add(line, d)
    share = 1 / sums.samples
    R, p, power = sums.gram(share), sums.cross * share, sums.energy * share
    return replace(solve_correlations(R, p, power, len(R) // taps), samples=sums.samples)


def _by_qr(lines: Lines, taps: int, resolution: float) -> Bowl:
    triangle, samples, real = None, 0, True
    for line, d in lines:
        size = taps * line.shape[1]
        width = size + d.shape[1]
        triangle = np.zeros((width, width)) if triangle is None else triangle
        # Pieces that stay in the cache, under the triangle of all that came before.
        for start, stop in spans(0, len(d), max(4 * width, BLOCK_SAMPLES // width)):
            kind = np.result_type(triangle, line, d)
            stack = np.empty((width + stop - start, width), kind, order="F")
            stack[:width], stack[width:, size:] = triangle, d[start:stop]
            stack[width:, :size] = lags.rows(line[start : stop + taps - 1], taps)
            triangle = triangulate(stack)
        samples += len(d)
        real &= np.isrealobj(line)
    assert triangle is not None
    bowl = solve_rows(triangle / math.sqrt(samples), size, size // taps, samples, resolution)
    return replace(bowl, R=bowl.R.real.copy()) if real else bowl  # whatever the type of d


def measure(read: Callable[[], Lines], taps: int, resolution: float) -> Bowl:
    """Measure signals that can be read again, and do so where correlations lost accuracy."""
    bowl = measure_once(read(), taps, resolution)
    cancelled = np.any(bowl.minimum < bowl.power * EPSILON * 10**_WANTED_MINIMUM_DIGITS)
    singular = bowl.root.inverse is not None or bowl.root.condition * resolution > 1
    if taps == 1 or not (singular or cancelled or bowl.digits < _WANTED_DIGITS):
        return bowl
    if singular and (bowl.samples or 0) * len(bowl.R) ** 2 <= _QR_WORK:
        # R cannot tell a direction 160 dB down from one that is absent, but QR can.
        return replace(_by_qr(read(), taps, resolution), peak_energy=bowl.peak_energy)
    return _refined(bowl, read)


def _refined(bowl: Bowl, read: Callable[[], Lines]) -> Bowl:
    """Correct the weights by the correlation that the residual still has with the input."""
    assert bowl.samples
    weights, contraction, previous = bowl.optimum, 10**-bowl.digits, math.inf
    scales = np.sqrt(np.abs(bowl.R.diagonal()))[:, None]
    for _ in range(12):
        slope, energy = np.zeros_like(weights), np.zeros_like(bowl.power)
        for line, d in read():
            residual = d - lags.convolve(line, weights)
            slope += lags.correlate(line, residual)
            energy += np.vecdot(residual.T, residual.T).real
        whitened = bowl.root.whiten(slope / bowl.samples)
        minimum = energy / bowl.samples - np.sum(np.abs(whitened) ** 2, axis=0)
        correction = bowl.root.unwhiten(whitened)
        weights = weights + correction
        change = float(
            np.linalg.norm(correction * scales) / (np.linalg.norm(weights * scales) or 1)
        )
        # As with QR, the rounding of the residual itself sets a floor.
        floor = 4 * EPSILON * bowl.root.condition
        error = change if change > previous / 2 else max(change * contraction, floor)
        if change > previous / 2 or error == floor:
            break
        previous = change
    reach = float(np.linalg.norm(weights * scales))
    leverage = math.sqrt(max(minimum.sum(), 0) / bowl.samples) / reach if reach else 0.0
    digits = digits_left(max(error, contraction * leverage))
    return replace(bowl, optimum=weights, minimum=np.maximum(minimum, 0), digits=digits)


def merge(bowls: list[Bowl], inputs: int) -> Bowl:
    """The surface of all the records together, each counting by its samples."""
    counts = [bowl.samples or 0 for bowl in bowls]
    samples = sum(counts)
    shared = [(count / samples, bowl) for count, bowl in zip(counts, bowls, strict=True)]
    if all(bowl.resolution for bowl in bowls):
        rows = np.vstack([math.sqrt(share) * bowl.as_rows() for share, bowl in shared])
        resolution = max(bowl.resolution or 0 for bowl in bowls)
        merged = solve_rows(rows, len(bowls[0].R), inputs, samples, resolution)
    else:
        R, p, power = (
            np.asarray(sum(share * getattr(bowl, name) for share, bowl in shared))
            for name in ("R", "p", "power")
        )
        merged = solve_correlations(R, p, power, inputs)
    peaks = [bowl.peak_energy for bowl in bowls if bowl.peak_energy is not None]
    peak = max(peaks) if len(peaks) == len(bowls) else None
    real = all(np.isrealobj(bowl.R) for bowl in bowls)
    return replace(merged, R=merged.R.real if real else merged.R, samples=samples, peak_energy=peak)


def checked_blocks(blocks: Iterable[tuple[ArrayLike, ArrayLike]]) -> Iterator[tuple[Array, Array]]:
    """The blocks that hold samples, as finite arrays with the channels of the first."""
    seen, channels = 0, None
    for x_block, d_block in blocks:
        x, d = as_signal("x", x_block), as_signal("d", d_block)
        require_same_length(x, d)
        if not len(x):
            continue
        require_finite("x", x, offset=seen)
        require_finite("d", d, offset=seen)
        channels = channels or (x.shape[1:], d.shape[1:])
        if (x.shape[1:], d.shape[1:]) != channels:
            raise ValueError(
                f"the block at sample {seen} has x {x.shape} and d {d.shape};"
                " every block must have the channels of the first"
            )
        seen += len(x)
        yield x, d


def lines_of_stream(blocks: Lines, taps: int, delay: int, skip: int) -> Lines:
    """Regroup blocks of any size into lines that are long enough to be worth a pass."""
    history, seen = None, 0
    for x, d in _regrouped(blocks):
        history = np.zeros((delay + taps - 1, x.shape[1])) if history is None else history
        joined = np.concatenate([history, x])
        history, first = joined[len(x) :], max(skip - seen, 0)
        seen += len(x)
        if first < len(x):
            yield joined[first : len(joined) - delay], lags.in_double(d[first:])
    require_rows(seen, skip)


def _regrouped(blocks: Lines) -> Lines:
    xs, ds, count = [], [], 0
    for x, d in blocks:
        for start, stop in spans(0, len(x)):
            # Copies, since the producer may fill the same buffers again.
            xs.append(x[start:stop].reshape(stop - start, -1).copy())
            ds.append(d[start:stop].reshape(stop - start, -1).copy())
            count += xs[-1].size
            if count >= BLOCK_SAMPLES:
                yield np.concatenate(xs), np.concatenate(ds)
                xs, ds, count = [], [], 0
    if xs:
        yield np.concatenate(xs), np.concatenate(ds)


def require_rows(samples: int, skip: int) -> None:
    if samples <= skip:
        left_out = f", and skip={skip} leaves none" if skip else "; a surface needs at least one"
        raise ValueError(f"x and d hold {samples} samples{left_out}")
