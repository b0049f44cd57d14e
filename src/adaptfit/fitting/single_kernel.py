"""The solver's driver for one fit. The lanes hold consecutive points."""

from adaptfit.core.checks import Array
from adaptfit.core.compiler import kernel
from adaptfit.fitting.levenberg import advance, begin, carve, conclude
from adaptfit.fitting.losses import weigh
from adaptfit.fitting.triangles import absorb
from adaptfit.fitting.workspace import RUNNING, STATUS
from adaptfit.models.lane_math import WIDTH
from adaptfit.models.lanes import as_lanes, as_singles, call_at, tail

BLOCK = 16  # vectors of points that are evaluated at once


@kernel(fastmath={"contract"}, _nrt=False)
def run(
    memory: Array,
    n: int,
    settings: Array,
    model: int,
    constants: Array,
    data: Array,
    buffer: Array,
    row: int,
    blocks: int,
    stepwise: bool,
) -> int:
    """Work through at most `blocks` blocks from `row` on, and return the row to resume at.

    `data` holds the columns, y and the weights, padded to whole vectors. `model` is the address
    of a `RowCode`; if it is 0, the columns are the slopes and values at the trial point.
    `buffer` has room for the model's inputs and one block. `stepwise` returns after one trial.
    """
    s = carve(as_singles(memory), n)
    options = as_singles(settings)
    length = data.shape[1] // WIDTH
    inputs = as_lanes(buffer)
    rows = tail(inputs, n + len(constants))
    for k in range(len(constants)):
        inputs[n + k] = constants[k]
    for _ in range(blocks):
        if row == 0:
            begin(s)
            for j in range(n):
                inputs[j] = s.trial[j]
        count = min(BLOCK, length - row)
        columns = tail(as_lanes(data), row)
        if model:
            call_at(model, (inputs, columns, length, rows, count))
        else:
            for j in range(n + 1):
                for i in range(count):
                    rows[j * count + i] = columns[j * length + i]
        y = tail(columns, (len(data) - 2) * length)
        weigh(s, options, rows, count, y, tail(y, length))
        absorb(s.fresh, n, rows, count, None)
        row += count
        if row == length:
            row = 0
            advance(s, options)
            if stepwise or s.numbers[STATUS] != RUNNING:
                break
    if s.numbers[STATUS] != RUNNING:
        conclude(s, options)
    return row
