"""p(z | x) for whole tables and for exports, where no gradient is wanted."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from funck_tf.data.batches import dense_parts
from funck_tf.layers.distributions import tfd
from funck_tf.layers.preprocessing import Preprocessing

# From preprocessed rows, their category codes, and s if the encoder sees it.
Posterior = Callable[[tf.Tensor, tf.Tensor, tf.Tensor | None], tfd.Distribution]
Moments = tuple[tf.Tensor, tf.Tensor]

# For fewer rows, tracing takes longer than the Python that it saves.
TRACED_ROWS = 2**15
# A graph is cheap to call, so it takes few rows at a time, which stay in the processor's cache.
_ROWS_A_CALL = 2**11
_tracing = threading.Lock()


class Encoding:
    """`variables` are those that `posterior` reads besides the model's own."""

    def __init__(
        self, layer: Preprocessing, posterior: Posterior, variables: Sequence[tf.Variable] = ()
    ) -> None:
        self._layer, self._posterior, self.variables = layer, posterior, variables
        self._graph: Any = None

    def moments(self, numbers: Any, codes: Any, groups: Any = None) -> Moments:
        """The mean and the standard deviation, for the fields of a `Batch`."""
        s = None if groups is None else self._layer.condition(groups)
        posterior = self._posterior(self._layer.matrix(numbers, codes), codes, s)
        return posterior.mean(), posterior.stddev()

    def of_table(
        self, numbers: Any, codes: np.ndarray, groups: Any, *, row_width: int, may_trace: bool
    ) -> Moments:
        """`moments`, in bounded memory."""
        others = [codes] if groups is None else [codes, groups]
        if len(codes) < TRACED_ROWS or not may_trace:
            moments, parts = self.moments, dense_parts(numbers, row_width)
        else:
            moments = self._traced([numbers, *others])
            parts = dense_parts(numbers, row_width, _ROWS_A_CALL)
        found = [moments(part, *(cells[own] for cells in others)) for own, part in parts]
        means, stddevs = zip(*found, strict=True)
        return tf.concat(means, 0), tf.concat(stddevs, 0)

    def _traced(self, fields: list[Any]) -> Callable[..., Moments]:
        with _tracing:
            if self._graph is None:
                specs = [tf.TensorSpec([None, *own.shape[1:]], own.dtype) for own in fields]
                traced = tf.function(self.moments, autograph=False)
                self._graph = traced.get_concrete_function(*specs)
        return lambda *cells: self._graph(*map(tf.convert_to_tensor, cells))
