"""Starting values from the form of the model and the data alone.

The search draws from a generator with a fixed seed, so the same input gives the same answer.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.errors import Interrupted
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.robust import TUNING
from adaptfit.fitting.solving import Outcome, linearise, solve, with_loss_scale
from adaptfit.fitting.starts_rows import as_squares, condensed
from adaptfit.fitting.starts_search import Search
from adaptfit.fitting.starts_structure import WAVES
from adaptfit.fitting.starts_symmetry import Symmetries
from adaptfit.fitting.workspace import DISPERSION, Status
from adaptfit.models.graph import walk

_ROWS, _ROWS_PER_PARAMETER = 320, 24
_FINALISTS, _MAX_ALTERNATIVES = 6, 3
# In variances of the noise: what one parameter may add to the cost, at 95% confidence.
_AS_GOOD = 3.84


class Starts(NamedTuple):
    """The best parameters, different ones that fit as well, and remarks on signs and order."""

    best: Array
    alternatives: list[Array]
    notes: list[str]


def find_starts(problem: Problem, start: Array) -> Starts:
    """Search for the parameters that are NaN in `start`."""
    given = np.where(problem.low < problem.high, start, np.nan)
    with np.errstate(all="ignore"):
        search = _prepare(problem)
        try:
            guided = _follow_starts(search, given)
            search.run()
            return _choose(problem, search, given, guided)
        except KeyboardInterrupt:
            reached = solve(problem, search.basins[0].point, 0) if search.basins else None
            raise Interrupted(reached and reached._replace(status=Status.STOPPED)) from None


def _prepare(problem: Problem) -> Search:
    rng, whole = np.random.default_rng(0), as_squares(problem)
    if problem.expression is None:
        # Such a function may look at neighbouring rows, as a convolution or an integral does.
        return Search(whole, whole, rng)
    smooth = all(node.op not in WAVES for node in walk([problem.expression]))
    rows = max(_ROWS, _ROWS_PER_PARAMETER * len(problem.names)) * (1 if smooth else 2)
    return Search(condensed(whole, rows, smooth, rng), whole, rng)


def _follow_starts(search: Search, given: Array) -> Array | None:
    """The optimum that the given starts lead to, with the others searched for while those hold."""
    problem, known = search.problem, ~np.isnan(given)
    if not any(known[problem.names.index(name)] for name in search.nonlinear):
        return None
    held = known & np.isin(problem.names, search.nonlinear)
    low, high = (np.where(held, given, end) for end in (problem.low, problem.high))
    narrow = replace(problem, low=low, high=high)
    guided = Search(narrow, search.whole, search.rng)
    guided.run(thorough=False)
    if not guided.basins:
        return None
    search.descend(np.array([basin.point for basin in guided.basins[:1]]))
    reached = search.basins[0].point if search.basins else None
    search.descend(np.array([basin.point for basin in guided.basins[1:]]))
    return reached


def _choose(problem: Problem, search: Search, given: Array, guided: Array | None) -> Starts:
    if not search.basins:
        return Starts(np.nan_to_num(given, nan=1).clip(problem.low, problem.high), [], [])
    symmetries = Symmetries(search, given)
    near = search.lowest * (1 + 30 / max(1, len(search.problem.y) - len(given))) + search.floor
    points = [basin.point for basin in search.basins[:_FINALISTS] if basin.cost <= near]
    if problem.loss in TUNING and problem.loss_scale is None:
        problem, points[0] = with_loss_scale(problem, points[0])
    outcomes = [_polish(problem, search, symmetries.usual_form(point)) for point in points]
    outcomes.sort(key=lambda outcome: np.nan_to_num(outcome.cost, nan=np.inf, posinf=np.inf))
    noise = _noise(problem, outcomes[0])
    equals = [o for o in outcomes if o.cost <= outcomes[0].cost + _AS_GOOD * noise] or outcomes[:1]
    # A cost that still falls as parameters run off to infinity is no answer.
    equals = [outcome for outcome in equals if outcome.converged] or equals
    plain = [outcome for outcome in equals if not symmetries.cancels(outcome.params)] or equals
    tied = [outcome for outcome in plain if outcome.cost <= plain[0].cost + 1e-4 * noise]
    best = min(tied or plain, key=lambda outcome: symmetries.preference(outcome.params))
    notes = []
    if guided is not None:
        asked = _polish(problem, search, symmetries.usual_form(guided))
        if asked.converged and asked.cost <= best.cost + 1e-4 * noise:
            best = asked
        elif asked.converged and fits_another_feature(problem, asked, best, noise):
            values = ", ".join(map("{} = {:.6g}".format, problem.names, best.params))
            notes.append(f"Away from the given start, the data fit better with {values}.")
            best, equals = asked, []
    point = symmetries.usual_form(best.params)
    rivals = _different(problem, symmetries, [best, *equals], noise)
    return Starts(point, rivals, notes + symmetries.notes(point))


def _noise(problem: Problem, outcome: Outcome) -> float:
    """The variance of a weighted residual, or of its rounding error in an exact fit."""
    weighted = problem.y if problem.weights is None else problem.y * problem.weights
    return float(outcome.memory[DISPERSION] + 1e-20 * weighted @ weighted)


def _polish(problem: Problem, search: Search, point: Array) -> Outcome:
    """Descend on all the rows, under the problem's own loss."""
    if problem.loss == "poisson":
        point = _with_positive_counts(problem, search, point)
    # Few rows allow the long valleys that precise data can have; with many, the start is close.
    iterations = int(np.clip(2e7 / problem.y.size / len(point), 20, 2000))
    outcome = solve(problem, point, iterations, 1e-4)
    if search.structure and search.structure.thresholds and search.problem is not search.whole:
        outcome = _slide_thresholds(problem, search, outcome)
    return outcome


