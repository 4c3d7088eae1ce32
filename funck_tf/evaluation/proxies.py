"""Which input columns give the group away on their own, and how much of each survives in z."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation import metrics
from funck_tf.evaluation.intervals import pooled_intervals
from funck_tf.evaluation.probes import Predictions, assign_folds, balance, classify

_BINS = 20


def find_proxies(
    x: np.ndarray,
    rebuilt: np.ndarray,
    slices: Mapping[str, slice],
    s: np.ndarray,
    weights: np.ndarray,
    *,
    seed: int,
) -> pd.DataFrame:
    """For each column, strongest first: its AUC for s, and the R2 of its part of `rebuilt`."""
    records = []
    for name, part in slices.items():
        cells = _cells(x[:, part])
        if cells is None:
            found = classify("linear", x[:, part], s, weights=weights, seed=seed)
        else:
            found = _look_up(cells, s, weights, seed)
        area = metrics.auc(found.learnable_labels, found.scores, weights)
        kept = metrics.r2(x[:, part], rebuilt[:, part], weights)
        records.append((name, area, *pooled_intervals(found)["auc"], kept))
    proxies = pd.DataFrame(records, columns=["column", "auc", "low", "high", "r2"])
    return proxies.sort_values("auc", ascending=False, kind="stable", ignore_index=True)


def _cells(column: np.ndarray) -> np.ndarray | None:
    """Each row's category or quantile bin, or None for a block of numbers."""
    if np.isin(column, (0, 1)).all() and column.sum(axis=1).max() <= 1:
        return column.argmax(axis=1) + column.any(axis=1)
    numbers, flags = column[:, 0], column[:, 1:]
    if flags.shape[1] > 1 or not np.isin(flags, (0, 1)).all():
        return None
    # Counting from both sides gives a common value, such as 0, a bin of its own.
    edges = np.unique(np.quantile(numbers, np.arange(1, _BINS) / _BINS))
    bins = np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")
    return 2 * bins + flags.any(axis=1)


def _look_up(cells: np.ndarray, s: np.ndarray, weights: np.ndarray, seed: int) -> Predictions:
    """Guess s from the groups' shares of each cell. Unlike a line, this sees U-shaped proxies."""
    folds = assign_folds(s, seed=seed)
    probabilities, scores = np.zeros((2, len(s), s.max() + 1))
    for fold in np.unique(folds):
        test, fit = folds == fold, (folds != fold) & (s != UNKNOWN)
        counts = np.zeros((cells.max() + 1, s.max() + 1))
        np.add.at(counts, (cells[fit], s[fit]), weights[fit])
        totals = counts.sum(axis=0)
        smoothed = counts[cells[test]] + totals / totals.sum()
        probabilities[test] = smoothed / smoothed.sum(axis=1, keepdims=True)
        scores[test] = balance(probabilities[test], totals) * (totals > 0)
    return Predictions(s, np.full(len(s), UNKNOWN), probabilities, scores, folds, weights)
