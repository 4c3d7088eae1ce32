"""Turn probes' predictions into a report's tidy tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation import metrics
from funck_tf.evaluation.intervals import auc_limits, pooled_intervals, rate_limits
from funck_tf.evaluation.measurements import Key, Results
from funck_tf.evaluation.notions import Notion
from funck_tf.evaluation.probes import Predictions, fold_medians
from funck_tf.evaluation.treatment import positive_rates, treatment_figures, true_rates

_METRICS = {"sensitive": ("auc", "balanced_accuracy", "accuracy"), "features": ("r2",)}
_ESTIMATE = ["value", "low", "high"]


def figure_table(results: Results, classes: Sequence[int], notion: Notion | None) -> pd.DataFrame:
    """One row a figure: pooled over folds with its interval, and as the median of folds."""
    records = []
    for key, found in results.items():
        pooled, medians = found.pooled(), fold_medians(found.per_fold())
        limits = pooled_intervals(found) if isinstance(found, Predictions) else {}
        for metric in _METRICS.get(key.task, pooled):
            low, high = limits.get(metric, (np.nan, np.nan))
            records.append((*key, metric, pooled[metric], low, high, medians[metric]))
        if key.task == "target" and isinstance(found, Predictions):
            figures = treatment_figures(found, classes)
            figures |= {"notion_gap": notion.gap(found)} if notion else {}
            records += [(*key, metric, *estimate, np.nan) for metric, estimate in figures.items()]
    return pd.DataFrame(records, columns=[*Key._fields, "metric", *_ESTIMATE, "fold_median"])


def group_table(results: Results, s: np.ndarray, names: list[str], positive: int) -> pd.DataFrame:
    """One row for each figure of each group that occurs."""
    counts = np.bincount(s[s != UNKNOWN])
    records = []
    for key, found in results.items():
        if not isinstance(found, Predictions) or key.representation == "majority":
            continue
        figures = _leakage(found) if key.task == "sensitive" else _treatment(found, positive)
        for metric, estimates in figures.items():
            for code in np.flatnonzero(counts):
                # A table of rates ends at the last group that has a row to count.
                estimate = [part.flat[code] if code < len(part) else np.nan for part in estimates]
                records.append((names[code], counts[code], *key, metric, *estimate))
    return pd.DataFrame(records, columns=["group", "rows", *Key._fields, "metric", *_ESTIMATE])


def _leakage(found: Predictions) -> dict[str, tuple[np.ndarray, ...]]:
    labels = found.learnable_labels
    recalls = metrics.recalls(labels, found.scores.argmax(axis=1))
    return {
        "auc": (metrics.class_aucs(labels, found.scores), *auc_limits(found)),
        "recall": (recalls.values, *rate_limits(recalls)),
    }


def _treatment(found: Predictions, positive: int) -> dict[str, tuple[np.ndarray, ...]]:
    rates = {
        "positive_rate": metrics.event_rates(found.predicted == positive, found.groups),
        "error_rate": metrics.error_rates(found.labels, found.predicted, found.groups),
        "true_positive_rate": positive_rates(found, [positive], truly=True),
        "false_positive_rate": positive_rates(found, [positive], truly=False),
        "true_rate": true_rates(found, positive),
    }
    return {name: (rate.values, *rate_limits(rate)) for name, rate in rates.items()}
