"""Starts for many fits: solutions of some curves serve as a library for the rest."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adaptfit.core.checks import Array
from adaptfit.fitting import recovery, stalls
from adaptfit.fitting.batch.chunk import Chunk, Table
from adaptfit.fitting.batch.passes import Attempt, Passes
from adaptfit.fitting.problem import Problem
from adaptfit.fitting.solving import MAX_ITERATIONS, solve, with_loss_scale
from adaptfit.fitting.starts.finding import find_starts
from adaptfit.fitting.workspace import POINTS, Status
from adaptfit.models.calculus import linear_names
from adaptfit.models.graph import walk

_SAMPLE = 256
_LIBRARY = 64
_PROBE = 32
_SEARCHES, _PATIENCE = 60, 3
_linear_names = functools.lru_cache(maxsize=64)(linear_names)
_KINKS = frozenset({"fabs", "min", "max", "where", "lt", "le"})


def from_library(library: Array, tries: int, keep_given: bool, chunk: Chunk) -> Table:
    """Fit each curve from the entries that suit it best once their linear part is solved."""
    batch, names = chunk.batch, chunk.model.names
    linear = np.isin(names, _linear_names(chunk.model.expression, names))
    # Squares are solved in one step, but for bounds. Counts must keep the model positive.
    options = {"loss": "squares", "method": "gauss-newton", "max_iterations": 2}
    if chunk.plan.loss == "poisson":
        options = {"method": "more", "max_iterations": 8, "tolerance": 0.3}
    costs, points = np.empty((len(library), chunk.fits)), []
    for index, entry in enumerate(library):
        start = np.where(np.isnan(batch.start), entry, batch.start) if keep_given else entry[None]
        start = start.clip(batch.low, batch.high)
        low, high = np.where(linear, batch.low, start), np.where(linear, batch.high, start)
        solved = chunk.solve(batch._replace(start=start, low=low, high=high), **options)
        costs[index] = np.where(solved.status < Status.UNDEFINED, solved.cost, np.inf)
        points.append(solved.params.T)
    order = np.argsort(costs, axis=0, kind="stable")[:tries]
    best, *others = (chunk.fit(start) for start in np.array(points)[order, np.arange(chunk.fits)])
    for other in others:
        better = other.beats(best)
        best.put(better, other.take(better))
    guided = keep_given and not np.isnan(batch.start[:, ~linear]).all()
    return chunk.tidy(best, borrowed=not guided)


def first_attempt(passes: Passes, selected: Array, keep_given: bool = True) -> Attempt:
    """Solve a sample of the curves thoroughly, and keep as few of its solutions as will do."""
    indices = np.sort(
        np.random.default_rng(0).choice(selected, min(_SAMPLE, len(selected)), replace=False)
    )
    # Parameters of 1 tell curves that are bad data from those that are worth a search.
    ones = np.ones((1, passes.n))
    sample = _Review(passes, indices, passes.over(_library_attempt(ones, 1, keep_given), indices))
    sample.search(np.flatnonzero(sample.table.status <= Status.UNDEFINED), keep_given)
    library = sample.library()
    if not len(library):
        return _library_attempt(ones, 1, keep_given)
    for size in (1, 4, 16):
        trial = passes.over(_library_attempt(library[:size], 1, keep_given), indices)
        if not (sample.table.beats(trial) & (sample.table.status <= Status.UNDETERMINED)).any():
            return _library_attempt(library[: 1 if size == 1 else 2 * size], 1, keep_given)
    return _library_attempt(library, 2, keep_given)


def _library_attempt(library: Array, tries: int, keep_given: bool) -> Attempt:
    return functools.partial(from_library, library, tries, keep_given)


def retry(passes: Passes, table: Table, had_starts: bool, limited: bool) -> None:
    """Try again where fits failed, or ended far worse than the rest. `limited`: no long runs."""
    review = _Review(passes, None, table)
    if had_starts and not limited and _starts_mislead(passes, table):
        usable = np.flatnonzero(table.status <= Status.UNDEFINED)
        review.adopt(usable, passes.over(first_attempt(passes, usable, False), usable))
        had_starts = False
    if len(failed := review.failed()):
        failed = _mend(review, failed, limited)
    review.where_it_helps(review.outliers(10 if had_starts else 2), review.borrow)
    # A search takes as long as a hundred thousand fits, so it has to be worth it.
    lost = failed[table.status[failed] > Status.UNDETERMINED]
    if not had_starts:
        review.search(np.union1d(lost, review.outliers(4)))
    elif 50 * len(lost) >= len(table.status):
        review.search(lost)
    loose = failed[table.status[failed] == Status.UNDETERMINED]
    review.where_it_helps(loose, review.doubt)


def _mend(review: "_Review", failed: Array, limited: bool) -> Array:
    """Give each kind of failure its remedy. Returns those of `failed` that a search may help."""
    plan, status = review.passes.plan, review.table.status
    if limited:
        failed = failed[status[failed] != Status.ITERATION_LIMIT]
    else:
        review.where_it_helps(np.flatnonzero(status == Status.ITERATION_LIMIT), review.persist)
    if plan.loss == "poisson":
        review.where_it_helps(review.stalled(), review.follow_zero_counts)
    # One at a time, which is worth it for few fits, or for a model that is made to stall.
    if len(status) <= _SAMPLE or any(node.op in _KINKS for node in walk([plan.expression])):
        review.where_it_helps(review.stalled(), review.settle)
    failed = failed[status[failed] != Status.CONVERGED]
    review.where_it_helps(failed, review.borrow)
    return failed


def _starts_mislead(passes: Passes, table: Table) -> bool:
    """Whether a probe finds a fit that missed its data, where a search does far better."""
    places = _evenly(len(table.status), _PROBE)
    places = places[table.status[places] < Status.UNDEFINED]
    if not len(places):
        return False
    chunk = Chunk(replace(passes.plan, gpu=None), passes.stack.take(places))
    rss = table.values[-2, places]
    poor = np.flatnonzero(rss > recovery.POOR * _variation(chunk))
    for row in poor[np.argsort(-rss[poor])][:_PATIENCE]:
        problem = _clean_problem(chunk, row)
        start = chunk.batch.start[row % len(chunk.batch.start)]
        params = table.params[:, places[row]]
        if recovery.missed_the_data(problem, start, params):
            best = find_starts(problem, np.where(problem.low < problem.high, np.nan, start)).best
            old, new = (solve(problem, point) for point in (params, best))
            return 2 * new.cost < old.cost and recovery.improves(problem, new, old)
    return False


def _variation(chunk: Chunk) -> Array:
    """Each curve's RSS about its mean."""
    y, weights = chunk.batch.y, chunk.batch.weights
    with np.errstate(all="ignore"):
        squares = np.where(y == y, weights**2, 0)
        y = np.where(squares != 0, y, 0)
        mean = np.sum(squares * y, axis=1, keepdims=True) / squares.sum(axis=1, keepdims=True)
        return np.sum(squares * (y - mean) ** 2, axis=1)


