"""Levenberg-Marquardt in a trust region (Moré, 1978): the one source for every kind of fit.

A value here is a number, for one fit or one GPU thread, or lanes that hold a fit each. So
`where` stands for `if`, and a branch on `any_lane` leaves the other lanes exactly as they were.
A driver evaluates the model at `trial` between `begin` and `advance`, until the status changes.
"""

from math import fabs, inf, sqrt
from typing import Any

from adaptfit.core.compiler import inlined
from adaptfit.fitting.triangles import absorb, back_substitute, column_norm, part
from adaptfit.fitting.workspace import (
    ABSOLUTE,
    BAD_DATA,
    CONVERGED,
    COST,
    CUT,
    DISPERSION,
    EVALUATIONS,
    FLAT,
    FREEDOM,
    GAUSS_NEWTON,
    IDLE,
    ITERATION_LIMIT,
    ITERATIONS,
    LEVENBERG,
    MAX_ITERATIONS,
    METHOD,
    MORE,
    NEAR_BOUND,
    NOISE,
    NUMBERS,
    OFFSET,
    POINTS,
    RADIUS,
    RANK,
    RSS,
    RUNNING,
    SLACK,
    STALLED,
    STATUS,
    SUM_COST,
    SUM_DATA,
    SUM_POINTS,
    SUM_SQUARES,
    TOLERANCE,
    TOO_FEW_POINTS,
    UNDEFINED,
    UNDETERMINED,
    VECTORS,
    State,
)
from adaptfit.models.lanes import any_lane, negated, tail, where, zero_like

EPSILON = 2.0**-52
# Where rounding stops all progress, this distance from the optimum in standard errors will do.
STALL_TOLERANCE = 1e-4


@inlined
def carve(memory: Any, n: int) -> State:
    vectors = tail(memory, NUMBERS)
    triangles = tail(vectors, VECTORS * n)
    size = n * (n + 1)
    return State(
        n,
        memory,
        vectors,
        tail(vectors, n),
        tail(vectors, 2 * n),
        tail(vectors, 3 * n),
        tail(vectors, 4 * n),
        tail(vectors, 5 * n),
        tail(vectors, 6 * n),
        tail(vectors, 7 * n),
        tail(vectors, 8 * n),
        tail(vectors, 9 * n),
        tail(vectors, 10 * n),
        triangles,
        tail(triangles, size),
        tail(triangles, 2 * size),
        tail(triangles, 3 * size),
        tail(triangles, 4 * size),
    )


@part
def begin(s: State) -> None:
    """Start the triangle at the trial point, with the rows of the ridge penalty."""
    n = s.n
    for place in range(SUM_COST, SUM_POINTS + 1):
        s.numbers[place] = 0.0
    for i in range(n * (n + 1)):
        s.fresh[i] = 0.0
    for j in range(n):
        pull = s.ridge[j] * s.trial[j]
        s.fresh[j * (n + 2)] = s.ridge[j]
        s.fresh[j * (n + 1) + n] = -pull
        s.numbers[SUM_COST] += pull * pull


@inlined
def advance(s: State, settings: Any) -> None:
    """Take or refuse the trial point, test for the end, and choose the next trial."""
    first = s.numbers[EVALUATIONS] == 0.0
    accepted = _judge(s, settings, first)
    _move(s, settings, first, accepted)
    _pin_at_bounds(s)
    _reduce(s, settings)
    _set_status(s, settings, first, accepted)
    running = s.numbers[STATUS] == RUNNING
    s.numbers[CUT] = 0.0
    while any_lane(running):
        _step_within_radius(s, running)
        if not _pin_crossings(s, running):
            break
        _reduce(s, settings)


