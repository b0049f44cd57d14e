"""Between samples and envelopes: the complex amplitude of each harmonic, once a mains cycle.

Hum is Σₕ Re(aₕ·exp(i·h·φ)). Frame k lies at sample k·period, and between frames both the
envelopes aₕ and the phase φ run in straight lines. Envelopes are (channels, harmonics, frames).
"""

import math
from dataclasses import dataclass

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import inlined, kernel

FOLDED_HARMONICS = 5  # these are tried even above the Nyquist frequency
_SEPARATION = 0.04  # lines closer than this share of the fundamental cannot be told apart


@dataclass
class Carrier:
    period: float  # samples in a nominal cycle
    wander: Array  # φ at each frame, less the nominal 2π a frame

    @classmethod
    def steady(cls, period: float, samples: int) -> "Carrier":
        return cls(period, np.zeros(math.floor((samples - 1) / period) + 2))

    def demodulate(self, signal: Array, harmonics: int) -> Array:
        """The envelopes of harmonics 1 … `harmonics`, through a window two cycles long."""
        sums = np.zeros((signal.shape[1], harmonics, len(self.wander)), complex)
        # A high-pass at the fundamental keeps offsets and slow waves out of the window's skirts.
        pole = math.exp(-2 * math.pi / self.period)
        _demodulate(signal, self.period, self.wander, pole, sums)
        speed = 2 * np.pi + (self.wander[-1] - self.wander[0]) / (len(self.wander) - 1)
        orders = np.arange(1, harmonics + 1)
        lag = np.exp(-1j * orders * speed / self.period)
        response = (1 - lag) / (1 - pole * lag)
        sums *= (self._sides(harmonics) / self.period / np.where(lag == 1, 1, response))[:, None]
        return sums

    def crowded(self, harmonics: int) -> Array:
        """Which harmonics share their place with a low one, or their own image, once folded."""
        folded = self._folded(max(harmonics, FOLDED_HARMONICS))
        close = abs(folded[:, None] - folded[:FOLDED_HARMONICS]) < _SEPARATION
        shared = np.triu(close, 1).any(axis=1) | (self.period - 2 * folded < _SEPARATION)
        return shared[:harmonics]

    def _folded(self, harmonics: int) -> Array:
        """Where each harmonic shows below the Nyquist frequency, in fundamentals."""
        half = self.period / 2
        return abs((np.arange(1, harmonics + 1) + half) % self.period - half)

    def _sides(self, harmonics: int) -> Array:
        """A real line is twice its positive half. At the Nyquist frequency the halves coincide.

        A harmonic that folds down onto a lower one, or among the slow waves, is left out.
        """
        folded = self._folded(harmonics)
        close = abs(folded[:, None] - folded) < _SEPARATION
        hidden = np.tril(close, -1).any(axis=1) | (folded < 0.5)
        return np.where(hidden, 0, np.where(self.period - 2 * folded < _SEPARATION, 1, 2))

    def subtract(self, signal: Array, envelopes: Array, usable: Array, out: Array) -> None:
        """Write the signal less its hum. Flat cycles, which `usable` marks False, stay flat."""
        _subtract(signal, self.period, self.wander, envelopes, usable, out)

    def moving_cycles(self, signal: Array) -> Array:
        """Whether each channel changes from frame k to k + 1, unlike silence or a clipped peak."""
        moving = np.zeros((signal.shape[1], len(self.wander) - 1), bool)
        _mark_moving(signal, self.period, moving)
        return moving


@inlined
def _cycle(frame: int, period: float, samples: int) -> tuple[int, int]:
    """The first sample from this frame to the next, and their number."""
    first = math.ceil(frame * period)
    return first, min(math.ceil((frame + 1) * period), samples) - first


@inlined
def _start_cycle(frame: int, period: float, wander: Array, count: int, waves: Array) -> None:
    """Fill `waves` with the place in the cycle, then twice with cos φ and sin φ."""
    offset = math.ceil(frame * period) - frame * period
    speed = (2 * np.pi + wander[frame + 1] - wander[frame]) / period
    angle = wander[frame] + speed * offset
    wave = complex(math.cos(angle), math.sin(angle))
    turn = complex(math.cos(speed), math.sin(speed))
    for n in range(count):
        waves[0, n] = (offset + n) * (1 / period)
        waves[1, n] = waves[3, n] = wave.real
        waves[2, n] = waves[4, n] = wave.imag
        wave *= turn


@inlined
def _next_harmonic(cos1: Array, sin1: Array, cos: Array, sin: Array, count: int) -> None:
    for n in range(count):
        cos[n], sin[n] = cos[n] * cos1[n] - sin[n] * sin1[n], sin[n] * cos1[n] + cos[n] * sin1[n]


@kernel
def _demodulate(signal: Array, period: float, wander: Array, pole: float, sums: Array) -> None:
    channels, harmonics, frames = sums.shape
    waves = np.empty((5, int(period) + 2))
    place, cos1, sin1, cos, sin = waves[0], waves[1], waves[2], waves[3], waves[4]
    passed = np.empty((channels, int(period) + 2))
    state = np.zeros(channels)
    for frame in range(frames - 1):
        first, count = _cycle(frame, period, len(signal))
        _start_cycle(frame, period, wander, count, waves)
        for channel in range(channels):
            value, previous = state[channel], signal[max(first - 1, 0), channel]
            for n in range(count):
                sample = signal[first + n, channel]
                passed[channel, n] = value = pole * value + (sample - previous)
                previous = sample
            state[channel] = value
        for harmonic in range(harmonics):
            for channel in range(channels):
                real = imag = late_real = late_imag = 0.0
                for n in range(count):
                    along, across = passed[channel, n] * cos[n], passed[channel, n] * sin[n]
                    real += along
                    imag += across
                    late_real += along * place[n]
                    late_imag += across * place[n]
                sums[channel, harmonic, frame] += complex(real - late_real, late_imag - imag)
                sums[channel, harmonic, frame + 1] = complex(late_real, -late_imag)
            _next_harmonic(cos1, sin1, cos, sin, count)


@kernel
def _subtract(
    signal: Array, period: float, wander: Array, envelopes: Array, usable: Array, out: Array
) -> None:
    channels, harmonics, frames = envelopes.shape
    waves = np.empty((5, int(period) + 2))
    place, cos1, sin1, cos, sin = waves[0], waves[1], waves[2], waves[3], waves[4]
    hum = np.zeros((channels, int(period) + 2))
    for frame in range(frames - 1):
        first, count = _cycle(frame, period, len(signal))
        _start_cycle(frame, period, wander, count, waves)
        for harmonic in range(harmonics):
            for channel in range(channels):
                start = envelopes[channel, harmonic, frame]
                rise = envelopes[channel, harmonic, frame + 1] - start
                if start != 0 and usable[channel, frame]:
                    for n in range(count):
                        real = start.real + rise.real * place[n]
                        imag = start.imag + rise.imag * place[n]
                        hum[channel, n] += real * cos[n] - imag * sin[n]
            _next_harmonic(cos1, sin1, cos, sin, count)
        for n in range(count):
            for channel in range(channels):
                out[first + n, channel] = signal[first + n, channel] - hum[channel, n]
                hum[channel, n] = 0


@kernel
def _mark_moving(signal: Array, period: float, moving: Array) -> None:
    for frame in range(moving.shape[1]):
        first, count = _cycle(frame, period, len(signal))
        for channel in range(moving.shape[0]):
            for n in range(max(first, 1), first + count):
                if signal[n, channel] != signal[n - 1, channel]:
                    moving[channel, frame] = True
                    break
