"""How a classifier treats the groups, beyond how often each gets each class."""

from collections.abc import Sequence

import numpy as np

from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation import metrics
from funck_tf.evaluation.intervals import gap_interval, rate_limits
from funck_tf.evaluation.metrics import Rates
from funck_tf.evaluation.probes import Predictions

# A value, and the ends of its 95% interval.
Figure = tuple[float, float, float]


def treatment_figures(found: Predictions, classes: Sequence[int]) -> dict[str, Figure]:
    """Each is the worst over pairs of groups, and over `classes` taken as the positive one."""
    figures = {}
    for name, truly in (("tpr_gap", True), ("fpr_gap", False)):
        rates = positive_rates(found, classes, truly=truly)
        figures[name] = (rates.gap, *gap_interval(rates))
    chosen = positive_rates(found, classes)
    ratio, (low, high) = metrics.selection_ratio(chosen.values), rate_limits(chosen)
    # Each rate at one end of its own interval, which errs on the wide side.
    least = metrics.selection_ratio(np.array([np.fmin.reduce(low), np.fmax.reduce(high)]))
    most = (np.fmin.reduce(high) / np.maximum(np.fmax.reduce(low), 1e-12)).min().clip(ratio, 1)
    gap, margin, share = max(_worst_cut(found.probabilities[:, c], found.groups) for c in classes)
    return figures | {
        "selection_ratio": (ratio, least, most),
        "worst_threshold_gap": (gap, max(gap - margin, 0), min(gap + margin, 1)),
        "worst_threshold_share": (share, np.nan, np.nan),
    }


def positive_rates(found: Predictions, classes: Sequence[int], truly: bool | None = None) -> Rates:
    """How often each group gets each class: of all its rows, or those `truly` of it or not."""
    shape = (found.groups.max() + 1, len(classes))
    hits, rows = np.zeros((2, *shape), np.int64)
    for place, code in enumerate(classes):
        counted = found.groups != UNKNOWN
        if truly is not None:
            counted &= (found.labels != UNKNOWN) & ((found.labels == code) == truly)
        rows[:, place] = np.bincount(found.groups[counted], minlength=shape[0])
        hits[:, place] = np.bincount(
            found.groups[counted & (found.predicted == code)], None, shape[0]
        )
    return Rates(hits, rows)


def true_rates(found: Predictions, positive: int) -> Rates:
    """How many of each group's labelled rows are of the positive class."""
    groups = np.where(found.labels == UNKNOWN, UNKNOWN, found.groups)
    return metrics.event_rates(found.labels == positive, groups)


def _worst_cut(scores: np.ndarray, groups: np.ndarray) -> tuple[float, float, float]:
    """The widest gap at any cut-off, its margin, and the share of all rows above that cut-off."""
    members = [np.sort(scores[groups == code]) for code in np.unique(groups[groups != UNKNOWN])]
    cuts = np.unique(scores)
    below = np.array([np.searchsorted(own, cuts, "right") / len(own) for own in members])
    worst = np.ptp(below, axis=0).argmax()
    sizes = [len(members[end]) for end in (below[:, worst].argmin(), below[:, worst].argmax())]
    # Kolmogorov and Smirnov's, with the risk shared among the ordered pairs.
    risk = 0.05 / (len(members) * (len(members) - 1))
    margin = np.sqrt((1 / sizes[0] + 1 / sizes[1]) * np.log(1 / risk) / 2)
    return float(np.ptp(below[:, worst])), float(margin), float((scores > cuts[worst]).mean())
