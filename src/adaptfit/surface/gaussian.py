"""Random Gaussian signals that have a given error surface."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from adaptfit.core.checks import Array
from adaptfit.surface import lags
from adaptfit.surface.quadratic import ErrorSurface


def _normal(rng: np.random.Generator, shape: tuple[int, ...], circular: bool) -> Array:
    if not circular:
        return rng.standard_normal(shape)
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] * math.sqrt(0.5)


def _noisy(rng: np.random.Generator, clean: Array, power: Array | float) -> Array:
    return clean + np.sqrt(power) * _normal(rng, clean.shape, np.iscomplexobj(clean))


@dataclass(frozen=True, eq=False)
class IndependentRows:
    """A regressor matrix whose rows are independent, as the classical theory assumes."""

    root: Array
    weights: Array
    noise: Array | float

    @classmethod
    def of(cls, surface: ErrorSurface) -> "IndependentRows":
        root = (surface.axes * np.sqrt(surface.eigenvalues)).conj().T
        root = root if np.iscomplexobj(surface.R) else root.real
        return cls(root, surface.optimum.reshape(surface.p.shape), surface.minimum)

    def __call__(self, rng: np.random.Generator, samples: int) -> tuple[Array, Array]:
        x = _normal(rng, (samples, len(self.root)), np.iscomplexobj(self.root)) @ self.root
        return x, _noisy(rng, x @ self.weights, self.noise)


@dataclass(frozen=True, eq=False)
class DelayLine:
    """Stationary autoregressive input through an FIR system, with white noise on its output."""

    denominator: Array
    state_root: Array  # turns white noise into a stationary state of the input's filter
    innovation: float
    response: Array
    noise: Array | float

    @classmethod
    def of(cls, correlation: Array, response: Array, noise: Array | float) -> "DelayLine":
        """`correlation` is the first column of a Toeplitz R, with at least two entries."""
        past = ErrorSurface(linalg.toeplitz(correlation[:-1]), correlation[1:], correlation[0].real)
        predictor = np.trim_zeros(past.optimum * (np.abs(past.optimum) > 1e-12), "b")
        state_root = IndependentRows.of(past).root[:, : len(predictor)] @ linalg.hankel(predictor)
        return cls(np.r_[1, -predictor], state_root, past.minimum, response, noise)

    def __call__(self, rng: np.random.Generator, samples: int) -> tuple[Array, Array]:
        from scipy.signal import lfilter

        circular, history = np.iscomplexobj(self.state_root), len(self.response) - 1
        x = math.sqrt(self.innovation) * _normal(rng, (samples + history,), circular)
        if len(self.denominator) > 1:
            state = _normal(rng, (len(self.state_root),), circular) @ self.state_root
            x = lfilter([1.0], self.denominator, x, zi=state)[0]
        clean = lags.convolve(x[:, None], self.response.reshape(history + 1, -1))
        return x[history:], _noisy(
            rng, clean.reshape(samples, *self.response.shape[1:]), self.noise
        )


def autoregressive_surface(
    response: Array, pole: float, noise: float, lags_seen: Array
) -> ErrorSurface:
    """The surface of taps at `lags_seen`, for unit-power AR(1) input through `response`."""
    every = np.arange(len(response))

    def correlation(rows: Array, columns: Array) -> Array:
        return (pole ** np.abs(rows[:, None] - columns)).astype(response.dtype)

    power = np.vecdot(response.T, (correlation(every, every) @ response).T).real + noise
    R, p = correlation(lags_seen, lags_seen), correlation(lags_seen, every) @ response
    return ErrorSurface(R, p, power)
