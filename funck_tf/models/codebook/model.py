"""`funck.Codebook`."""

from dataclasses import replace
from functools import partial
from typing import Any, final

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from funck_tf.data.batches import Batch
from funck_tf.data.matching import UNKNOWN
from funck_tf.data.messages import listed
from funck_tf.data.schema import Schema
from funck_tf.errors import FunckError
from funck_tf.layers.distributions import tfd
from funck_tf.layers.folded import fold_of
from funck_tf.layers.noise import Noise, derive_seed
from funck_tf.models.base import InvariantModel, Reader
from funck_tf.models.codebook.balance import Balance
from funck_tf.models.codebook.comparisons import Comparisons
from funck_tf.models.codebook.description import described
from funck_tf.models.codebook.encoder import CodeEncoder
from funck_tf.models.codebook.keeper import BestHeads
from funck_tf.models.codebook.notices import notify_of_doubts
from funck_tf.models.codebook.readings import class_shift, unseen_chances
from funck_tf.models.codebook.solver import Solution, Solver
from funck_tf.models.codebook.utilities import utilities_for
from funck_tf.models.fit import streams
from funck_tf.models.memory import Trace
from funck_tf.models.objective import Terms
from funck_tf.options import CodebookOptions
from funck_tf.release import Code

_LEAST_VARIANCE = 1e-3


