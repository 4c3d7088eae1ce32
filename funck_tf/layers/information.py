"""A direct estimate of I(z; s), from the encoder's own densities."""

import tensorflow as tf

from funck_tf.layers.distributions import tfd

# The integral is taken at this many of the batch's draws, so the cost is linear in the rows.
POINTS = 64
_TINY = 1e-9


def mutual_information(
    posterior: tfd.Normal, z: tf.Tensor, members: tf.Tensor, *, strata: int = 1
) -> tf.Tensor:
    """I(z; s) in nats, were all groups equally common. `members` and `strata` are as in `mmd`.

    A group's density is the mixture of its rows' posteriors. That overstates the information, the
    more so the less the posteriors overlap. Leaving each draw's own row out would correct it, but
    an encoder then learns to lower the estimate by shedding its noise.
    """
    points = tf.gather(z, tf.range(POINTS) * tf.shape(z)[0] // POINTS)
    densities = _relative_densities(posterior, points)
    sizes = tf.reduce_sum(members, axis=0)
    by_stratum = (strata, members.shape[1] // strata)
    of_groups = tf.matmul(densities, tf.math.divide_no_nan(members, sizes))
    of_groups = tf.reshape(of_groups, (POINTS, *by_stratum)) + _TINY
    present = tf.reshape(tf.sign(sizes), by_stratum)
    priors = tf.math.divide_no_nan(present, tf.reduce_sum(present, axis=1, keepdims=True))
    of_pools = tf.reduce_sum(priors * of_groups, axis=2, keepdims=True) + _TINY
    integrand = tf.reduce_sum(priors * of_groups * tf.math.log(of_groups / of_pools), axis=(1, 2))
    # The points came from the mixture of all the rows.
    return tf.reduce_mean(integrand / tf.reduce_mean(densities, axis=1)) / strata


def _relative_densities(posterior: tfd.Normal, points: tf.Tensor) -> tf.Tensor:
    """p(point | row), of shape (points, rows), up to a factor for each point."""
    # A log density is linear in (z^2, z, 1), so one matrix product gives them all.
    mean, precision = posterior.loc, tf.math.reciprocal(tf.square(posterior.scale))
    slopes = tf.concat([-precision / 2, mean * precision], axis=1)
    offsets = tf.reduce_sum(tf.math.log(precision) - tf.square(mean) * precision, axis=1) / 2
    powers = tf.concat([tf.square(points), points], axis=1)
    logs = tf.matmul(powers, slopes, transpose_b=True) + offsets
    return tf.exp(logs - tf.stop_gradient(tf.reduce_max(logs, axis=1, keepdims=True)))
