"""Every exported filter, and the signals that the contract tests feed it."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import adaptfit as af
from adaptfit.filters.base import Filter

_CLASSES = (getattr(af, name) for name in af.__all__ if name[0].isupper())
FILTERS = [cls for cls in _CLASSES if issubclass(cls, Filter) and cls is not Filter]
every_filter = pytest.mark.parametrize("make", FILTERS, ids=lambda cls: cls.__name__)

CASES = {}
for path in sorted(Path(__file__).parent.glob("*references.py")):
    CASES |= importlib.import_module(f"tests.filters.{path.stem}").CASES


def noise(seed, shape, dtype=float):
    parts = np.random.default_rng(seed).standard_normal((2, *np.atleast_1d(shape)))
    values = (parts[0] + 1j * parts[1]) / np.sqrt(2) if np.dtype(dtype).kind == "c" else parts[0]
    return values.astype(dtype)


def system(seed, taps=16):
    """A decaying response of unit gain."""
    response = noise(1000 + seed, taps) * np.exp(-3 * np.arange(taps) / taps)
    return response / np.linalg.norm(response)


def respond(response, x, level=0.01, seed=99):
    return (lfilter(response, 1, x) + level * noise(seed, len(x), x.dtype)).astype(x.dtype)


def decibels(signal, reference):
    return 20 * np.log10(np.linalg.norm(signal * 1.0) / np.linalg.norm(reference * 1.0))


def in_blocks(adaptive, x, d, cuts, adapt=True):
    flags = np.broadcast_to(adapt, len(d))
    parts = zip(*(np.split(signal, cuts) for signal in (x, d, flags)), strict=True)
    return np.concatenate([adaptive.process(*part)[1] for part in parts])
