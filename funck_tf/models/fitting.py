"""`fit` and `evaluate`: choose between the compiled loop and Keras's own, and feed it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from funck_tf.data.batches import Batch, BatchPlan
from funck_tf.data.matching import UNKNOWN
from funck_tf.errors import DivergenceError, FunckError
from funck_tf.layers.noise import derive_seed
from funck_tf.models import feeds, streams
from funck_tf.models.loop import Logs
from funck_tf.options import BATCH_SIZE, whole_number

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel


class DivergenceGuard(keras.callbacks.Callback):
    """Raises before a later callback can save a model whose loss is NaN."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not all(math.isfinite(logs.get(name, 0.0)) for name in ("loss", "val_loss")):
            raise DivergenceError(
                f"The loss turned NaN or infinite in epoch {epoch + 1}, so training stopped. "
                "Start again with a new model and a lower learning rate or smaller weights."
            )


def training_plan(
    model: "InvariantModel",
    data: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    batch_size: int | None = None,
    shuffle: bool = True,
) -> BatchPlan:
    rows = feeds.table_rows(model, data, y, sample_weight)
    feeds.require_labels(model, int((rows.label != UNKNOWN).sum()), len(rows.label))
    seed = derive_seed(model.options.seed, "batches") if shuffle else None
    return BatchPlan(rows, _batch_size(batch_size), seed, model.options.compared_for)


def evaluation_plan(
    model: "InvariantModel",
    data: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    batch_size: int | None = None,
) -> BatchPlan:
    # One fixed shuffle: in a table sorted by s, no batch would hold two groups to compare.
    rows = feeds.table_rows(model, data, y, sample_weight)
    return BatchPlan(rows, _batch_size(batch_size), 0, model.options.compared_for)


def fit(
    model: "InvariantModel",
    x: Any,
    y: Any,
    batch_size: int | None,
    epochs: int,
    verbose: Any,
    callbacks: Any,
    *,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool = True,
    class_weight: feeds.ClassWeight = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: Any = 1,
) -> keras.callbacks.History:
    _require_compiled(model, "fit")
    if streams.is_stream(x):
        _refuse_with_stream(
            y=y, sample_weight=sample_weight, validation_split=validation_split or None
        )
        source = streams.stream_batches(model, x, batch_size, class_weight)
    else:
        source = training_plan(model, x, y, sample_weight, batch_size=batch_size, shuffle=shuffle)
    validation = None
    if validation_data is not None:
        rows, labels, weights = keras.utils.unpack_x_y_sample_weight(validation_data)
        validation = _evaluation_source(
            model, rows, labels, weights, validation_batch_size or batch_size
        )
    elif validation_split:
        source, validation = _split_off(source, validation_split)
    callbacks = [DivergenceGuard(), *keras.tree.flatten(callbacks or [])]
    _give_directions(model, callbacks)
    if isinstance(source, BatchPlan):
        source = replace(source, rows=feeds.class_weighted(model, source.rows, class_weight))
    else:
        callbacks.insert(0, streams.StreamCheck())

    if model.compiled_loop and isinstance(source, BatchPlan) and steps_per_epoch is None:

        def validate(epoch: int, callbacks: keras.callbacks.CallbackList) -> Logs:
            if validation is None or not model._should_eval(epoch, validation_freq):
                return {}
            return _evaluate(model, validation, validation_steps, 0, callbacks)

        listed = _listed(model, callbacks, verbose, epochs, source.steps, add_history=True)
        model.compiled_loop.fit(source, validate, listed, range(initial_epoch, epochs))
        return model.history

    stream, steps_per_epoch = _as_stream(source, steps_per_epoch, int(model.steps_taken.numpy()))
    if validation is not None:
        validation, validation_steps = _as_stream(validation, validation_steps)
    return keras.Model.fit(
        model,
        stream,
        epochs=epochs,
        verbose=verbose,
        callbacks=callbacks,
        validation_data=validation,
        shuffle=False,
        initial_epoch=initial_epoch,
        steps_per_epoch=steps_per_epoch,
        validation_steps=validation_steps,
        validation_freq=validation_freq,
    )