def _with_positive_counts(problem: Problem, search: Search, point: Array) -> Array:
    """Least squares may dip below zero between peaks. Fit raised counts until it does not."""
    small = search.problem
    for lift in (0.01, 0.1, 0.3, 1, 3, 10, 100):
        if problem.predict(point).min() >= 0:
            break
        point = solve(replace(small, y=small.y + lift), point, 50, 1e-3).params
    return point


def _slide_thresholds(problem: Problem, search: Search, outcome: Outcome) -> Outcome:
    """The place of a jump has no slope, and the condensed rows fix it only roughly."""
    assert search.structure
    for name in search.structure.thresholds:
        place, point = problem.names.index(name), outcome.params.copy()
        reach = 0.05 * np.ptp(
            np.quantile(search.sampler.draw([name], point, 64)[:, place], [0.1, 0.9])
        )
        for _ in range(int(np.log(len(problem.y))) + 1):
            points = np.tile(point, (7, 1))
            points[:, place] += reach * np.array([0, -1, 1, -2, 2, -3, 3]) / 3
            points = points.clip(problem.low, problem.high)
            costs = np.fmin([solve(problem, trial, 0).cost for trial in points], np.inf)
            point, reach = points[costs.argmin()], reach / 3
        outcome = min(outcome, solve(problem, point, 50, 1e-4), key=lambda o: o.cost)
    return outcome


def fits_another_feature(problem: Problem, asked: Outcome, best: Outcome, noise: float) -> bool:
    """Whether a start picks out what the best fit leaves unexplained, like the lesser of two peaks.

    Otherwise it is just a poor start, and the best fit is what the user wants.
    """
    left, left_by_best = (problem.residuals(outcome.params) ** 2 for outcome in (asked, best))
    only_by_asked = np.maximum(left_by_best - left, 0).sum()
    return bool(only_by_asked > 0.6 * left_by_best.sum() and asked.cost > best.cost + noise)


def _different(
    problem: Problem, symmetries: Symmetries, outcomes: list[Outcome], noise: float
) -> list[Array]:
    """Optima that the error bars of the first do not cover, and that no relabelling gives."""
    if len(outcomes) < 3 or outcomes[0].status != Status.CONVERGED:
        return []
    kept = [symmetries.usual_form(outcomes[0].params)]
    factor = linearise(problem, kept[0])[0]
    for outcome in outcomes[1:]:
        if outcome.status == Status.CONVERGED and len(kept) <= _MAX_ALTERNATIVES:
            point = symmetries.usual_form(outcome.params)
            apart = all(np.sum((factor @ (point - other)) ** 2) > 9 * noise for other in kept)
            if apart and not any(symmetries.is_relabelling(point, other) for other in kept):
                kept.append(point)
    return kept[1:]
