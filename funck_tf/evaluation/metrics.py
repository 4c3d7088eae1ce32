"""Measures of usefulness, fairness and leakage, for any number of classes and groups.

Labels and groups are integer codes from 0. A row whose code is UNKNOWN is left out of just the
measures that need that code. A measure that the rows don't define is NaN. A row of weight 2 counts
as two rows, and without weights all count alike.
"""

from typing import NamedTuple

import numpy as np

from funck_tf.data.matching import UNKNOWN
from funck_tf.data.weights import or_equal

Weights = np.ndarray | None


class Rates(NamedTuple):
    """`hits` out of `rows`, both of shape (groups, events).

    With weights, `rows` is the number of equal rows that would be as precise.
    """

    hits: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, hits: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> "Rates":
        """From sums: of the weights of the hits, of all weights, and of their squares."""
        scale = np.nan_to_num(_divide(weights, squares))
        return cls(hits * scale, np.broadcast_to(weights * scale, hits.shape))

    @property
    def values(self) -> np.ndarray:
        return _divide(self.hits, self.rows).clip(0, 1)

    @property
    def gap(self) -> float:
        """The largest difference between two groups in the rate of any one event."""
        comparable = self.values[:, (self.rows > 0).sum(axis=0) >= 2]
        if not comparable.size:
            return np.nan
        return float((np.nanmax(comparable, axis=0) - np.nanmin(comparable, axis=0)).max())


def side_by_side(parts: list[Rates]) -> Rates:
    """The events of several tables that have the same groups."""
    return Rates(*map(np.hstack, zip(*parts, strict=True)))


