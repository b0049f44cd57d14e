"""The filters that a task can try, by name, each set by one pace between 0 and 1."""

import math
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adaptfit.filters.base import Filter


@dataclass(frozen=True)
class Job:
    """`size` counts the weights, and `trace` is the mean squared length of a regressor."""

    taps: int
    delay: int
    size: int
    trace: float


@dataclass(frozen=True)
class Candidate:
    """`value` turns a pace into the filter's `setting`.

    `cost` is nanoseconds a sample on a typical core. Choices rest on it rather than on a clock,
    so that the same data give the same advice.
    """

    kind: str
    setting: str
    value: Callable[[Job, float], float]
    cost: Callable[[Job], float]
    fewest_taps: int = 1

    def build(self, taps: int, delay: int, value: float) -> "Filter":
        # Loaded by name, so that least squares alone never waits for the compiler.
        return pkgutil.resolve_name(f"adaptfit:{self.kind}")(
            taps, delay=delay, **{self.setting: value}
        )


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _step(job: Job, pace: float) -> float:
    return _rounded(pace)


def _step_a_weight(job: Job, pace: float) -> float:
    return _rounded(pace / job.size)


def _forgetting(job: Job, pace: float) -> float:
    return round(1 - _rounded(pace / (2 * job.size)), 12)


def _wander(job: Job, pace: float) -> float:
    return _rounded(1e-4 * pace**3)


def _plain_step(job: Job, pace: float) -> float:
    return _rounded(pace / (job.trace or 1))


def _linear(fixed: float, factor: float) -> Callable[[Job], float]:
    return lambda job: fixed + factor * job.size


def _square(job: Job) -> float:
    return 27 + 0.045 * job.size**2 if job.size <= 4096 else math.inf


def _logarithmic(fixed: float) -> Callable[[Job], float]:
    return lambda job: job.size / job.taps * (fixed + 4 * math.log2(job.taps))


FILTERS = {
    "lms": Candidate("LMS", "step", _plain_step, _linear(8, 0.07)),
    "nlms": Candidate("NLMS", "step", _step, _linear(8, 0.07)),
    "affine": Candidate("AffineProjection", "step", _step, _linear(85, 0.55)),
    "transform": Candidate("TransformLMS", "step", _step_a_weight, _linear(32, 0.85)),
    "newton": Candidate("LMSNewton", "step", _step, _square),
    "rls": Candidate("RLS", "forgetting", _forgetting, _square),
    "frequency": Candidate("FrequencyLMS", "step", _step, _logarithmic(40), 64),
    "kalman": Candidate("FrequencyKalman", "process_noise", _wander, _logarithmic(45), 64),
}