@final
@keras.saving.register_keras_serializable("funck_tf")
class Codebook(InvariantModel):
    """Releases one of a few codes, which all groups get about equally often.

    `fit` trains two heads, of the target and of the group, and then solves for the most useful
    codes within `max_gap`. A row always gets the same code, and needs neither s nor y for it.
    z is the code's centre: the probability of each class, or the standardised amount, among the
    rows that have it.

    Args:
        schema: the columns and their preprocessing, from `Schema.infer` on the training rows.
        **settings: see `CodebookOptions`.
    """

    release = Code()
    decides_in_training = False
    options: CodebookOptions
    encoder: CodeEncoder
    # This object's last problem, solution and limit. Files hold only what serves.
    solved: tuple[Solver, Solution, float]

    def __init__(
        self, schema: Schema, *, name: str | None = None, trainable: bool = True, **settings: Any
    ) -> None:
        options = self.checked_options(schema, CodebookOptions, settings)
        weights = {"prediction": 1.0, "group": 1.0}
        super().__init__(schema, options, weights, name=name, trainable=trainable, keeps_rows=True)
        assert schema.target is not None
        self.target = schema.target
        if options.min_ratio is not None:
            self.target.classes_for("min_ratio", "It limits rates of a decision, so use max_gap.")
        layout = self.preprocessing.layout
        self.comparisons = Comparisons(schema, layout, options)
        self.encoder = CodeEncoder(layout, self.comparisons, self.target, options)
        # A centre is already the prediction.
        self.predictor = keras.layers.Identity(name="predictor")
        self.predictor.build((None, self.latent_dim))
        # The step after which the prices were solved for. Later steps make them stale.
        start = keras.initializers.Constant(-1)
        self.solved_at = self.add_weight((), start, "int64", trainable=False, name="solved_at")

    # Training the heads.

    def terms(self, batch: Batch, noise: Noise, *, training: bool) -> Terms:
        encoder = self.encoder
        x = encoder.embedding.call(self.preprocessing.expand(batch.numbers, batch.codes))
        folds = fold_of(batch.position) if training else None
        classes, cells = self._possible(batch)
        # A mixed batch repeats its few labelled rows, which the group's head must not learn twice.
        counted = batch.first_visit * tf.cast(batch.group >= 0, tf.float32)
        total = tf.reduce_sum(
            encoder.cell_head.surprise(x, [cells], folds) * batch.weight * counted
        )
        group = total / tf.maximum(tf.reduce_sum(counted), 1)
        return Terms(
            {"prediction": encoder.class_head.surprise(x, classes, folds)}, {"group": group}, None
        )

    def callbacks_for(self, rows: Batch) -> list[keras.callbacks.Callback]:
        self._require_two_groups(rows)
        if not self.steps_taken.numpy():
            self._adapt(rows)
        heads = {"prediction": self.encoder.class_head, "group": self.encoder.cell_head}
        return [BestHeads(heads, partial(self._solve, rows))]

    def _possible(self, batch: Batch) -> tuple[list[tf.Tensor], tf.Tensor]:
        """Masks of the classes and of the cells that each row may be in, by what is known of it."""

        def among(codes: tf.Tensor, choices: np.ndarray) -> tf.Tensor:
            return (codes[:, None] == choices.astype(np.int32)) | (codes[:, None] == UNKNOWN)

        by_label, group_count = self.comparisons.head.by_label, self.comparisons.head.group_count
        strata, groups = np.divmod(np.arange(self.comparisons.head_width), group_count)
        in_stratum = among(tf.gather(by_label, batch.label % len(by_label)), strata)
        by_part = zip(self.target.parts, self.target.unpacked(batch.label), strict=True)
        classes = [among(codes, np.arange(part.code_count)) for part, codes in by_part]
        return classes, in_stratum & among(batch.group, groups)

    def _adapt(self, rows: Batch) -> None:
        encoder, layout = self.encoder, self.preprocessing.layout
        encoder.class_head.adapt(rows.label)
        encoder.cell_head.adapt(self.comparisons.head.cells(rows.label, rows.group))
        some = rows.take(encoder.embedding.sample_of(len(rows.label), layout))
        numbers = self.preprocessing.expand(some.numbers, some.codes)[:, : layout.number_width]
        encoder.embedding.adapt(numbers.numpy(), [*self.target.unpacked(some.label), some.group])

    def _require_two_groups(self, rows: Batch) -> None:
        cells = self.comparisons.strata.cells(rows.label, rows.group)
        if len(np.unique(rows.group[cells != UNKNOWN])) < 2:
            raise FunckError(
                f"A Codebook makes groups of {listed(self.schema.sensitive.names)} alike, and "
                "these rows show fewer than two. Fill it in for some rows of each group."
            )

    # Solving for the codes.

    def solve(self, data: Any, *, max_gap: float | None = None, sample_weight: Any = None) -> None:
        """Solve for the codes again, as `fit` does last. It takes seconds, and trains nothing.

        Args:
            data: the rows that `fit` was given, in their order, or rows that it never saw.
            max_gap: a new limit, which replaces the model's own.
        """
        if not self.steps_taken.numpy():
            raise FunckError("This Codebook's heads are untrained. Call fit, which also solves.")
        rows = streams.all_rows(self.feeder, data, None, sample_weight)
        self._require_two_groups(rows)
        if max_gap is not None:
            self.options = replace(self.options, max_gap=max_gap, min_ratio=None)
        self.memory.note_seen(Trace(rows))
        self._solve(rows)

    def _solver_for(self, rows: Batch) -> Solver:
        """The problem that these training rows pose, by heads that weren't trained on each."""
        head = self.encoder.class_head
        head.shift.assign(np.zeros(head.shift.shape))
        kept, chances, observed = unseen_chances(self.encoder, self.preprocessing, rows)
        classes = self.target.only_classes
        if classes and (shift := class_shift(kept, rows.label)) is not None:
            head.shift.assign(np.log(shift))
            kept = unseen_chances(self.encoder, self.preprocessing, rows)[0]
        weights = rows.weight / rows.weight.sum(dtype=float)
        known = self.comparisons.head.cells(rows.label, rows.group) != UNKNOWN
        # An amount may be cut anywhere, and a cut at its median is the noisiest.
        rate, groups = (weights @ kept).max() if classes else 0.5, self.schema.sensitive.group_count
        variance = max(rate * (1 - rate), _LEAST_VARIANCE)
        balance = Balance(chances, observed, known, weights, groups, variance)
        return Solver(
            kept,
            balance,
            utilities_for(self.target, kept, weights),
            derive_seed(self.options.seed, "codes"),
        )

    def _solve(self, rows: Batch) -> None:
        solver, limit = self._solver_for(rows), self.options.distance_limit
        counts, ratio = self.options.code_counts(self.target.fewest_codes), self.options.min_ratio
        if ratio is not None and (classes := self.target.only_classes):
            limit = min(limit, solver.gap_for(ratio, counts[-1], classes.compared_classes))
        solution = solver.best(limit, counts)
        self.encoder.adopt(solution, self.target.parts[0].positive)
        self.solved_at.assign(self.steps_taken)
        # Keras would take the tuple apart, looking for layers.
        object.__setattr__(self, "solved", (solver, solution, limit))
        notify_of_doubts(self.comparisons.names, solver.balance, solution, limit)

    # Using a solved model.

    @property
    def latent_dim(self) -> int:
        return self.target.width

    def posterior_of(self, x: tf.Tensor, s: tf.Tensor | None) -> tfd.Distribution:
        with tf.init_scope():
            if self.solved_at.numpy() != self.steps_taken.numpy():
                raise FunckError(
                    "This Codebook has no codes for its heads yet. Call fit. If training was "
                    "interrupted, or this is a checkpoint from it, call model.solve(train)."
                )
        return self.release.posterior(self.encoder.call(x), None)

    def summary_of(self, z: Any, s: tf.Tensor) -> tf.Tensor:
        return tf.convert_to_tensor(z)

    def readers(self) -> dict[str, Reader]:
        return {"assign": lambda z: {"code": self.encoder.code_of(z)}}

    def assign(self, data: Any) -> np.ndarray:
        """Each row's code: 0 for the least amount or chance of the positive class, and upwards."""
        return self.encoder.code_of(self.posterior(data).mean()).numpy()

    def describe_codes(self, data: Any) -> pd.DataFrame:
        """A row for each code: its share of each group of `data`, its outcome and typical row."""
        table = streams.table_of(self.schema, data)
        answers = self.answers(self.encoder.distinct_centres, None).numpy()
        return described(self.schema, table, self.assign(table), answers)

    def reconstruct(self, *args: Any, **kwargs: Any) -> None:
        """As for any model without a decoder, this and `generate` raise."""
        self.require(self.decoder, "decoder", "alpha")

    generate = reconstruct
