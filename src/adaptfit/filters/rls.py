"""Recursive least squares."""

from numpy.typing import ArrayLike

from adaptfit.filters.inverse import InverseFilter
from adaptfit.filters.settings import check_forgetting, check_regularization


class RLS(InverseFilter):
    """After each sample, the weights minimise Σ forgetting^(k−i)·|d(i) − wᵀx(i)|².

    forgetting: the memory is 1/(1 − forgetting) samples. Left out, that is 1000 samples, or 20 for
        each weight if that is more.
    regularization: P(0) = I/regularization. Left out, it follows each input's level.
    """

    def __init__(
        self,
        taps: int,
        forgetting: float | None = None,
        *,
        regularization: float | None = None,
        delay: int = 0,
        weights: ArrayLike | None = None,
        missing: str = "refuse",
    ) -> None:
        self.forgetting = check_forgetting(forgetting)
        self.regularization = check_regularization(regularization, "()")
        super().__init__(taps, delay, weights, missing)

    def _is_stable(self, size: int) -> bool:
        return True
