"""Whether there is hum: a line near a harmonic that stands clear of the spectrum beside it."""

import math
from dataclasses import dataclass

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.tasks.hum.weights import power

# How far hum may lie from its nominal frequency. The nearest musical notes are 2% away.
TOLERANCE = 0.0165
# Hum lasts for this many cycles on end, or for most of a record. A note or a vowel does not.
_LASTING = 250
# So many cycles are enough for a line that keeps within this share of the nominal frequency.
_BRIEF, _EXACT = 60, 0.005
# A drum or a plucked string fades by more than this share in most cycles, and hum does not.
_FADING = 0.01
# A false alarm in noise is about as likely as exp(−this).
_SURPRISE = 10.0
# Long windows find faint, steady lines; short ones gather a line that wanders. Each has the
# power of the weights to use: in full, they hide a loud line that is absent part of the time.
_WINDOWS = ((1024, 1), (256, 1), (64, 0.5))


@dataclass(frozen=True)
class Lines:
    """The best peak near each harmonic. Arrays are (channels, harmonics)."""

    evidence: Array  # the log-likelihood ratio past the threshold; 0 where there is no line
    offset: Array  # of the fundamental from its nominal frequency, in radians a frame

    def channels(self) -> Array:
        return self.evidence.max(axis=1) > 0

    def strongest(self) -> tuple[int, int]:
        """The channel and harmonic's index to follow. A low harmonic leaves no doubt of phase."""
        evidence = self.evidence[:, :3] if self.evidence[:, :3].any() else self.evidence
        orders = np.arange(1, evidence.shape[1] + 1)
        channel, index = np.unravel_index((evidence / orders**2).argmax(), evidence.shape)
        return int(channel), int(index)

    def are_hum(self, expected: bool) -> bool:
        """Above the third harmonic a line may be any tone, unless others agree or hum is known."""
        found = self.evidence > 0
        if expected or found[:, :3].any():
            return bool(found.any())
        agreeing = found & (abs(self.offset - self.offset[self.strongest()]) < 0.01)
        return bool(agreeing.any(axis=0).sum() >= 3)


def find_lines(envelopes: Array, weights: Array) -> Lines:
    evidence, offset = np.zeros((2, *envelopes.shape[:2]))
    threshold = _SURPRISE + math.log(evidence.size)
    for window, exponent in _WINDOWS:
        # Unweighted, a rhythm that repeats exactly, as a paced heart does, is a comb of lines.
        weighted = (envelopes * weights**exponent)[..., 1:-2]
        length = min(window, weighted.shape[-1])
        spectra, averages = _spectra(weighted, length)
        for index in range(envelopes.shape[1]):
            score, place = _peak(spectra[:, index], averages, index + 1)
            better = score - threshold > evidence[:, index]
            evidence[better, index] = score[better] - threshold
            offset[better, index] = 2 * np.pi * place[better] / length / (index + 1)
    return Lines(evidence, offset)


def lasts(size: Array, angle: Array, weights: Array) -> bool:
    """Whether a smoothed line, with its fundamental's phase `angle`, stays present and in tune."""
    audible = (size > 0.2 * np.percentile(size, 98)) | (size**2 * weights > 4)
    padded = np.pad(angle, 3, "edge")
    detuning = abs(padded[6:] - padded[:-6]) / (6 * 2 * np.pi)
    steady = audible & (detuning < TOLERANCE)
    plain = size**2 * np.median(weights) > 4
    return bool(
        steady[weights > 0].mean() > 0.5
        or _longest_run(steady) > min(_LASTING, 0.4 * len(steady))
        or _longest_run(steady & (detuning < _EXACT) & plain) > _BRIEF
    )


def are_struck(envelopes: Array) -> Array:
    """Which measured lines are nearly always dying away, as repeated drum beats or notes are."""
    size = power(envelopes)
    falling = size[..., 2:] < (1 - _FADING) ** 4 * size[..., :-2]
    return falling.mean(axis=-1) > 0.6 + 1.5 / math.sqrt(falling.shape[-1])


def _longest_run(flags: Array) -> int:
    return np.diff(np.flatnonzero(np.concatenate([[True], ~flags, [True]]))).max()


def stand_out(powers: Array) -> Array:
    """Which lines, from the fourth harmonic up, tower over the rest as only a wanted tone does."""
    orders = np.arange(1, powers.shape[1] + 1)
    kinship = (np.minimum.outer(orders, orders) / np.maximum.outer(orders, orders)) ** 2
    np.fill_diagonal(kinship, 0)
    return (powers > 20 * (powers[:, None] * kinship).max(axis=2)) & (orders > 3)


def _spectra(series: Array, length: int) -> tuple[Array, float]:
    """Welch's spectra, and how many independent ones each is worth."""
    frames = series.shape[-1]
    count = 1 + math.ceil((frames - length) / (0.6 * length))
    places = np.linspace(0, frames - length, count).astype(int)[:, None] + np.arange(length)
    window = np.hanning(length + 2)[1:-1]
    spectra = power(np.fft.fft(np.take(series, places, axis=-1) * window)).sum(axis=-2)
    return spectra, min(count, 1 + (frames - length) / (0.6 * length))


def _peak(spectra: Array, averages: float, order: int) -> tuple[Array, Array]:
    """The log-likelihood ratio of each row's highest bin near 0 against its neighbours; the bin."""
    length = spectra.shape[1]
    reach = round(TOLERANCE * order * length)
    near = reach + 2
    far = min(near + max(12, length // 12), length // 2 - 1)
    inside = spectra[:, np.arange(-reach - 1, reach + 2)]
    place = inside[:, 1:-1].argmax(axis=1)
    peak = inside[:, 1:-1].max(axis=1)
    sides = spectra[:, np.outer([-1, 1], np.arange(near, far + 1))]
    # The median of a mean of m exponential variables is about 1 − 1/(3m) of its mean.
    floor = np.median(sides, axis=(1, 2)) / (1 - 1 / (3 * averages))
    # Neither the skirt of a tone nearby nor one tooth of a comb is a line.
    rival = sides.max(axis=2).min(axis=1)
    alone = (peak >= inside.max(axis=1)) & (peak > np.where(rival > 20 * floor, 10, 2) * rival)
    ratio = np.divide(peak, floor, out=np.ones(len(peak)), where=alone & (floor > 0))
    others = averages * (far + 1 - near)  # the window makes every other bin independent
    score = (averages + others) * np.log((averages * ratio + others) / (averages + others))
    score -= averages * np.log(ratio) + math.log(2 * reach + 1)
    return np.where(ratio > 1, score, 0), place - reach
