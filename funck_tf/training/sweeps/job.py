"""One unit of a sweep's work: train a stack, then audit and pack each of its members."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras

from funck_tf.data.schema import Schema
from funck_tf.data.table import Table
from funck_tf.errors import DivergenceError
from funck_tf.model_file import as_bytes
from funck_tf.models import InvariantModel, fitting
from funck_tf.training.budget import within_label_budget
from funck_tf.training.schedule import PaperSchedule, Progress
from funck_tf.training.stack import is_stackable, train_stack
from funck_tf.training.sweeps.members import Member
from funck_tf.training.sweeps.scoring import Scorer


class Outcome(NamedTuple):
    """A finished member: its row of the table, its history, and its `.keras` file."""

    record: dict[str, Any]
    history: dict[str, list[float]]
    model_file: bytes | None


@dataclass(frozen=True)
class Workload:
    """What all the stacks of a sweep share."""

    schema: Schema
    training: Table
    validation: Table
    scorer: Scorer
    epochs: int
    batch_size: int

    def run(
        self, stack: Sequence[Member], on_epochs: Callable[[int], None] = lambda count: None
    ) -> list[Outcome]:
        models = [member.build(self.schema) for member in stack]
        first = models[0]
        training, validation = within_label_budget(
            first, self.training, self.validation, stack[0].labels_per_class
        )
        if is_stackable(first):
            progress = train_stack(
                models,
                [member.learning_rate for member in stack],
                fitting.training_plan(first, training, batch_size=self.batch_size),
                fitting.evaluation_plan(first, validation, batch_size=self.batch_size),
                epochs=self.epochs,
                on_epochs=on_epochs,
            )
        else:
            progress = [self._train_alone(first, stack[0], training, validation, on_epochs)]
        return [self._outcome(*parts) for parts in zip(stack, models, progress, strict=True)]

    def _train_alone(
        self,
        model: InvariantModel,
        member: Member,
        training: Table,
        validation: Table,
        on_epochs: Callable[[int], None],
    ) -> Progress:
        schedule = PaperSchedule(member.learning_rate)
        model.compile(keras.optimizers.Adam(member.learning_rate))
        try:
            model.fit(
                training,
                validation_data=validation,
                epochs=self.epochs,
                batch_size=self.batch_size,
                callbacks=[
                    schedule,
                    keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: on_epochs(1)),
                ],
                verbose=0,
            )
        except DivergenceError:
            schedule.progress.diverged = True
        on_epochs(self.epochs - schedule.progress.epochs)
        return schedule.progress

    def _outcome(self, member: Member, model: InvariantModel, progress: Progress) -> Outcome:
        record = member.describe(model) | {"diverged": progress.diverged, "epochs": progress.epochs}
        if progress.diverged:
            return Outcome(record, progress.history, None)
        record |= {"best_epoch": progress.best_epoch, "val_loss": progress.best_loss}
        return Outcome(record | self.scorer.score(model), progress.history, as_bytes(model))
