"""Training on a fixed number of labels."""

from typing import Any

from funck_tf.data.splits import keep_labels
from funck_tf.data.target import Target
from funck_tf.models import InvariantModel


def within_label_budget(
    model: InvariantModel, training: Any, validation: Any, labels_per_class: int | None
) -> tuple[Any, Any]:
    """Training and validation rows that together hold no more labels than the budget.

    All of it goes to training, and validation follows the loss of unlabelled rows. Without a
    decoder that loss would favour an empty z, so such a model validates on its training rows.
    """
    target = model.predicted_target
    if labels_per_class is None or target is None:
        return training, validation
    training, validation = spend_on_training(
        training, validation, target, labels_per_class, seed=model.options.seed
    )
    return training, training if model.decoder is None else validation


def spend_on_training(
    training: Any, validation: Any, target: Target, labels_per_class: int, *, seed: int
) -> tuple[Any, Any]:
    name = target.classes_for("labels_per_class", "Empty the cells of some rows instead.").name
    labelled = keep_labels(training, name, labels_per_class, seed=seed)
    return labelled, keep_labels(validation, name, 0)
