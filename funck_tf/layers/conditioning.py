"""How s joins a network's input."""

import tensorflow as tf

INTERVENTIONS = ("observed", "half", "flip")


def condition_width(group_count: int) -> int:
    return 1 if group_count == 2 else group_count


def condition(groups: tf.Tensor, group_count: int, intervention: str = "observed") -> tf.Tensor:
    """One 0/1 column for two groups, one-hot for more.

    "half" is the uniform mix of all groups, which a row of unknown group gets too. "flip" is the
    uniform mix of the other groups.
    """
    own = tf.one_hot(groups, group_count)
    uniform = tf.ones_like(own) / group_count
    chosen = {"observed": own, "half": uniform, "flip": (1 - own) / (group_count - 1)}[intervention]
    return tf.where(groups[:, None] >= 0, chosen, uniform)[:, -condition_width(group_count) :]
