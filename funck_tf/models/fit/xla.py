"""XLA functions that are traced once for each shape."""

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def compiled(function: Callable[..., Any], lock: "threading.Lock | None" = None) -> Any:
    """`function` under XLA. Functions with one `lock` are never traced at the same time."""
    traced, tracing = (
        tf.function(function, jit_compile=True, autograph=False),
        lock or threading.Lock(),
    )

    def call(*arguments: Any) -> Any:
        # A Python number would be traced as a constant, and so once for each value.
        tensors = tf.nest.map_structure(
            lambda value: value if isinstance(value, bool) else tf.convert_to_tensor(value),
            arguments,
        )
        # Called directly, TensorFlow would take each new model's first trace for a retracing.
        with tracing:
            concrete = traced.get_concrete_function(*tensors)
        return concrete(*tensors)

    return call
