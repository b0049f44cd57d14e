"""Random sizes, places and frequencies that the data suggests. Each row is one candidate."""

from collections.abc import Sequence

import numpy as np

from adaptfit.core.checks import Array

# The strongest angular frequencies, their amplitudes, and the highest that the spacing shows.
Spectrum = tuple[Array, Array, float]

_MAX_SPECTRUM = 2**22
_PEAKS = 8


class Dice:
    """Draws `count` numbers at a time."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng, self.count = rng, count

    def chance(self, probability: float) -> Array:
        return self.rng.random(self.count) < probability

    def uniform(self, low: float = 0, high: float = 1) -> Array:
        return self.rng.uniform(low, high, self.count)

    def decades(self, low: float, high: float) -> Array:
        return 10 ** self.uniform(low, high)

    def factor(self, spread: float) -> Array:
        """Near 1, within about `spread` decades, with a few that are much further."""
        return 10 ** (spread * self.rng.standard_normal(self.count) * (1 + 3 * self.chance(0.15)))

    def signs(self, negative: float) -> Array:
        return 1 - 2 * self.chance(negative)

    def pick(self, values: Array, weights: Array | None = None) -> Array:
        chances = None if weights is None else weights / weights.sum()
        return self.rng.choice(values, self.count, p=chances)

    def mix(self, options: Sequence[Array], weights: Sequence[float]) -> Array:
        return np.choose(self.pick(np.arange(len(options)), np.array(weights)), options)

    def ranks(self, total: Array, low: float, high: float) -> Array:
        """Ranks below `total`. Shares `low` and `high` crowd to the ends, for narrow peaks."""
        crowded = total ** self.uniform() - 1
        even = total * self.uniform()
        ranks = self.mix([crowded, total - 1 - crowded, even], [low, high, 1 - low - high])
        return np.maximum(ranks, 0).astype(int)


def interest_in(residual: Array) -> Array:
    """Weights for drawing rows, which favour those where the misfit is large."""
    misfit = (residual / (np.abs(residual).max() or 1)) ** 2
    return misfit + 0.5 * misfit.mean() + 1e-12


def row_by_size(dice: Dice, sizes: Array, low: float, high: float) -> Array:
    """For each candidate, a row whose size is finite and not zero, if there is one."""
    usable = np.isfinite(sizes) & (sizes > 0)
    order = np.where(usable, sizes, np.inf).argsort(axis=1)
    return at_rows(order, dice.ranks(usable.sum(axis=1), low, high))


def at_rows(values: Array, rows: Array) -> Array:
    """One value for each candidate, from an array shaped (candidates or 1, rows or 1)."""
    return values[np.arange(len(rows)) % len(values), rows % values.shape[1]]


def places(dice: Dice, values: Array, rows: Array) -> tuple[Array, Array]:
    """A value between the neighbours of the one at `rows`, and one beyond either end of all."""
    finite = np.isfinite(values)
    ordered = np.sort(np.where(finite, values, np.inf), axis=1)
    last = np.broadcast_to(np.maximum(finite.sum(axis=1) - 1, 0), len(rows))
    rank = (ordered < at_rows(values, rows)[:, None]).sum(axis=1) + dice.uniform(-1, 1)
    rank = rank.clip(0, last)
    below, above = (at_rows(ordered, end(rank).astype(int)) for end in (np.floor, np.ceil))
    lowest, highest = ordered[:, 0], at_rows(ordered, last)
    step = (highest - lowest) * dice.decades(-3, 1)
    beyond = np.where(dice.chance(0.5), lowest - step, highest + step)
    return below + (above - below) * (rank % 1), beyond


def spectrum_peaks(times: Array, residual: Array) -> Spectrum:
    """The times may be uneven and in any order."""
    usable = np.isfinite(times) & np.isfinite(residual)
    times, residual = times[usable], residual[usable]
    gaps = np.diff(np.unique(times))
    if len(gaps) < 3:
        return np.empty(0), np.empty(0), np.nan
    # Uneven times have no aliases, so they show frequencies above the usual limit.
    even = _on_grid(gaps)
    span, spacing = gaps.sum(), gaps[gaps < 1.5 * gaps.min()].mean() if even else np.median(gaps)
    highest = np.pi / spacing * (1 if even else 10)
    step = max(spacing if even else spacing / 32, 2 * span / _MAX_SPECTRUM)
    size = min(2 ** int(np.log2(span / step) + 3), _MAX_SPECTRUM)
    offsets = times - times.min()
    trend = np.polynomial.Polynomial.fit(offsets, residual, 1)(offsets)
    gridded = np.bincount(np.rint(offsets / step).astype(int), residual - trend)
    resolution = 2 * np.pi / (size * step)
    amplitudes = np.abs(np.fft.rfft(gridded, size))[: int(highest / resolution) + 1]
    before, here, after = amplitudes[:-2], amplitudes[1:-1], amplitudes[2:]
    tops = np.flatnonzero((here > before) & (here >= after))
    tops = tops[np.argsort(-here[tops])[:_PEAKS]]
    vertex = 0.5 * (before - after)[tops] / (before - 2 * here + after)[tops]
    return (tops + 1 + vertex) * resolution, here[tops], highest


def _on_grid(gaps: Array) -> bool:
    multiples = gaps / gaps.min()
    return bool(
        np.abs(multiples / np.rint(multiples) - 1).max() < 0.1 and np.median(multiples) < 2.5
    )


def is_alias(angles: Array) -> bool:
    """Whether a sine at evenly spaced rows turns so fast that a slower one has the same values."""
    turns = np.abs(np.diff(np.atleast_1d(angles)))
    turns = turns[turns > 0]
    return bool(len(turns) > 2 and turns.min() > 1.0001 * np.pi and _on_grid(turns))


def frequencies(dice: Dice, peaks: Array, amplitudes: Array, highest: float, span: float) -> Array:
    broad = 0.3 / span * (highest * span / 0.3) ** dice.uniform()
    if not len(peaks):
        return np.where(np.isfinite(broad), broad, dice.factor(0.5) / span)
    # sin² and |sin| show at twice their frequency, and a harmonic may outdo the fundamental.
    harmonic = dice.pick(np.array([1, 1 / 2, 1 / 3, 2]), np.array([14, 4, 1, 1]))
    near = dice.pick(peaks, (amplitudes / amplitudes[0]) ** 3)
    # A modulation shows as the gap between two lines.
    gaps = np.abs(near - dice.pick(peaks, amplitudes**2 / amplitudes[0] ** 2))
    near = np.where(dice.chance(0.15) & (gaps > 0), gaps, near)
    near += dice.chance(0.5) * dice.uniform(-1, 1) * dice.decades(0, 1) / span
    return np.minimum(np.where(dice.chance(0.7), near * harmonic, broad), highest)


def blind_values(dice: Dice, columns: Sequence[Array], y: Array) -> Array:
    """Values for a parameter of which nothing is known: pure numbers, or in the data's units."""
    options = [dice.factor(0.4) * dice.signs(0.2), dice.decades(-12, 12) * dice.signs(0.2)]
    options.append(dice.pick(y) * dice.factor(0.3))
    weights = [2.0, 0.3, 1.0]
    for column in columns:
        place = dice.pick(column)
        length = np.where(dice.chance(0.7), np.ptp(column) * dice.decades(-2, 0.5), place)
        length = length * dice.signs(0.1)
        options += [place, length, 3 / length, length * np.abs(place), 1 / length**2]
        weights += [share / len(columns) for share in (2, 2, 2, 0.4, 0.3)]
    return np.nan_to_num(dice.mix(options, weights), nan=1, posinf=1, neginf=-1)


def within(dice: Dice, values: Array, low: float, high: float) -> Array:
    """Replace what is undefined or out of bounds, by valid values or by others in the bounds."""
    valid = np.isfinite(values) & (low <= values) & (values <= high)
    if valid.all():
        return values
    if np.isfinite(high - low):
        fresh = low + (high - low) * np.where(dice.chance(0.7), dice.uniform(), dice.decades(-4, 0))
    elif np.isfinite(end := low if np.isfinite(low) else high):
        fresh = end + np.sign(low + high) * (abs(end) or 1) * dice.factor(1)
    else:
        fresh = dice.factor(1)
    if valid.any():
        fresh = np.where(dice.chance(valid.mean() ** 0.3), dice.pick(values[valid]), fresh)
    return np.where(valid, values, fresh)
