"""Threads over a stream of work, in bounded memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache


def thread_count(requested: int | None) -> int:
    """The number asked for, or every core that this process may use."""
    if requested is not None:
        return requested
    return os.process_cpu_count() or 1


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result]:
    """Like `map`, on threads. It draws only a few items ahead of its consumer."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def once[Result](make: Callable[[], Result]) -> Callable[[], Result]:
    """The first thread to ask makes it, and the others wait for that one."""
    lock, remembered = threading.Lock(), cache(make)

    def made() -> Result:
        with lock:
            return remembered()

    return made
