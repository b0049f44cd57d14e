"""Real parameters written as bit strings."""

import numpy as np

from adaptfit.core.checks import Array, check_choice, check_count

CODINGS = ("gray", "binary")
# A float64 resolves every integer of this many bits.
MAX_BITS = 52
PARAMETER_BITS = 24


class Coding:
    """Each parameter is low + (high - low)·integer/(2^bits - 1), most significant bit first."""

    def __init__(self, low: Array, high: Array, bits: int, coding: str) -> None:
        self.low, self.high = low, high
        self.bits = check_count("bits (for each parameter)", bits, high=MAX_BITS)
        self.gray = check_choice("coding", coding, CODINGS) == "gray"
        self.length = self.bits * len(low)
        self._places = np.arange(self.bits)[::-1]

    def decode(self, strings: Array) -> Array:
        """Booleans shaped (..., length) to parameters shaped (..., parameters)."""
        digits = strings.reshape(-1, self.bits)
        integers = (digits @ 2.0**self._places).astype(np.int64)
        if self.gray:
            for shift in (1, 2, 4, 8, 16, 32):
                integers ^= integers >> shift
        fractions = integers.reshape(*strings.shape[:-1], -1) / (2**self.bits - 1)
        return np.minimum(self.low + (self.high - self.low) * fractions, self.high)

    def encode(self, point: Array) -> Array:
        """The string nearest to `point`."""
        width = np.where(self.high > self.low, self.high - self.low, 1)
        integers = np.rint((point - self.low) / width * (2**self.bits - 1)).astype(np.int64)
        if self.gray:
            integers ^= integers >> 1
        return (integers[:, None] >> self._places & 1).astype(bool).ravel()
