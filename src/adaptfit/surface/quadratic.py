"""The error surface of a linear model: made from R and p or from signals, and what it predicts."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.blocks import ArraySource, Source, as_source
from adaptfit.core.checks import Array, as_numbers, check_count, require_finite
from adaptfit.core.results import Summary
from adaptfit.surface import measuring, theory
from adaptfit.surface.geometry import Geometry
from adaptfit.surface.lags import in_double, read_lines
from adaptfit.surface.roots import EPSILON
from adaptfit.surface.rules import rule_of

if TYPE_CHECKING:
    from adaptfit.filters.base import Filter


@dataclass(frozen=True, eq=False, init=False, repr=False)
class ErrorSurface(Geometry):
    """The cost E|d − wᵀx|² = power − 2·Re(pᴴw) + wᴴRw, with R = E[conj(x)·xᵀ], p = E[conj(x)·d].

    For several outputs, `p` has a column and `power` an entry for each.
    """

    def __init__(self, R: ArrayLike, p: ArrayLike, power: ArrayLike) -> None:
        matrix, cross = np.atleast_2d(as_numbers("R", R)), np.atleast_1d(as_numbers("p", p))
        bowl = _from_statistics(matrix, cross, as_numbers("power", power))
        self._set(bowl, len(matrix), (), cross.shape[1:])

    def _set(
        self,
        bowl: measuring.Bowl,
        taps: int,
        input_shape: tuple[int, ...],
        output_shape: tuple[int, ...],
        basis: Array | None = None,
    ) -> Self:
        shapes = {"taps": taps, "input_shape": input_shape, "output_shape": output_shape}
        vars(self).update(shapes, basis=basis, _bowl=bowl)
        return self

    @classmethod
    def from_signals(
        cls,
        x: ArrayLike | Source,
        d: ArrayLike | Source,
        taps: int = 1,
        *,
        delay: int = 0,
        skip: int = 0,
    ) -> Self:
        """Exact least squares, with a delay line of `taps` on each column of x.

        Samples before x[0] are zero. `skip` leaves the first samples of d out of the cost, so
        `skip=delay + taps - 1` assumes nothing about the past.
        """
        taps, delay, skip = _checked_window(taps, delay, skip)
        inputs, outputs = paired_sources(x, d)
        measuring.check_size(taps, inputs.channels)
        measuring.require_rows(inputs.samples, skip)
        bowl = measuring.measure(
            lambda: read_lines(inputs, outputs, taps, delay, skip, inputs.samples),
            taps,
            _resolution(inputs.read(0, 1)),
        )
        return cls.__new__(cls)._set(bowl, taps, channel_shape(inputs), channel_shape(outputs))

    @classmethod
    def from_blocks(
        cls,
        blocks: Iterable[tuple[ArrayLike, ArrayLike]],
        taps: int = 1,
        *,
        delay: int = 0,
        skip: int = 0,
    ) -> Self:
        """As `from_signals`, in one pass over consecutive (x, d) blocks of any lengths.

        A stream cannot be read again to refine the optimum, so look at `digits`.
        """
        taps, delay, skip = _checked_window(taps, delay, skip)
        checked = measuring.checked_blocks(blocks)
        x, d = next(checked, (np.zeros(0), np.zeros(0)))
        measuring.check_size(taps, math.prod(x.shape[1:]))
        lines = measuring.lines_of_stream(itertools.chain([(x, d)], checked), taps, delay, skip)
        bowl = measuring.measure_once(lines, taps, _resolution(x))
        return cls.__new__(cls)._set(bowl, taps, x.shape[1:], d.shape[1:])

    def merge(self, *others: "ErrorSurface") -> Self:
        """The surface of this record and the others together. Also written `a + b`."""
        for surface in (self, *others):
            if not isinstance(surface, ErrorSurface) or not surface.samples:
                raise ValueError(
                    "only surfaces measured from signals merge: each needs its samples"
                )
            if (surface.optimum.shape, surface.size) != (self.optimum.shape, self.size):
                raise ValueError(
                    f"surfaces with weights shaped {self.optimum.shape} and"
                    f" {surface.optimum.shape} do not merge; measure both with the same taps"
                )
        bowls = [self._bowl, *(other._bowl for other in others)]
        bowl = measuring.merge(bowls, self.size // self.taps)
        return self.__new__(type(self))._set(bowl, self.taps, self.input_shape, self.output_shape)

    __add__ = merge

    def transformed(self, transform: str | ArrayLike = "dct", *, normalize: bool = True) -> Self:
        """The surface over z = Tx, for "dct", "dft", "klt" or an invertible matrix T.

        `normalize` scales each z to unit power. The original weights are `basis @ weights`.
        """
        basis = theory.transform_basis(self, transform, normalize)
        rows = self._bowl.as_rows(basis)
        bowl = measuring.solve_rows(rows, self.size, self.size, None, EPSILON)
        bowl = replace(bowl, digits=min(bowl.digits, self.digits))
        return self.__new__(type(self))._set(bowl, self.size, (), self.output_shape, basis)

    @property
    def step_limits(self) -> theory.StepLimits:
        return theory.step_limits(self, self._bowl.peak_energy)

    @property
    def best_step(self) -> float:
        """The steepest-descent step with the fastest slowest mode: 2/(λmin + λmax)."""
        excited = self.eigenvalues[self.size - self.rank :]
        return float(2 / (excited[0] + excited[-1])) if self.rank else math.inf

    @property
    def gradient_noise(self) -> Array:
        """4·Cmin·R: the covariance of LMS's gradient at the optimum, for independent noise."""
        return self._per_output(4 * self.R[..., None] * self._bowl.minimum)

    def modes(self, step: float) -> theory.Modes:
        """How each principal axis decays under steepest descent, and in the mean under LMS."""
        return theory.modes(self.eigenvalues, step)

    def predict(
        self, step: "float | Filter | None" = None, method: str = "lms", **settings: Any
    ) -> theory.Prediction:
        """What a filter, or `method` with this step, will do here, and how exact that is.

        `method` is "steepest", "newton", "lms", "nlms", "lms-newton", "transform" or "rls". The
        settings are `start`, `transform`, `forgetting` and `regularization`. Each step is in the
        units of the filter of that name, and that of "rls" is weights·(1 − forgetting).
        """
        if hasattr(step, "process"):  # a filter, told without loading the compiler
            return theory.predict(self, **rule_of(cast("Filter", step), self) | settings)
        return theory.predict(self, cast(float, step), method, **settings)

    def learning_curve(
        self, step: "float | Filter | None", samples: int, method: str = "lms", **settings: Any
    ) -> Array:
        """The expected cost at samples 0 to `samples` − 1, from zero weights or `start`."""
        return self.predict(step, method, **settings).learning_curve(samples)

    def misadjustment(
        self, step: "float | Filter | None" = None, method: str = "lms", **settings: Any
    ) -> float:
        """The settled excess error over the minimum; infinite where the method is unstable."""
        return self.predict(step, method, **settings).misadjustment

    def excess_error(
        self, step: "float | Filter | None" = None, method: str = "lms", **settings: Any
    ) -> Any:
        return self.predict(step, method, **settings).excess_error

    def weight_covariance(
        self, step: "float | Filter | None" = None, method: str = "lms", **settings: Any
    ) -> Array:
        return self.predict(step, method, **settings).weight_covariance

    def summary(self) -> Summary:
        limits = self.step_limits
        facts = [
            ("weights", f"{self.size:,}, rank {self.rank:,}, good to {self.digits:.0f} digits"),
            ("power of d", _listed(self.power)),
            ("minimum", _listed(self.minimum)),
            ("eigenvalues", f"{self.eigenvalues[0]:.4g} to {self.eigenvalues[-1]:.4g}"),
            ("spread", f"{self.spread:.4g}"),
            ("LMS step limit, mean", f"{limits.mean:.4g}"),
            ("LMS step limit, mean square", f"{limits.mean_square:.4g}"),
        ]
        if limits.guaranteed is not None:
            facts.append(("LMS step that holds on these data", f"{limits.guaranteed:.4g}"))
        notes = [
            "The mean-square limit assumes independent Gaussian regressors;"
            " LMS on a correlated delay line diverges below it."
        ]
        if self.rank < self.size:
            notes.append("R is singular, so the optimum is the shortest of many.")
        title = "Error surface" + (f" of {self.samples:,} samples" if self.samples else "")
        return Summary(title, facts=facts, notes=notes)


