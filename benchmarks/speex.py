"""SpeexDSP's echo canceller through ctypes (Debian: libspeexdsp1)."""

import ctypes
import ctypes.util

import numpy as np
from scipy.signal import lfilter

LIBRARY = ctypes.util.find_library("speexdsp")
_SET_SAMPLING_RATE = 24


class Speex:
    def __init__(self, taps, block=256, rate=16_000):
        self.block = block
        self._library = library = ctypes.CDLL(LIBRARY)
        library.speex_echo_state_init.restype = ctypes.c_void_p
        library.speex_echo_cancellation.argtypes = [ctypes.c_void_p] * 4
        self._state = ctypes.c_void_p(library.speex_echo_state_init(block, taps))
        library.speex_echo_ctl(self._state, _SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(rate)))

    def __del__(self):
        self._library.speex_echo_state_destroy(self._state)

    def process(self, far, mic):
        """Clean whole blocks of int16 samples."""
        cleaned = np.zeros_like(mic)
        cancel, state = self._library.speex_echo_cancellation, self._state
        mic_at, far_at, cleaned_at = (array.ctypes.data for array in (mic, far, cleaned))
        for offset in range(0, 2 * (len(mic) - self.block + 1), 2 * self.block):
            cancel(state, mic_at + offset, far_at + offset, cleaned_at + offset)
        return cleaned


def as_int16(signal):
    return np.round(np.clip(32768 * signal, -32768, 32767)).astype(np.int16)


def high_pass(signal, rate):
    """The notch at 0 Hz that Speex applies to its microphone input."""
    radius = 0.9 if rate < 12_000 else 0.982 if rate < 24_000 else 0.992
    poles = [1, -2 * radius, radius**2 + 0.7 * (1 - radius) ** 2]
    return lfilter([radius, -2 * radius, radius], poles, signal)
