"""Passes over a stack of curves, spread over threads, an executor or a Dask array's chunks."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from adaptfit.core.blocks import spans
from adaptfit.core.checks import Array
from adaptfit.core.progress import progress_bar
from adaptfit.core.threads import map_jobs, thread_count
from adaptfit.fitting.batch.chunk import Chunk, Plan, Table
from adaptfit.fitting.batch.stack import Curves, Selection, Stack, is_dask, on_device, subset
from adaptfit.fitting.workspace import Status

Attempt = Callable[[Chunk], Table]

# Slopes in a chunk. It takes some 10 ms to fit, and well under a second if every fit is hard.
_CHUNK_SLOPES = 3_000_000
_GPU_THREADS = 8


class Passes:
    """A fit's answer never depends on which others share its chunk."""

    def __init__(
        self,
        plan: Plan,
        stack: Stack,
        threads: int | None,
        executor: Executor | None,
        progress: bool = False,
    ) -> None:
        self.plan, self.stack, self.executor, self.progress = plan, stack, executor, progress
        self.threads = thread_count(threads)
        self.n = len(plan.model.names)
        self.size = max(1, _CHUNK_SLOPES // (stack.points * (self.n + 2)))
        if plan.gpu is not None:
            # Threads only overlap copies. An array that is on its GPU already stays with this one.
            streams = 1 if on_device(stack.arrays["y"]) else _GPU_THREADS
            self.size, self.threads = 8 * self.size, min(self.threads, streams)

    def over_all(self, attempt: Attempt, table: Table) -> None:
        if is_dask(self.stack.arrays["y"]):
            self._over_blocks(attempt, table)
            return
        with progress_bar(self.progress, self.stack.fits, "fitting") as advance:
            self._run(attempt, self.stack.take, self.stack.fits, self.size, table, advance)

    def over(
        self, attempt: Attempt, indices: Array, effort: int = 4, start: Array | None = None
    ) -> Table:
        """Some curves, at `effort` times the usual work each, and from `start` if that is given."""
        table = Table.blank(self.n, len(indices), Status.STOPPED)
        size = max(self.size // effort, min(self.size, 16))
        with progress_bar(self.progress, len(indices), "trying other starts") as advance:
            # Curves are fetched many chunks at a time, which matters where they lie on a cluster.
            for first, last in spans(0, len(indices), 16 * self.size):
                curves = self.stack.take(indices[first:last])
                if start is not None:
                    curves |= {("start", j): row[first:last] for j, row in enumerate(start)}
                take = functools.partial(subset, curves, fits=last - first)
                self._run(
                    attempt, take, last - first, size, table.take(slice(first, last)), advance
                )
        return table

    def _run(
        self,
        attempt: Attempt,
        take: Callable[[Selection], Curves],
        fits: int,
        size: int,
        table: Table,
        advance: Callable[[int], object],
    ) -> None:
        threads = self.threads if fits > size // 4 else 1
        # Equal chunks, as many for each thread.
        rounds = math.ceil(fits / (size * threads))
        parts = [slice(*span) for span in spans(0, fits, math.ceil(fits / (rounds * threads)))]
        job = functools.partial(fit_curves, self.plan, attempt)
        if self.executor is not None:
            answers = map_jobs(job, map(take, parts), executor=self.executor)
            for part, answer in zip(parts, answers, strict=True):
                table.put(part, answer)
                advance(part.stop - part.start)
            return

        def in_place(part: slice) -> int:
            table.put(part, job(take(part)))
            return int(part.stop - part.start)

        for count in map_jobs(in_place, parts, threads=threads):
            advance(count)

    def _over_blocks(self, attempt: Attempt, table: Table) -> None:
        import dask

        places, blocks = zip(*self.stack.blocks(), strict=True)
        task = dask.delayed(
            functools.partial(_fit_block, self.plan, attempt, self.stack.shared), name="fit_many"
        )
        answers = dask.compute(*(task(list(block.items())) for block in blocks))
        for place, answer in zip(places, answers, strict=True):
            for whole, part in zip(table, answer, strict=True):
                target = whole.reshape(-1, *self.stack.shape)[(slice(None), *place)]
                target[...] = part.reshape(target.shape)


def fit_curves(plan: Plan, attempt: Attempt, curves: Curves) -> Table:
    fits = curves["y"].shape[0]
    if "selected" not in curves or curves["selected"].all():
        return attempt(Chunk(plan, curves))
    table = Table.blank(len(plan.model.names), fits, Status.MASKED)
    if len(rows := np.flatnonzero(curves["selected"])):
        if on_device(curves["y"]):
            curves = curves | {"y": curves["y"].copy_to_host()}
        table.put(rows, attempt(Chunk(plan, subset(curves, rows, fits))))
    return table


def _fit_block(plan: Plan, attempt: Attempt, shared: Curves, items: list[Any]) -> tuple[Array, ...]:
    arrays = dict(items)
    stack = Stack(arrays["y"].shape[:-1], arrays, shared)
    table = Table.blank(len(plan.model.names), stack.fits, Status.STOPPED)
    if stack.fits:
        Passes(plan, stack, 1, None).over_all(attempt, table)
    return tuple(table)
