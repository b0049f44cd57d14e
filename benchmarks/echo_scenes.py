"""Echo scenes whose wanted signal is known, and a score that damage to it cannot raise."""

from dataclasses import dataclass

import numpy as np
import soundfile
from scipy.signal import fftconvolve, resample_poly

from benchmarks.speex import Speex, as_int16, high_pass

BLOCK = 256


@dataclass
class Scene:
    """`echo` includes any noise, so that the noise sets the best score that can be reached."""

    far: np.ndarray
    echo: np.ndarray
    near: np.ndarray
    rate: int

    @property
    def mic(self):
        return self.echo + self.near

    def removed(self, cleaned, filtered=False):
        """Echo removed in dB, over the whole scene and its second half, behind Speex's high-pass.

        Whatever differs from the near-end speech counts as echo left.
        """
        echo, near = high_pass(self.echo, self.rate), high_pass(self.near, self.rate)
        left = (cleaned if filtered else high_pass(cleaned, self.rate)) - near
        return tuple(
            float(10 * np.log10(np.sum(echo[first:] ** 2) / np.sum(left[first:] ** 2)))
            for first in (0, len(echo) // 2)
        )

    def removed_by_speex(self, taps):
        cleaned = Speex(taps, BLOCK, self.rate).process(as_int16(self.far), as_int16(self.mic))
        return self.removed(cleaned / 32768, filtered=True)


def _rms(signal):
    return np.sqrt(np.mean(signal**2))


def speech(data, speaker, rate=16_000):
    files = sorted((data / "speech").glob(f"*_{speaker}_*.wav"))
    return resample_poly(np.concatenate([soundfile.read(file)[0] for file in files]), rate, 16_000)


def _room(data):
    path = resample_poly(soundfile.read(data / "rooms" / "rir_clap.wav")[0], 160, 441)
    return path[max(0, np.argmax(abs(path)) - 40) :]


def _line(data, number):
    return np.concatenate([np.zeros(40 * number), np.loadtxt(data / f"rooms/g168_d{number}.txt")])


def _music(samples, rate, random):
    """Chords of plucked notes: few frequencies at a time, and new ones with every chord."""
    music, time = np.zeros(samples + rate), np.arange(rate) / rate
    envelope = np.exp(-5 * time) * np.minimum(1, time / 0.005)
    for start in range(0, samples, int(0.4 * rate)):
        for pitch in 220 * 2 ** (random.integers(-5, 20, 3) / 12):
            partials = (np.sin(2 * np.pi * k * pitch * time) / k for k in range(1, 7))
            music[start : start + rate] += envelope * sum(partials)
    return music[:samples]


def _simulate(far, paths, noise_db, random):
    """Each path holds for an equal share of the time."""
    far = as_int16(0.5 * far / abs(far).max()) / 32768
    echo = np.zeros(len(far))
    for index, path in enumerate(paths):
        first = index * len(far) // len(paths)
        heard = fftconvolve(far, path)[: len(far)]
        echo[first:] = (0.03 / _rms(heard) * heard)[first:]
    return far, echo + 0.03 * 10 ** (noise_db / 20) * random.standard_normal(len(far))


def _echoes(data):
    """(name, far, echo, rate) without any near-end speech."""
    random = np.random.default_rng(0)
    for name, pair, stop in (("real, drifting", "single", None), ("real, late", "double", 64_000)):
        far, mic = (soundfile.read(data / f"echo/{pair}_{end}.wav")[0] for end in ("far", "mic"))
        yield name, far[:stop], mic[:stop], 16_000
    voice, room = speech(data, "aew"), _room(data)
    short = room[:1800] * np.exp(-np.arange(1800) / 600)
    moved = np.concatenate([np.zeros(23), short[:-23]]) * random.uniform(0.3, 1.7, 1800)
    for name, far, paths, noise_db in (
        ("room", voice, [room], -40),
        ("damped room, clean", np.tile(voice, 2), [short], -55),
        ("damped room, noisy", voice, [short], -15),
        ("path changes", np.tile(voice, 2), [short, moved, short], -40),
        ("music", _music(200_000, 16_000, random), [short], -40),
    ):
        yield name, *_simulate(far, paths, noise_db, random), 16_000
    narrow = speech(data, "aew", 8000)
    yield "G.168 line", *_simulate(narrow, [_line(data, 2)], -50, random), 8000
    lines = [_line(data, number) for number in (5, 8, 3)]
    yield "G.168 changes", *_simulate(np.tile(narrow, 2), lines, -40, random), 8000


def scenes(data):
    """Every echo alone, and with speech as loud as the echo from a quarter of the way in."""
    for name, far, echo, rate in _echoes(data):
        samples = min(len(far), len(echo)) // BLOCK * BLOCK
        far, echo, near = far[:samples], echo[:samples], np.zeros(samples)
        yield f"{name}, single talk", Scene(far, echo, near.copy(), rate)
        voice = speech(data, "axb", rate)
        near[samples // 4 :] = np.resize(voice, samples - samples // 4) * _rms(echo) / _rms(voice)
        quieter = min(1, 0.9 / abs(echo + near).max())
        yield f"{name}, double talk", Scene(far, quieter * echo, quieter * near, rate)
