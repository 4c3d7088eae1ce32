"""Where stacks run: on this machine's cores, or on a Ray cluster."""

from collections.abc import Generator, Mapping, Sequence
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from funck_tf.errors import FunckError
from funck_tf.training.sweeps.folder import Outcome
from funck_tf.training.sweeps.job import Workload
from funck_tf.training.sweeps.members import Member
from funck_tf.training.threads import OnProgress, side_by_side

Stacks = Mapping[int, Sequence[Member]]
Finished = Generator[tuple[int, list[Outcome]], None, None]

RAY_RETRIES = 3


def run_in_threads(
    workload: Workload, stacks: Stacks, on_epochs: OnProgress, workers: int | None
) -> Finished:
    jobs = {number: partial(workload.run, stack) for number, stack in stacks.items()}
    return side_by_side(jobs, on_epochs, workers)


def run_on_ray(workload: Workload, stacks: Stacks, on_epochs: OnProgress) -> Finished:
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
