"""The compiled half of the streaming base: checks, the delay line, and undoing a failed call."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare, inlined, kernel
from adaptfit.filters.arithmetic import power

SUCCESS = -1

TRACK = np.dtype([("samples", "i8"), ("input_peak", "f8"), ("desired_peak", "f8")], align=True)

# The decorator of each filter's entry point, which hands its `advance` to `stream`.
entry_point = kernel(_nrt=False)


class Port(NamedTuple):
    """What `stream` needs beside the algorithm's own state. Peaks and limits are powers.

    Each field is unpacked at every call, so arrays of one shape go in pairs.
    """

    memories: Array  # every array of the state is a view of the first; the second is its backup
    track: Array
    line: Array  # ends in padding for vector loads
    cursor: Array  # where the next sample goes in the line
    saved_line: Array  # as long as the past that the line must keep
    chunks: Array  # of d and of the output, each (chunk, outputs) in the working type
    inputs: int
    capacity: int
    loudest: float  # beyond this, sums of squares overflow
    runaway: float  # an error this many times the peak of d means divergence
    start_gain: float  # the starting weights may raise the peak of x this many times


@kernel(cache=False, inline="always")  # merged by Numba, so LLVM goes over it once, not twice
def stream(
    advance: Callable[..., None],
    state: Any,
    port: Port,
    x: Array,
    d: Array,
    adapt: Array,
    output: Array,
    error: Array,
) -> int:
    """Feed flat signals to an algorithm. Returns SUCCESS, or the sample that made it undo the call.

    `advance(state, line, desired, predicted, adapting)` fills `predicted`, shaped (samples,
    outputs) as `desired` is. `line` starts with the filter's `_lookback` samples of the past.
    `adapt` holds one flag for each sample, or one for all.
    """
    memory, backup = port.memories[0], port.memories[1]
    desired, predicted = port.chunks[0], port.chunks[1]
    chunk, outputs = desired.shape
    inputs, past, track = port.inputs, len(port.saved_line), port.track[0]
    samples = len(d) // outputs
    _copy(memory, backup)
    cursor = origin = port.cursor[0]
    moved = False
    start = 0
    while start < samples:
        count = _run_length(adapt, start, min(chunk, samples - start))
        adapting = adapt[min(start, len(adapt) - 1)]
        fresh = x[start * inputs : (start + count) * inputs]
        rows = slice(start * outputs, (start + count) * outputs)
        track.input_peak = _raise_peak(fresh, track.input_peak)
        track.desired_peak = _raise_peak(d[rows], track.desired_peak)
        if max(track.input_peak, track.desired_peak) > port.loudest:
            break
        if cursor + len(fresh) > port.capacity:
            if not moved:
                _copy(port.line[origin - past : origin], port.saved_line)
            _copy(port.line[cursor - past : cursor], port.line)
            cursor, moved = past, True
        _copy(fresh, port.line[cursor:])
        _copy(d[rows], desired)
        line = port.line[cursor - past :]
        advance(state, line, desired[:count], predicted[:count], adapting)
        _write_results(predicted, d[rows], output[rows], error[rows])
        wild = _first_above(error[rows], _error_limit(port, adapting))
        if wild >= 0:
            start += wild // outputs
            break
        cursor += len(fresh)
        start += count
    if start < samples:
        _copy(backup, memory)
        if moved:
            _copy(port.saved_line, port.line[origin - past :])
        return start
    port.cursor[0] = cursor
    track.samples += samples
    return SUCCESS


@inlined
def _error_limit(port: Port, adapting: bool) -> float:
    if not adapting or port.runaway == math.inf:
        return 1e300
    track = port.track[0]
    return port.runaway * max(track.desired_peak, port.start_gain * track.input_peak)


@inlined
def _run_length(flags: Array, start: int, most: int) -> int:
    if len(flags) > 1:
        for count in range(1, most):
            if flags[start + count] != flags[start]:
                return count
    return most


@bare
def _copy(source: Array, target: Array) -> None:
    flat = target.flat
    for i in range(len(source)):
        flat[i] = source[i]


@bare
def _write_results(predicted: Array, d: Array, output: Array, error: Array) -> None:
    flat = predicted.flat
    for i in range(len(d)):
        output[i] = flat[i]
        error[i] = d[i] - output[i]


@bare
def _first_above(values: Array, limit: float) -> int:
    """The index of the first value that is NaN or has more power than `limit`, or -1."""
    below = 0
    for i in range(len(values)):  # no early exit, so this vectorises
        below += power(values[i]) <= limit
    if below < len(values):
        for i in range(len(values)):
            if not power(values[i]) <= limit:
                return i
    return -1


@bare
def _raise_peak(values: Array, peak: float) -> float:
    """The highest power so far; infinite if a value is NaN."""
    if _first_above(values, peak) >= 0:
        for i in range(len(values)):
            level = power(values[i])
            peak = math.inf if math.isnan(level) else max(peak, level)
    return peak
