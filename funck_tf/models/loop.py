"""The epoch loop for rows in memory: many calls of the model's own step in each XLA call."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from funck_tf.data.batches import MAX_STEPS_PER_RUN, Batch, BatchPlan

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel

Logs = dict[str, float]


class CompiledLoop:
    """Stands in for Keras's `fit` and `evaluate` loops and calls the same callbacks.

    As with `steps_per_execution`, the batch-level callbacks run once for each XLA call.
    """

    def __init__(self, model: "InvariantModel") -> None:
        self._model = model
        self._train = self._compile(model.train_step)
        self._test = self._compile(model.test_step)

    def fit(
        self,
        plan: BatchPlan,
        validate: Callable[[int, keras.callbacks.CallbackList], Logs],
        callbacks: keras.callbacks.CallbackList,
        epochs: range,
    ) -> None:
        model = self._model
        if not model.optimizer.built:
            with keras.name_scope(model.optimizer.name, caller=model.optimizer):
                model.optimizer.build(model.trainable_variables)
        model.stop_training = False
        callbacks.on_train_begin()
        logs = None
        # BackupAndRestore names the epoch to go on from while training begins.
        for epoch in range(model._initial_epoch or epochs.start, epochs.stop):
            callbacks.on_epoch_begin(epoch)
            logs = self._pass(
                self._train,
                plan,
                int(model.steps_taken.numpy()),
                callbacks.on_train_batch_begin,
                callbacks.on_train_batch_end,
                lambda: model.stop_training,
            )
            logs |= {f"val_{name}": value for name, value in validate(epoch, callbacks).items()}
            callbacks.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
        if logs is not None:
            model.optimizer.finalize_variable_values(model.trainable_weights)
        callbacks.on_train_end(logs)

    def evaluate(self, plan: BatchPlan, callbacks: keras.callbacks.CallbackList) -> Logs:
        self._model.stop_evaluating = False
        callbacks.on_test_begin()
        logs = self._pass(
            self._test,
            plan,
            0,
            callbacks.on_test_batch_begin,
            callbacks.on_test_batch_end,
            lambda: self._model.stop_evaluating,
        )
        callbacks.on_test_end(logs)
        return logs

    def _pass(
        self,
        run_steps: Callable[..., tf.Tensor],
        plan: BatchPlan,
        epoch_key: int,
        on_begin: Callable[[int], None],
        on_end: Callable[[int, Logs], None],
        stopped: Callable[[], bool],
    ) -> Logs:
        model = self._model
        asked = model.steps_per_execution
        done, logs = 0, {}
        for run, count in plan.runs(epoch_key, asked if asked > 1 else MAX_STEPS_PER_RUN):
            on_begin(done)
            values = run_steps(run, np.int32(count), np.bool_(done == 0))
            logs = dict(zip(model.metrics_names, values.numpy().tolist(), strict=True))
            done += count
            on_end(done - 1, logs)
            if stopped():
                break
        return logs

    def _compile(self, step: Callable[[Batch], Any]) -> Callable[..., tf.Tensor]:
        model = self._model

        def run_steps(run: Batch, count: tf.Tensor, is_first_run: tf.Tensor) -> tf.Tensor:
            # Resetting and reading the metrics here saves dozens of eager calls an epoch.
            for variable in model.metrics_variables:
                variable.assign(tf.where(is_first_run, 0.0, variable.value))

            def one_step(index: tf.Tensor) -> list[tf.Tensor]:
                step(run.subset(index))
                return [index + 1]

            tf.while_loop(lambda index: index < count, one_step, [0])
            return tf.stack(list(model.get_metrics_result().values()))

        return tf.function(run_steps, jit_compile=True, autograph=False)
