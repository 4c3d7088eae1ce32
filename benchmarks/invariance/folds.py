"""One test fold of a known data set, and the one way that every method is scored on it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

import funck_tf as funck
from benchmarks.common import table_split
from funck_tf.evaluation import metrics
from funck_tf.evaluation.probes import classify, regress
from funck_tf.layers.preprocessing import feature_matrix
from funck_tf.probe_names import PROBES

PROBE_ROWS = 20_000

Figures = dict[str, float]


class Part(NamedTuple):
    frame: pd.DataFrame
    x: np.ndarray
    y: np.ndarray
    s: np.ndarray


@dataclass(frozen=True)
class Fold:
    seed: int
    schema: funck.Schema
    train: Part
    validation: Part
    test: Part

    @classmethod
    def of(cls, name: str, seed: int) -> "Fold":
        schema, frames = table_split(name, seed)

        def part(frame: pd.DataFrame) -> Part:
            table = schema.table(frame)
            codes = schema.target.codes(table), schema.sensitive.observed_groups(table)[0]
            return Part(frame, feature_matrix(schema, table).astype(float), *codes)

        return cls(seed, schema, *map(part, frames))

    def score_predictions(self, predicted: np.ndarray) -> Figures:
        return {
            "accuracy": metrics.accuracy(self.test.y, predicted),
            "gap": metrics.discrimination(predicted, self.test.s),
            "odds gap": metrics.equalized_odds(self.test.y, predicted, self.test.s),
        }

    def score_representation(self, of_train: np.ndarray, of_test: np.ndarray) -> Figures:
        """Probes are fitted on training rows and scored on test rows.

        An encoder may hide s only on the rows that it trained on, so each attacker is also
        cross-validated on the test rows, and the strongest of the eight counts.
        """
        rows = np.random.default_rng(0).permutation(len(of_train))[:PROBE_ROWS]
        z, train, test = of_train[rows], self.train, self.test
        task = classify("linear", of_test, test.y, train=(z, train.y[rows]))
        attackers = [
            classify(probe, of_test, test.s, train=fitted_on).pooled()["auc"]
            for probe in PROBES
            for fitted_on in ((z, train.s[rows]), None)
        ]
        rebuilt = regress("linear", of_test, test.x, train=(z, train.x[rows]))
        return self.score_predictions(task.predicted) | {
            "attacker": max(attackers),
            "R2": rebuilt.pooled()["r2"],
        }
