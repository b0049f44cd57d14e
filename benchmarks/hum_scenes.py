"""Known hum to add to a signal, and the best that a notch filter can do about it."""

import itertools

import numpy as np
from scipy.signal import filtfilt, iirnotch

# The swing of the frequency in Hz and of the amplitude as a share, each with its rate in Hz.
WANDERS = {
    "steady": (0, 0, 0, 0),
    "mild": (0.05, 0.05, 0.1, 0.1),
    "brisk": (0.2, 0.1, 0.3, 0.2),
    "wild": (0.5, 0.13, 0.5, 0.3),
}


def make_hum(samples, rate, frequency, wander="brisk", sizes=(1, 0.3, 0.2, 0.05, 0.1), seed=0):
    """Hum with harmonics of these `sizes`, as far as they lie below the Nyquist frequency."""
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, 2 + len(sizes))
    angle = 2 * np.pi * np.arange(samples) / rate
    swing, pace, depth, tempo = WANDERS[wander]
    phase = 2 * np.pi / rate * np.cumsum(frequency + swing * np.sin(pace * angle + phases[0]))
    waves = (
        size * np.cos(order * phase + phases[order + 1])
        for order, size in enumerate(sizes, 1)
        if size and order * frequency < rate / 2 - 1
    )
    return (1 + depth * np.sin(tempo * angle + phases[1])) * sum(waves)


def notch(signal, rate, frequency, quality=30, harmonics=5, narrowing=0):
    for order in range(1, harmonics + 1):
        if order * frequency < rate / 2 - 1:
            taps = iirnotch(order * frequency, quality * order**narrowing, rate)
            signal = filtfilt(*taps, signal, axis=0)
    return signal


def gain_over_notch(cleaned, noisy, truth, rate, frequency):
    """How far the error lies below that of the notches tuned against the truth, in dB."""
    settings = itertools.product(np.geomspace(3, 500, 12), (1, 3, 5), (0, 1))
    best = min(np.mean((notch(noisy, rate, frequency, *s) - truth) ** 2) for s in settings)
    return 10 * np.log10(best / np.mean((cleaned - truth) ** 2))
