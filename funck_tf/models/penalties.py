"""Penalties that compare the groups of a batch. Every method can add them to its objective."""

import tensorflow as tf

from funck_tf.layers.mmd import mmd, unit_spread
from funck_tf.models.objective import Step
from funck_tf.options import Options

# Differences far smaller than the prior's noise don't survive in a draw.
SPREAD_FLOOR = 1.0


def penalty_weights(options: Options) -> dict[str, float]:
    """The weights of the penalties that are switched on."""
    return {"mmd": options.mmd_weight} if options.mmd_weight else {}


def penalties(step: Step, options: Options, group_count: int) -> dict[str, tf.Tensor]:
    if not options.mmd_weight:
        return {}
    weights = step.batch.weight * step.batch.present
    members = tf.one_hot(step.batch.group, group_count) * weights[:, None]
    points = unit_spread(step.posterior.mean(), weights, SPREAD_FLOOR)
    noise = step.noise
    return {"mmd": mmd(points, members, features=options.mmd_features, noise=noise)}
