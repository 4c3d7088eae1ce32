"""Terms of a whole batch, which every method can add to its objective."""

import math
from typing import TYPE_CHECKING

import tensorflow as tf

from funck_tf.errors import FunckError
from funck_tf.layers.information import mutual_information
from funck_tf.layers.mmd import mmd, unit_spread
from funck_tf.layers.networks import Classifier
from funck_tf.models.objective import Step, reverse_gradient
from funck_tf.options import GROUP_PENALTIES, Options

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel

# Differences far smaller than the prior's noise don't survive in a draw.
SPREAD_FLOOR = 1.0
ATTACKER_UNITS = (64,)


def penalty_weights(options: Options) -> dict[str, float]:
    """The weights of the penalties that are switched on."""
    weights = {name: getattr(options, f"{name}_weight") for name in (*GROUP_PENALTIES, "l2")}
    return {name: weight for name, weight in weights.items() if weight}


def check_penalties(model: "InvariantModel") -> None:
    method, options = type(model).__name__, model.options
    if options.information_weight and not model.is_stochastic:
        raise FunckError(
            f"information_weight needs a z with noise, and {method}'s has none. Use mmd_weight."
        )
    if options.fairness == "equalized_odds" and not model.predictor:
        raise FunckError(
            f"Equalised odds compares groups within each class, and this {method} reads no labels. "
            'Use fairness="parity", or a method with beta above 0.'
        )


def make_attacker(model: "InvariantModel") -> Classifier:
    """A guess at s from z, and from y too under equalised odds."""
    width = model.latent_dim + model.class_count * (model.options.fairness == "equalized_odds")
    seed = model.options.seed
    return Classifier(width, ATTACKER_UNITS, model.group_count, seed=seed, name="attacker")


def penalties(model: "InvariantModel", step: Step) -> dict[str, tf.Tensor]:
    options, terms = model.options, {}
    if options.compared_for:
        members, strata = _members(model, step)
    if options.mmd_weight:
        points = unit_spread(step.posterior.mean(), step.batch.weight, SPREAD_FLOOR)
        terms["mmd"] = mmd(
            points, members, strata=strata, features=options.mmd_features, noise=step.noise
        )
    if options.information_weight:
        terms["information"] = mutual_information(step.posterior, step.z, members, strata=strata)
    if model.attacker:
        terms["attacker"] = _attackers_gain(model.attacker, step, members, strata)
    if options.l2_weight:
        networks = filter(None, (model.encoder, model.predictor))
        kernels = [w.value for net in networks for w in net.weights if w.name == "kernel"]
        terms["l2"] = tf.add_n([tf.reduce_sum(tf.square(kernel)) for kernel in kernels])
    return terms


def _attackers_gain(attacker: Classifier, step: Step, members: tf.Tensor, strata: int) -> tf.Tensor:
    """How much less surprised by s it is than by a blind guess, with every group weighed alike.

    The encoder lowers this. Reversed twice, its gradient trains the attacker to raise it.
    """
    y = tf.one_hot(step.batch.label, strata) if strata > 1 else None
    surprise = attacker.surprise(step.batch.group, reverse_gradient(step.z), y)
    sizes = tf.reduce_sum(members, axis=0)
    shares = tf.math.divide_no_nan(members, sizes * tf.reduce_sum(tf.sign(sizes)))
    gains = math.log(attacker.output_width) - reverse_gradient(surprise)
    return tf.reduce_sum(shares * gains[:, None])


def _members(model: "InvariantModel", step: Step) -> tuple[tf.Tensor, int]:
    """Each row's weight in each group, or in each group of each class, and the count of strata."""
    batch, groups = step.batch, model.group_count
    members = tf.one_hot(batch.group, groups) * batch.weight[:, None]
    if model.options.fairness == "parity":
        return members, 1
    classes = model.class_count
    in_class = tf.one_hot(batch.label, classes)[:, :, None] * members[:, None, :]
    return tf.reshape(in_class, [-1, classes * groups]), classes
