"""Which rows go into which training step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from funck_tf.data.columns import UNKNOWN

MAX_STEPS_PER_RUN = 256
MAX_BYTES_PER_RUN = 64 * 2**20


class Batch(NamedTuple):
    """Preprocessed rows, as arrays or tensors whose leading axes agree."""

    numbers: Any  # float32, NaN where missing
    codes: Any  # int32 category codes
    group: Any  # int32 code of s
    label: Any  # int32 code of y, UNKNOWN for an unlabelled row
    weight: Any  # float32 sample weight
    present: Any  # float32, 0 for padding: every batch has one shape, so XLA compiles once
    first_visit: Any  # float32, 0 also for a row that is cycled within the epoch
    # A plain bool, so it is known while tracing and an objective can skip work for unknown labels.
    fully_labelled: bool = False

    @property
    def arrays(self) -> tuple[Any, ...]:
        """What travels through `tf.data`, which would make a tensor of the bool."""
        return self[:-1]

    def subset(self, rows: Any) -> "Batch":
        """Index every field along its first axis."""
        return self.map(lambda field: field[rows])

    def take(self, rows: np.ndarray) -> "Batch":
        """Rows by position, as dense arrays whose leading axes are those of `rows`."""
        return self.map(lambda field: _take(field, rows))

    def map(self, function: Callable[[Any], Any]) -> "Batch":
        """Apply a function to every array."""
        return Batch._make([*map(function, self.arrays), self.fully_labelled])


@dataclass(frozen=True)
class BatchPlan:
    """Deals rows held in memory into steps.

    A step takes a batch of labelled rows and a batch of unlabelled ones. An epoch is one pass
    over the larger of the two pools, and the smaller is cycled. `seed=None` keeps the row order.
    """

    rows: Batch
    batch_size: int
    seed: int | None

    @cached_property
    def steps(self) -> int:
        return -(-max(map(len, self._pools)) // self.batch_size)

    def runs(self, epoch: int, most_steps: int = MAX_STEPS_PER_RUN) -> Iterator[tuple[Batch, int]]:
        """The epoch as runs of one shape, (steps, rows, ...), each with its count of real steps."""
        positions, present, first_visit = self._deal(epoch)
        row_bytes = 4 * (self.rows.numbers.shape[1] + self.rows.codes.shape[1] + 5)
        fitting = max(MAX_BYTES_PER_RUN // (row_bytes * positions.shape[1]), 1)
        run_count = -(-self.steps // min(most_steps, fitting))
        length = -(-self.steps // run_count)
        for start in range(0, self.steps, length):
            steps = np.arange(start, start + length) % self.steps
            run = self.rows.take(positions[steps])
            yield (
                run._replace(present=present[steps], first_visit=first_visit[steps]),
                min(length, self.steps - start),
            )

    def batches(self, epoch: int) -> Iterator[Batch]:
        """The same steps as `runs`, one at a time."""
        for run, count in self.runs(epoch):
            for step in range(count):
                yield run.subset(step)

    @cached_property
    def _pools(self) -> list[np.ndarray]:
        unlabelled = self.rows.label == UNKNOWN
        return [np.flatnonzero(mask) for mask in (~unlabelled, unlabelled) if mask.any()]

    def _deal(self, epoch: int) -> list[np.ndarray]:
        """Row positions and the two masks, each of shape (steps, rows)."""
        rng = None if self.seed is None else np.random.default_rng([self.seed, epoch])
        largest = max(map(len, self._pools))
        dealt = []
        for pool in self._pools:
            width = min(self.batch_size, len(pool))
            slot = np.arange(self.steps * width).reshape(self.steps, width)
            passes = np.tile(pool, (-(-slot.size // len(pool)), 1))
            order = passes if rng is None else rng.permuted(passes, axis=1)
            first_visit = (slot < len(pool)).astype(np.float32)
            present = first_visit if len(pool) == largest else np.ones_like(first_visit)
            dealt.append((order.ravel()[slot], present, first_visit))
        return [np.concatenate(parts, axis=1) for parts in zip(*dealt, strict=True)]


def _take(field: Any, rows: np.ndarray) -> np.ndarray:
    if sparse.issparse(field):
        return field[rows.ravel()].toarray().reshape(*rows.shape, -1)
    return np.take(field, rows, axis=0)
