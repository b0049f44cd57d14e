"""Spreading independent jobs over threads or the caller's executor."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from adaptfit.core.checks import Array, check_count

Job = TypeVar("Job")
Answer = TypeVar("Answer")

# Jobs handed to an executor ahead of their answers: enough for a cluster, yet bounded in memory.
_EXECUTOR_BACKLOG = 256
_QUICK_ENTRIES = 500_000


def thread_count(threads: int | None = None) -> int:
    """`threads`, or else every core that this process may use."""
    if threads is not None:
        return check_count("threads", threads, high=4096)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_jobs(
    function: Callable[[Job], Answer],
    jobs: Iterable[Job],
    *,
    threads: int | None = None,
    executor: Executor | None = None,
    wait: bool = True,
) -> Iterator[Answer]:
    """Yield `function(job)` in order. With one thread and no executor it runs inline.

    Each call has a pool of its own, which is safe under fork and with concurrent callers, as
    Numba's `prange` is not. That costs about 0.5 ms, so pass `threads=1` for small work.
    Without `wait`, Ctrl-C or an error returns at once, and running jobs end in the background.
    """
    if executor is not None:
        yield from _in_order(executor, function, jobs, _EXECUTOR_BACKLOG)
    elif (count := thread_count(threads)) == 1:
        yield from map(function, jobs)
    else:
        pool = ThreadPoolExecutor(count)
        try:
            yield from _in_order(pool, function, jobs, 3 * count)
        finally:
            pool.shutdown(wait)


def factorise(function: Callable[[Array], Answer], matrix: Array) -> Answer:
    """`function(matrix)`, on a thread if it is large, since LAPACK does not hear Ctrl-C."""
    threads = 2 if matrix.size > _QUICK_ENTRIES else 1
    (answer,) = map_jobs(function, [matrix], threads=threads, wait=False)
    return answer


def _in_order(
    executor: Executor, function: Callable[[Job], Answer], jobs: Iterable[Job], backlog: int
) -> Iterator[Answer]:
    waiting: deque[Future[Answer]] = deque()
    try:
        for job in jobs:
            waiting.append(executor.submit(function, job))
            if len(waiting) >= backlog:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
