"""Whatever `fit` and `evaluate` are given, as batches for the training step."""

import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse

from funck_tf.data.batches import Batch, BatchPlan
from funck_tf.data.columns import UNKNOWN, Target
from funck_tf.data.messages import notify
from funck_tf.data.table import Table
from funck_tf.errors import FunckError, suggest
from funck_tf.layers.lookup import CategoryLookup, as_text
from funck_tf.options import BATCH_SIZE

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel

ClassWeight = Mapping[Any, float] | None


def is_stream(data: Any) -> bool:
    return isinstance(data, tf.data.Dataset)


def table_rows(
    model: "InvariantModel",
    data: Any,
    y: Any = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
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
        weights = weights * _class_weights(target, class_weight)[labels]
    ones = np.ones(len(table), np.float32)
    rows = Batch(*_compact(model, table), model.groups_of(table), labels, weights, ones, ones)
    rows = rows._replace(fully_labelled=bool((labels != UNKNOWN).all()))
    return rows if model.learns_from_unlabelled_rows else _labelled_only(rows, type(model).__name__)


def require_labels(model: "InvariantModel", rows: Batch) -> None:
    """Refuse training rows from which the predictor could learn nothing."""
    target = model.predicted_target
    if target and (rows.label == UNKNOWN).all():
        raise FunckError(
            f"Every cell of the target {target.name!r} is empty. Label a few rows of each class, "
            "or use a method without a predictor, such as CPF."
        )


def endless_stream(plan: BatchPlan, first_step: int = 0) -> tf.data.Dataset:
    """The plan's epochs one after another, for Keras's own loop."""

    def batches() -> Iterator[tuple[Any, ...]]:
        for epoch_start in itertools.count(first_step, plan.steps):
            yield from (batch.arrays for batch in plan.batches(epoch_start))

    signature = tuple(map(tf.type_spec_from_value, next(batches())))
    return tf.data.Dataset.from_generator(batches, output_signature=signature).prefetch(2)


def stream_batches(
    model: "InvariantModel",
    stream: tf.data.Dataset,
    batch_size: int | None,
    class_weight: ClassWeight = None,
) -> tf.data.Dataset:
    """Preprocess a stream of `columns`, `(columns, y)` or `(columns, y, sample_weight)`."""
    schema, target = model.schema, model.predicted_target
    lookup = CategoryLookup([target.categories] if target else [[]])

    def labels_of(cells: tf.Tensor, target: Target) -> tf.Tensor:
        labels = lookup([cells])[:, 0]
        strangers = tf.boolean_mask(as_text(cells), labels == UNKNOWN)
        message = f"The target {target.name!r} has values outside its classes {target.classes}:"
        with tf.control_dependencies(
            [tf.Assert(tf.reduce_all(strangers == ""), [message, strangers])]
        ):
            return tf.identity(labels)

    @tf.autograph.experimental.do_not_convert
    def preprocess(raw: dict[str, tf.Tensor], y: Any, weight: Any) -> tuple[Any, ...]:
        numbers, codes = model.preprocessing.compact(raw)
        groups = model.preprocessing.groups(raw)
        present = tf.ones_like(groups, tf.float32)
        weight = present if weight is None else tf.reshape(tf.cast(weight, tf.float32), [-1])
        labels = tf.fill(tf.shape(groups), UNKNOWN)
        if target:
            labels = labels_of(raw[target.name] if y is None else y, target)
            by_class = _class_weights(target, class_weight)
            weight *= tf.gather(by_class, labels % len(by_class))
        if not model.learns_from_unlabelled_rows:
            present = tf.cast(labels != UNKNOWN, tf.float32)
        return Batch(numbers, codes, groups, labels, weight, present, present).arrays

    names = [*(column.name for column in schema.features), *schema.sensitive.names]
    if target and not (isinstance(stream.element_spec, tuple) and len(stream.element_spec) > 1):
        names.append(target.name)
    return named_batches(model, stream, names, batch_size).map(preprocess).prefetch(2)


def named_batches(
    model: "InvariantModel", stream: tf.data.Dataset, names: list[str], batch_size: int | None
) -> tf.data.Dataset:
    """A stream as batches of `(the named columns, y, sample_weight)`. Single rows are batched."""
    specs = keras.utils.unpack_x_y_sample_weight(stream.element_spec)[0]
    if not isinstance(specs, Mapping):
        raise FunckError(
            "A tf.data dataset must give a dict of columns. Make one with "
            "tf.data.Dataset.from_tensor_slices(dict(frame))."
        )
    header = Table({str(name): None for name in specs}, pd.RangeIndex(0))
    spelt = {name: header.resolve(name) for name in names}
    first = model.schema.features[0]
    if specs[spelt[first.name]].shape.rank == int(getattr(first, "width", 1) > 1):
        stream = stream.batch(batch_size or BATCH_SIZE)

    @tf.autograph.experimental.do_not_convert
    def select(columns: Mapping[str, tf.Tensor], y: Any = None, weight: Any = None) -> Any:
        return {name: columns[own] for name, own in spelt.items()}, y, weight

    return stream.map(select)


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


def _class_weights(target: Target, class_weight: ClassWeight) -> np.ndarray:
    """A weight for each class, and last the weight 1 of unlabelled rows."""
    weights = np.ones(len(target.classes) + 1, np.float32)
    for label, weight in (class_weight or {}).items():
        if label not in target.classes:
            raise FunckError(
                f"class_weight names {label!r}, which is not a class of {target.name!r}. "
                + suggest(label, target.classes)
            )
        weights[target.classes.index(label)] = weight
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
