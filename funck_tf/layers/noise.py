"""Where randomness comes from. Nothing here reads or sets a global seed."""

import zlib
from typing import NamedTuple

import numpy as np
import tensorflow as tf

MAX_SEED = 2**31 - 1


def derive_seed(seed: int, purpose: str) -> int:
    """An independent seed for each use of one model seed."""
    entropy = np.random.SeedSequence([seed, zlib.crc32(purpose.encode())])
    return int(entropy.generate_state(1)[0]) % MAX_SEED


class Noise(NamedTuple):
    """The stateless seeds of one step. XLA ignores the seeds of stateful random ops."""

    key: int | tf.Tensor
    step: int | tf.Tensor

    def seed(self, purpose: str) -> tf.Tensor:
        key = tf.bitwise.bitwise_xor(tf.cast(self.key, tf.int32), derive_seed(0, purpose))
        return tf.stack([key, tf.cast(self.step, tf.int32)])


def fresh_seed() -> tf.Tensor:
    """A stateless seed that differs in every call and every process, whatever the global seed."""
    return tf.raw_ops.RandomUniformInt(shape=[2], minval=0, maxval=MAX_SEED, seed=0, seed2=0)
