"""The solver's driver for many fits. Each lane holds a fit, and takes the next when it is done."""

from typing import Any, NamedTuple

from adaptfit.core.checks import Array
from adaptfit.core.compiler import inlined, kernel
from adaptfit.fitting.levenberg import advance, begin, carve, conclude
from adaptfit.fitting.losses import weigh
from adaptfit.fitting.triangles import absorb
from adaptfit.fitting.workspace import (
    COST,
    ERROR,
    EVALUATIONS,
    HIGH,
    LOSS_SCALE,
    LOW,
    NUMBERS,
    POINT,
    RIDGE,
    RSS,
    RUNNING,
    SLACK,
    STATUS,
    TRIAL,
)
from adaptfit.models.lane_math import WIDTH
from adaptfit.models.lanes import any_lane, as_lanes, as_singles, call_at, tail

EXACT = 0.03  # residuals shorter than this share of SLACK are rounding errors
BLOCK = 32  # points that are evaluated at once
COUNTS = 4  # the first of `State.numbers`: status, points, iterations and evaluations


class Batch(NamedTuple):
    """Arrays whose first axis has an entry for each fit, or one entry that all fits share."""

    y: Any
    weights: Any
    columns: Any  # (fits, variables, points)
    start: Any
    low: Any
    high: Any
    ridge: Any  # square roots
    loss_scale: Any


@inlined
def entry(array: Any, fit: int) -> int:
    return fit if array.shape[0] > 1 else 0


@inlined
def load_fit(memory: Any, lane: int, width: int, batch: Batch, fit: int) -> None:
    """Start a fit in one of `width` interleaved states."""
    n = batch.start.shape[1]
    memory[EVALUATIONS * width + lane] = 0.0
    memory[LOSS_SCALE * width + lane] = batch.loss_scale[entry(batch.loss_scale, fit)]
    for j in range(n):
        start = batch.start[entry(batch.start, fit), j]
        low, high = batch.low[entry(batch.low, fit), j], batch.high[entry(batch.high, fit), j]
        place = (NUMBERS + j) * width + lane
        memory[place + TRIAL * n * width] = low if start < low else high if start > high else start
        memory[place + LOW * n * width] = low
        memory[place + HIGH * n * width] = high
        memory[place + RIDGE * n * width] = batch.ridge[0, j]


@inlined
def store_fit(memory: Any, lane: int, width: int, values: Any, counts: Any, fit: int) -> None:
    """Write the parameters, their errors, the RSS and the cost, and the fit's `COUNTS`.

    A cost that is all rounding error is written as 0.
    """
    n = values.shape[0] // 2 - 1
    for j in range(n):
        values[j, fit] = memory[(NUMBERS + POINT * n + j) * width + lane]
        values[n + j, fit] = memory[(NUMBERS + ERROR * n + j) * width + lane]
    values[2 * n, fit] = memory[RSS * width + lane]
    cost, rounding = memory[COST * width + lane], EXACT * memory[SLACK * width + lane]
    values[2 * n + 1, fit] = 0.0 if cost <= rounding * rounding else cost
    for k in range(COUNTS):
        counts[k, fit] = int(memory[k * width + lane])


@inlined
def load_points(
    data: Any,
    lane: int,
    width: int,
    length: int,
    batch: Batch,
    fit: int,
    first: int,
    count: int,
    everything: bool,
) -> None:
    """Copy the columns, y and the weights, `length` apart. Shared ones only with `everything`."""
    variables = batch.columns.shape[1]
    if everything or batch.columns.shape[0] > 1:
        source = entry(batch.columns, fit)
        for c in range(variables):
            for i in range(count):
                data[(c * length + i) * width + lane] = batch.columns[source, c, first + i]
    source = entry(batch.y, fit)
    for i in range(count):
        data[(variables * length + i) * width + lane] = batch.y[source, first + i]
    if everything or batch.weights.shape[0] > 1:
        source = entry(batch.weights, fit)
        for i in range(count):
            data[((variables + 1) * length + i) * width + lane] = batch.weights[source, first + i]


@kernel(fastmath={"contract"}, _nrt=False)
def run(
    memory: Array,
    settings: Array,
    model: int,
    constants: Array,
    arrays: Any,
    buffer: Array,
    held: Array,
    values: Array,
    counts: Array,
) -> None:
    """Solve every fit of the `Batch` in `arrays`. `held` is the fit in each lane, −1 at first.

    `buffer` has room for the model's inputs, one block and a curve's data in every lane.
    """
    batch = Batch(*arrays)
    n, length, variables = batch.start.shape[1], batch.y.shape[1], batch.columns.shape[1]
    s, singles, options = carve(as_lanes(memory), n), as_singles(memory), as_singles(settings)
    inputs = as_lanes(buffer)
    rows = tail(inputs, n + len(constants))
    data = tail(rows, BLOCK * (n + 1))
    for k in range(len(constants)):
        inputs[n + k] = constants[k]
    fits = values.shape[1]
    waiting = done = 0
    while done < fits:
        for lane in range(WIDTH):
            if held[lane] < 0 and waiting < fits:
                load_fit(singles, lane, WIDTH, batch, waiting)
                load_points(
                    as_singles(data),
                    lane,
                    WIDTH,
                    length,
                    batch,
                    waiting,
                    0,
                    length,
                    waiting < WIDTH,
                )
                held[lane] = waiting
                waiting += 1
        begin(s)
        for j in range(n):
            inputs[j] = s.trial[j]
        for first in range(0, length, BLOCK):
            count = min(BLOCK, length - first)
            call_at(model, (inputs, tail(data, first), length, rows, count))
            y = tail(data, variables * length + first)
            weigh(s, options, rows, count, y, tail(y, length))
            absorb(s.fresh, n, rows, count, None)
        advance(s, options)
        if any_lane(s.numbers[STATUS] != RUNNING):
            conclude(s, options)
            for lane in range(WIDTH):
                if held[lane] >= 0 and singles[STATUS * WIDTH + lane] != RUNNING:
                    store_fit(singles, lane, WIDTH, values, counts, held[lane])
                    held[lane] = -1
                    done += 1
