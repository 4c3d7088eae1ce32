"""Gaps and attackers' AUCs with their sampling noise, and the rule that holds them to a limit."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import norm

from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation import metrics

# A group with fewer rows than this is not judged on them.
FEWEST_ROWS = 10
# The chance that noise alone fails an encoder that is exactly at a limit: about one standard error.
_FALSE_ALARM = 0.15
# An encoder's gap is about a standard error smaller on its own training rows than on new ones.
_TRAINING_MARGIN = 1.0
# Where noise alone reaches this many times a limit, the limit is not confirmed.
_COARSEST = 2


class Leaks(NamedTuple):
    """How far each of some comparisons is from showing nothing, and its standard error."""

    sizes: np.ndarray
    errors: np.ndarray

    @classmethod
    def joined(cls, parts: list["Leaks"]) -> "Leaks":
        return cls(*(np.concatenate([[], *(part[field] for part in parts)]) for field in (0, 1)))

    @property
    def largest(self) -> float:
        return float(self.sizes.max()) if len(self.sizes) else np.nan

    @property
    def noise(self) -> np.ndarray:
        """How far noise may carry each comparison. The more there are, the further."""
        return errors_of_noise(len(self.sizes)) * self.errors

    @property
    def ceiling(self) -> float:
        """The largest size that these rows can't rule out."""
        return float(min((self.sizes + self.noise).max(), 1)) if len(self.sizes) else 1.0

    def excess(self, limit: float, *, trained_on: bool) -> float:
        """The worst comparison as a multiple of what it is allowed. Up to 1 meets the limit.

        Validation rows are few, so they fail an encoder only beyond their noise. Training rows are
        many and must stay under the limit, unless they can't resolve anything that small.
        """
        if trained_on:
            allowed = np.maximum(limit - _TRAINING_MARGIN * self.errors, self.noise)
        else:
            allowed = limit + self.noise
        return float((self.sizes / allowed).max(initial=0))

    def overall_excess(self, limit: float) -> float:
        """The same for all comparisons at once, which shows a gap that many small groups share."""
        if not len(self.sizes):
            return 0.0
        found, allowed = np.square(self.sizes / self.errors), np.square(limit / self.errors) + 1
        return float(np.sqrt(found.sum() / allowed.sum()))

    def resolves(self, limit: float) -> bool:
        """Whether noise stays near enough to the limit for passing it to mean much."""
        return bool(len(self.sizes)) and self.noise.max() <= _COARSEST * limit


def errors_of_noise(comparisons: int) -> float:
    return float(norm.isf(_FALSE_ALARM / max(comparisons, 1)))


def gaps(chances: np.ndarray, groups: np.ndarray) -> Leaks:
    """Each pair of groups' difference in each prediction. `chances` is (rows, classes)."""
    counts = np.bincount(groups[groups != UNKNOWN])
    codes = np.flatnonzero(counts >= FEWEST_ROWS)
    if len(codes) < 2:
        return Leaks.joined([])
    # Of two classes, one tells all.
    chances = chances[:, 1:] if chances.shape[1] == 2 else chances
    rates = np.array([chances[groups == code].mean(axis=0) for code in codes])
    common = (chances.sum(axis=0) + 1) / (len(chances) + 2)
    first, second = np.triu_indices(len(codes), 1)
    sizes = 1 / counts[codes[first]] + 1 / counts[codes[second]]
    errors = np.sqrt(np.outer(sizes, common * (1 - common)))
    return Leaks(np.abs(rates[first] - rates[second]).ravel(), errors.ravel())


def leads(scores: np.ndarray, codes: np.ndarray) -> Leaks:
    """The AUC above chance with which `scores` pick out each group."""
    counts = np.bincount(codes[codes != UNKNOWN], minlength=scores.shape[1])
    others = counts.sum() - counts
    judged = np.flatnonzero(np.minimum(counts, others) >= FEWEST_ROWS)
    judged = judged[:1] if len(counts) == 2 else judged
    errors = auc_error(counts[judged], others[judged])
    return Leaks(metrics.class_aucs(codes, scores)[judged] - 0.5, errors)


def auc_error(rows: Any, other_rows: Any) -> Any:
    """The standard error of an AUC near chance."""
    return np.sqrt((1 / rows + 1 / other_rows) / 12)
