"""Work on several cases at once, in threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

MOST_WORKERS = 4  # more would wait for Python's lock
AHEAD = 4  # cases a worker, so that a slow one holds up no other
Item = TypeVar("Item")
Result = TypeVar("Result")


def count_cores() -> int:
    """Return the cores that this process may use. OMP_NUM_THREADS limits them, as it does for torch."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(limit)) if limit.isdecimal() else cpu_count()


def in_order(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int | None = None,
    prepare: Callable[[], None] | None = None,
) -> Generator[Result, None, None]:
    """Yield the result of each item in turn, while threads work a little ahead.

    Args:
        workers: By default there is one a core, up to `MOST_WORKERS`.
        prepare: Each thread calls it first.
    """
    workers = min(workers or min(count_cores(), MOST_WORKERS), len(items))
    with threadpool_limits(1, "blas"):  # numpy's threads would spin beside the workers, and beside torch's
        if workers <= 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(workers, initializer=prepare)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) >= AHEAD * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
