"""LMS/Newton: LMS with the inverse correlation ahead of the gradient, so all modes settle alike."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptfit.core.checks import Array, check_number
from adaptfit.core.vectors import padded
from adaptfit.filters import preconditioned, settings
from adaptfit.filters.engine import Engine, Layout, aligned_zeros, line_order, padded_rows
from adaptfit.filters.inverse import InverseFilter


class LMSNewton(InverseFilter):
    """w += (step/N)·R⁻¹·e·conj(x), over N weights.

    step: has no units. The error settles about step/2 above its minimum.
    correlation: R = E[conj(x)·xᵀ], ordered as one output's `weights.ravel()`. Left out, R is a
        running mean, and step = N·(1 − forgetting) gives RLS.
    forgetting, regularization: of the running mean, as in `RLS`.
    """

    def __init__(
        self,
        taps: int,
        step: float = 0.1,
        correlation: ArrayLike | None = None,
        forgetting: float | None = None,
        *,
        regularization: float | None = None,
        delay: int = 0,
        weights: ArrayLike | None = None,
        missing: str = "refuse",
    ) -> None:
        self.step = check_number("step", step)
        self.correlation = None if correlation is None else settings.as_correlation(correlation)
        self.forgetting = settings.check_forgetting(forgetting)
        self.regularization = settings.check_regularization(regularization, "()")
        if correlation is not None and (forgetting, regularization) != (None, None):
            raise ValueError(
                "forgetting and regularization are for an estimated correlation, not a given one"
            )
        super().__init__(taps, delay, weights, missing)

    @property
    def _entry_point(self) -> Any:  # type: ignore[override]
        return super()._entry_point if self.correlation is None else preconditioned.run

    def _boost(self, size: int) -> tuple[float, float]:
        forgetting = self._forgetting(size)
        if forgetting == 1:
            return 0.0, self.step / size
        return self.step / (size * (1 - forgetting)), 0.0

    def _is_stable(self, size: int) -> bool:
        if self.correlation is not None:
            return False
        boost, boost_rate = self._boost(size)
        # Up to twice the RLS gain, no update makes its own error larger.
        return (boost <= 2 and not boost_rate) or (self.regularization is None and self.step < 2)

    def _stable_step(self, size: int, energy: float) -> float:
        if self.correlation is not None:
            return size / (energy * np.linalg.norm(_invert(self.correlation), 2))
        if self.regularization is None:
            return 0.5
        return size * (1 - self._forgetting(size)) or self.step / 100

    def _needs_complex(self) -> bool:
        return self.correlation is not None and bool(self.correlation.imag.any())

    def _start_arrays(self, layout: Layout, working: np.dtype[Any]) -> dict[str, Array]:
        if self.correlation is None:
            return super()._start_arrays(layout, working)
        settings.require_size("correlation", self.correlation, self.taps * layout.inputs)
        return {}

    def _kernel_state(self, engine: Engine) -> Any:
        if self.correlation is None:
            return super()._kernel_state(engine)
        weights, inputs = engine.arrays["weights"], engine.layout.inputs
        order = line_order(self.taps, inputs)
        matrix = self.step / len(order) * _invert(self.correlation)[np.ix_(order, order)]
        direction = aligned_zeros(padded(len(order)), weights.dtype)
        return preconditioned.State(
            weights, padded_rows(matrix.T, weights.dtype), direction, inputs
        )


def _invert(correlation: Array) -> Array:
    """The pseudo-inverse, taken at unit diagonal so that the inputs' units do not set the rank."""
    powers = correlation.diagonal().real
    scale = np.outer(*[np.where(powers > 0, powers, np.inf) ** -0.5] * 2)
    return scale * np.linalg.pinv(scale * correlation, rtol=1e-12, hermitian=True)
