"""An ordered parallel map with bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor

THREAD_COUNT = min(os.process_cpu_count() or 1, 8)


def map_parallel[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], thread_count: int = THREAD_COUNT
) -> Iterator[Result]:
    # Starting a thread takes longer than generating one small batch.
    if thread_count == 1 or (isinstance(tasks, Sized) and len(tasks) == 1):
        yield from map(function, tasks)
        return
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, tasks, buffersize=thread_count + 1)
