"""What the audit knows about a kind of target."""

from typing import Any, NamedTuple

import numpy as np

from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation.probes import (
    Predictions,
    Representation,
    classify,
    fixed_predictions,
    guessing,
)
from funck_tf.probe_names import Probe


class Classification(NamedTuple):
    """A class target on some rows. The `Predictions` that it gives know their own metrics."""

    labels: np.ndarray
    groups: np.ndarray
    probes: tuple[Probe, ...] = ("linear", "forest", "boosted")
    needs: str = "two classes of {} with two rows each"

    @property
    def has_enough_labels(self) -> bool:
        return (np.bincount(self.labels[self.labels != UNKNOWN]) >= 2).sum() >= 2

    def probe(self, probe: Probe, z: Representation, **options: Any) -> Predictions:
        return classify(probe, z, self.labels, groups=self.groups, **options)

    def baseline(self) -> Predictions:
        return guessing(self.labels, self.groups)

    def score(self, probabilities: np.ndarray) -> Predictions:
        return fixed_predictions(probabilities, self.labels, self.groups)
