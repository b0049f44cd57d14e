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
    """`value` turns a pace into the filter's `setting`; `cost` is multiplications a sample."""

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


def _linear(factor: float) -> Callable[[Job], float]:
    return lambda job: factor * job.size


def _square(factor: float) -> Callable[[Job], float]:
    return lambda job: factor * job.size * (job.size + 16)


def _logarithmic(factor: float) -> Callable[[Job], float]:
    return lambda job: factor * job.size / job.taps * math.log2(2 * job.taps)


FILTERS = {
    "lms": Candidate(
        "LMS", "step", lambda job, pace: _rounded(pace / (job.trace or 1)), _linear(2)
    ),
    "nlms": Candidate("NLMS", "step", _step, _linear(2)),
    "affine": Candidate("AffineProjection", "step", _step, _linear(8)),
    "transform": Candidate("TransformLMS", "step", _step_a_weight, _linear(16)),
    "newton": Candidate("LMSNewton", "step", _step, _square(1.1)),
    "rls": Candidate("RLS", "forgetting", _forgetting, _square(1)),
    "frequency": Candidate("FrequencyLMS", "step", _step, _logarithmic(100), 64),
    "kalman": Candidate("FrequencyKalman", "process_noise", _wander, _logarithmic(200), 64),
}
