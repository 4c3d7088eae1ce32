"""Gaps within parts of the population, which can cancel to no gap overall."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from funck_tf.data.columns import Numeric
from funck_tf.data.infer.kinds import FEW_VALUES
from funck_tf.data.matching import UNKNOWN, match
from funck_tf.data.schema import Schema
from funck_tf.data.table import Table
from funck_tf.evaluation.intervals import rate_limits
from funck_tf.evaluation.metrics import Rates, event_rates
from funck_tf.evaluation.probes import Predictions

# A group is compared in a segment if it has this many rows there.
FEWEST_ROWS = 20
_BINS, _MOST_KEPT, _RISK = 5, 20, 0.05
_EMPTY = "(empty)"

# A column's name, each row's segment, and the segments' names.
Partition = tuple[str, np.ndarray, list[str]]


def partitions(schema: Schema, table: Table, asked: Sequence[str]) -> Iterator[Partition]:
    """Each feature's categories or bins, and those of the other columns that were `asked` for."""
    for column in schema.features:
        if not isinstance(column, Numeric):
            yield column.name, *_by_category(table.series(column.name), column.categories)
        elif column.width == 1:
            yield column.name, *_by_bin(column.read(table), column)
    features = {table.resolve(column.name) for column in schema.features}
    for name in (name for name in asked if name not in features):
        cells = table.series(name)
        if cells.dtype.kind in "iufM" and cells.nunique() > FEW_VALUES:
            column = Numeric(name, "date" if cells.dtype.kind == "M" else "numeric")
            yield name, *_by_bin(column.read(table), column)
        else:
            yield name, *_by_category(cells, ())


def scan(
    parts: Sequence[Partition],
    found: Predictions,
    raw: Predictions,
    classes: dict[int, str],
    groups: Sequence[str],
    asked: Sequence[str],
) -> list[dict[str, Any]]:
    """The segments whose gap is beyond chance, given how many were tried, and all `asked` for.

    Each is told by its clearest gap: between the groups `higher` and `lower`, in one class.
    """

    def rates_of(segments: np.ndarray, happened: Any = True, among: Any = True) -> Rates:
        """Of shape (segments, groups)."""
        cells = np.where(
            among & (found.groups != UNKNOWN), segments * len(groups) + found.groups, UNKNOWN
        )
        rates = event_rates(happened, cells, found.weights, (segments.max() + 1) * len(groups))
        return Rates(*(part.reshape(-1, len(groups)) for part in rates))

    compared = np.concatenate(
        [[], *((rates_of(part[1]).rows >= FEWEST_ROWS).sum(axis=1) for part in parts)]
    )
    tail = _RISK / max(len(classes) * (compared * (compared - 1)).sum(), 1)
    clearest: dict[tuple[str, str], dict[str, Any]] = {}
    for column, segments, values in parts:
        for code, outcome in classes.items():
            own = rates_of(segments, found.predicted == code)
            own = Rates(*(part * (own.rows >= FEWEST_ROWS) for part in own))
            before = rates_of(segments, raw.predicted == code).values
            truth = rates_of(segments, found.labels == code, found.labels != UNKNOWN).values
            for place, pair, low in _clearest_pairs(own, tail):
                rates, key = own.values[place, pair], (column, values[place])
                if key not in clearest or low > clearest[key]["low"]:
                    clearest[key] = {
                        "column": column,
                        "value": values[place],
                        "rows": int((segments == place).sum()),
                        "gap": float(np.ptp(rates)),
                        "raw_gap": float(np.ptp(before[place, pair])),
                        "low": max(low, 0.0),
                        "outcome": outcome,
                        "groups": [groups[group] for group in pair],
                        "rates": rates.tolist(),
                        "raw_rates": before[place, pair].tolist(),
                        "true_rates": truth[place, pair].tolist(),
                    }
    ranked = sorted(clearest.values(), key=lambda segment: -segment["low"])
    kept = [
        s
        for place, s in enumerate(ranked)
        if (s["low"] and place < _MOST_KEPT) or s["column"] in asked
    ]
    return sorted(kept, key=lambda segment: -segment["gap"])


def _clearest_pairs(rates: Rates, tail: float) -> Iterator[tuple[int, list[int], float]]:
    """For each segment of two groups or more: the higher and the lower, and their least gap."""
    values, (low, high) = rates.values, rate_limits(rates, tail=tail)
    for place in np.flatnonzero((rates.rows > 0).sum(axis=1) > 1):
        own = values[place]
        least = own[:, None] - own - np.hypot((own - low[place])[:, None], high[place] - own)
        least[(own[:, None] < own) | np.eye(len(own), dtype=bool)] = np.nan
        pair = np.unravel_index(np.nanargmax(least), least.shape)
        yield int(place), [int(group) for group in pair], float(least[pair])


def _by_category(cells: pd.Series, categories: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    codes, names = match(cells, categories)
    return np.where(codes == UNKNOWN, len(names), codes), [*names, _EMPTY]


def _by_bin(numbers: np.ndarray, column: Numeric) -> tuple[np.ndarray, list[str]]:
    """Fifths by size. A value that fills one, such as 0, stands alone."""
    cells = pd.Series(numbers)
    edges = cells.quantile(np.arange(1, _BINS) / _BINS, "lower").dropna().unique()
    common = cells.value_counts(normalize=True).loc[lambda shares: shares >= 1 / _BINS].index
    bins = np.searchsorted(edges, numbers) + np.searchsorted(np.sort(common), numbers, "right")
    codes = pd.factorize(np.where(cells.isna(), np.nan, bins), sort=True)[0]
    ends = cells[codes >= 0].groupby(codes[codes >= 0]).agg(["min", "max"]).to_numpy()
    spelt = [
        [str(v)[:10] if column.kind == "date" else f"{v:.6g}" for v in column.restore(e)]
        for e in ends
    ]
    names = [" to ".join(dict.fromkeys(pair)) for pair in spelt]
    return np.where(codes == UNKNOWN, len(names), codes), [*names, _EMPTY]
