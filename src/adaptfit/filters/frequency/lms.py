"""Partitioned frequency-domain LMS, normalised in every bin."""

import math

from numpy.typing import ArrayLike

from adaptfit.core.checks import check_number
from adaptfit.filters.frequency.base import FrequencyFilter
from adaptfit.filters.settings import check_regularization


class FrequencyLMS(FrequencyFilter):
    """A long filter with a fixed step, which converges as fast in weak bands as in strong ones.

    The weights move once every `block` samples, but the output has no delay. `step` and
    `regularization` mean what they do in `NLMS`.
    """

    def __init__(
        self,
        taps: int,
        block: int | None = None,
        *,
        step: float = 0.5,
        regularization: float | None = None,
        delay: int = 0,
        weights: ArrayLike | None = None,
        missing: str = "refuse",
    ) -> None:
        super().__init__(taps, block, delay, weights, missing)
        self.step = check_number("step", step)
        self.regularization = check_regularization(regularization)

    def _rule(self) -> tuple[float, float, float]:
        # Regularised by its own error, an unstable step would thrash without ever being reported.
        automatic = math.nan if self.step < 2 else 0.0
        return self.step, automatic if self.regularization is None else self.regularization, 0.0

    def _is_stable(self, size: int) -> bool:
        return self.step <= 1

    def _stable_step(self, size: int, energy: float) -> float:
        return 0.5