@part
def _judge(s: State, settings: Any, first: Any) -> Any:
    """Whether to accept the trial. The radius follows the ratio of actual to predicted fall."""
    n, numbers = s.n, s.numbers
    predicted = by_slopes = length = slopes = zero_like(numbers)
    for j in range(n):
        old = new = zero_like(numbers)
        for k in range(j, n):
            move = s.trial[k] - s.point[k]
            old += s.factor[j * (n + 1) + k] * move
            new += s.fresh[j * (n + 1) + k] * move
        predicted += old * (2.0 * s.factor[j * (n + 1) + n] - old)
        by_slopes += old * s.factor[j * (n + 1) + n] + new * s.fresh[j * (n + 1) + n]
        scaled = s.scale[j] * (s.trial[j] - s.point[j])
        length += scaled * scaled
        slopes += fabs(s.fresh[j * (n + 2)])
    finite = numbers[SUM_COST] + slopes < inf
    fall = numbers[COST] - numbers[SUM_COST]
    # Near the optimum the fall drowns in the rounding of the cost, at half the digits. The
    # trapezoid rule on the two gradients still measures it.
    blur = 16.0 * numbers[NOISE] * (sqrt(numbers[COST]) + numbers[NOISE])
    drowned = negated(fabs(predicted) > blur)
    fall = where(drowned & (fall > -blur), by_slopes, fall)
    ratio = where(finite & (predicted > 0.0), fall / predicted, -inf)
    poor = negated(ratio >= 0.25)
    length = sqrt(length)
    shorter = where(length < numbers[RADIUS], length, numbers[RADIUS])
    longer = where((ratio > 0.75) & (2.0 * length > numbers[RADIUS]), 2.0 * length, numbers[RADIUS])
    numbers[RADIUS] = where(poor, where(ratio > -1.0, 0.5, 0.25) * shorter, longer)
    idle = where(drowned, numbers[IDLE] + where(poor, 1.0, 0.0), where(poor, numbers[IDLE], 0.0))
    numbers[IDLE] = where(first, 0.0, idle)
    numbers[EVALUATIONS] += 1.0
    if settings[METHOD] == GAUSS_NEWTON:
        numbers[IDLE] = where(finite, numbers[IDLE], inf)
        return finite
    return finite & (first | (ratio > 1e-4))


@part
def _move(s: State, settings: Any, first: Any, accepted: Any) -> None:
    """Make an accepted trial the current point."""
    n, numbers = s.n, s.numbers
    taken = accepted | first
    for i in range(n * (n + 1)):
        s.factor[i] = where(taken, s.fresh[i], s.factor[i])
    numbers[COST] = where(taken, numbers[SUM_COST], numbers[COST])
    numbers[RSS] = where(taken, numbers[SUM_SQUARES], numbers[RSS])
    numbers[POINTS] = numbers[SUM_POINTS]
    numbers[ITERATIONS] = where(first, 0.0, numbers[ITERATIONS] + where(accepted, 1.0, 0.0))
    numbers[NEAR_BOUND] = where(first, 0.0, where(accepted, numbers[CUT], 0.0))
    data = numbers[SUM_DATA] / sqrt(numbers[POINTS])
    size = data + sqrt(numbers[COST])
    reach = zero_like(numbers)
    for j in range(n):
        s.point[j] = where(taken, s.trial[j], s.point[j])
        scale = s.norm[j] = column_norm(s.factor, n, j)
        if settings[METHOD] == MORE:
            scale = where(first | (scale > s.scale[j]), scale, s.scale[j])
        s.scale[j] = where(settings[METHOD] == LEVENBERG, 1.0, scale)
        free = where(s.low[j] < s.high[j], s.point[j], 0.0)
        size += s.norm[j] * fabs(free)
        reach += (s.scale[j] * free) * (s.scale[j] * free)
    numbers[NOISE] = where(taken, EPSILON * size, numbers[NOISE])
    # Huge parameters that cancel make rounding errors that excuse nothing.
    slack = 1e3 * numbers[NOISE]
    numbers[SLACK] = where((data > 0.0) & (slack > 1e-5 * data), 1e-5 * data, slack)
    numbers[RADIUS] = where(first, where(reach > 0.0, sqrt(reach), inf), numbers[RADIUS])
    if settings[METHOD] == GAUSS_NEWTON:
        numbers[RADIUS] = inf


@part
def _pin_at_bounds(s: State) -> None:
    """Hold each parameter that the gradient presses against a bound."""
    n = s.n
    for j in range(n):
        pull = zero_like(s.numbers)
        for i in range(j + 1):
            pull += s.factor[i * (n + 1) + j] * s.factor[i * (n + 1) + n]
        below = (s.point[j] <= s.low[j]) & (pull <= 0.0)
        above = (s.point[j] >= s.high[j]) & (pull >= 0.0)
        s.pinned[j] = where(below | above, 1.0, 0.0)
        s.trial[j] = s.point[j]


