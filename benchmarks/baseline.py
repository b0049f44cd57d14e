"""The C baseline, compiled for this processor as its header says."""

import ctypes
import functools
import platform
import subprocess
import tempfile
from pathlib import Path

import numpy as np


@functools.cache
def _library():
    flags = ["-O3", "-march=native", "-ffast-math", "-fPIC"]
    if platform.machine() == "x86_64":
        flags.append("-mprefer-vector-width=512")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", *flags, "-c", source, "-o", "baseline.o"], cwd=folder, check=True)
        subprocess.run(["cc", "-shared", "baseline.o", "-o", "baseline.so"], cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/baseline.so")


def _aligned(count, dtype):
    raw = np.zeros(count + 64, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + count]


def runner(name, x, d, taps, setting):
    """A function that runs the C filter from zero weights. Its arrays are aligned and reused."""
    function = getattr(_library(), f"{name}_{x.dtype}")
    line = np.concatenate([np.zeros(taps - 1, x.dtype), x])
    error, weights = np.empty_like(d), _aligned(taps, x.dtype)
    arrays = [line, d, error, weights]
    if name == "rls":
        arrays += [_aligned(taps * taps, x.dtype), _aligned(taps, x.dtype)]
    arguments = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    arguments += [ctypes.c_long(len(x)), ctypes.c_long(taps), ctypes.c_double(setting)]

    def run():
        weights[:] = 0
        if name == "rls":
            arrays[4][:] = 100 * np.eye(taps).ravel()
        function(*arguments)
        return arrays[2]

    return run
