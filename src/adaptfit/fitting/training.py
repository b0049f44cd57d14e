"""`Perceptron`: a small network, trained by Levenberg-Marquardt or sample by sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import spans
from adaptfit.core.checks import (
    Array,
    as_numbers,
    as_signal,
    check_choice,
    check_count,
    check_number,
    require_finite,
    require_same_length,
)
from adaptfit.core.errors import DivergenceError
from adaptfit.core.results import Result, Summary
from adaptfit.fitting.network_solving import Callback, Training, solve_network
from adaptfit.models.network import ACTIVATIONS, Network

MAX_WEIGHTS = 1000  # for Levenberg-Marquardt, whose steps cost samples × weights²
_MAX_UNITS = 4096
_WORK_PER_CALL = 20_000_000  # weight updates, so that Ctrl-C is heard

_Rates = tuple[float, float, float]  # step, momentum and decay


@dataclass(eq=False)
class Perceptron(Result):
    """With no `hidden` units, one sigmoid unit. With some, tanh layers and a linear output.

    `hidden` is a number of units, or one for each layer. `weights` act on the inputs as given.
    Without them, training starts from random weights and standardises the data, so that units do
    not matter; `layers` then gives the weights in the data's own units.
    """

    hidden: int | Sequence[int] = ()
    activation: str | None = None
    output: str | None = None
    bias: bool = True
    seed: int = 0
    weights: Array | None = field(default=None, repr=False)
    training: Training | None = None
    # The shapes of a row of x and of d, and the offsets and scales that standardise them.
    _shapes: tuple[tuple[int, ...], ...] | None = field(default=None, repr=False)
    _scaling: tuple[Array, ...] = field(default=(), repr=False)
    _moves: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        sizes = [] if np.array_equal(self.hidden, 0) else np.ravel(self.hidden).tolist()
        self.hidden = tuple(check_count("hidden", size, high=_MAX_UNITS) for size in sizes)
        usual = "tanh" if self.hidden else "sigmoid"
        self.activation = check_choice("activation", self.activation or usual, ACTIVATIONS)
        usual = "linear" if self.hidden else self.activation
        self.output = check_choice("output", self.output or usual, ACTIVATIONS)
        if self.weights is not None:
            self.weights = _real("weights", np.ravel(as_numbers("weights", self.weights))).copy()

    def fit(
        self,
        x: ArrayLike,
        d: ArrayLike,
        *,
        method: str = "levenberg-marquardt",
        ridge: float | None = None,
        max_iterations: int | None = None,
        step: float | None = None,
        momentum: float = 0.9,
        callback: Callback | None = None,
    ) -> "Perceptron":
        """Minimise Σe² + ridge·‖w‖², going on from the present weights. Returns self.

        Levenberg-Marquardt chooses `ridge` from the data unless it is given. With
        method="samples" an iteration is a pass over the shuffled samples, and `ridge` is 0
        unless given. `callback(weights, cost)` sees each iteration, and stops by returning True.
        """
        method = check_choice("method", method, ("levenberg-marquardt", "samples"))
        if ridge is not None:
            ridge = check_number("ridge", ridge, ends="[)")
        iterations = 500 if max_iterations is None else max_iterations
        iterations = check_count("max_iterations", iterations)
        model, inputs, desired = self._prepared(x, d)
        network, random = model._network, np.random.default_rng(self.seed)
        if method == "samples":
            rates = model._rates(step, momentum, (ridge or 0) / len(inputs))
            model._run_passes(inputs, desired, rates, iterations, callback)
        elif network.size > MAX_WEIGHTS:
            raise ValueError(
                f"this network has {network.size:,} weights, and Levenberg-Marquardt takes "
                f'{MAX_WEIGHTS:,}; use fewer units, or method="samples"'
            )
        else:
            # Hidden units bring local minima, which a few random starts mostly escape.
            fresh = self.weights is None and bool(self.hidden)
            starts = [network.draw(random) for _ in range(4)] if fresh else [model._weights]
            model.weights, model.training = solve_network(
                network, inputs, desired, starts, ridge, iterations, callback
            )
        vars(self).update(vars(model))
        return self

    def process(
        self,
        x: ArrayLike,
        d: ArrayLike,
        *,
        step: float | None = None,
        momentum: float = 0.0,
        decay: float = 0.0,
    ) -> tuple[Array, Array]:
        """Adapt to each sample in turn, as a filter does. Returns the a-priori output and error.

        Δ ← momentum·Δ + step·(e·∇y − decay·w), and w += Δ. A stream is not standardised, unless
        `fit` came first.
        """
        model, inputs, desired = self._prepared(x, d, standardise=False)
        errors = model._learn(inputs, desired, model._rates(step, momentum, decay))
        vars(self).update(vars(model))
        errors = (errors * self._scaling[3]).reshape(np.shape(d))
        return as_numbers("d", d) - errors, errors

    def predict(self, x: ArrayLike) -> Array:
        """The output for each row of x."""
        values = _real("x", x)
        # Weights that were given work before any training, as one output.
        model = self
        if self._shapes is None and self.weights is not None:
            model = self._prepared(values, np.zeros(len(values)))[0]
        network, (shift, scale, offset, gain) = model._network, model._scaling
        inputs = _rows("x", values, network.sizes[0])
        outputs = np.empty((len(inputs), network.sizes[-1]))
        for start, stop in spans(0, len(inputs), 1 + 65_536 // max(network.sizes)):
            standard = ((inputs[start:stop] - shift) / scale).T
            outputs[start:stop] = network.signals(model._weights, standard)[-1].T * gain + offset
        assert model._shapes
        return outputs.reshape(len(inputs), *model._shapes[1])

    @property
    def layers(self) -> list[Array]:
        """Each layer's weights in the data's units: a row for each input, then the biases."""
        layers = self._network.layers(np.array(self.weights))
        shift, scale, offset, gain = self._scaling
        layers[0][: len(scale)] /= scale[:, None]
        if self.bias:
            layers[0][-1] -= shift @ layers[0][:-1]
        layers[-1] *= gain
        layers[-1][-1] += offset
        return layers

    def summary(self) -> Summary:
        if self._shapes is None:
            return Summary("Perceptron", notes=["It has seen no data yet."])
        network = self._network
        units = zip(network.sizes[1:], network.activations, strict=True)
        layers = ", ".join(f"{size} {name}" for size, name in units)
        facts = [("inputs", str(network.sizes[0])), ("units", layers)]
        facts.append(("weights", str(network.size)))
        if self.training is None:
            return Summary("Perceptron", facts=facts)
        facts.append(("RMS error", f"{self.training.error:.4g}, of standardised outputs"))
        facts.append(("ridge", f"{self.training.ridge:.3g}"))
        return Summary("Perceptron", facts=facts, notes=[self.training.message])

    @property
    def _network(self) -> Network:
        if self._shapes is None:
            raise ValueError("this perceptron has seen no data; call fit or process first")
        inputs, outputs = map(math.prod, self._shapes)
        hidden = np.ravel(self.hidden).tolist()
        names = (str(self.activation),) * len(hidden) + (str(self.output),)
        return Network((inputs, *hidden, outputs), names, self.bias)

    @property
    def _weights(self) -> Array:
        assert self.weights is not None
        return self.weights

    def _prepared(
        self, x: ArrayLike, d: ArrayLike, standardise: bool = True
    ) -> tuple["Perceptron", Array, Array]:
        """A copy to train, so that a failure changes nothing, and the standardised data."""
        inputs, desired = _real("x", x), _real("d", d)
        require_same_length(inputs, desired)
        if not len(inputs):
            raise ValueError("x has no samples")
        model = replace(self, _shapes=self._shapes or (inputs.shape[1:], desired.shape[1:]))
        network = model._network
        inputs = _rows("x", inputs, network.sizes[0])
        desired = _rows("d", desired, network.sizes[-1])
        centre, reach = ACTIVATIONS[network.activations[-1]]
        if reach and abs(np.mean(desired) - centre) + np.std(desired) > 1.5 * reach:
            raise ValueError(
                f"d lies well outside {centre - reach:g} to {centre + reach:g}, the range of a "
                f'{self.output} output; rescale it, or use output="linear"'
            )
        if not model._scaling:
            standardise = standardise and self.weights is None
            model._scaling = (
                *_standard(inputs, standardise, self.bias),
                *_standard(desired, standardise and not reach, self.bias),
            )
        if model.weights is None:
            model.weights = network.draw(np.random.default_rng(self.seed))
        elif len(model.weights) != network.size:
            raise ValueError(f"weights has {len(model.weights)} values; {network.size} are needed")
        model._moves = np.zeros(network.size) if self._moves is None else self._moves.copy()
        shift, scale, offset, gain = model._scaling
        return model, (inputs - shift) / scale, (desired - offset) / gain

    def _rates(self, step: float | None, momentum: float, decay: float) -> _Rates:
        momentum = check_number("momentum", momentum, 0, 1, "[)")
        if step is None:
            # ‖∇y‖² grows with the widest layer, and momentum multiplies the step by 1/(1 − β).
            network = self._network
            step = 0.3 * (1 - momentum) / (1 + max(network.sizes)) / network.steepest
        return check_number("step", step), momentum, check_number("decay", decay, ends="[)")

    def _learn(self, inputs: Array, desired: Array, rates: _Rates) -> Array:
        assert self._moves is not None
        network, errors = self._network, np.empty_like(desired)
        for start, stop in spans(0, len(inputs), 1 + _WORK_PER_CALL // network.size):
            rows = slice(start, stop)
            errors[rows] = network.learn(
                self._weights, self._moves, inputs[rows], desired[rows], rates
            )
        wild = ~(abs(errors) < 1e6 * (1 + abs(desired).max())).all(axis=1)
        if wild.any() or not np.isfinite(self._weights).all():
            advice = f"the weights ran away at step {rates[0]:g}; try {rates[0] / 10:g}"
            raise DivergenceError(advice, int(wild.argmax()))
        return errors

    def _run_passes(
        self,
        inputs: Array,
        desired: Array,
        rates: _Rates,
        passes: int,
        callback: Callback | None,
    ) -> None:
        random, costs = np.random.default_rng(self.seed), []
        ridge = rates[2] * len(inputs)
        for _ in range(passes):
            order = random.permutation(len(inputs))
            errors = self._learn(inputs[order], desired[order], rates)
            costs.append(np.vdot(errors, errors) + ridge * (self._weights @ self._weights))
            if callback is not None and callback(self._weights.copy(), costs[-1]):
                break
        message = f"Made {len(costs)} passes, with no test that the weights are at a minimum."
        error = math.sqrt(np.mean(errors**2))
        self.training = Training(False, message, len(costs), error, ridge, np.array(costs))


def _real(name: str, values: ArrayLike) -> Array:
    array = as_signal(name, values)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} must be real; give real and imaginary parts as two columns")
    require_finite(name, array)
    return array.astype(float, copy=False)


def _rows(name: str, array: Array, width: int) -> Array:
    if math.prod(array.shape[1:]) != width:
        raise ValueError(f"{name} must be shaped (samples, {width}), not {array.shape}")
    return array.reshape(len(array), width)


def _standard(columns: Array, wanted: bool, centred: bool) -> tuple[Array, Array]:
    """The offset and scale of each column."""
    offset = columns.mean(axis=0) if wanted and centred else np.zeros(columns.shape[1])
    if not wanted:
        return offset, offset + 1
    scale = np.sqrt(np.mean((columns - offset) ** 2, axis=0))
    size = abs(columns).max(axis=0)
    return offset, np.where(scale > 1e-14 * size, scale, np.where(size > 0, size, 1))