@part
def _reduce(s: State, settings: Any) -> None:
    """Factor again without columns that are pinned, or that earlier ones already span."""
    n = s.n
    changes = zero_like(s.numbers)
    for j in range(n):
        floor = settings[RANK] * s.norm[j]
        changes += s.pinned[j] + where(fabs(s.factor[j * (n + 2)]) <= floor, 1.0, 0.0)
        s.scratch[j] = floor * floor
    if any_lane(changes > 0.0):
        for i in range(n):
            target = s.factor[i * (n + 1) + n]
            for j in range(n):
                entry = s.factor[i * (n + 1) + j]
                s.spare[j * n + i] = where(s.pinned[j] > 0.0, 0.0, entry)
                target -= where(s.pinned[j] > 0.0, entry * (s.trial[j] - s.point[j]), 0.0)
            s.spare[n * n + i] = target
        for i in range(n * (n + 1)):
            s.reduced[i] = 0.0
        absorb(s.reduced, n, s.spare, n, s.scratch)
    for i in range(n * (n + 1)):
        s.reduced[i] = where(changes > 0.0, s.reduced[i], s.factor[i])


@part
def _set_status(s: State, settings: Any, first: Any, accepted: Any) -> None:
    """Converged means that the Gauss-Newton step is nothing beside the standard errors.

    That is the relative offset of Bates and Watts. It has no units, and no damping shrinks it.
    """
    n, numbers = s.n, s.numbers
    offset = free = zero_like(numbers)
    for j in range(n):
        offset += s.reduced[j * (n + 1) + n] * s.reduced[j * (n + 1) + n]
        free += where((s.low[j] < s.high[j]) & (s.ridge[j] == 0.0), 1.0, 0.0)
    spare_points = numbers[POINTS] - free
    spread = sqrt(numbers[COST] / where(spare_points > 1.0, spare_points, 1.0))
    numbers[OFFSET] = distance = sqrt(offset)
    status = where(numbers[ITERATIONS] >= settings[MAX_ITERATIONS], ITERATION_LIMIT, RUNNING)
    close = distance <= STALL_TOLERANCE * spread + numbers[SLACK]
    status = where(numbers[IDLE] >= 6.0, where(close, CONVERGED, STALLED), status)
    noise = where(numbers[NOISE] < numbers[SLACK], numbers[NOISE], numbers[SLACK])
    status = where(distance <= settings[TOLERANCE] * spread + noise, CONVERGED, status)
    status = where(first & negated(accepted), UNDEFINED, status)
    size = numbers[SUM_DATA]  # its square must not leave the range of a float
    in_range = (size == 0.0) | ((size > 1e-140) & (size < 1e140))
    status = where(first & negated(in_range), BAD_DATA, status)
    too_few = (spare_points < 0.0) | (numbers[POINTS] == 0.0)
    numbers[STATUS] = where(too_few, TOO_FEW_POINTS, status)


@part
def _step_within_radius(s: State, running: Any) -> None:
    """Minimise |z − R·h|² + λ·|D·h|², with the least λ that keeps |D·h| near the radius."""
    n, radius = s.n, s.numbers[RADIUS]
    damping = zero_like(s.numbers)
    triangle = s.reduced
    length = back_substitute(triangle, n, s.step, s.scale)
    for _ in range(30):
        long = running & (length > 1.2 * radius)
        if not any_lane(long):
            return
        # Newton's method on 1/|D·h|, which is concave in λ: it never overshoots from below.
        slope = zero_like(s.numbers)
        for j in range(n):
            value = s.scale[j] * (s.scale[j] * s.step[j] / length)
            for i in range(j):
                value -= triangle[i * (n + 1) + j] * s.scratch[i]
            pivot = triangle[j * (n + 2)]
            s.scratch[j] = where(pivot != 0.0, value / pivot, 0.0)
            slope += s.scratch[j] * s.scratch[j]
        rise = (length / radius - 1.0) / slope
        damping += where(long, where(rise > 0.0, rise, damping + 1e-200), 0.0)
        triangle = s.damped
        for i in range(n * (n + 1)):
            triangle[i] = s.reduced[i]
            s.spare[i] = 0.0
        root = sqrt(damping)
        for j in range(n):
            s.spare[j * (n + 1)] = root * s.scale[j]
            s.scratch[j] = 0.0
        absorb(triangle, n, s.spare, n, s.scratch)
        length = back_substitute(triangle, n, s.step, s.scale)