class _Review:
    """Improves a table in place. Its columns are the curves `indices`, or else all of them."""

    def __init__(self, passes: Passes, indices: Array | None, table: Table) -> None:
        self.passes, self.indices, self.table = passes, indices, table

    def curves(self, places: Array) -> Array:
        return places if self.indices is None else self.indices[places]

    def failed(self) -> Array:
        places = np.flatnonzero(self.table.status)
        return places[self.table.status[places] <= Status.UNDEFINED]

    def doubtful(self) -> Array:
        return np.union1d(self.failed(), self.outliers(4))

    def stalled(self) -> Array:
        return np.flatnonzero(self.table.status == Status.STALLED)

    def outliers(self, factor: float) -> Array:
        """Converged fits whose cost per point is far above the median, even for few points."""
        some = _evenly(len(self.table.status), 1024)
        some = some[self.table.status[some] <= Status.UNDETERMINED]
        if not len(some):
            return some
        points = self.table.counts[POINTS, some]
        freedom = max(int(points.sum()) / len(some) - self.passes.n, 1)
        median = np.sort(self.table.cost[some] / points)[len(some) // 2]
        limit = median * max(factor, 1 + 8 / freedom**0.5 + 16 / freedom)
        places = np.flatnonzero(self.table.cost > limit * self.table.counts[POINTS])
        return places[self.table.status[places] <= Status.UNDETERMINED]

    def library(self) -> Array:
        """Verified solutions: a typical one, and then each the farthest from those before it."""
        good = np.flatnonzero(self.table.status == Status.CONVERGED)
        good = good if len(good) else np.flatnonzero(self.table.status == Status.UNDETERMINED)
        points = self.table.params[:, good[_evenly(len(good), 8 * _LIBRARY)]].T
        if not len(points):
            return points
        ranks = points.argsort(axis=0, kind="stable").argsort(axis=0) / len(points)
        model = self.passes.plan.model
        ranks[:, np.isin(model.names, _linear_names(self.passes.plan.expression, model.names))] *= (
            0.01
        )
        order = [int(np.sum((ranks - ranks.mean(axis=0)) ** 2, axis=1).argmin())]
        distance = np.full(len(points), np.inf)
        while len(order) < min(_LIBRARY, len(points)):
            distance = np.minimum(distance, np.sum((ranks - ranks[order[-1]]) ** 2, axis=1))
            order.append(int(distance.argmax()))
        return points[order]

    def where_it_helps(self, places: Array, remedy: Callable[[Array], int]) -> None:
        """Where many fits are beyond help, as in an image's background, a probe shows it."""
        if not len(places):
            return
        probe = places[_evenly(len(places), _PROBE)]
        helped = remedy(probe)
        few = remedy == self.borrow and 20 * len(places) <= len(self.table.status)
        if (helped or few) and len(rest := np.setdiff1d(places, probe)):
            remedy(rest)

    def adopt(self, places: Array, new: Table) -> int:
        """Keep what is better, and count the fits that are verified thanks to it."""
        better = new.beats(self.table.take(places))
        self.table.put(places[better], new.take(better))
        return int(np.count_nonzero(better & (new.status <= Status.UNDETERMINED)))

    def persist(self, places: Array) -> int:
        attempt = functools.partial(Chunk.fit, max_iterations=MAX_ITERATIONS)
        start = self.table.params[:, places]
        return self.adopt(places, self.passes.over(attempt, self.curves(places), 32, start))

    def borrow(self, places: Array, library: Array | None = None) -> int:
        library = self.library() if library is None else library
        if not len(library) or not len(places):
            return 0
        attempt = _library_attempt(library, 3, False)
        return self.adopt(places, self.passes.over(attempt, self.curves(places), 16))

    def follow_zero_counts(self, places: Array) -> int:
        start = self.table.params[:, places]
        return self.adopt(places, self.passes.over(_follow_zeros, self.curves(places), 32, start))

    def settle(self, places: Array) -> int:
        start = self.table.params[:, places]
        return self.adopt(places, self.passes.over(_settle, self.curves(places), 64, start))

    def doubt(self, places: Array) -> int:
        """Mark as stalled the fits that are undetermined only for want of digits."""
        start = self.table.params[:, places]
        verdicts = self.passes.over(_doubt, self.curves(places), 64, start).status
        self.table.status[places[verdicts == Status.STALLED]] = Status.STALLED
        return int(np.count_nonzero(verdicts == Status.STALLED))

    def search(self, places: Array, keep_given: bool = False) -> None:
        """Search the worst explained curve, share what is found, and repeat while it pays."""
        if not len(places):
            return
        places = places[_evenly(len(places), _SAMPLE)] if self.indices is None else places
        chunk = Chunk(self.passes.plan, self.passes.stack.take(self.curves(places)))
        total = _variation(chunk)
        waiting, misses = total > 0, 0
        # A few curves, such as the groups of a table, may have little in common: search them all.
        patience = _SEARCHES if keep_given and len(places) <= _PROBE else _PATIENCE
        finds = []
        for turn in range(_SEARCHES):
            if misses == patience or not waiting.any():
                break
            row = self._worst(places, total, waiting, turn)
            waiting[row], problem = False, _clean_problem(chunk, row)
            start = chunk.batch.start[row % len(chunk.batch.start)] if keep_given else np.nan
            found = find_starts(problem, np.where(problem.low < problem.high, start, problem.low))
            old = self.table.take(places[[row]])
            new = chunk.fit(found.best[None], np.array([row]), max_iterations=MAX_ITERATIONS)
            helped = self.adopt(places[[row]], new)
            # Noise has many optima of about one cost. Only a real gain is worth passing on.
            gained = helped and (old.status[0] >= Status.UNDEFINED or new.cost < 0.7 * old.cost)
            misses = 0 if gained else misses + 1
            if gained or turn == 0:
                self.borrow(places, found.best[None])
                self.borrow(places)
                finds += [found.best] * bool(gained)
            if self.indices is None:
                waiting &= np.isin(places, self.doubtful())
        if finds and self.indices is None:
            library = np.vstack([finds, self.library()])
            self.borrow(np.setdiff1d(self.doubtful(), places), library)

    def _worst(self, places: Array, total: Array, waiting: Array, turn: int) -> int:
        """By turns the largest misfit, and the largest beside the curve's own variation."""
        known = self.table.take(places)
        misfit = np.where(known.status < Status.UNDEFINED, np.fmin(known.values[-2], total), total)
        with np.errstate(all="ignore"):
            score = misfit / total if turn % 2 else misfit
        return int(np.where(waiting, score, -1).argmax())


def _evenly(count: int, most: int) -> Array:
    return np.arange(count) if count <= most else np.arange(most) * count // most


def _clean_problem(chunk: Chunk, row: int) -> Problem:
    problem = chunk.problem(chunk.batch, row, chunk.plan.loss)
    kept = (problem.weights != 0) & (problem.y == problem.y)
    return replace(problem.subset(kept), loss_scale=chunk.plan.loss_scale)


def _follow_zeros(chunk: Chunk) -> Table:
    start = chunk.batch.start
    for barrier in stalls.BARRIERS:
        batch = chunk.batch._replace(start=start, loss_scale=np.array([barrier]))
        table = chunk.solve(batch)
        start = table.params.T
    there = chunk.fit(start, max_iterations=0)
    there.status[:] = table.status
    return there


def _doubt(chunk: Chunk) -> Table:
    table = Table.blank(len(chunk.model.names), chunk.fits, Status.UNDETERMINED)
    for row, start in enumerate(chunk.batch.start):
        problem = _clean_problem(chunk, row)
        there = solve(problem, start, 0)._replace(status=Status.UNDETERMINED)
        table.status[row] = recovery.doubt_looseness(problem, there).status
    return table


def _settle(chunk: Chunk) -> Table:
    table = Table.blank(len(chunk.model.names), chunk.fits, Status.STOPPED)
    for row, start in enumerate(chunk.batch.start):
        problem = _clean_problem(chunk, row)
        if chunk.plan.finds_scale:
            problem, start = with_loss_scale(problem, start)
        outcome = solve(problem, start)
        if outcome.status == Status.STALLED:
            outcome = stalls.settle(problem, outcome)
        if outcome.converged:
            # The batch's own reckoning of errors and cost, at the point that was verified.
            table.put([row], chunk.fit(outcome.params[None], np.array([row]), max_iterations=0))
            table.status[row] = outcome.status
    return table
