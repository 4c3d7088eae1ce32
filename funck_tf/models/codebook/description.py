"""What each code means, for a person."""

import numpy as np
import pandas as pd

from funck_tf.data.columns import Categorical, Numeric
from funck_tf.data.matching import UNKNOWN
from funck_tf.data.schema import Schema
from funck_tf.data.table import Table


def described(schema: Schema, table: Table, codes: np.ndarray, centres: np.ndarray) -> pd.DataFrame:
    """Columns have two levels, so that no name of the user's can clash with another.

    Shares by group need the sensitive columns, and observed outcomes the target.
    """
    assert schema.target is not None
    target, index = schema.target, pd.RangeIndex(len(centres), name="code")
    by_code = pd.Categorical(codes, index)

    def shares(rows: np.ndarray) -> np.ndarray:
        return np.bincount(codes[rows], minlength=len(index)) / rows.sum()

    columns = {("rows", ""): np.bincount(codes, minlength=len(index))}
    if all(name in table for name in schema.sensitive.names):
        groups, names = schema.sensitive.observed_groups(table)
        present = np.unique(groups[groups != UNKNOWN])
        columns |= {("share of group", names[code]): shares(groups == code) for code in present}
    shown, labels = target.compared_classes, target.labels(table)
    columns |= {("predicted", target.categories[c]): centres[:, c] for c in shown}
    if (labels != UNKNOWN).any():
        for c in shown:
            is_class = pd.Series(np.where(labels == UNKNOWN, np.nan, labels == c))
            columns["observed", target.categories[c]] = (
                is_class.groupby(by_code, observed=False).mean().to_numpy()
            )
    for column in schema.features:
        if getattr(column, "width", 1) == 1:
            columns["typical", column.name] = _typical(column, table, by_code)
    return pd.DataFrame(columns, index)


def _typical(column: Numeric | Categorical, table: Table, by_code: pd.Categorical) -> np.ndarray:
    """Each code's median number or commonest category."""
    cells = pd.Series(column.read(table)).groupby(by_code, observed=False)
    if isinstance(column, Numeric):
        return column.restore(cells.quantile(0.5, "lower").to_numpy())
    return cells.agg(lambda own: next(iter(own[own != ""].mode()), None)).to_numpy()
