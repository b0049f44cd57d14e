"""What the classical theory predicts for descent and for adaptive filters on a surface."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, check_choice, check_count, check_number
from adaptfit.core.results import Result, Summary
from adaptfit.core.threads import factorise
from adaptfit.filters.defaults import BAND_RIDGE, band_forgetting
from adaptfit.surface import moments
from adaptfit.surface.geometry import Geometry
from adaptfit.surface.roots import column_scales, in_basis
from adaptfit.surface.running_powers import SMOOTHING_GAIN, RunningPowers

_GAUSSIAN = "exact for independent Gaussian regressors; approximate on a delay line"
ACCURACY = {
    "steepest": "exact",
    "newton": "exact",
    "lms": _GAUSSIAN,
    "nlms": _GAUSSIAN,
    "lms-newton": "exact for independent Gaussian regressors and a known R; else approximate",
    "transform": "approximate",
    "rls": "approximate, and rough over the first two samples for each weight",
}

# About what RLS's own choice of regularisation comes to, over the mean eigenvalue.
_RLS_RIDGE = 1e-2


@dataclass(frozen=True)
class StepLimits:
    """Where LMS stops converging. No limit from R alone is safe on a correlated delay line."""

    mean: float  # 2/λmax: exact for steepest descent and for the mean of the weights
    mean_square: float  # exact for independent Gaussian regressors
    trace: float  # 2/tr R: enough for the mean, too large for the mean square
    trace_mean_square: float  # 2/(3·tr R), or 1/tr R if complex: enough for `mean_square`
    guaranteed: float | None  # 2/max‖x‖², where measured: no update on these data can overshoot


@dataclass(frozen=True, eq=False)
class Modes(Result):
    """Each step multiplies the weight error along axis i by ratios[i] = 1 − step·λᵢ.

    `time_constants` are the weights', in steps; the cost falls twice as fast.
    """

    eigenvalues: Array
    ratios: Array
    time_constants: Array
    damping: list[str]

    def summary(self) -> Summary:
        columns = zip(self.eigenvalues, self.ratios, self.time_constants, self.damping, strict=True)
        rows = [[*(f"{number:.4g}" for number in numbers), word] for *numbers, word in columns]
        return Summary("Modes", [["eigenvalue", "ratio", "time constant", "damping"], *rows])


def modes(eigenvalues: Array, step: float) -> Modes:
    rates = check_number("step", step) * eigenvalues
    with np.errstate(divide="ignore"):
        decay = -np.log1p(-np.minimum(rates, 2 - rates))
        time_constants = np.where(decay > 0, 1 / decay, np.inf)
    cases = [rates == 0, np.isclose(rates, 1, rtol=1e-12, atol=0), rates < 1, rates < 2]
    words = ["unexcited", "critically damped", "overdamped", "underdamped"]
    return Modes(
        eigenvalues, 1 - rates, time_constants, np.select(cases, words, "unstable").tolist()
    )


def _kurtosis(surface: Geometry) -> int:
    """c in E|x|⁴ = (1 + c)·(E|x|²)², for real or circular complex Gaussian input."""
    return 1 if np.iscomplexobj(surface.R) else 2


def step_limits(surface: Geometry, peak_energy: float | None) -> StepLimits:
    powers, c = surface.eigenvalues, _kurtosis(surface)
    if not surface.rank:
        return StepLimits(math.inf, math.inf, math.inf, math.inf, None)
    largest, trace = float(powers[-1]), float(powers.sum())
    low, high = 2 / (trace + c * largest), min(2 / trace, 2 / (c * largest))
    for _ in range(60):
        step = (low + high) / 2
        stable = np.sum(step * powers / (2 - c * step * powers)) < 1
        low, high = (step, high) if stable else (low, step)
    guaranteed = 2 / peak_energy if peak_energy else None
    return StepLimits(2 / largest, low, 2 / trace, 2 / ((1 + c) * trace), guaranteed)


def transform_basis(surface: Geometry, transform: str | ArrayLike, normalize: bool) -> Array:
    """The B with w = B·w′, for weights w′ on the transformed and, if asked, normalised input."""
    from adaptfit.filters.transforms import transform_matrix

    basis = transform_matrix(transform, surface.size, surface.R, surface.size // surface.taps).T
    if not normalize:
        return basis
    levels = np.linalg.norm(in_basis(surface._bowl.root.matrix, basis), axis=0)
    return basis / np.where(levels > 0, levels, 1)


@dataclass(frozen=True, eq=False)
class Prediction(Result):
    """The expected behaviour of one method. `accuracy` says how far the theory holds."""

    method: str
    accuracy: str
    misadjustment: float
    excess_error: Any
    final_cost: Any
    _surface: Geometry = field(repr=False)
    _basis: Array = field(repr=False)
    _dynamics: moments.Recursion | moments.Forgetting = field(repr=False)
    _initial: Array = field(repr=False)

    @cached_property
    def weight_covariance(self) -> Array:
        """The settled E[v·vᴴ] of the weight error v."""
        surface = self._surface
        if math.isinf(self.misadjustment):
            unit = np.full(surface.R.shape, np.inf)
        else:
            unit = (self._basis * self._dynamics.settled()) @ self._basis.conj().T
        unit = unit if np.iscomplexobj(surface.R) else unit.real
        return surface._per_output(unit[..., None] * surface._bowl.minimum)

    def learning_curve(self, samples: int) -> Array:
        """The expected cost at samples 0 to `samples` − 1."""
        samples, floors = check_count("samples", samples, 0, 10**9), self._surface._bowl.minimum
        curves = [
            floor + self._dynamics.excess(initial, float(floor), samples)
            for initial, floor in zip(self._initial.T, floors, strict=True)
        ]
        return self._surface._per_output(np.stack(curves, axis=-1))

    def summary(self) -> Summary:
        facts = [
            ("misadjustment", f"{self.misadjustment:.2%}".replace("inf%", "unstable")),
            ("final cost", ", ".join(f"{cost:.6g}" for cost in np.ravel(self.final_cost))),
        ]
        return Summary(
            f"Prediction for {self.method}", facts=facts, notes=[f"The theory is {self.accuracy}."]
        )


def predict(
    surface: Geometry,
    step: float | None,
    method: str,
    *,
    start: ArrayLike | None = None,
    transform: str | ArrayLike = "dct",
    forgetting: float | None = None,
    regularization: float | None = None,
    delay_line: bool = True,
) -> Prediction:
    method = check_choice("method", method, ACCURACY)
    if regularization is not None:
        regularization = check_number("regularization", regularization, ends="[)")
    if forgetting is not None:
        forgetting = check_number("forgetting", forgetting, 0, 1, "(]")
        if method not in ("rls", "lms-newton", "transform"):
            raise ValueError(f"{method} has no forgetting factor")
    running = method == "transform" and delay_line and isinstance(transform, str)
    estimates = method == "rls" or (method == "lms-newton" and forgetting is not None)
    if method == "transform":
        scaling = _band_scaling(surface, transform, running)
    elif estimates and regularization is None:  # its ridge then follows each input's level
        scaling = np.diag(1 / column_scales(surface.R, surface.size))
    else:
        scaling = None
    powers, basis = _principal_modes(surface, scaling)
    # A filter that estimates R starts out on these modes, as RLS does. A known R evens them out.
    if method in ("newton", "lms-newton") and not estimates:
        powers, basis = np.ones(len(powers)), basis / np.sqrt(powers)
    if method == "rls" and forgetting is None:
        forgetting = 1 - check_number("step", step, 0, surface.size, "[)") / surface.size
    step = 0.0 if method == "rls" else check_number("step", step)
    dynamics: moments.Recursion | moments.Forgetting
    if running:
        taps = surface.taps
        step *= 1 + SMOOTHING_GAIN * step * taps
        classical = moments.stochastic(powers, step, _kurtosis(surface))
        memory = forgetting or band_forgetting(taps)
        dynamics = RunningPowers(
            **vars(classical), basis=basis, R=surface.R, step=step, forgetting=memory, taps=taps
        )
    else:
        dynamics = _dynamics(
            surface, powers, method, step, forgetting if estimates else None, regularization
        )
    bowl = surface._bowl
    error = -bowl.optimum if start is None else surface._as_columns("start", start) - bowl.optimum
    whitened = bowl.root.matrix @ basis
    initial = whitened.conj().T @ (bowl.root.matrix @ error) / powers[:, None]
    misadjustment = float(powers @ dynamics.settled())
    excess = bowl.minimum + math.inf if math.isinf(misadjustment) else bowl.minimum * misadjustment
    excess, final = map(surface._per_output, (excess, bowl.minimum + excess))
    return Prediction(
        method, ACCURACY[method], misadjustment, excess, final, surface, basis, dynamics, initial
    )


def _dynamics(
    surface: Geometry,
    powers: Array,
    method: str,
    step: float,
    forgetting: float | None,
    regularization: float | None,
) -> moments.Recursion | moments.Forgetting:
    if forgetting is not None:
        ridge = regularization or _RLS_RIDGE * powers.mean()
        if method == "rls":
            return moments.Forgetting(powers, forgetting, ridge)
        return moments.Boosted(powers, forgetting, ridge, step * len(powers) / surface.size)
    if method in ("steepest", "newton"):
        return moments.descent(powers, step)
    if method == "nlms":
        return moments.normalised(powers, step, regularization or 0.0, _kurtosis(surface))
    gain = step / surface.size if method == "lms-newton" else step
    return moments.stochastic(powers, gain, _kurtosis(surface))


def _band_scaling(surface: Geometry, transform: str | ArrayLike, running: bool) -> Array:
    """The basis in which transform-domain LMS is plain LMS."""
    basis = transform_basis(surface, transform, normalize=True)
    return basis / np.sqrt(1 + running * BAND_RIDGE * surface.R.diagonal().real @ abs(basis) ** 2)


def _principal_modes(surface: Geometry, scaling: Array | None) -> tuple[Array, Array]:
    """The powers of the excited modes of w′, where w = scaling·w′, and their directions in w."""
    if not surface.rank:
        raise ValueError("R is zero: the input is silent, so there is nothing to learn")
    if scaling is None:
        excited = surface.eigenvalues > 0
        return surface.eigenvalues[excited], surface.axes[:, excited]
    thin_svd = partial(np.linalg.svd, full_matrices=False)
    _, values, adjoint = factorise(thin_svd, surface._bowl.root.matrix @ scaling)
    return values**2, scaling @ adjoint.conj().T