def _listed(values: ArrayLike) -> str:
    return ", ".join(f"{value:.6g}" for value in np.ravel(values))


def paired_sources(x: ArrayLike | Source, d: ArrayLike | Source) -> tuple[Source, Source]:
    inputs, outputs = as_source("x", x), as_source("d", d)
    if inputs.samples != outputs.samples:
        raise ValueError(
            f"x has {inputs.samples} samples and d has {outputs.samples};"
            " give equal lengths, with samples in rows"
        )
    return inputs, outputs


def channel_shape(source: Source) -> tuple[int, ...]:
    """What a signal adds to the shape of the weights: nothing for one channel of a file."""
    if isinstance(source, ArraySource):
        return source.array.shape[1:]
    return (source.channels,) if source.channels > 1 else ()


def _checked_window(taps: int, delay: int, skip: int) -> tuple[int, int, int]:
    return check_count("taps", taps), check_count("delay", delay, 0), check_count("skip", skip, 0)


def _resolution(values: Array) -> float:
    return float(np.finfo(values.dtype).eps)


def _from_statistics(R: Array, p: Array, power: Array) -> measuring.Bowl:
    if R.ndim != 2 or len(R) != R.shape[1] or not R.size:
        raise ValueError(f"R must be a square matrix, not {R.shape}")
    if p.ndim > 2 or len(p) != len(R) or not p.size:
        raise ValueError(f"p must be ({len(R)},) or ({len(R)}, outputs) to match R, not {p.shape}")
    cross = in_double(p.reshape(len(R), -1)).copy()
    if power.size not in (1, cross.shape[1]) or np.any(power.imag):
        raise ValueError(f"power must be a real number, or one for each output, not {power}")
    for name, values in (("R", R), ("p", p), ("power", power.ravel())):
        require_finite(name, values)
    measuring.check_size(len(R), 1)
    levels = np.sqrt(np.abs(R.diagonal()))
    if np.any(
        np.abs(R - R.conj().T) > 1e-6 * np.outer(levels, levels) + EPSILON * levels.max() ** 2
    ):
        raise ValueError("R must be Hermitian: equal to its conjugate transpose")
    powers = power.real.ravel() + np.zeros(cross.shape[1])
    hermitian = (in_double(R) + R.conj().T) / 2
    bowl = measuring.solve_correlations(hermitian, cross, powers, len(R), _resolution(R))
    slack = max(1e-5, 10**-bowl.digits)
    needed = np.vecdot(cross.T, bowl.optimum.T).real
    if np.any(powers < needed * (1 - slack)):
        raise ValueError(
            f"power must be at least pᴴR⁻¹p = {_listed(needed)}, or the cost would fall below zero"
        )
    unmet = np.abs(hermitian @ bowl.optimum - cross)
    if np.any(unmet > slack * np.maximum(levels, 1e-8 * levels.max())[:, None] * np.sqrt(powers)):
        raise ValueError(
            "p has a part outside the range of the singular R, so the cost has no bottom"
        )
    return bowl