@part
def _pin_crossings(s: State, running: Any) -> bool:
    """Set the trial, and pin whatever would leave its bounds. True if the rest must step anew.

    A parameter first goes nine tenths of the way, since many models lose their slope on a bound.
    """
    near = s.numbers[NEAR_BOUND] > 0.0
    crossed = False
    for j in range(s.n):
        free = running & (s.pinned[j] == 0.0)
        value = s.point[j] + s.step[j]
        crosses = free & ((value < s.low[j]) | (value > s.high[j]))
        if any_lane(crosses):
            crossed = True
            bound = where(value < s.low[j], s.low[j], s.high[j])
            value = where(crosses, where(near, bound, bound + 0.1 * (s.point[j] - bound)), value)
            s.pinned[j] = where(crosses, 1.0, s.pinned[j])
            s.numbers[CUT] = where(crosses, 1.0, s.numbers[CUT])
        s.trial[j] = where(free, value, s.trial[j])
    return crossed


@part
def conclude(s: State, settings: Any) -> None:
    """Find the standard errors, and refine the status of the fits that have converged."""
    n, root = s.n, s.damped
    flat = loose = rank = zero_like(s.numbers)
    for j in range(n):
        # A slope that has faded to rounding error, such as that of τ in 0·exp(−x/τ), is none.
        faded = (s.norm[j] <= 1e-13 * s.scale[j]) & (settings[METHOD] == MORE)
        faded = faded & (s.norm[j] * fabs(s.point[j]) <= 16.0 * s.numbers[NOISE])
        lost = (s.low[j] < s.high[j]) & (faded | (s.norm[j] == 0.0))
        flat += where(lost, 1.0, 0.0)
        s.pinned[j] = where(lost | (s.low[j] == s.high[j]), 1.0, 0.0)
        s.error[j] = where(lost, inf, 0.0)
    _reduce(s, settings)
    for j in range(n):
        # Column j of R⁻¹. Where the pivot is missing, it holds the direction that has no effect.
        pivot = s.reduced[j * (n + 2)]
        dependent = (pivot == 0.0) & (s.pinned[j] == 0.0)
        loose += where(dependent, 1.0, 0.0)
        rank += where(pivot != 0.0, 1.0, 0.0)
        inverse = where(pivot != 0.0, 1.0 / pivot, 0.0)
        root[j * (n + 1)] = inverse
        s.error[j] += where(dependent, inf, inverse * inverse)
        for i in range(j):
            share = zero_like(s.numbers)
            for k in range(i, j):
                share -= root[i * n + k] * s.reduced[k * (n + 1) + j]
            root[i * n + j] = entry = share * inverse
            root[j * n + i] = 0.0
            involved = dependent & (fabs(share) * s.norm[i] > sqrt(settings[RANK]) * s.norm[j])
            s.error[i] += where(involved, inf, entry * entry)
    for j in range(n):
        # A penalised parameter takes up only part of a degree of freedom.
        rank -= where(
            (s.ridge[j] > 0.0) & (s.error[j] < inf), s.ridge[j] * s.ridge[j] * s.error[j], 0.0
        )
    s.numbers[FREEDOM] = freedom = s.numbers[POINTS] - rank
    estimate = where(freedom > 0.0, s.numbers[RSS] / freedom, inf)
    s.numbers[DISPERSION] = dispersion = where(settings[ABSOLUTE] > 0.0, 1.0, estimate)
    for j in range(n):
        finite = (s.error[j] > 0.0) & (s.error[j] < inf)
        s.error[j] = where(finite, sqrt(s.error[j]) * sqrt(dispersion), s.error[j])
    refined = where(flat > 0.0, FLAT, where(loose > 0.0, UNDETERMINED, CONVERGED))
    s.numbers[STATUS] = where(s.numbers[STATUS] == CONVERGED, refined, s.numbers[STATUS])
