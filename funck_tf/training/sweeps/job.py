"""One unit of a sweep's work: train a stack, then audit and pack each of its members."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras

from funck_tf.data.schema import Schema
from funck_tf.data.table import Table
from funck_tf.model_file import as_bytes
from funck_tf.models import InvariantModel
from funck_tf.training.budget import within_label_budget
from funck_tf.training.schedule import Progress, train_members
from funck_tf.training.sweeps.folder import Outcome
from funck_tf.training.sweeps.members import Member
from funck_tf.training.sweeps.scoring import Scorer
from funck_tf.training.threads import OnProgress


@dataclass(frozen=True)
class Workload:
    """What all the stacks of a sweep share."""

    schema: Schema
    training: Table
    validation: Table
    scorer: Scorer
    epochs: int
    batch_size: int
    # As a Keras config, which can travel to another process.
    optimizer: dict[str, Any]

    def run(
        self, stack: Sequence[Member], on_epochs: OnProgress = lambda count: None
    ) -> list[Outcome]:
        models = [member.build(self.schema) for member in stack]
        first = models[0]
        training, validation = within_label_budget(
            first, self.training, self.validation, stack[0].labels_per_class
        )
        progress = train_members(
            models,
            keras.optimizers.deserialize(self.optimizer),
            [member.learning_rate for member in stack],
            training,
            on_epochs,
            validation_data=validation,
            epochs=self.epochs,
            batch_size=self.batch_size,
        )
        return [self._outcome(*parts) for parts in zip(stack, models, progress, strict=True)]

    def _outcome(self, member: Member, model: InvariantModel, progress: Progress) -> Outcome:
        record = member.describe(model) | {"diverged": progress.diverged, "epochs": progress.epochs}
        if progress.diverged:
            return Outcome(record, progress.history, None)
        record |= {"best_epoch": progress.best_epoch, "val_loss": progress.best_loss}
        return Outcome(record | self.scorer.score(model), progress.history, as_bytes(model))
