"""Least mean squares."""

from numpy.typing import ArrayLike

from adaptfit.core.checks import check_number
from adaptfit.filters.defaults import STEP_SHARE
from adaptfit.filters.gradient import GradientFilter, Rule


class LMS(GradientFilter):
    """w += step·e·conj(x).

    step: in 1/x² units. Left out, it is 0.2 over the regressor's recent energy, and never so
        large that an update overshoots, so the filter cannot diverge.
    leakage: each update first multiplies the weights by 1 − leakage.
    momentum: the share of the last update that is added to the next.
    decay: the step after k updates is step/(1 + k/decay).
    sign_error: use e/|e| for e, so that an impulse in d moves the weights no more than any sample.
    """

    def __init__(
        self,
        taps: int,
        step: float | None = None,
        *,
        leakage: float = 0.0,
        momentum: float = 0.0,
        decay: float | None = None,
        sign_error: bool = False,
        delay: int = 0,
        weights: ArrayLike | None = None,
        missing: str = "refuse",
    ) -> None:
        self.step = None if step is None else check_number("step", step)
        self.leakage = check_number("leakage", leakage, 0, 1, "[)")
        self.momentum = check_number("momentum", momentum, 0, 1, "[)")
        self.decay = None if decay is None else check_number("decay", decay)
        self.sign_error = bool(sign_error)
        super().__init__(taps, delay, weights, missing)

    def _rule(self) -> Rule:
        if self.step is None:
            step = STEP_SHARE * (1 - self.momentum)
            rule = Rule(step, 0.0, STEP_SHARE, follows_level=True, guarded=True, smoothing=1.0)
        else:
            rule = Rule(self.step, 1.0, 0.0, follows_level=False, guarded=False)
        return rule._replace(
            slowing=0.0 if self.decay is None else 1 / self.decay,
            retention=1 - self.leakage,
            momentum=self.momentum,
            sign_error=self.sign_error,
        )

    def _is_stable(self, size: int) -> bool:
        return self.step is None

    def _stable_step(self, size: int, energy: float) -> float:
        # No update lengthens the weight error while step·‖x‖² ≤ 2.
        step = (1 - self.momentum) / energy
        return min(step, self.step / 10) if self.sign_error and self.step else step
