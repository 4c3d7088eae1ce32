"""The FUNCK paper's training schedule (section IV-B), for single fits and for sweeps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import keras

from funck_tf.errors import FunckError
from funck_tf.models import InvariantModel
from funck_tf.options import LEARNING_RATE, MAX_EPOCHS, weight, whole_number

EPOCHS_TO_CUT = 10
EPOCHS_TO_STOP = 20
# The paper gives neither of these two; they are the defaults of PyTorch's ReduceLROnPlateau.
CUT_FACTOR = 0.1
MIN_RELATIVE_GAIN = 1e-4


@dataclass
class Progress:
    """Follows one model's validation loss, and says what the schedule does next."""

    learning_rate: float
    best_loss: float = math.inf
    best_epoch: int = 0
    diverged: bool = False
    history: dict[str, list[float]] = field(
        default_factory=lambda: {"val_loss": [], "learning_rate": []}
    )

    @property
    def epochs(self) -> int:
        return len(self.history["val_loss"])

    @property
    def should_stop(self) -> bool:
        return self.diverged or self.epochs - self.best_epoch >= EPOCHS_TO_STOP

    def observe(self, val_loss: float) -> bool:
        """Take an epoch's loss, cut the rate if that is due, and say whether it is the best."""
        self.diverged = not math.isfinite(val_loss)
        if self.diverged:
            return False
        self.history["val_loss"].append(val_loss)
        self.history["learning_rate"].append(self.learning_rate)
        improved = val_loss + MIN_RELATIVE_GAIN * abs(val_loss) < self.best_loss
        if improved:
            self.best_loss, self.best_epoch = val_loss, self.epochs
        elif self.epochs - self.best_epoch == EPOCHS_TO_CUT:
            self.learning_rate *= CUT_FACTOR
        return improved


class PaperSchedule(keras.callbacks.Callback):
    """Cuts the rate, stops early, and ends on the weights of the best epoch."""

    def __init__(self, learning_rate: float) -> None:
        super().__init__()
        self.progress = Progress(learning_rate)
        self.best_weights = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        optimizer, progress = self.model.optimizer, self.progress
        # Another callback may have changed it.
        logs["learning_rate"] = progress.learning_rate = float(optimizer.learning_rate)
        if "val_loss" not in logs:  # skipped by validation_freq
            return
        if progress.observe(logs["val_loss"]):
            self.best_weights = self.model.get_weights()
        optimizer.learning_rate = progress.learning_rate
        self.model.stop_training |= progress.should_stop

    def on_train_end(self, logs: Any = None) -> None:
        if self.best_weights is not None:
            self.model.set_weights(self.best_weights)


def train(
    model: InvariantModel,
    data: Any,
    *,
    validation_data: Any,
    epochs: int = MAX_EPOCHS,
    learning_rate: float = LEARNING_RATE,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    **fit_options: Any,
) -> keras.callbacks.History:
    """Compile and fit a model as the FUNCK paper does.

    Adam, with the rate cut to a tenth after 10 epochs without a better validation loss, a stop
    after 20, and the best epoch restored. Other keywords go to `model.fit`.
    """
    if validation_data is None:
        raise FunckError("The schedule follows the validation loss. Pass validation_data.")
    learning_rate = weight("learning_rate", learning_rate, above=0)
    model.compile(keras.optimizers.Adam(learning_rate))
    return model.fit(
        data,
        validation_data=validation_data,
        epochs=whole_number("epochs", epochs),
        callbacks=[PaperSchedule(learning_rate), *callbacks],
        **fit_options,
    )
