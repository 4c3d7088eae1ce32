"""Measures of usefulness, fairness and leakage, for any number of classes and groups.

Labels and groups are integer codes from 0. A row whose code is UNKNOWN is left out of just the
measures that need that code. A measure that the rows don't define is NaN.
"""

from typing import NamedTuple

import numpy as np

from funck_tf.data.matching import UNKNOWN


class Rates(NamedTuple):
    """`hits` out of `rows`, both of shape (groups, events)."""

    hits: np.ndarray
    rows: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return _divide(self.hits, self.rows)

    @property
    def gap(self) -> float:
        """The largest difference between two groups in the rate of any one event."""
        comparable = self.values[:, (self.rows > 0).sum(axis=0) >= 2]
        if not comparable.size:
            return np.nan
        return float((np.nanmax(comparable, axis=0) - np.nanmin(comparable, axis=0)).max())


def accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    return defined_mean((labels == predicted)[labels != UNKNOWN])


def balanced_accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    """The mean recall of the classes that occur, so a rare class counts as much as a common one."""
    return defined_mean(recalls(labels, predicted).values)


def discrimination(predicted: np.ndarray, groups: np.ndarray) -> float:
    """The parity gap: the most that two groups differ in how often they get some prediction."""
    return selection_rates(predicted, groups).gap


def selection_ratio(rates: np.ndarray) -> float:
    """The lowest rate over the highest, for the worst class. `rates` is (groups, classes)."""
    lowest, highest = np.fmin.reduce(rates), np.fmax.reduce(rates)
    # Where nobody is chosen, nobody is chosen less.
    return float(np.divide(lowest, highest, out=np.ones(len(highest)), where=highest > 0).min())


def error_gap(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> float:
    """The most that two groups differ in error rate."""
    return error_rates(labels, predicted, groups).gap


def equalized_odds(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> float:
    """The most that two groups differ in how often one true class gets some prediction.

    With two classes, that is the larger of the gaps in true and false positive rates.
    """
    return odds_rates(labels, predicted, groups).gap


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean of `class_aucs`, so a rare class counts as much as a common one."""
    return defined_mean(class_aucs(labels, scores))


def class_aucs(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The area under the ROC curve of each class against the rest. `scores` is (rows, classes)."""
    known = labels != UNKNOWN
    labels, scores = labels[known], scores[known]
    areas = np.full(scores.shape[1], np.nan)
    for code, column in enumerate(scores.T):
        own, rest = np.sort(column[labels == code]), np.sort(column[labels != code])
        if len(own) and len(rest):
            # A tie is counted by one side only, so it is worth half a win.
            wins = np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")
            areas[code] = wins.mean() / (2 * len(rest))
    return areas


def mean_absolute_error(values: np.ndarray, predicted: np.ndarray) -> float:
    return defined_mean(np.abs(values - predicted))


def r2(values: np.ndarray, predicted: np.ndarray) -> float:
    """The share of variance explained. Several columns are weighted by their variance."""
    if not np.ptp(values, axis=0).any():
        return np.nan
    total = np.square(values - values.mean(axis=0)).sum(dtype=np.float64)
    return float(1 - np.square(values - predicted).sum(dtype=np.float64) / total)


def recalls(labels: np.ndarray, predicted: np.ndarray) -> Rates:
    """How often each class is predicted rightly. Classes take the place of groups."""
    return event_rates(labels == predicted, labels)


def selection_rates(predicted: np.ndarray, groups: np.ndarray) -> Rates:
    """How often each group gets each prediction."""
    known = groups != UNKNOWN
    shape = (groups.max(initial=UNKNOWN) + 1, predicted.max(initial=UNKNOWN) + 1)
    hits = np.zeros(shape, np.int64)
    np.add.at(hits, (groups[known], predicted[known]), 1)
    return Rates(hits, np.broadcast_to(hits.sum(axis=1, keepdims=True), shape))


def error_rates(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> Rates:
    """How often each group's prediction is wrong."""
    return event_rates(labels != predicted, np.where(labels == UNKNOWN, UNKNOWN, groups))


def odds_rates(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> Rates:
    """How often each group gets each prediction, within each true class."""
    known = (labels != UNKNOWN) & (groups != UNKNOWN)
    labels, predicted, groups = labels[known], predicted[known], groups[known]
    # Only pairs that occur are events, which keeps the table small when classes are many.
    width = np.int64(predicted.max(initial=0) + 1)
    pairs, events = np.unique(labels * width + predicted, return_inverse=True)
    class_rows = selection_rates(labels, groups).hits
    return Rates(selection_rates(events, groups).hits, class_rows[:, pairs // width])


def defined_mean(values: np.ndarray) -> float:
    """The mean of the values that aren't NaN."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else np.nan


def event_rates(happened: np.ndarray, groups: np.ndarray) -> Rates:
    """How often something happened to the rows of each group."""
    known = groups != UNKNOWN
    rows = np.bincount(groups[known])
    hits = np.bincount(groups[known & happened], minlength=len(rows))
    return Rates(hits[:, None], rows[:, None])


def _divide(hits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.divide(hits, rows, out=np.full(hits.shape, np.nan), where=rows > 0)
