"""Maximum mean discrepancy between groups, exact or by random Fourier features."""

import numpy as np
import tensorflow as tf

from funck_tf.layers.noise import Noise

# The kernel is the mean of exp(-rate * |a - b|^2) over these rates. Each is 4 times the last, so
# one exp() and some squaring give them all.
RATES = (0.125, 0.5, 2.0, 8.0)


def mmd(
    points: tf.Tensor,
    members: tf.Tensor,
    *,
    strata: int = 1,
    features: int | None = None,
    noise: Noise | None = None,
) -> tf.Tensor:
    """An unbiased estimate of the squared MMD between each group and the pool, averaged.

    `members[row, group]` is the row's weight in that group. The pool weighs every group alike, so
    a rare one counts as much as a common one, and two groups give MMD^2(P0, P1).
    A group with fewer than two rows allows no unbiased estimate and is left out. With several
    `strata`, the columns run through the groups once for each, and each has its own pool.

    `features=None` takes the kernel of every pair. A number takes that many random frequencies,
    drawn from `noise`, at a cost linear in the rows.
    """
    if features is None:
        pair_sums = tf.matmul(members, tf.matmul(_kernel(points), members), transpose_a=True)
    else:
        mapped = _fourier_features(points, features, noise or Noise(0, 0))
        sums = tf.matmul(members, mapped, transpose_a=True)
        pair_sums = tf.matmul(sums, sums, transpose_b=True)

    # Both kernels are exactly 1 between a row and itself; those pairs would bias the estimate.
    self_pairs = tf.linalg.diag(tf.reduce_sum(tf.square(members), axis=0))
    sizes = tf.reduce_sum(members, axis=0)
    pairs = sizes[:, None] * sizes - self_pairs
    usable = tf.cast(tf.reduce_sum(tf.sign(members), axis=0) >= 2, tf.float32)
    same_stratum = np.kron(np.eye(strata), np.ones([members.shape[1] // strata] * 2))
    peers = usable[:, None] * usable * same_stratum.astype(np.float32)
    count = tf.reduce_sum(peers, axis=1, keepdims=True)

    # With K groups, the mean of |mean_g - pool|^2 is (K * trace - sum) / K^2 of the Gram matrix.
    contrast = peers * (count * tf.eye(members.shape[1]) - 1)
    scale = tf.math.divide_no_nan(contrast, pairs * tf.square(count - 1))
    return tf.reduce_sum(scale * (pair_sums - self_pairs)) / strata


def unit_spread(points: tf.Tensor, weights: tf.Tensor, floor: float) -> tf.Tensor:
    """Centre the points and scale them to a mean squared norm of about 1.

    The kernel's bandwidths then suit any latent size.
    `floor` joins the squared spread, so that points that all but coincide are not blown up.
    """
    shares = (weights / tf.maximum(tf.reduce_sum(weights), 1e-12))[:, None]
    centred = points - tf.reduce_sum(shares * points, axis=0)
    return centred * tf.math.rsqrt(tf.reduce_sum(shares * tf.square(centred)) + floor)


def _kernel(points: tf.Tensor) -> tf.Tensor:
    norms = tf.reduce_sum(tf.square(points), axis=1)
    distances = norms[:, None] + norms - 2 * tf.matmul(points, points, transpose_b=True)
    kernels = [tf.exp(-RATES[0] * distances)]
    for _ in RATES[1:]:
        kernels.append(tf.square(tf.square(kernels[-1])))
    return tf.add_n(kernels) / len(RATES)


def _fourier_features(points: tf.Tensor, count: int, noise: Noise) -> tf.Tensor:
    spreads = np.resize(np.sqrt(2 * np.array(RATES, np.float32)), count)
    frequencies = noise.normal("frequencies", [points.shape[1], count]) * spreads
    angles = tf.matmul(points, frequencies)
    return tf.concat([tf.cos(angles), tf.sin(angles)], axis=1) / count**0.5
