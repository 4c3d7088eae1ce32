"""Run stacks on this machine's cores."""

import sys
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
OnProgress = Callable[[float], object]

# Without tqdm's own estimate, which takes compiling for the pace. A `ProgressBar` adds one.
PROGRESS_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone"


def seconds_between_redraws() -> float:
    """For a progress bar. A log file keeps every redraw."""
    return 0.2 if sys.stderr.isatty() else 10.0


def side_by_side(
    jobs: Mapping[int, Callable[[OnProgress], Result]],
    on_progress: OnProgress,
    workers: int | None = None,
) -> Generator[tuple[int, Result], None, None]:
    """Each job's result as it ends. Closing the generator stops the others at their next report.

    A job a core: XLA gains little from splitting matrices this small across cores.
    """
    abandoned = threading.Event()

    def heard(amount: float) -> None:
        if abandoned.is_set():
            raise CancelledError
        on_progress(amount)

    with threadpool_limits(1), ThreadPoolExecutor(workers or cpu_count()) as pool:
        numbers = {pool.submit(job, heard): number for number, job in jobs.items()}
        try:
            for future in as_completed(numbers):
                yield numbers.pop(future), future.result()
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
