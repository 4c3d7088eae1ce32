"""What a method's objective is given, and what it gives back."""

from typing import NamedTuple

import tensorflow as tf

from funck_tf.data.batches import Batch
from funck_tf.layers.distributions import standard_normal, tfd
from funck_tf.layers.noise import Noise


class Step(NamedTuple):
    """One batch after the encoder."""

    batch: Batch
    s: tf.Tensor  # the observed s, as networks read it
    posterior: tfd.Distribution
    z: tf.Tensor  # one draw a row
    noise: Noise
    training: bool


class Terms(NamedTuple):
    """A batch's unweighted terms, and the decisions that its accuracy is logged for."""

    of_rows: dict[str, tf.Tensor]
    of_batch: dict[str, tf.Tensor]
    predicted: tf.Tensor | None


class Loss(NamedTuple):
    """The loss of one batch, with its unweighted parts."""

    total: tf.Tensor
    terms: Terms


def kl_from_prior(posterior: tfd.Normal) -> tf.Tensor:
    """KL(posterior || N(0, I)) for each row, in nats."""
    return tf.reduce_sum(tfd.kl_divergence(posterior, standard_normal()), axis=-1)


def reverse_gradient(values: tf.Tensor) -> tf.Tensor:
    return 2 * tf.stop_gradient(values) - values


def sum_over_replicas(own: tf.Tensor) -> tf.Tensor:
    if not tf.distribute.has_strategy():
        return own
    return tf.distribute.get_replica_context().all_reduce("SUM", own)


def labelled_rows(batch: Batch) -> tf.Tensor:
    return batch.present * tf.cast(batch.label >= 0, tf.float32)
