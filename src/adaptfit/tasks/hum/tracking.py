"""Finding and following the hum in a stretch of signal that fits in memory.

All harmonics of all channels come from one supply, so they share its phase and mostly its
swell. Those two are estimated from every line at once. Each line then needs little more than a
constant, and takes only as much bandwidth beyond that as its own data asks for.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.tasks.hum.carrier import FOLDED_HARMONICS, Carrier
from adaptfit.tasks.hum.detection import TOLERANCE, are_struck, find_lines, lasts, stand_out
from adaptfit.tasks.hum.jumps import sharpen_jumps
from adaptfit.tasks.hum.smoothing import pool, pooling, smooth, smooth_line
from adaptfit.tasks.hum.weights import jitter, noise_weights, power, usable_frames

MAX_HARMONICS = 200
_SEARCHED = (3, 8)  # harmonics in which hum is looked for, at first and failing that
_FIRST_BATCH = 24  # harmonics that are tried once it is found; more follow while lines go on
_MOST_GUIDES, _MOST_PASSES = 6, 8
_ROUNDING = 1e-6  # of the signal's range: an exactly periodic signal rounds into lines this faint
_SETTLED = 0.02  # a pass that gains less than this share of the noise power is the last

# A line's power over its estimate's variance: worth removing, and beyond doubt.
_WORTHWHILE, _CERTAIN = 5.0, 14.0
# The fastest changes that are followed, in radians a cycle: 4 and 2 Hz at 50 Hz.
_SHARED_CUTOFF, _OWN_CUTOFF = 0.5, 0.25
# Own movement against locked power. Past the first a channel has a supply of its own; past the
# second, what moves near a harmonic is taken for wanted sound.
_STRAY, _FOREIGN = 0.15, 0.5


@dataclass(frozen=True)
class Track:
    """The hum that was removed from some channels."""

    nominal: float
    frequency: Array  # from each frame to the next, in Hz
    power: Array  # at each frame, summed over channels
    harmonics: Array  # the orders that are beyond doubt
    channels: Array

    def in_tune(self) -> bool:
        mean = np.average(self.frequency, weights=self.power[1:])
        # One line that is not the fundamental is weak evidence, so it must be better in tune.
        lone = len(self.harmonics) == 1 and self.harmonics[0] > 1
        tuned = abs(mean / self.nominal - 1) < TOLERANCE * (0.4 if lone else 1)
        return bool(tuned and self.harmonics[0] <= _SEARCHED[-1])


def clean_stretch(
    signal: Array, rate: float, nominals: Sequence[float]
) -> tuple[Array, list[Track]]:
    """The signal less its hum at the likeliest of the nominal frequencies, and what was found.

    Channels start as one group. Those whose hum does not go with the rest are done one by one.
    """
    cleaned, tracks = signal, []
    groups = [np.arange(signal.shape[1])]
    while groups:
        group = groups.pop()
        whole = len(group) == signal.shape[1]
        part = signal if whole else np.ascontiguousarray(signal[:, group])
        candidates = _candidates(part, rate, nominals)
        if not candidates:
            continue
        hum = max(candidates, key=_Hum.loudness)
        elsewhere = np.any([other.lines.channels() for other in candidates], axis=0)
        strays = hum.lock() | (elsewhere & ~hum.lines.channels())
        if len(group) > 1 and strays.any():
            groups += [*group[strays, None], *([] if strays.all() else [group[~strays]])]
            continue
        hum.refine()
        if not hum.certain.any() or not (track := hum.track(group)).in_tune():
            continue
        if whole:
            cleaned = hum.cleaned
        else:
            cleaned = signal.copy() if cleaned is signal else cleaned
            cleaned[:, group] = hum.cleaned
        tracks.append(track)
    return cleaned, tracks


def _candidates(signal: Array, rate: float, nominals: Sequence[float]) -> list["_Hum"]:
    for harmonics in _SEARCHED:
        searches = (_Hum(signal, rate, nominal, harmonics) for nominal in nominals)
        found = [hum for hum in searches if hum.find_guide(expected=len(nominals) == 1)]
        if found or rate < 2 * (harmonics + 1) * min(nominals):
            break
    return found


class _Hum:
    """The search for hum at one nominal frequency, and then its estimate."""

    def __init__(self, signal: Array, rate: float, nominal: float, harmonics: int) -> None:
        self.signal = self.cleaned = signal
        self.nominal = nominal
        self.carrier = Carrier.steady(rate / nominal, len(signal))
        self.moving = self.carrier.moving_cycles(signal)
        self.usable = usable_frames(self.moving)[:, None]
        unfolded = int(self.carrier.period / 2)
        self.highest = min(MAX_HARMONICS, max(FOLDED_HARMONICS, unfolded))
        self.seen = self.carrier.demodulate(signal, min(harmonics, unfolded))
        self.weights = noise_weights(jitter(self.seen), self.seen, self.usable)
        self.lines = find_lines(self.seen, self.weights)
        self.struck = are_struck(self.seen)
        self.lines.evidence[self.struck] = 0
        self.envelopes = np.zeros_like(self.seen)
        self.swell = np.ones(len(self.carrier.wander))
        self.angle = np.zeros(len(self.swell))
        self.jumps = np.zeros(len(self.swell), bool)
        self.certain = self.lines.evidence > 0

    def find_guide(self, expected: bool) -> bool:
        """Look for a line that behaves as hum does, and drop those that do not."""
        for _ in range(_MOST_GUIDES):
            if not self.lines.are_hum(expected):
                break
            guide = self.lines.strongest()
            order = guide[1] + 1
            ramp = self.lines.offset[guide] * np.arange(len(self.swell))
            steadied = self.seen[guide] * np.exp(-1j * order * ramp)
            line, self.jumps = smooth_line(steadied, self.weights[guide], _SHARED_CUTOFF)
            self.angle = ramp + np.unwrap(np.angle(line)) / order
            faintest = _ROUNDING * np.ptp(self.signal[:: 1 + len(self.signal) // 999, guide[0]])
            if abs(line).max() > faintest and lasts(abs(line), self.angle, self.weights[guide]):
                self.swell = abs(line) / abs(line).mean()
                return True
            self.lines.evidence[guide] = 0
        return False

    def loudness(self) -> float:
        """A measure of the power in the lines that were found."""
        return power(pool(self.seen[self.lines.evidence > 0], 12)).mean(axis=1).sum()

    def lock(self) -> Array:
        """Follow the guide. Return which channels have hum that does not go with it."""
        self._turn(self.angle)
        self.usable[..., self.jumps | np.roll(self.jumps, -1)] = False
        self.weights = noise_weights(jitter(self.seen), self.seen, self.usable)
        freedom = self._fit_lines(also=self.lines.evidence > 0)
        best = self.lines.evidence.argmax(axis=1)
        return self.lines.channels() & (freedom[np.arange(len(best)), best] > _STRAY)

    def refine(self) -> None:
        """Measure what is left and correct the estimate, taking in ever higher harmonics."""
        self.cleaned = np.empty_like(self.signal)
        for _ in range(_MOST_PASSES):
            self.carrier.subtract(self.signal, self._removed(), self.moving, self.cleaned)
            known = self.envelopes.shape[1]
            wanted = 3 * (np.flatnonzero(self.certain.any(axis=0)).max(initial=0) + 1)
            count = min(self.highest, max(_FIRST_BATCH, known, wanted))
            self.envelopes = np.pad(self.envelopes, [(0, 0), (0, count - known), (0, 0)])
            self.certain = np.pad(self.certain, [(0, 0), (0, count - known)])
            self._measure()
            noise = self.seen - self.envelopes
            before = (self.weights * power(noise)).mean(axis=2)
            self._follow_supply()
            self._fit_lines(also=self.certain)
            after = (self.weights * power(self.seen - self.envelopes)).mean(axis=2)
            if (before - after).max() < _SETTLED:
                break
        self.carrier.subtract(self.signal, self._removed(), self.moving, self.cleaned)
        if self.jumps.any():
            sharpen_jumps(
                self.carrier, self.signal, self._removed(), self.moving, self.jumps, self.cleaned
            )

    def track(self, channels: Array) -> Track:
        counted = ~self.jumps[1:]
        # A second's mean: from one cycle to the next, the phase is mostly noise.
        turned, cycles = (
            np.convolve(steps, np.ones(51))[25:-25]
            for steps in (np.diff(self.carrier.wander) * counted, counted)
        )
        frequency = self.nominal * (1 + turned / cycles / (2 * np.pi))
        orders = np.flatnonzero(self.certain.any(axis=0)) + 1
        touched = channels[self.envelopes.any(axis=(1, 2))]
        return Track(
            self.nominal, frequency, power(self._removed()).sum((0, 1)) / 2, orders, touched
        )

    def _smooth_shared(self, weighted: Array, weights: Array) -> Array:
        series = weighted / np.where(weights > 0, weights, 1)
        return smooth(series[None], weights[None], self.jumps, _SHARED_CUTOFF)[0][0]

    def _smooth_own(self, rest: Array, level: Array, weights: Array) -> Array:
        """Amplitude and phase each get a bandwidth, since a line often moves in one alone."""
        direction = np.exp(1j * np.angle(level))[:, None]
        turned = rest * direction.conj()
        along, across = (
            smooth(part, weights, self.jumps, _OWN_CUTOFF)[0] for part in (turned.real, turned.imag)
        )
        return (along + 1j * across) * direction

    def _removed(self) -> Array:
        """The envelopes, without the empty ones above the last line."""
        count = np.flatnonzero(self.envelopes.any(axis=(0, 2))).max(initial=0) + 1
        return np.ascontiguousarray(self.envelopes[:, :count])

    def _turn(self, angle: Array) -> None:
        """Move the carrier's phase on, and the measured envelopes back to match."""
        self.carrier.wander += angle
        rotation = np.tile(np.exp(-1j * angle), (self.seen.shape[1], 1))
        self.seen *= np.cumprod(rotation, axis=0)

    def _measure(self) -> None:
        """Demodulate the cleaned signal: unlike the hum, it leaks nothing between harmonics."""
        noise = self.carrier.demodulate(self.cleaned, self.envelopes.shape[1])
        self.seen = self.envelopes + noise
        # Harmonics that have no estimate yet may hold a line, which is not noise.
        self.weights = noise_weights(jitter(noise), self.seen, self.usable)
        level = _project(noise, self.weights, self.swell) * ~self.envelopes.any(axis=2)
        noise -= level[..., None] * self.swell
        self.weights = noise_weights(noise, self.seen, self.usable)

    def _follow_supply(self) -> None:
        """One Gauss-Newton step on the shared phase, and then the shared swell."""
        if not self.certain.any():
            return
        orders = np.nonzero(self.certain)[1][:, None] + 1
        weights = self.weights[self.certain]
        seen = self.seen[self.certain]
        level, shape = self._locked(seen, weights)
        model = level[:, None] * shape
        trust = (orders**2 * weights * power(model)).sum(axis=0)
        pull = (orders * weights * (seen * model.conj()).imag).sum(axis=0)
        wander = self.carrier.wander
        ramp = np.linspace(wander[0], wander[-1], len(wander))
        self._turn(self._smooth_shared(trust * (wander - ramp) + pull, trust) + ramp - wander)
        seen = self.seen[self.certain]
        level *= np.ptp(shape, axis=1) >= np.ptp(self.swell)
        trust = (weights * power(level)[:, None]).sum(axis=0)
        along = (weights * (seen * level.conj()[:, None]).real).sum(axis=0)
        self.swell = 1 + self._smooth_shared(along - trust, trust)

    def _locked(self, seen: Array, weights: Array) -> tuple[Array, Array]:
        """Each line as a level times a shape: the shared swell, or 1 where that fits better."""
        shapes = np.stack([self.swell, np.ones(len(self.swell))])
        sums = (weights * seen) @ shapes.T
        norms = weights @ shapes.T**2
        levels = sums / np.where(norms > 0, norms, 1)
        flat = np.diff((levels * sums.conj()).real)[..., 0] > 2
        return np.where(flat, levels[..., 1], levels[..., 0]), shapes[flat.astype(int)]

    def _fit_lines(self, also: Array) -> Array:
        """Estimate every envelope. Return each line's own movement against its locked power."""
        level, shape = self._locked(self.seen, self.weights)
        locked = level[..., None] * shape
        rest = self.seen - locked
        weighted = self.weights * shape
        norm = (weighted * shape).sum(axis=2)
        scatter = power(pool(weighted * rest, pooling(len(self.swell)))).sum(axis=2)
        clarity = np.divide(
            power(level * norm), scatter, out=np.zeros_like(norm), where=scatter > 0
        )
        tones = stand_out(power(level))
        tones[:, self.lines.strongest()[1]] = False
        tones[:, : self.struck.shape[1]] |= self.struck
        clarity[tones] = 0
        self.certain = (clarity > _CERTAIN) | (also & (clarity > _WORTHWHILE))
        humming = self.certain.any(axis=1, keepdims=True)
        present = humming & (clarity > _WORTHWHILE)
        self.envelopes = locked * (present * (1 - 1 / np.maximum(clarity, 1)))[..., None]
        # Two lines that fold onto one place beat, so their sum cannot be locked.
        crowded = humming & self.carrier.crowded(norm.shape[1]) & (power(level) > 0)
        moving = self.certain | also | crowded
        own = self._smooth_own(rest[moving], level[moving], self.weights[moving])
        freedom = np.zeros_like(norm)
        freedom[moving] = (self.weights[moving] * power(own)).sum(axis=1) / (power(level) * norm)[
            moving
        ]
        free = crowded | (self.certain & (freedom < _FOREIGN))
        self.envelopes[free] = locked[free] + own[free[moving]]
        return freedom


def _project(seen: Array, weights: Array, shape: Array) -> Array:
    norm = weights @ shape**2
    return (weights * seen) @ shape / np.where(norm > 0, norm, 1)
