"""The kernel of LMS/Newton with a known correlation: w += e·M·conj(x), for a fixed matrix M."""

from typing import NamedTuple

from adaptfit.core.checks import Array
from adaptfit.core.compiler import bare
from adaptfit.filters.arithmetic import add_scaled, convolve, dot, multiply
from adaptfit.filters.stream import Port, entry_point, stream


class State(NamedTuple):
    weights: Array
    columns: Array  # of M, each padded
    direction: Array  # scratch
    inputs: int


@bare
def _advance(state: State, line: Array, desired: Array, output: Array, adapting: bool) -> None:
    size, width = state.columns.shape
    if not adapting:
        convolve(state.weights, line, state.inputs, size, output)
        return
    for k in range(len(desired)):
        multiply(state.columns, line, k * state.inputs, True, state.direction)
        for channel in range(desired.shape[1]):
            output[k, channel] = dot(state.weights, channel * width, line, k * state.inputs, size)
            error = desired[k, channel] - output[k, channel]
            add_scaled(state.weights, channel * width, error, state.direction, 0, width, False)


@entry_point
def run(state: State, port: Port, x: Array, d: Array, adapt: Array, y: Array, e: Array) -> int:
    return stream(_advance, state, port, x, d, adapt, y, e)
