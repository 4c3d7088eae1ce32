"""Where stacks run: on this machine's cores, or on a Ray cluster."""

import os
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any

from threadpoolctl import threadpool_limits

from funck_tf.errors import FunckError
from funck_tf.training.sweeps.job import Outcome, Workload
from funck_tf.training.sweeps.members import Member

Stacks = Mapping[int, Sequence[Member]]
Finished = Generator[tuple[int, list[Outcome]], None, None]

RAY_RETRIES = 3


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_threads(
    workload: Workload, stacks: Stacks, on_epochs: Callable[[int], None], workers: int
) -> Finished:
    """A stack a core: XLA gains little from splitting matrices this small across cores."""
    abandoned = threading.Event()

    def heard(count: int) -> None:
        if abandoned.is_set():
            raise CancelledError
        on_epochs(count)

    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        numbers = {pool.submit(workload.run, stack, heard): k for k, stack in stacks.items()}
        try:
            for future in as_completed(numbers):
                yield numbers.pop(future), future.result()
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def run_on_ray(workload: Workload, stacks: Stacks, on_epochs: Callable[[int], None]) -> Finished:
    """A task a stack. Ray runs a stack again elsewhere if its worker dies."""
    ray = connected_ray()
    task = ray.remote(num_cpus=1, max_retries=RAY_RETRIES)(_run_stack)
    shared = ray.put(workload)
    numbers = {task.remote(shared, stack): k for k, stack in stacks.items()}
    try:
        while numbers:
            (ready,), _ = ray.wait(list(numbers))
            number = numbers.pop(ready)
            on_epochs(len(stacks[number]) * workload.epochs)
            yield number, ray.get(ready)
    finally:
        for pending in numbers:
            ray.cancel(pending)


def connected_ray() -> Any:
    """The `ray` module. Starting or joining a cluster is left to the user, who knows where."""
    ray = _import_ray()
    if not ray.is_initialized():
        raise FunckError("Ray is not connected. Call ray.init(address=...) before the sweep.")
    return ray


def join_ray(address: str) -> None:
    """Connect to a running cluster. It never starts one with Ray's own defaults."""
    if address == "local":
        raise FunckError("--ray joins a running cluster. Leave it out to use this machine.")
    try:
        _import_ray().init(address=address, log_to_driver=False, logging_level="error")
    except ConnectionError as error:
        raise FunckError(
            f"No Ray cluster answers at {address!r}. Start one with `ray start`."
        ) from error


def _import_ray() -> Any:
    try:
        import ray
    except ImportError as error:
        raise FunckError("A sweep on Ray needs the extra: pip install 'funck-tf[ray]'") from error
    return ray


def _run_stack(workload: Workload, stack: Sequence[Member]) -> list[Outcome]:
    with threadpool_limits(1):
        return workload.run(stack)
