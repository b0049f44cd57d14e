"""What a result says about its constraints: multipliers, the active set and the KKT residual."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.descent.constraints import Constraints
from adaptfit.descent.landscape import Landscape
from adaptfit.descent.sqp import Problem

_ACTIVE = 1e-7
_TRIAL_MOVE = 1e-3


def kkt_report(
    land: Landscape, constraints: Constraints, x: Array, forces: Array, names: Sequence[str]
) -> dict[str, Any]:
    """The fields of a result at `x`, given the multipliers `forces` of f − Σ force·c.

    The residual is the largest of three ratios: the Lagrangian's slope against the size of its
    terms, the violation against the constraint's own variation, and the work that the multipliers
    do on slack constraints against the objective's variation.
    """
    problem, box, equal = Problem(land, constraints), land.box, constraints.equal
    levels, gradient = constraints.values(x), land.objective.gradient(x)
    jacobian, extents = problem.jacobian(x, levels), problem.extents(x)
    spans = np.abs(jacobian) @ extents + np.abs(levels)
    tight = equal | (levels <= _ACTIVE * spans)
    # At a free minimum all terms vanish, so the slope a little way off counts among them.
    away = np.where(box[1] - x >= x - box[0], _TRIAL_MOVE, -_TRIAL_MOVE) * extents
    turning = np.abs(land.objective.gradient(land.clip(x + away)) - gradient) / _TRIAL_MOVE
    forces = np.where(tight & gradient.any(), forces, 0.0)
    slope = gradient - forces @ jacobian
    touching = np.abs(x - box) <= 1e-12 * extents
    pushes = np.where(touching, np.maximum([slope, -slope], 0), 0.0)
    terms = np.abs(gradient) + np.abs(forces) @ np.abs(jacobian) + np.nan_to_num(turning)
    height = (terms * extents).max() or 1.0
    shortfalls = np.abs(constraints.shortfalls(levels))
    ratios = (
        np.abs(slope - pushes[0] + pushes[1]) * extents / height,
        shortfalls / np.where(spans > 0, spans, 1),
        np.abs(forces * levels) / height,
    )
    labels = constraints.labels + [
        f"{name} {sign} {limit:.10g}"
        for sign, limits in zip((">=", "<="), box, strict=True)
        for name, limit in zip(names, limits, strict=True)
    ]
    return {
        "multipliers": {
            "eq": 0.0 - forces[equal],
            "ineq": forces[~equal] + 0.0,
            "lower": pushes[0],
            "upper": pushes[1],
        },
        "active": [labels[row] for row in np.flatnonzero(np.append(tight, touching))],
        "constraint_names": labels,
        "kkt_residual": float(np.concatenate(ratios).max()),
        "violation": float(shortfalls.max(initial=0)),
    }