def accuracy(labels: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> float:
    return defined_mean(np.where(labels == UNKNOWN, np.nan, labels == predicted), weights)


def balanced_accuracy(labels: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> float:
    """The mean recall of the classes that occur, so a rare class counts as much as a common one."""
    return defined_mean(recalls(labels, predicted, weights).values)


def discrimination(predicted: np.ndarray, groups: np.ndarray, weights: Weights = None) -> float:
    """The parity gap: the most that two groups differ in how often they get some prediction."""
    return selection_rates(predicted, groups, weights).gap


def selection_ratio(rates: np.ndarray) -> float:
    """The lowest rate over the highest, for the worst class. `rates` is (groups, classes)."""
    lowest, highest = np.fmin.reduce(rates), np.fmax.reduce(rates)
    # Where nobody is chosen, nobody is chosen less.
    return float(np.divide(lowest, highest, out=np.ones(len(highest)), where=highest > 0).min())


def error_gap(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, weights: Weights = None
) -> float:
    """The most that two groups differ in error rate."""
    return error_rates(labels, predicted, groups, weights).gap


def equalized_odds(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, weights: Weights = None
) -> float:
    """The most that two groups differ in how often one true class gets some prediction.

    With two classes, that is the larger of the gaps in true and false positive rates.
    """
    return odds_rates(labels, predicted, groups, weights).gap


def auc(labels: np.ndarray, scores: np.ndarray, weights: Weights = None) -> float:
    """The mean of `class_aucs`, so a rare class counts as much as a common one."""
    return defined_mean(class_aucs(labels, scores, weights))


def class_aucs(labels: np.ndarray, scores: np.ndarray, weights: Weights = None) -> np.ndarray:
    """The area under the ROC curve of each class against the rest. `scores` is (rows, classes)."""
    known = labels != UNKNOWN
    labels, scores, weights = labels[known], scores[known], or_equal(weights, len(known))[known]
    areas = np.full(scores.shape[1], np.nan)
    for code, column in enumerate(scores.T):
        ranks = np.unique(column, return_inverse=True)[1]
        own, rest = (
            np.bincount(ranks, weights * rows) for rows in (labels == code, labels != code)
        )
        if own.any() and rest.any():
            # A tie is worth half a win.
            areas[code] = own @ (np.cumsum(rest) - rest / 2) / (own.sum() * rest.sum())
    return areas


def mean_absolute_error(
    values: np.ndarray, predicted: np.ndarray, weights: Weights = None
) -> float:
    return defined_mean(np.abs(values - predicted).reshape(len(values), -1).mean(axis=1), weights)


def r2(values: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> float:
    """The share of variance explained. Several columns are weighted by their variance."""
    return r2_and_error(values, predicted, weights)[0]


def r2_and_error(
    values: np.ndarray, predicted: np.ndarray, weights: Weights = None
) -> tuple[float, float]:
    """R2 is 1 less a ratio of two means over rows, so the delta method gives its standard error."""
    values, predicted = (own.reshape(len(own), -1) for own in (values, predicted))
    known = ~np.isnan(values[:, 0])
    weights = or_equal(weights, len(known))[known]
    if not known.all():
        values, predicted = values[known], predicted[known]
    if not len(values) or not np.ptp(values, axis=0).any():
        return np.nan, np.nan
    mean = (weights @ values / weights.sum()).astype(np.result_type(values, np.float32))
    missed, total = (
        weights * np.square(values - own).sum(axis=1, dtype=float) for own in (predicted, mean)
    )
    left = missed.sum() / total.sum()
    return float(1 - left), float(np.linalg.norm(missed - left * total) / total.sum())


def recalls(labels: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> Rates:
    """How often each class is predicted rightly. Classes take the place of groups."""
    return event_rates(labels == predicted, labels, weights)


def selection_rates(
    predicted: np.ndarray, groups: np.ndarray, weights: Weights = None, group_count: int = 0
) -> Rates:
    """How often each group gets each prediction."""
    weights = or_equal(weights, len(groups))
    hits, squares = (_sums(groups, predicted, weights**power, group_count) for power in (1, 2))
    return Rates.of(hits, hits.sum(axis=1, keepdims=True), squares.sum(axis=1, keepdims=True))


def error_rates(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, weights: Weights = None
) -> Rates:
    """How often each group's prediction is wrong."""
    return event_rates(labels != predicted, np.where(labels == UNKNOWN, UNKNOWN, groups), weights)


def odds_rates(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, weights: Weights = None
) -> Rates:
    """How often each group gets each prediction, within each true class."""
    known = (labels != UNKNOWN) & (groups != UNKNOWN)
    labels, predicted, groups = labels[known], predicted[known], groups[known]
    weights = or_equal(weights, len(known))[known]
    # Only pairs that occur are events, which keeps the table small when classes are many.
    width = np.int64(predicted.max(initial=0) + 1)
    pairs, events = np.unique(labels * width + predicted, return_inverse=True)
    totals = (_sums(groups, labels, weights**power)[:, pairs // width] for power in (1, 2))
    return Rates.of(_sums(groups, events, weights), *totals)


def defined_mean(values: np.ndarray, weights: Weights = None) -> float:
    """The mean of the values that aren't NaN."""
    defined = ~np.isnan(values)
    if not defined.any():
        return np.nan
    return float(np.average(values[defined], weights=None if weights is None else weights[defined]))


def event_rates(
    happened: np.ndarray, groups: np.ndarray, weights: Weights = None, group_count: int = 0
) -> Rates:
    """How often something happened to the rows of each group."""
    known, weights = groups != UNKNOWN, or_equal(weights, len(groups))
    parts = (weights * happened, weights, weights**2)
    return Rates.of(*(np.bincount(groups[known], p[known], group_count)[:, None] for p in parts))


def _sums(groups: np.ndarray, codes: np.ndarray, weights: np.ndarray, least: int = 0) -> np.ndarray:
    """Of shape (groups, codes)."""
    known = groups != UNKNOWN
    sums = np.zeros((max(groups.max(initial=UNKNOWN) + 1, least), codes.max(initial=UNKNOWN) + 1))
    np.add.at(sums, (groups[known], codes[known]), weights[known])
    return sums


def _divide(hits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.divide(hits, rows, out=np.full(hits.shape, np.nan), where=rows > 0)
