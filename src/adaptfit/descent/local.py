"""Running a method until a minimum is verified, or the reason why none can be is known."""

from collections.abc import Callable, Iterator

from adaptfit.core.checks import Array
from adaptfit.descent.landscape import TOLERANCE, Landscape, Point
from adaptfit.descent.monitor import Monitor, Stop
from adaptfit.descent.objective import Objective
from adaptfit.descent.plain_minimum import plain_minimum
from adaptfit.descent.quasi_newton import bfgs
from adaptfit.descent.scales import natural_lengths
from adaptfit.descent.survey import take_survey
from adaptfit.descent.verification import SMOOTH_MINIMUM, SUSPECT_GROWTH, Minimum, verify
from adaptfit.descent.widths import measure_widths

# A method yields its steps from a point. It may use the inverse Hessian that comes with it.
Method = Callable[[Landscape, Point, Array | None], Iterator[Point]]

_RESTARTS = 60


def landscape_at(
    objective: Objective, start: Array, value: float, box: Array, tolerance: float = TOLERANCE
) -> Landscape:
    slopes = objective.gradients(start[None]).T if objective.exact else None
    lengths = natural_lengths(objective.value, start, value, box, slopes=slopes)
    land = Landscape(objective, box, lengths, value, tolerance)
    if objective.nudges is not None or objective.averages > 1:
        measure_widths(land, start, value)
    return land


def descend(
    land: Landscape, start: Array, value: float, monitor: Monitor, method: Method = bfgs
) -> Minimum:
    """Descend from `start`, where the objective has `value`. Raises `Stop` without a minimum.

    Whenever the method stops, the point is examined. From a saddle, a plateau or a mere stall
    that finds a lower point, and the method starts again there.
    """
    point, guess = land.point(start, value), None
    try:
        for _ in range(_RESTARTS):
            for point in method(land, point, guess):  # noqa: B020
                monitor.record(point.x, point.value)
                if monitor.iterations % 8 == 0:
                    land.require_finite_course(point.x)
            land.require_finite_course(point.x)
            if plain := plain_minimum(land, point):
                monitor.amend(*plain)
                return Minimum(*plain, SMOOTH_MINIMUM, [], bowl=True)
            survey = take_survey(land, point)
            verdict = verify(land, survey)
            if isinstance(verdict, Minimum):
                monitor.amend(verdict.x, verdict.value)
                return verdict
            point = verdict
            land.note_stall(point.value)
            monitor.record(point.x, point.value)
            guess = survey.inverse(land) if survey.sections and not survey.kinked else None
        raise Stop("stalled", "the steps keep stalling; af.search may get further")
    except Stop as stop:
        if stop.status in ("stalled", "undefined"):
            land.require_finite_course(monitor.x, SUSPECT_GROWTH)
            if monitor.value < -1e30 * abs(value) < 0:
                message = "the problem is apparently unbounded: the objective has a pole here"
                raise Stop("unbounded", message) from None
        raise