def evaluate(
    model: "InvariantModel",
    x: Any,
    y: Any,
    batch_size: int | None,
    verbose: Any,
    sample_weight: Any,
    *,
    steps: int | None = None,
    callbacks: Any = None,
) -> Logs:
    _require_compiled(model, "evaluate")
    source = _evaluation_source(model, x, y, sample_weight, batch_size)
    return _evaluate(model, source, steps, verbose, callbacks)


def on_batch(
    model: "InvariantModel",
    step: Callable[[Batch], Any],
    x: Any,
    y: Any,
    sample_weight: Any,
    *,
    class_weight: feeds.ClassWeight = None,
    return_dict: bool = False,
) -> Any:
    """Run one eager step on a whole table."""
    _require_compiled(model, step.__name__)
    rows = feeds.class_weighted(model, feeds.table_rows(model, x, y, sample_weight), class_weight)
    batch = rows.take(np.arange(len(rows.label))).map(tf.convert_to_tensor)
    model.reset_metrics()
    logs = {name: float(value) for name, value in step(batch).items()}
    return logs if return_dict else list(logs.values())


def _evaluate(
    model: "InvariantModel", source: Any, steps: int | None, verbose: Any, callbacks: Any
) -> Logs:
    if model.compiled_loop and isinstance(source, BatchPlan) and steps is None:
        listed = _listed(model, callbacks, verbose, 1, source.steps)
        return model.compiled_loop.evaluate(source, listed)
    stream, steps = _as_stream(source, steps)
    return keras.Model.evaluate(
        model, stream, verbose=verbose, steps=steps, callbacks=callbacks, return_dict=True
    )


def _evaluation_source(
    model: "InvariantModel", x: Any, y: Any, sample_weight: Any, batch_size: int | None
) -> Any:
    if not streams.is_stream(x):
        return evaluation_plan(model, x, y, sample_weight, batch_size=batch_size)
    _refuse_with_stream(y=y, sample_weight=sample_weight)
    return streams.stream_batches(model, x, batch_size)


def _as_stream(source: Any, steps: int | None, first_step: int | None = None) -> tuple[Any, Any]:
    """A dataset and its steps for Keras's loop. With `first_step`, epoch follows epoch."""
    if not isinstance(source, BatchPlan):
        return source, steps
    if first_step is None:
        return feeds.endless_stream(source).take(min(steps or source.steps, source.steps)), None
    return feeds.endless_stream(source, first_step), steps or source.steps


def _split_off(plan: BatchPlan, share: float) -> tuple[BatchPlan, BatchPlan]:
    """Hold out the last rows, as Keras does."""
    rows = np.arange(len(plan.rows.label))
    kept = math.floor(len(rows) * (1 - share))
    if not 0 < kept < len(rows):
        raise FunckError(
            f"validation_split={share} leaves no rows on one side of {len(rows)}. "
            "Choose a share between 0 and 1."
        )
    return (
        replace(plan, rows=plan.rows.subset(rows[:kept])),
        replace(plan, rows=plan.rows.subset(rows[kept:]), seed=0),
    )


def _give_directions(model: keras.Model, callbacks: list[Any]) -> None:
    """Keras knows whether more is better only for the metrics that `compile` was given."""
    for callback in callbacks:
        name = str(getattr(callback, "monitor", "")).removeprefix("val_")
        if name in model.metrics_names and getattr(callback, "mode", None) == "auto":
            callback.mode = "max" if name == "accuracy" else "min"


def _listed(
    model: keras.Model, callbacks: Any, verbose: Any, epochs: int, steps: int, **options: Any
) -> keras.callbacks.CallbackList:
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return callbacks
    return keras.callbacks.CallbackList(
        callbacks,
        add_progbar=verbose != 0,
        model=model,
        verbose=verbose,
        epochs=epochs,
        steps=steps,
        **options,
    )


def _batch_size(asked: int | None) -> int:
    return BATCH_SIZE if asked is None else whole_number("batch_size", asked)


def _require_compiled(model: keras.Model, method: str) -> None:
    if not model.compiled:
        raise FunckError(f'Call model.compile(optimizer="adam") before {method}().')


def _refuse_with_stream(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise FunckError(
                f"{name} can't be used with a tf.data dataset. Let the dataset give "
                "(columns, y, sample_weight), and pass a second dataset as validation_data."
            )
