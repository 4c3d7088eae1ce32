"""95% confidence intervals for a probe's figures.

They are score intervals, not bootstraps, which would call the rate of a one-row group certain.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm, t

from funck_tf.data.matching import UNKNOWN
from funck_tf.data.weights import effective_rows
from funck_tf.evaluation import metrics
from funck_tf.evaluation.metrics import Rates
from funck_tf.evaluation.probes import Predictions, Reconstruction

_TAIL = 0.025
# Each fold trains the probes that score the others. Near chance, that doubles the variance.
_CROSS_VALIDATION_VARIANCE = 2

Interval = tuple[float, float]
# A value, and the ends of its interval.
Figure = tuple[float, float, float]


class Means(NamedTuple):
    """Each group's mean, its standard error and its effective number of rows."""

    values: np.ndarray
    errors: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> "Means":
        known, count = (groups != UNKNOWN) & ~np.isnan(values), groups.max() + 1
        values, groups, weights = values[known].astype(float), groups[known], weights[known]
        totals, rows = np.bincount(groups, weights, count), effective_rows(groups, weights, count)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = np.bincount(groups, weights * values, count) / totals
            squares = np.bincount(groups, np.square(weights * (values - means[groups])), count)
            return cls(means, np.sqrt(squares * rows / (rows - 1)) / totals, rows)

    def reach(self, tail: float = _TAIL) -> np.ndarray:
        """NaN for a group of one row."""
        return (
            t.isf(tail, np.where(self.rows > 1, np.maximum(self.rows - 1, 1), np.nan)) * self.errors
        )

    @property
    def estimates(self) -> tuple[np.ndarray, ...]:
        return self.values, self.values - self.reach(), self.values + self.reach()

    @property
    def gap(self) -> Figure:
        """The widest difference. As in `gap_interval`, the lower limit allows for all the pairs."""
        count = int((self.rows > 0).sum())
        leads = self.values[:, None] - self.values
        np.fill_diagonal(leads, np.nan)
        wide, usual = self.reach(_TAIL / max(count * (count - 1) / 2, 1)), self.reach()
        ends = (
            leads,
            leads - np.hypot(wide[:, None], wide),
            leads + np.hypot(usual[:, None], usual),
        )
        value, low, high = (float(np.fmax.reduce(own, axis=None)) for own in ends)
        return value, float(np.fmax(low, 0)), high


def r2_figure(found: Reconstruction) -> Figure:
    r2, error = metrics.r2_and_error(found.values, found.predicted, found.weights)
    reach = norm.isf(_TAIL) * error
    return r2, r2 - reach, min(r2 + reach, 1)


def pooled_intervals(found: Predictions) -> dict[str, Interval]:
    """An interval for each metric of `found.pooled()`."""
    labels, groups, predicted = found.labels, found.groups, found.predicted
    everyone, weights = np.zeros(len(labels), int), found.weights
    low_error, high_error = rate_limits(metrics.error_rates(labels, predicted, everyone, weights))
    recalls = metrics.recalls(found.learnable_labels, found.scores.argmax(axis=1), weights)
    return {
        "accuracy": _mean_limits(1 - high_error, 1 - low_error),
        "balanced_accuracy": _mean_limits(*rate_limits(recalls)),
        "auc": _mean_limits(*auc_limits(found)),
        "discrimination": gap_interval(metrics.selection_rates(predicted, groups, weights)),
        "error_gap": gap_interval(metrics.error_rates(labels, predicted, groups, weights)),
        "equalized_odds": gap_interval(metrics.odds_rates(labels, predicted, groups, weights)),
    }


def rate_limits(rates: Rates, *, tail: float = _TAIL) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's lower and upper limits for each rate."""
    z, rate, rows = norm.isf(tail), rates.values, rates.rows
    centre = (rates.hits + z**2 / 2) / (rows + z**2)
    reach = z * np.sqrt(rows * rate * (1 - rate) + z**2 / 4) / (rows + z**2)
    return np.clip(centre - reach, 0, rate), np.clip(centre + reach, rate, 1)


def gap_interval(rates: Rates) -> Interval:
    """Newcombe's interval for a difference of rates, taken over all pairs of groups and events.

    The largest of many noisy differences overstates the gap, so the lower limit shares its error
    among them. The upper limit needn't.
    """
    if np.isnan(rates.gap):
        return np.nan, np.nan
    groups = int(rates.rows.any(axis=1).sum())
    # An event and its complement are one comparison.
    events = np.unique(np.minimum(rates.hits, rates.rows - rates.hits).round(6), axis=1).shape[1]
    comparisons = events * groups * (groups - 1) / 2
    values = rates.values
    wide_low, wide_high = rate_limits(rates, tail=_TAIL / comparisons)
    low, high = rate_limits(rates)
    lower = upper = 0.0
    for group, own in enumerate(values):
        lead = own - values
        lead[group] = np.nan
        least = lead - np.hypot(own - wide_low[group], wide_high - values)
        most = lead + np.hypot(high[group] - own, values - low)
        lower = np.fmax.reduce(least, axis=None, initial=lower)
        upper = np.fmax.reduce(most, axis=None, initial=upper)
    return float(lower), float(upper)


def auc_limits(found: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Limits for each class's AUC: the values that Hanley and McNeil's variance can't rule out."""
    labels = found.learnable_labels
    areas = metrics.class_aucs(labels, found.scores, found.weights)
    counts = effective_rows(labels, found.weights, len(areas))
    total, grid = counts.sum(), np.linspace(0, 1, 2001)
    spread = (
        grid * (1 - grid) * (1 + (total / 2 - 1) * ((1 - grid) / (2 - grid) + grid / (1 + grid)))
    )
    low, high = areas.copy(), areas.copy()
    for code in np.flatnonzero(~np.isnan(areas)):
        variance = _CROSS_VALIDATION_VARIANCE * spread / (counts[code] * (total - counts[code]))
        plausible = grid[np.square(grid - areas[code]) <= norm.isf(_TAIL) ** 2 * variance]
        low[code], high[code] = plausible.min(initial=low[code]), plausible.max(initial=high[code])
    return low, high


def _mean_limits(low: np.ndarray, high: np.ndarray) -> Interval:
    """Limits for a mean over classes, which hold however their errors are correlated."""
    return metrics.defined_mean(low), metrics.defined_mean(high)
