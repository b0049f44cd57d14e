"""Starting values from the form of the model and the data alone.

The search draws from a generator with a fixed seed, so the same input gives the same answer.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.core.errors import Interrupted
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.robust import TUNING
from adaptfit.fitting.solving import Outcome, linearise, solve, with_loss_scale
from adaptfit.fitting.starts.basins import Search, rank_by_cost
from adaptfit.fitting.starts.rows import condensed, forgiving, stand_in
from adaptfit.fitting.starts.sampler import Sampler
from adaptfit.fitting.starts.structure import WAVES
from adaptfit.fitting.starts.symmetry import Symmetries
from adaptfit.fitting.workspace import DISPERSION, Status
from adaptfit.models.calculus import is_linear
from adaptfit.models.graph import walk

_ROWS, _ROWS_PER_PARAMETER, _MOST_ROWS = 320, 24, 50_000
_FINALISTS, _MAX_ALTERNATIVES = 6, 3
# In variances of the noise: what one parameter may add to the cost, at 95% confidence; and a tie.
_AS_GOOD, _TIED = 3.84, 1e-4


class Starts(NamedTuple):
    """The best parameters, different ones that fit as well, and remarks on signs and order."""

    best: Array
    alternatives: list[Array]
    notes: list[str]


def find_starts(problem: Problem, start: Array) -> Starts:
    """Search for the parameters that are NaN in `start`."""
    given = np.where(problem.low < problem.high, start, np.nan)
    free = list(itertools.compress(problem.names, problem.low < problem.high))
    if problem.loss == "squares" and problem.expression and is_linear(problem.expression, free):
        return _anywhere(problem, given, 0)  # there is only one basin
    problem = forgiving(problem)
    with np.errstate(all="ignore"):
        search = _prepare(problem)
        try:
            guided = _follow_starts(search, given)
            search.run()
            while _needs_more_rows(search):
                search = _with_more_rows(search)
            return _choose(problem, search, given, guided)
        except KeyboardInterrupt:
            reached = solve(problem, search.basins[0].point, 0) if search.basins else None
            raise Interrupted(reached and reached._replace(status=Status.STOPPED)) from None


def _anywhere(problem: Problem, given: Array, otherwise: float) -> Starts:
    return Starts(np.nan_to_num(given, nan=otherwise).clip(problem.low, problem.high), [], [])


def _prepare(problem: Problem) -> Search:
    rng = np.random.default_rng(0)
    rows = max(_ROWS, _ROWS_PER_PARAMETER * len(problem.names))
    if problem.expression is None and not _is_pointwise(problem, rng):
        whole = stand_in(problem, sort=False)
        return Search(whole, whole, rng)
    whole, smooth = stand_in(problem, sort=True), _is_smooth(problem)
    return Search(condensed(whole, rows if smooth else 2 * rows, smooth, rng), whole, rng)


def _is_smooth(problem: Problem) -> bool:
    """Whether the model is sure to change little between neighbours along one column."""
    if problem.expression is None or len(problem.columns) != 1:
        return False
    return all(node.op not in WAVES for node in walk([problem.expression]))


def _is_pointwise(problem: Problem, rng: np.random.Generator) -> bool:
    """Whether a function ignores the other rows, as a convolution or an integral does not."""
    rows = rng.permutation(len(problem.y))[:50]
    few = stand_in(problem.subset(rows), sort=False)
    probes = Sampler(few, few, None, rng).probes[:3]
    alike = (np.allclose(few.predict(p), problem.predict(p)[rows], 1e-12, 0) for p in probes)
    return len(probes) > 0 and all(alike)


def _needs_more_rows(search: Search) -> bool:
    """Whether a term is so weak that the rows picked for the search hardly show it."""
    problem, structure = search.problem, search.structure
    if problem is search.whole or _is_smooth(problem) or len(problem.y) > _MOST_ROWS / 8:
        return False
    if not (search.basins and structure and structure.amplitudes):
        return False
    outcome = solve(problem, search.basins[0].point, 0)
    places = [problem.names.index(name) for name in structure.amplitudes]
    return bool((np.abs(outcome.params) < 8 * outcome.errors)[places].any())


def _with_more_rows(search: Search) -> Search:
    rows = 8 * len(search.problem.y)
    wider = Search(condensed(search.whole, rows, False, search.rng), search.whole, search.rng)
    wider.descend([basin.point for basin in search.basins[:_FINALISTS]])
    wider.run(thorough=False)
    return wider


def _follow_starts(search: Search, given: Array) -> Array | None:
    """The optimum that the given starts lead to, with the others searched for while those hold."""
    problem = search.problem
    held = ~np.isnan(given) & np.isin(problem.names, search.nonlinear)
    if not held.any():
        return None
    low, high = (np.where(held, given, end) for end in (problem.low, problem.high))
    guided = Search(replace(problem, low=low, high=high), search.whole, search.rng)
    guided.run(thorough=False)
    basins = sorted(guided.basins, key=lambda basin: not basin.isolated)[:3]
    reached = [solve(problem, basin.point, 400, 1e-3).params for basin in basins]
    search.descend(reached)
    return reached[0] if reached else None


def _choose(problem: Problem, search: Search, given: Array, guided: Array | None) -> Starts:
    if not search.basins:
        return _anywhere(problem, given, 1)
    if (bare := _without_terms(search)) is not None:
        return Starts(bare, [], [])
    symmetries = Symmetries(search, given)
    near = search.lowest * (1 + 30 / max(1, len(search.problem.y) - len(given))) + search.floor
    points = [basin.point for basin in search.basins[:_FINALISTS] if basin.cost <= near]
    if problem.loss in TUNING and problem.loss_scale is None:
        problem, points[0] = with_loss_scale(problem, points[0])

    def finish(points: list[Array]) -> list[Outcome]:
        outcomes = [_polish(problem, search, symmetries.usual_form(point)) for point in points]
        return sorted(outcomes, key=rank_by_cost)

    outcomes = finish(points)
    noise = _noise(problem, outcomes[0])
    equals = [o for o in outcomes if o.cost <= outcomes[0].cost + _AS_GOOD * noise] or outcomes[:1]
    best, notes = _most_plausible(equals, symmetries, noise), []
    if guided is not None:
        (asked,) = finish([guided])
        if asked.converged and asked.cost <= best.cost + _TIED * noise:
            best = asked
        elif asked.status == Status.CONVERGED and fits_another_feature(problem, asked, best, noise):
            values = ", ".join(map("{} = {:.6g}".format, problem.names, best.params))
            notes.append(f"Away from the given start, the data fit better with {values}.")
            best, equals = asked, []
    point = symmetries.usual_form(best.params)
    if best.status != Status.CONVERGED:
        return Starts(point, [], notes)
    rivals = _different(problem, symmetries, point, [o for o in equals if o is not best], noise)
    return Starts(point, rivals, notes + symmetries.notes(point))


def _without_terms(search: Search) -> Array | None:
    """An exact fit with every amplitude at zero, so that constant data is given no shape."""
    problem, structure = search.problem, search.structure
    if not structure or search.lowest > search.floor:
        return None
    point = np.where(np.isin(problem.names, structure.amplitudes), 0, search.basins[0].point)
    point = point.clip(problem.low, problem.high)
    held = np.isin(problem.names, structure.amplitudes + structure.nonlinear)
    low, high = (np.where(held, point, end) for end in (problem.low, problem.high))
    outcome = solve(replace(problem, low=low, high=high), point)
    return outcome.params if outcome.cost <= search.floor else None


def _most_plausible(equals: list[Outcome], symmetries: Symmetries, noise: float) -> Outcome:
    """Of fits that the data cannot tell apart, which come lowest cost first."""
    # A cost that still falls as parameters run off to infinity is no answer.
    equals = [outcome for outcome in equals if outcome.converged] or equals
    equals = [outcome for outcome in equals if not symmetries.cancels(outcome.params)] or equals
    tied = [outcome for outcome in equals if outcome.cost <= equals[0].cost + _TIED * noise]
    return min(
        tied or equals,
        key=lambda o: symmetries.preference(o.params),
    )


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
    if search.structure and search.structure.thresholds:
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
    """The place of a jump has no slope, so no descent moves it."""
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
    problem: Problem, symmetries: Symmetries, best: Array, others: list[Outcome], noise: float
) -> list[Array]:
    """Optima that the error bars of `best` do not cover, and that no relabelling gives."""
    points = [symmetries.usual_form(o.params) for o in others if o.status == Status.CONVERGED]
    if not points:
        return []
    kept, factor = [best], linearise(problem, best)[0]
    for point in points:
        apart = all(np.sum((factor @ (point - other)) ** 2) > 9 * noise for other in kept)
        if apart and not any(symmetries.is_relabelling(point, other) for other in kept):
            kept.append(point)
    return kept[1 : 1 + _MAX_ALTERNATIVES]
