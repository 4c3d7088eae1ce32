"""Terms of a whole batch, which every method can add to its objective."""

from typing import TYPE_CHECKING

import tensorflow as tf

from funck_tf.errors import FunckError
from funck_tf.layers.information import mutual_information
from funck_tf.layers.mmd import mmd, unit_spread
from funck_tf.models.objective import Step
from funck_tf.options import Options

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel

# Differences far smaller than the prior's noise don't survive in a draw.
SPREAD_FLOOR = 1.0


def penalty_weights(options: Options) -> dict[str, float]:
    """The weights of the penalties that are switched on."""
    weights = {name: getattr(options, f"{name}_weight") for name in ("mmd", "information", "l2")}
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
    if options.l2_weight:
        networks = filter(None, (model.encoder, model.predictor))
        kernels = [w.value for net in networks for w in net.weights if w.name == "kernel"]
        terms["l2"] = tf.add_n([tf.reduce_sum(tf.square(kernel)) for kernel in kernels])
    return terms


def _members(model: "InvariantModel", step: Step) -> tuple[tf.Tensor, int]:
    """Each row's weight in each group, or in each group of each class, and the count of strata."""
    batch, groups = step.batch, model.group_count
    members = tf.one_hot(batch.group, groups) * batch.weight[:, None]
    if model.options.fairness == "parity":
        return members, 1
    classes = model.class_count
    in_class = tf.one_hot(batch.label, classes)[:, :, None] * members[:, None, :]
    return tf.reshape(in_class, [-1, classes * groups]), classes
