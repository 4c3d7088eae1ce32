"""The rows on which a search judges its candidates."""

import numpy as np

from funck_tf.data.batches import Batch
from funck_tf.data.matching import UNKNOWN
from funck_tf.errors import FunckError
from funck_tf.evaluation.sample import subsample
from funck_tf.layers.noise import derive_seed
from funck_tf.models import InvariantModel
from funck_tf.training.search.leaks import FEWEST_ROWS

_MOST_ROWS = 40_000
# Features are held dense, so a wide table gets fewer rows.
_MOST_CELLS, _LEAST_ROWS = 2**26, 2_000
# Half of the training rows fit an attacker, and half score it.
FEWEST_TRAINING_ROWS = 2 * FEWEST_ROWS
# Ranking candidates takes two classes with this many validation labels.
_FEWEST_LABELS = 5


class JudgedRows:
    """Features `x`, labels `y` and groups `s`, and the positions in them of each set of rows."""

    def __init__(self, model: InvariantModel, training: Batch, validation: Batch) -> None:
        self.seed = derive_seed(model.options.seed, "judging")
        self.within_classes = model.options.fairness == "equalized_odds"
        self._group_count = model.group_count
        most = int(
            np.clip(_MOST_CELLS // model.preprocessing.layout.input_width, _LEAST_ROWS, _MOST_ROWS)
        )
        rng = np.random.default_rng(self.seed)
        is_labelled = training.label != UNKNOWN
        compared = np.flatnonzero(is_labelled | (not self.within_classes))
        sampled = rng.permutation(compared[subsample(training.group[compared], most, self.seed)])
        labelled = rng.permutation(np.flatnonzero(is_labelled))[: most // 2]
        used = np.union1d(sampled, labelled)
        parts = [training.take(used), validation.take(subsample(validation.group, most, self.seed))]
        self.x = np.concatenate([model.preprocessing.expand(p.numbers, p.codes) for p in parts])
        self.y = np.concatenate([part.label for part in parts])
        self.s = np.concatenate([part.group for part in parts])

        self.training, self.labelled = (np.searchsorted(used, r) for r in (sampled, labelled))
        self.validation = np.arange(len(used), len(self.y))
        # Dealt in turn, so that each half gets its share of a rare group.
        keys = (self.s[self.training], self.y[self.training] * self.within_classes)
        dealt = self.training[np.lexsort(keys)]
        self.fitted_half, self.scored_half = dealt[::2], dealt[1::2]
        self._require_two_groups()

    @property
    def has_validation_labels(self) -> bool:
        """Whether they are enough to rank candidates. If not, the training labels join them."""
        y = self.y[self.validation]
        return (np.bincount(y[y != UNKNOWN]) >= _FEWEST_LABELS).sum() >= 2

    def strata(self, rows: np.ndarray) -> list[np.ndarray]:
        """The sets of these rows within which groups are compared."""
        if not self.within_classes:
            return [rows]
        return [rows[self.y[rows] == code] for code in range(self.y.max() + 1)]

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        """How many of these rows each group has, of shape (strata, groups)."""
        groups = (self.s[stratum] for stratum in self.strata(rows))
        return np.array([np.bincount(s[s != UNKNOWN], minlength=self._group_count) for s in groups])

    def _require_two_groups(self) -> None:
        second_largest = np.sort(self.sizes(self.training))[:, -2].max()
        if second_largest < FEWEST_TRAINING_ROWS:
            rows = "labelled training rows in one class" if self.within_classes else "training rows"
            raise FunckError(
                f"A search needs two groups of {FEWEST_TRAINING_ROWS} {rows} to measure anything, "
                f"and the second largest has {second_largest}. Give more rows, or choose the "
                "weights yourself, such as alpha 1 and beta 16."
            )
