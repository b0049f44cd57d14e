"""A multilayer perceptron as a function of one flat vector of weights.

The vector holds the layers in order. Each layer is a row of weights for each of its inputs, and
then a row of biases.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.compiler import inlined, kernel

# Each is y = offset + scale·tanh(scale·u), which has the slope scale² − (y − offset)².
# A scale of 0 stands for y = u.
ACTIVATIONS = {"sigmoid": (0.5, 0.5), "tanh": (0.0, 1.0), "linear": (0.0, 0.0)}


@dataclass(frozen=True)
class Network:
    sizes: tuple[int, ...]  # the inputs, the units of each hidden layer, and the outputs
    activations: tuple[str, ...]  # one for each layer
    bias: bool

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(inputs + self.bias, units) for inputs, units in itertools.pairwise(self.sizes)]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def steepest(self) -> float:
        """The greatest slope of an output unit."""
        return ACTIVATIONS[self.activations[-1]][1] ** 2 or 1.0

    def layers(self, weights: Array) -> list[Array]:
        """Views of `weights`, shaped (inputs + bias, units)."""
        ends = list(itertools.accumulate(map(math.prod, self.shapes)))
        parts = zip(np.split(weights, ends[:-1]), self.shapes, strict=True)
        return [part.reshape(shape) for part, shape in parts]

    def draw(self, random: np.random.Generator) -> Array:
        """Weights that leave units unsaturated by inputs of unit variance."""
        return np.concatenate([random.normal(0, n**-0.5, n * units) for n, units in self.shapes])

    def signals(self, weights: Array, x: Array) -> list[Array]:
        """x and then each layer's output, all shaped (units, samples)."""
        signals = [x]
        for layer, name in zip(self.layers(weights), self.activations, strict=True):
            offset, scale = ACTIVATIONS[name]
            sums = layer[: len(signals[-1])].T @ signals[-1]
            if self.bias:
                sums += layer[-1, :, None]
            signals.append(offset + scale * np.tanh(scale * sums) if scale else sums)
        return signals

    def jacobian(self, weights: Array, x: Array) -> Array:
        """∂y/∂w by backpropagation, shaped (weights, outputs, samples)."""
        signals, layers = self.signals(weights, x), self.layers(weights)
        slopes = np.empty((self.size, *signals[-1].shape))
        effect = np.eye(self.sizes[-1])[..., None]  # of each unit on each output
        end = self.size
        for index, layer in reversed(list(enumerate(layers))):
            offset, scale = ACTIVATIONS[self.activations[index]]
            inputs, outputs = signals[index : index + 2]
            if scale:
                effect = effect * (scale**2 - (outputs - offset) ** 2)[:, None]
            rows = slopes[end - layer.size : end].reshape(*layer.shape, *slopes.shape[1:])
            np.multiply(inputs[:, None, None], effect, out=rows[: len(inputs)])
            rows[len(inputs) :] = effect
            end -= layer.size
            if index:
                effect = np.tensordot(layer[: len(inputs)], effect, 1)
        return slopes

    def learn(
        self, weights: Array, moves: Array, x: Array, d: Array, rates: tuple[float, float, float]
    ) -> Array:
        """Adapt in place to each row of x and d in turn, and return the a-priori errors.

        With `rates` = (step, momentum, decay): Δ ← momentum·Δ + step·(e·∇y − decay·w), w += Δ.
        """
        errors = np.array(d, order="C")
        curves = np.array([ACTIVATIONS[name] for name in self.activations])
        inputs = np.require(x, requirements=["C", "W"])
        _learn(np.array(self.sizes), curves, int(self.bias), weights, moves, inputs, errors, rates)
        return errors


@inlined
def _forward(layer: Array, bias: int, curve: Array, inputs: Array, outputs: Array) -> None:
    units = len(outputs)
    for j in range(units):
        outputs[j] = layer[len(inputs) * units + j] if bias else 0.0
    for i in range(len(inputs)):
        row = layer[i * units :]
        for j in range(units):
            outputs[j] += row[j] * inputs[i]
    offset, scale = curve[0], curve[1]
    if scale:
        for j in range(units):  # tanh by way of exp, which takes a third of the time
            outputs[j] = offset + scale - 2 * scale / (1 + math.exp(2 * scale * outputs[j]))


@inlined
def _adapt(row: Array, moves: Array, signal: float, blame: Array, rates: tuple) -> float:
    """Move the weights that leave one unit. Return the share of the error that they pass back."""
    step, momentum, decay = rates
    back = 0.0
    for j in range(len(blame)):
        back += row[j] * blame[j]
        moves[j] = momentum * moves[j] + step * (signal * blame[j] - decay * row[j])
        row[j] += moves[j]
    return back


@kernel
def _learn(
    sizes: Array,
    curves: Array,
    bias: int,
    weights: Array,
    moves: Array,
    x: Array,
    errors: Array,
    rates: tuple[float, float, float],
) -> None:
    """`errors` holds the desired outputs on entry."""
    depth = len(curves)
    signals, blame = np.empty((2, depth + 1, max(sizes)))
    for k in range(len(x)):
        for i in range(sizes[0]):
            signals[0, i] = x[k, i]
        start = 0
        for n in range(depth):
            inputs, outputs = signals[n, : sizes[n]], signals[n + 1, : sizes[n + 1]]
            _forward(weights[start:], bias, curves[n], inputs, outputs)
            start += (sizes[n] + bias) * sizes[n + 1]
        for j in range(sizes[depth]):
            blame[depth, j] = errors[k, j] = errors[k, j] - signals[depth, j]
        for n in range(depth - 1, -1, -1):
            units = blame[n + 1, : sizes[n + 1]]
            if curves[n, 1]:
                for j in range(len(units)):
                    units[j] *= curves[n, 1] ** 2 - (signals[n + 1, j] - curves[n, 0]) ** 2
            if bias:
                start -= len(units)
                _adapt(weights[start:], moves[start:], 1.0, units, rates)
            for i in range(sizes[n] - 1, -1, -1):
                start -= len(units)
                blame[n, i] = _adapt(weights[start:], moves[start:], signals[n, i], units, rates)
