"""Which update rule of the theory a filter follows."""

from typing import TYPE_CHECKING, Any

from adaptfit.filters.defaults import STEP_SHARE, matrix_forgetting
from adaptfit.surface.geometry import Geometry

if TYPE_CHECKING:
    from adaptfit.filters.base import Filter
    from adaptfit.filters.inverse import InverseFilter


class NoTheory(ValueError):
    """The filter follows no rule whose learning can be predicted."""


def rule_of(filter: "Filter", surface: Geometry) -> dict[str, Any]:
    """The arguments of `theory.predict` that describe this filter as it stands."""
    from adaptfit.filters.lms import LMS
    from adaptfit.filters.newton import LMSNewton
    from adaptfit.filters.nlms import NLMS
    from adaptfit.filters.rls import RLS
    from adaptfit.filters.transform import TransformLMS

    size, weights = surface.size, filter.weights
    if filter.taps not in (1, size, surface.taps):
        raise ValueError(f"the filter has {filter.taps} taps, and the surface {size} weights")
    rule: dict[str, Any] = {"start": weights.ravel() if weights.any() else None}
    match filter:
        case LMS(leakage=0, momentum=0, decay=None, sign_error=False):
            step = filter.step or STEP_SHARE / (surface.R.trace().real or 1)
            return rule | {"method": "lms", "step": step}
        case NLMS():
            return rule | {
                "method": "nlms",
                "step": filter.step,
                "regularization": filter.regularization,
            }
        case LMSNewton():
            if filter.correlation is None:
                rule |= _estimating(filter, size)
            return rule | {"method": "lms-newton", "step": filter.step}
        case TransformLMS():
            step, rule["delay_line"] = filter.step or STEP_SHARE / size, filter.taps > 1
            rule["forgetting"] = filter.forgetting
            return rule | {"method": "transform", "step": step, "transform": filter.transform}
        case RLS():
            return rule | {"method": "rls", "step": None} | _estimating(filter, size)
    raise NoTheory(f"there is no theory here for {type(filter).__name__} with these settings")


def _estimating(filter: "InverseFilter", size: int) -> dict[str, Any]:
    forgetting = filter.forgetting or matrix_forgetting(size)
    return {"forgetting": forgetting, "regularization": filter.regularization}
