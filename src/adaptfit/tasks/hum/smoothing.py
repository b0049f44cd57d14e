"""Smoothing of weighted series, each with the bandwidth that its own data makes most likely.

A series is a level, slope and curvature, of which one takes a random walk, seen through noise of
variance ∝ 1/weight. A Kalman filter scores many such models at once; the best one smooths.
"""

import math

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import inlined, kernel

# A model's order is 1, 2 or 3 where its level, slope or curvature walks.
_ORDERS = np.repeat([1, 1, 2, 3], [1, 7, 12, 12])
# From the slowest useful cut-off (0) to the fastest allowed (1). The first model is a constant.
_SPEEDS = np.concatenate([[0], *(np.linspace(0, 1, count) for count in (7, 12, 12))])
_LANES = len(_ORDERS)
# The log-likelihood that a moving level must gain over a constant, as it is the best of many.
_MARGIN = 3.0
_UNLIKELY = 0.2  # odds against the best model below which another is not worth its time
_MOST_JUMPS = 32
_JUMP_EVIDENCE = 12.0  # the log-likelihood that a jump must gain


def smooth(series: Array, weights: Array, jumps: Array, fastest: float) -> tuple[Array, Array]:
    """Real rows smoothed with a cut-off of up to `fastest` radians a frame; their log-likelihoods.

    The level starts afresh at each frame that `jumps` marks.
    """
    series, frames = np.ascontiguousarray(series), series.shape[1]
    cutoffs = fastest * min(1, 1 / (frames * fastest)) ** (1 - _SPEEDS)
    cutoffs[0] = 0
    stride = pooling(frames)
    pooled_weights = pool(weights, stride)
    pooled = pool(weights * series, stride) / np.where(pooled_weights > 0, pooled_weights, 1)
    pooled_jumps = pool(jumps, stride)
    pooled_weights[:, pooled_jumps] = 0  # such a pool mixes two levels
    scores = np.empty((len(series), _LANES))
    _score(pooled, pooled_weights, pooled_jumps, _ORDERS, cutoffs * stride, scores)
    scores[:, 0] += _MARGIN
    scores[np.isnan(scores)] = -np.inf
    best = scores.max(axis=1)
    # Where several models are about as likely, their mean errs less than the likeliest.
    odds = np.exp(scores - np.where(np.isfinite(best), best, 0)[:, None])
    odds[odds < _UNLIKELY] = 0
    smoothed = np.zeros_like(series)
    _smooth(series, weights, jumps, _ORDERS, cutoffs, odds, smoothed)
    return smoothed, best


def smooth_line(line: Array, weights: Array, fastest: float) -> tuple[Array, Array]:
    """Smooth one complex series, and find the jumps that a switch or a splice has left in it."""
    parts, twice = np.stack([line.real, line.imag]), np.stack([weights, weights])
    jumps = np.zeros(len(line), bool)
    best, scores = smooth(parts, twice, jumps, fastest)
    # A jump shows where the smoothed line is steepest, unless the weights have blurred it, and as
    # a change that lasts, unless louder sound has drowned it.
    lasting = np.min(
        [abs(np.roll(line, -lag) - np.roll(line, lag)) for lag in (1, 2, 4, 8)], axis=0
    )
    lasting[:9] = lasting[-10:] = 0
    size = np.hypot(*best)
    patience = 4 if size.max() > 2 * size.min() else 1  # a steady line is not worth the time
    for by_slope in (False, True):
        tried, misses = jumps.copy(), 0
        while misses < patience and jumps.sum() < _MOST_JUMPS:
            clue = np.hypot(*np.gradient(best, axis=1)) if by_slope else lasting
            known = np.convolve(tried, np.ones(5), "same") > 0
            frame = _jump_near(line, int(np.where(known, 0, clue).argmax()))
            more = jumps.copy()
            more[frame] = tried[frame] = True
            trial, trial_scores = smooth(parts, twice, more, fastest)
            if trial_scores.sum() > scores.sum() + _JUMP_EVIDENCE:
                jumps, best, scores = more, trial, trial_scores
            else:
                misses += 1
    return best[0] + 1j * best[1], jumps


def _jump_near(line: Array, frame: int) -> int:
    """The first frame after a jump. The window spreads one over three frames."""
    near = np.clip(np.arange(frame - 4, frame + 5), 5, len(line) - 7)
    middle = near[abs(line[near + 1] - line[near - 1]).argmax()]
    before, after = abs(np.diff(line[middle - 1 : middle + 2]))
    return middle + (after > before)


