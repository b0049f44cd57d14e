"""The partitioned frequency-domain Kalman filter."""

import math

from numpy.typing import ArrayLike

from adaptfit.core.checks import check_number
from adaptfit.filters.frequency.base import FrequencyFilter


class FrequencyKalman(FrequencyFilter):
    """A long filter that sets its own step in every bin, from how well it knows the path there.

    It holds its weights while the near end talks, and learns anew when the path changes. The
    weights move once every `block` samples, but the output has no delay. `process_noise` is the
    share of its energy by which the path is expected to wander in one sample.
    """

    def __init__(
        self,
        taps: int,
        block: int | None = None,
        *,
        process_noise: float = 1e-8,
        delay: int = 0,
        weights: ArrayLike | None = None,
        missing: str = "refuse",
    ) -> None:
        super().__init__(taps, block, delay, weights, missing)
        self.process_noise = check_number("process_noise", process_noise, 0, 1e-3, "[]")

    def _rule(self) -> tuple[float, float, float]:
        return 0.0, math.nan, self.process_noise

    def _is_stable(self, size: int) -> bool:
        return True
