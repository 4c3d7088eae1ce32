"""A `tf.data` dataset of raw columns, as batches for the training step or as a table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from funck_tf.data.batches import Batch
from funck_tf.data.matching import UNKNOWN
from funck_tf.data.table import Table
from funck_tf.data.target import Target
from funck_tf.errors import FunckError
from funck_tf.layers.lookup import CategoryLookup, as_text
from funck_tf.layers.preprocessing import dense
from funck_tf.models.feeds import ClassWeight, class_weights, require_labels
from funck_tf.options import BATCH_SIZE

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel

EMPTY_STREAM = "The tf.data dataset gave no rows to use. Check its source, filters and labels."


def is_stream(data: Any) -> bool:
    return isinstance(data, tf.data.Dataset)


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
    def preprocess(columns: Any, y: Any = None, weight: Any = None) -> tuple[Any, ...]:
        raw = {name: columns[own] for name, own in spelt.items()}
        numbers, codes = model.preprocessing.compact(raw)
        groups = model.preprocessing.groups(raw)
        present = tf.ones_like(groups, tf.float32)
        weight = present if weight is None else tf.reshape(tf.cast(weight, tf.float32), [-1])
        labels = tf.fill(tf.shape(groups), UNKNOWN)
        if target:
            labels = labels_of(raw[target.name] if y is None else y, target)
            by_class = class_weights(target, class_weight)
            weight *= tf.gather(by_class, labels % len(by_class))
        if not model.learns_from_unlabelled_rows:
            present = tf.cast(labels != UNKNOWN, tf.float32)
        return Batch(numbers, codes, groups, labels, weight, present, present).arrays

    names = [*(column.name for column in schema.features), *schema.sensitive.names]
    if target and not (isinstance(stream.element_spec, tuple) and len(stream.element_spec) > 1):
        names.append(target.name)
    spelt = {name: _own_name(stream, name) for name in names}
    return _batched(model, stream, batch_size).map(preprocess).prefetch(2)


def stream_table(model: "InvariantModel", stream: tf.data.Dataset) -> Table:
    """All the columns of a stream, in memory."""
    batches = [keras.utils.unpack_x_y_sample_weight(b)[0] for b in _batched(model, stream, None)]
    if not batches:
        raise FunckError(EMPTY_STREAM)

    def joined(name: str) -> np.ndarray:
        cells = np.concatenate([dense(batch[name]) for batch in batches])
        return cells.reshape(len(cells), -1)

    return Table.of({name: joined(name) for name in _column_specs(stream)})


def first_steps(model: "InvariantModel", data: Any, steps: int, batch_size: int | None) -> Any:
    if is_stream(data):
        return _batched(model, data, batch_size).take(steps)
    return model.schema.table(data).take(slice(steps * (batch_size or BATCH_SIZE)))


def _column_specs(stream: tf.data.Dataset) -> Mapping[str, tf.TypeSpec]:
    specs = keras.utils.unpack_x_y_sample_weight(stream.element_spec)[0]
    if not isinstance(specs, Mapping):
        raise FunckError(
            "A tf.data dataset must give a dict of columns. Make one with "
            "tf.data.Dataset.from_tensor_slices(dict(frame))."
        )
    return specs


def _own_name(stream: tf.data.Dataset, name: str) -> str:
    return Table(dict.fromkeys(_column_specs(stream)), pd.RangeIndex(0)).resolve(name)


def _batched(model: "InvariantModel", stream: tf.data.Dataset, size: int | None) -> tf.data.Dataset:
    """Batch a stream of single rows, whose cells have the shape [], [1] or a block's [width]."""
    first = model.schema.features[0]
    shape = _column_specs(stream)[_own_name(stream, first.name)].shape
    is_row = shape.num_elements() == getattr(first, "width", 1)
    return stream.batch(size or BATCH_SIZE) if is_row else stream


class StreamCheck(keras.callbacks.Callback):
    """Tells after the first epoch what a table in memory would have shown before it."""

    def __init__(self) -> None:
        super().__init__()
        self._done = False

    def on_test_begin(self, logs: Any = None) -> None:
        self._check()  # validation is about to reset the counts

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._check()

    def _check(self) -> None:
        if self._done:
            return
        self._done = True
        rows, labelled, grouped = map(int, self.model.trackers.census.result())
        if not rows:
            raise FunckError(EMPTY_STREAM)
        require_labels(self.model, labelled, rows)
        self.model.notify_of_unknown_groups(rows - grouped, rows)
