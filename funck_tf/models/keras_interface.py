"""Keras's own methods, made to take tables of raw columns."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from funck_tf.errors import FunckError
from funck_tf.models import fitting, streams
from funck_tf.models.loop import CompiledLoop
from funck_tf.models.trackers import Trackers
from funck_tf.outputs import staged


class KerasInterface(keras.Model):
    """The half of `InvariantModel` that Keras users already know. It is of no use alone."""

    compiled_loop: CompiledLoop | None
    trackers: Trackers

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, pd.DataFrame):  # Keras would try to make one tensor of it
            return tf.constant(self.encode(inputs))
        return super().__call__(inputs, *args, **kwargs)

    def compile(
        self, optimizer: Any = "adam", loss: Any = None, *, jit_compile: Any = "auto", **kwargs: Any
    ) -> None:
        """As in Keras, without `loss` or `metrics`: the method brings its own.

        Tables in memory train many steps to an XLA call. `jit_compile=False` or
        `run_eagerly=True` chooses Keras's own loop, which gives the same numbers step by step.
        """
        for name in ("loss", "loss_weights", "metrics", "weighted_metrics"):
            if (kwargs | {"loss": loss}).get(name):
                raise FunckError(
                    f"{type(self).__name__} has its own loss and metrics. Leave {name} out of "
                    "compile(), and use funck.audit for more figures."
                )
        super().compile(optimizer, jit_compile=jit_compile, **kwargs)
        self._asked_jit_compile = jit_compile
        one_replica = self.distribute_strategy.num_replicas_in_sync == 1
        supported = all(layer.supports_jit for layer in self._flatten_layers())
        fast = jit_compile and not self.run_eagerly and one_replica and supported
        self.compiled_loop = CompiledLoop(self) if fast else None

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """As in Keras, on a DataFrame, a dict of columns or a `tf.data` dataset of such dicts.

        `x` holds s, and the target unless `y` does. A row with an empty target is unlabelled.
        `batch_size` is 256 unless given, and `class_weight` is keyed by the target's own values.
        """
        return fitting.fit(self, x, y, batch_size, epochs, verbose, callbacks, **kwargs)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        *,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        """The loss and the other entries of the history, in the order of `metrics_names`."""
        if kwargs.get("_use_cached_eval_dataset"):  # Keras's own fit, with batches that we made
            return super().evaluate(x, verbose=verbose, return_dict=True, **kwargs)
        logs = fitting.evaluate(self, x, y, batch_size, verbose, sample_weight, **kwargs)
        return logs if return_dict else [logs[name] for name in self.metrics_names]

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> np.ndarray:
        """A fresh draw of z for each row. `encode` also takes a seed."""
        listed = keras.callbacks.CallbackList(callbacks, model=self)
        listed.on_predict_begin()
        if steps is not None:
            x = streams.first_steps(self, x, steps, batch_size)
        z = self.encode(x)
        listed.on_predict_end()
        return z

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, **kwargs: Any
    ) -> Any:
        return fitting.on_batch(self, self.train_step, x, y, sample_weight, **kwargs)

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, **kwargs: Any) -> Any:
        return fitting.on_batch(self, self.test_step, x, y, sample_weight, **kwargs)

    def predict_on_batch(self, x: Any) -> np.ndarray:
        return self.encode(x)

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [*self.trackers.logged, self.trackers.steps, self.trackers.census]

    @property
    def metrics_names(self) -> list[str]:
        return [tracker.name for tracker in self.trackers.logged]

    def get_metrics_result(self) -> dict[str, tf.Tensor]:
        return {tracker.name: tracker.result() for tracker in self.trackers.logged}

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, but a local file appears whole or not at all."""
        if not isinstance(filepath, str | PathLike) or "://" in str(filepath):
            super().save(filepath, overwrite=overwrite, **kwargs)
            return
        with staged(filepath, overwrite=overwrite) as draft:
            super().save(draft, **kwargs)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        # Keras stores what "auto" came to on this machine.
        return config and config | {"jit_compile": self._asked_jit_compile}

    def compile_from_config(self, config: Mapping[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)
