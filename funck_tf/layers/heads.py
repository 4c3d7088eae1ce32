"""The networks that give a target, or a group, its likelihood and its decisions."""

import tensorflow as tf

from funck_tf.data.target import Target
from funck_tf.layers.distributions import tfd
from funck_tf.layers.networks import Network


class Classifier(Network):
    """A distribution over one-hot classes. With no hidden units it is logistic regression."""

    def distribution(
        self, *inputs: tf.Tensor | None, training: bool = False
    ) -> tfd.OneHotCategorical:
        return tfd.OneHotCategorical(self.outputs(*inputs, training=training), dtype=tf.float32)

    def surprise(
        self, codes: tf.Tensor, *inputs: tf.Tensor | None, training: bool = False
    ) -> tf.Tensor:
        """-log q(class) for each row, and 0 where the class is unknown."""
        chosen = tf.one_hot(tf.maximum(codes, 0), self.output_width)
        log_prob = self.distribution(*inputs, training=training).log_prob(chosen)
        return -log_prob * tf.cast(codes >= 0, tf.float32)

    def answers(self, *inputs: tf.Tensor | None) -> tf.Tensor:
        """What a user is told: each class's probability."""
        return self.distribution(*inputs).probs_parameter()

    def decisions(self, *inputs: tf.Tensor | None) -> tf.Tensor:
        """The likeliest class."""
        return tf.argmax(self.outputs(*inputs), axis=-1, output_type=tf.int32)


def head_for(target: Target, input_width: int, *, seed: int) -> Classifier:
    """The linear predictor that suits this target."""
    return Classifier(input_width, (), target.width, seed=seed, name="predictor")