def pooling(frames: int) -> int:
    """How many frames to pool, so that their overlapping windows leave the pools independent."""
    return min(4, max(2, frames // 24))


def pool(values: Array, stride: int) -> Array:
    """Sums of `stride` frames."""
    whole = values.shape[-1] // stride * stride
    return sum((values[..., k:whole:stride] for k in range(1, stride)), values[..., :whole:stride])


@inlined
def _levels(series: Array, weights: Array) -> tuple[float, float]:
    """The factor that makes the mean weight 1, and a variance for the level's start."""
    total = power = 0.0
    for k in range(len(series)):
        total += weights[k]
        power += weights[k] * series[k] ** 2
    return len(series) / total if total else 0.0, min(1 + 10 * power / len(series), 1e10)


@inlined
def _model(order: int, cutoff: float, spread: float, frames: int) -> tuple[float, ...]:
    """The variances of the slope and curvature at the start, and of the three states' steps."""
    walk = cutoff ** (2 * order)
    turning = max(cutoff, 3 / frames) ** 2
    return (
        spread * turning * (order > 1),
        spread * turning**2 * (order > 2),
        walk * (order == 1),
        walk * (order == 2),
        walk * (order == 3),
    )


@inlined
def _advance(
    a: float, b: float, c: float, d: float, e: float, f: float, gain: float
) -> tuple[float, ...]:
    """The covariance [[a, b, c], [b, d, e], [c, e, f]] after a measurement and a step of time.

    `gain` is 1/(a + the measurement's variance); the step adds each state to the one before.
    """
    d, e, f = d - b * b * gain, e - b * c * gain, f - c * c * gain
    kept = 1 - a * gain
    a, b, c = a * kept, b * kept, c * kept
    return a + 2 * b + d, b + c + d + e, c + e, d + 2 * e + f, e + f, f


# Rows of the table in which `_score` keeps all models side by side, one in each vector lane.
_LEVEL, _SLOPE, _CURVATURE, _MISFIT, _SURPRISE = range(9, 14)


@kernel
def _score(
    series: Array, weights: Array, jumps: Array, orders: Array, cutoffs: Array, scores: Array
) -> None:
    """Each model's log-likelihood for each row, at the noise level that suits it best."""
    frames = series.shape[1]
    for row in range(len(series)):
        unit, spread = _levels(series[row], weights[row])
        s = np.zeros((14, _LANES))  # the covariance in rows 0 to 5, and the walks in 6 to 8
        for m in range(_LANES):
            s[0, m], s[_SURPRISE, m], scores[row, m] = spread, 1, 0
            start = _model(orders[m], cutoffs[m], spread, frames)
            s[3, m], s[5, m], s[6, m], s[7, m], s[8, m] = start
        seen = 0
        for k in range(frames):
            weight, value, jump = weights[row, k] * unit, series[row, k], spread * jumps[k]
            seen += weight > 0
            for m in range(_LANES):
                a, b, c = s[0, m] + jump, s[1, m], s[2, m]
                gain, error = weight / (1 + a * weight), value - s[_LEVEL, m]
                s[_MISFIT, m] += gain * error * error
                s[_SURPRISE, m] *= 1 + a * weight
                s[_LEVEL, m] += s[_SLOPE, m] + (a + b) * gain * error
                s[_SLOPE, m] += s[_CURVATURE, m] + (b + c) * gain * error
                s[_CURVATURE, m] += c * gain * error
                a, b, c, d, e, f = _advance(a, b, c, s[3, m], s[4, m], s[5, m], gain)
                s[0, m], s[1, m], s[2, m] = a + s[6, m], b, c
                s[3, m], s[4, m], s[5, m] = d + s[7, m], e, f + s[8, m]
            if k % 24 == 23 or k == frames - 1:  # logarithms are slow, so take few
                for m in range(_LANES):
                    scores[row, m] -= 0.5 * math.log(s[_SURPRISE, m])
                    s[_SURPRISE, m] = 1
        for m in range(_LANES):
            scores[row, m] -= 0.5 * seen * math.log(s[_MISFIT, m] / (seen * unit))


@kernel
def _smooth(
    series: Array,
    weights: Array,
    jumps: Array,
    orders: Array,
    cutoffs: Array,
    odds: Array,
    out: Array,
) -> None:
    """For each likely model, Kalman's filter forwards and Bryson and Frazier's smoother back."""
    frames = series.shape[1]
    kept = np.empty((frames, 5))
    for row in range(len(series)):
        unit, spread = _levels(series[row], weights[row])
        for model in range(_LANES):
            if odds[row, model] == 0:
                continue
            d, f, walk0, walk1, walk2 = _model(orders[model], cutoffs[model], spread, frames)
            a = spread
            b = c = e = level = slope = curvature = 0.0
            for k in range(frames):
                a += spread * jumps[k]
                gain = weights[row, k] * unit / (1 + a * weights[row, k] * unit)
                kept[k, 0], kept[k, 1], kept[k, 2], kept[k, 3], kept[k, 4] = a, b, c, gain, level
                news = gain * (series[row, k] - level)
                level += slope + (a + b) * news
                slope += curvature + (b + c) * news
                curvature += c * news
                a, b, c, d, e, f = _advance(a, b, c, d, e, f, gain)
                a, d, f = a + walk0, d + walk1, f + walk2
            share = odds[row, model] / odds[row].sum()
            pull0 = pull1 = pull2 = 0.0
            for k in range(frames - 1, -1, -1):
                a, b, c, gain, level = kept[k, 0], kept[k, 1], kept[k, 2], kept[k, 3], kept[k, 4]
                pull1, pull2 = pull0 + pull1, pull1 + pull2
                pull0 += gain * (series[row, k] - level - a * pull0 - b * pull1 - c * pull2)
                out[row, k] += share * (level + a * pull0 + b * pull1 + c * pull2)
