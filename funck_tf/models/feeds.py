"""A table in memory, as batches for the training step."""

import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf
from scipy import sparse

from funck_tf.data.batches import Batch, BatchPlan
from funck_tf.data.matching import UNKNOWN
from funck_tf.data.messages import notify
from funck_tf.data.table import Table
from funck_tf.data.target import Target
from funck_tf.errors import FunckError, suggest
from funck_tf.options import weight as checked_weight

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel

FEW_UNLABELLED = 0.05

ClassWeight = Mapping[Any, float] | None


def table_rows(
    model: "InvariantModel",
    data: Any,
    y: Any = None,
    sample_weight: Any = None,
) -> Batch:
    """All the rows of an in-memory table, preprocessed."""
    table = model.schema.table(data)
    if not len(table):
        raise FunckError("The table has no rows. Pass at least one.")
    target = model.predicted_target
    labels = np.full(len(table), UNKNOWN, np.int32)
    weights = _sample_weights(sample_weight, len(table))
    if target:
        labels = target.codes(table if y is None else table.with_column(target.name, y))
    ones = np.ones(len(table), np.float32)
    rows = Batch(*_compact(model, table), model.groups_of(table), labels, weights, ones, ones)
    rows = rows._replace(fully_labelled=bool((labels != UNKNOWN).all()))
    return rows if model.learns_from_unlabelled_rows else _labelled_only(rows, type(model).__name__)


def class_weighted(model: "InvariantModel", rows: Batch, class_weight: ClassWeight) -> Batch:
    if not (class_weight and (target := model.predicted_target)):
        return rows
    return rows._replace(weight=rows.weight * class_weights(target, class_weight)[rows.label])


def require_labels(model: "InvariantModel", labelled: int, rows: int) -> None:
    """Refuse training rows from which the predictor could learn nothing."""
    target = model.predicted_target
    if target and not labelled:
        raise FunckError(
            f"Every cell of the target {target.name!r} is empty. Label a few rows of each class, "
            "or use a method without a predictor, such as CPF."
        )
    unlabelled = rows - labelled
    if target and 0 < unlabelled < FEW_UNLABELLED * rows:
        notify(
            f"Only {unlabelled:,} of {rows:,} rows lack a label. They join every step, and "
            "together weigh as much as its labelled rows. If that isn't meant, remove them."
        )


def endless_stream(plan: BatchPlan, first_step: int = 0) -> tf.data.Dataset:
    """The plan's epochs one after another, for Keras's own loop."""

    def batches() -> Iterator[tuple[Any, ...]]:
        for epoch_start in itertools.count(first_step, plan.steps):
            yield from (batch.arrays for batch in plan.batches(epoch_start))

    signature = tuple(map(tf.type_spec_from_value, next(batches())))
    return tf.data.Dataset.from_generator(batches, output_signature=signature).prefetch(2)


def _compact(model: "InvariantModel", table: Table) -> tuple[Any, np.ndarray]:
    layer = model.preprocessing
    # Counts and 0/1 cells keep their zeros, so a sparse table can stay sparse until its batch.
    keep_sparse = not layer.layout.normal and any(map(sparse.issparse, table.columns.values()))
    numbers, codes = [], []
    for raw in layer.read_features(table):
        chunk_numbers, chunk_codes = (part.numpy() for part in layer.compact(raw))
        numbers.append(sparse.csr_array(chunk_numbers) if keep_sparse else chunk_numbers)
        codes.append(chunk_codes)
    stacked = sparse.vstack(numbers, format="csr") if keep_sparse else np.concatenate(numbers)
    return stacked, np.concatenate(codes)


def _sample_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows, np.float32)
    weights = np.asarray(sample_weight, np.float32).ravel()
    if len(weights) != rows or not (np.isfinite(weights) & (weights >= 0)).all():
        raise FunckError(
            f"sample_weight needs one finite, non-negative number for each of the {rows} rows. "
            f"It has {len(weights)} values, from {weights.min()} to {weights.max()}."
        )
    return weights


def class_weights(target: Target, class_weight: ClassWeight) -> np.ndarray:
    """A weight for each class, and last the weight 1 of unlabelled rows."""
    weights = np.ones(len(target.classes) + 1, np.float32)
    for label, weight in (class_weight or {}).items():
        if label not in target.classes:
            raise FunckError(
                f"class_weight names {label!r}, which is not a class of {target.name!r}. "
                + suggest(label, target.classes)
            )
        weights[target.classes.index(label)] = checked_weight(f"class_weight[{label!r}]", weight)
    return weights


def _labelled_only(rows: Batch, method: str) -> Batch:
    labelled = np.flatnonzero(rows.label != UNKNOWN)
    unlabelled = len(rows.label) - len(labelled)
    if not unlabelled:
        return rows
    cause = f"{method} has no decoder and no penalty, so it can't learn from unlabelled rows"
    if not len(labelled):
        raise FunckError(f"{cause}, and no row has a label. Label some rows, or use CPF.")
    notify(f"{cause}: {unlabelled:,} of {len(rows.label):,} rows are left out. CPFSI uses them.")
    return rows.subset(labelled)
