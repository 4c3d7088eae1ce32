"""Fit a Codebook, and judge it as a search judges its candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd

from funck_tf.data.batches import Batch
from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation import metrics, outcomes
from funck_tf.evaluation.evidence import Cohort, Evidence, Readings, beats_chance, can_rank
from funck_tf.evaluation.limits import Limits
from funck_tf.models import Codebook
from funck_tf.models.codebook.solver import Solution, Solver
from funck_tf.models.codebook.utilities import decisions_of
from funck_tf.options import LEARNING_RATE, MAX_EPOCHS
from funck_tf.training.search.result import SearchResult

# Multiples of the limit. The tighter ones stand in if validation rows fail the model's own codes,
# and the looser ones show what the limit costs.
_TIGHTER, _LOOSER = (0.5, 0.0), (2.5, np.inf)


def fit_codebook(
    model: Codebook,
    data: Any,
    validation_data: Any,
    *,
    epochs: int = MAX_EPOCHS,
    batch_size: int | None = None,
    learning_rate: float = LEARNING_RATE,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> SearchResult:
    """The heads stop by their own cross-validation, so only the judging reads `validation_data`."""
    model.compile(keras.optimizers.Adam(learning_rate))
    model.fit(data, epochs=epochs, batch_size=batch_size, callbacks=list(callbacks), verbose=0)
    options, training = model.options, model.feeder.rows(data)
    limits = Limits(
        max_gap=options.max_gap,
        max_attacker_auc=options.max_attacker_auc,
        fairness=options.fairness,
    )
    solver, limit = model.solver_for(training), options.distance_limit
    own = model.solution
    others = [min(times * max(limit, 1e-3), 1) for times in (*_TIGHTER, *_LOOSER)]
    solutions = [own, *(solver.solve(other, len(own.shares), own.utility) for other in others)]
    held = [] if validation_data is None else [model.feeder.rows(validation_data)]
    examiner = _Examiner.of(model, solver, training, *held)
    judgements = [limits.judge(*examiner.evidence(solution)) for solution in solutions]
    allowed = judgements[: 1 + len(_TIGHTER)]
    best = next((j for j in allowed if j.meets_limits), None) or outcomes.best_of(allowed)
    table = pd.DataFrame(
        {"max_gap": gap, "codes": int((solution.shares > 0).sum())}
        | outcomes.table_row(judgement)
        | {"chosen": judgement is best}
        for gap, solution, judgement in zip([limit, *others], solutions, judgements, strict=True)
    )
    model.adopt(solutions[table["chosen"].argmax()])
    return SearchResult.of(model, best, judgements, table)


@dataclass(frozen=True)
class _Examiner:
    """The training rows as heads that never saw them read them, and then the validation rows."""

    solver: Solver
    signals: np.ndarray
    rows: Cohort

    @classmethod
    def of(cls, model: Codebook, solver: Solver, training: Batch, *held: Batch) -> "_Examiner":
        signals = np.vstack([solver.signals, *map(model.signals_of, held)])
        labels, groups = np.hstack([[part.label, part.group] for part in (training, *held)])
        return cls(solver, signals, Cohort(labels, groups, model.strata))

    def evidence(self, solution: Solution) -> tuple[Evidence, Evidence]:
        codes = solution.codes[(self.signals @ solution.tariff).argmax(axis=1)]
        training, validation = np.split(np.arange(len(codes)), [len(self.solver.signals)])
        fitted_half, scored_half = training[::2], training[1::2]
        attack, decisions = self._attack(codes, fitted_half), decisions_of(solution.centres)
        balance = self.solver.balance
        first, second = (solution.differences[cells] @ decisions for cells in balance.pairs)
        trained = {
            # The solver's estimate also counts the rows of unknown group.
            "gap": [Readings(np.abs(first - second).max(axis=1), balance.errors)],
            "attacker_auc": [self._cohort(scored_half).attacker_aucs(attack[scored_half])],
        }
        ranked = validation if can_rank(self.rows.labels[validation]) else np.arange(len(codes))
        ranked = ranked[self.rows.labels[ranked] != UNKNOWN]
        labels, chances = self.rows.labels[ranked], solution.centres[codes[ranked]]
        auc = metrics.auc(labels, chances)
        held = {
            "gap": [self._cohort(validation).gaps(decisions[codes[validation]])],
            "attacker_auc": [self._cohort(validation).attacker_aucs(attack[validation])],
            "usefulness": [Readings.single(auc)],
            "accuracy": [Readings.single(metrics.accuracy(labels, chances.argmax(axis=1)))],
        }
        return (
            Evidence("training", trained, self._cohort(training).sizes),
            Evidence("validation", held, self._cohort(validation).sizes, beats_chance(auc, labels)),
        )

    def _cohort(self, rows: np.ndarray) -> Cohort:
        return self.rows._replace(labels=self.rows.labels[rows], groups=self.rows.groups[rows])

    def _attack(self, codes: np.ndarray, fitted_on: np.ndarray) -> np.ndarray:
        """Each group's share of the row's code within its stratum. No attacker can do better."""
        labels, groups, strata = self.rows
        counts = np.zeros((strata.count, codes.max() + 1, strata.group_count))
        known = fitted_on[strata.cells(labels, groups)[fitted_on] != UNKNOWN]
        np.add.at(counts, (strata.of(labels[known]), codes[known], groups[known]), 1)
        return (counts / np.maximum(counts.sum(axis=2, keepdims=True), 1))[strata.of(labels), codes]
