"""Progress bars for terminals and log files. Short jobs never import tqdm."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Any

_DELAY_SECONDS = 1


def create_progress_bar(**options: Any) -> Any:
    from tqdm import tqdm

    # A log file keeps every redraw, so it gets a longer interval.
    return tqdm(mininterval=0.3 if sys.stderr.isatty() else 10, **options)


def track_progress[Batch: Sized](
    batches: Iterable[Batch], total: int, title: str, unit: str = "images"
) -> Iterator[Batch]:
    """Yield `batches`, whose lengths sum to `total`, with a bar if they take over a second."""
    batches, count, start_time = iter(batches), 0, time.perf_counter()
    for batch in batches:
        yield batch
        count += len(batch)
        if time.perf_counter() - start_time > _DELAY_SECONDS and count < total:
            options = {"total": total, "initial": count, "desc": title, "unit": f" {unit}"}
            with create_progress_bar(leave=False, **options) as bar:
                for remaining_batch in batches:
                    yield remaining_batch
                    bar.update(len(remaining_batch))
