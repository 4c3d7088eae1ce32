"""One XLA program that trains several models of one shape, stacked along a leading axis.

`tf.vectorized_map` runs the model's own `batch_loss` over the stack, so no objective is written
twice. Members share their batches and noise, and nothing is ever reduced across them.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from funck_tf.data.batches import Batch
from funck_tf.layers.noise import Noise
from funck_tf.models import InvariantModel

# Keras's defaults. Its optimizers have one rate for all variables; a stack needs one a member.
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7


class State(NamedTuple):
    """Weights and Adam's moments. Each tensor's first axis is the member."""

    weights: list[tf.Tensor]
    momenta: list[tf.Tensor]
    velocities: list[tf.Tensor]


class StackProgram:
    """Holds no state but its compiled code, so threads can share it."""

    def __init__(self, template: InvariantModel) -> None:
        self._template = template
        self._tracing = threading.Lock()
        self.train = self._compiled(self._train)
        self.evaluate = self._compiled(self._evaluate)

    def _train(
        self,
        state: State,
        term_weights: Mapping[str, tf.Tensor],
        learning_rates: tf.Tensor,
        run: Batch,
        count: tf.Tensor,
        first: Noise,
    ) -> State:
        """Take `count` steps. The loss itself is not returned: that would cost a quarter more."""

        def step(index: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
            batch, noise = run.subset(index), Noise(first.key, first.step + index)

            def gradients_of(member: Any) -> list[tf.Tensor]:
                with tf.GradientTape() as tape:
                    tape.watch(member[0])
                    loss = self._loss(member, batch, noise, training=True)
                return tape.gradient(loss, member[0])

            gradients = tf.vectorized_map(gradients_of, (state.weights, term_weights))
            return index + 1, _adam(state, gradients, learning_rates, noise.step + 1)

        return tf.while_loop(lambda index, _: index < count, step, (0, state))[1]

    def _evaluate(
        self,
        weights: list[tf.Tensor],
        term_weights: Mapping[str, tf.Tensor],
        run: Batch,
        count: tf.Tensor,
        first: Noise,
    ) -> tf.Tensor:
        """Each member's loss over `count` steps, summed over rows."""

        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch, noise = run.subset(index), Noise(first.key, first.step + index)
            losses = tf.vectorized_map(
                lambda member: self._loss(member, batch, noise, training=False),
                (weights, term_weights),
            )
            return index + 1, total + losses * tf.reduce_sum(batch.first_visit)

        start = (0, tf.zeros(weights[0].shape[0]))
        return tf.while_loop(lambda index, _: index < count, step, start)[1]

    def _loss(
        self,
        member: tuple[list[tf.Tensor], Mapping[str, tf.Tensor]],
        batch: Batch,
        noise: Noise,
        *,
        training: bool,
    ) -> tf.Tensor:
        model, (weights, term_weights) = self._template, member
        with keras.StatelessScope(list(zip(model.trainable_variables, weights, strict=True))):
            return model.batch_loss(batch, noise, term_weights, training=training).total

    def _compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        traced = tf.function(function, jit_compile=True, autograph=False)

        def call(*arguments: Any) -> Any:
            # A Python number would be traced as a constant, and so once for each value.
            tensors = tf.nest.map_structure(
                lambda value: value if isinstance(value, bool) else tf.convert_to_tensor(value),
                arguments,
            )
            with self._tracing:
                concrete = traced.get_concrete_function(*tensors)
            return concrete(*tensors)

        return call


def _adam(
    state: State, gradients: list[tf.Tensor], learning_rates: tf.Tensor, step: tf.Tensor
) -> State:
    step = tf.cast(step, tf.float32)
    rates = learning_rates * tf.sqrt(1 - BETA_2**step) / (1 - BETA_1**step)
    updated = State([], [], [])
    for weight, momentum, velocity, gradient in zip(*state, gradients, strict=True):
        momentum += (gradient - momentum) * (1 - BETA_1)
        velocity += (tf.square(gradient) - velocity) * (1 - BETA_2)
        rate = tf.reshape(rates, [-1] + [1] * (weight.shape.rank - 1))
        updated.weights.append(weight - momentum * rate / (tf.sqrt(velocity) + EPSILON))
        updated.momenta.append(momentum)
        updated.velocities.append(velocity)
    return updated
