"""Normalised least mean squares."""

from numpy.typing import ArrayLike

from adaptfit.core.checks import check_number
from adaptfit.filters.gradient import GradientFilter, Rule
from adaptfit.filters.settings import check_regularization


class NLMS(GradientFilter):
    """w += step·e·conj(x)/(regularization + ‖x‖²).

    step: stable below 2. The error settles step/(2 − step) above its minimum.
    regularization: left out, a floor under ‖x‖² that follows the signals takes its place.
    """

    def __init__(
        self,
        taps: int,
        step: float = 0.5,
        *,
        regularization: float | None = None,
        delay: int = 0,
        weights: ArrayLike | None = None,
        missing: str = "refuse",
    ) -> None:
        self.step = check_number("step", step)
        self.regularization = check_regularization(regularization)
        super().__init__(taps, delay, weights, missing)

    def _rule(self) -> Rule:
        automatic = self.regularization is None
        guarded = automatic and self.step < 2
        return Rule(self.step, self.regularization or 0.0, 1.0, automatic, guarded)

    def _is_stable(self, size: int) -> bool:
        return self.step < 2
