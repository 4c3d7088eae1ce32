"""XLA functions that are traced once for each shape."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf


class Compiled:
    """`function` under XLA. Functions with one `lock` are never traced at the same time."""

    def __init__(self, function: Callable[..., Any], lock: "threading.Lock | None" = None) -> None:
        self._function = tf.function(function, jit_compile=True, autograph=False)
        self._tracing = lock or threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        return self.traced(*arguments)()

    def traced(self, *arguments: Any) -> Callable[[], Any]:
        """The call, yet to be made. XLA compiles during the first."""
        # A Python number would be traced as a constant, and so once for each value.
        tensors = tf.nest.map_structure(
            lambda value: value if isinstance(value, bool) else tf.convert_to_tensor(value),
            arguments,
        )
        # Called directly, TensorFlow would take each new model's first trace for a retracing.
        with self._tracing:
            return partial(self._function.get_concrete_function(*tensors), *tensors)
