"""The groups of the sensitive attribute."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from funck_tf.data.capacity import MAX_GROUPS
from funck_tf.data.infer.notes import Notes
from funck_tf.data.infer.vocabulary import count_categories, in_order, note_doubtful_values
from funck_tf.data.matching import UNKNOWN
from funck_tf.data.messages import option, quoted
from funck_tf.data.parsing.distinct import distinct, distinct_rows
from funck_tf.data.sensitive import Sensitive, SensitiveColumn
from funck_tf.data.table import Table
from funck_tf.errors import FunckError

_MANY_NUMERIC_GROUPS = 12


def infer_sensitive(table: Table, cuts: Mapping[str, tuple[float, ...]], notes: Notes) -> Sensitive:
    columns = tuple(
        _cut(name, points) if points else _listed(table.series(name), notes)
        for name, points in cuts.items()
    )
    codes = np.stack([column.observed(table)[0] for column in columns], axis=1)
    complete = (codes != UNKNOWN).all(axis=1)
    groups = distinct_rows(codes[complete])[1]
    sensitive = Sensitive(columns, tuple(groups))
    names = " and ".join(map(repr, cuts))
    if len(groups) < 2:
        found = f"only one group, {quoted(sensitive.group_values[0])}" if groups else "no values"
        raise FunckError(
            f"The sensitive attribute {names} has {found}. It needs two or more groups."
        )
    if len(groups) > MAX_GROUPS:
        raise FunckError(
            f"{names} make {len(groups):,} groups and the limit is {MAX_GROUPS}. "
            "Merge rare values, or hide fewer columns."
        )
    if missing := int((~complete).sum()):
        notes.warn(f"{missing:,} of {len(table):,} rows are missing {names}, so are in no group.")
    return sensitive


def _cut(name: str, cuts: tuple[float, ...]) -> SensitiveColumn:
    points = [np.format_float_positional(point, trim="-") for point in cuts]
    between = (f"{low} to under {high}" for low, high in pairwise(points))
    return SensitiveColumn(name, (f"under {points[0]}", *between, f"{points[-1]} and over"), cuts)


def _listed(cells: pd.Series, notes: Notes) -> SensitiveColumn:
    name, count = str(cells.name), len(distinct(cells)[1])
    cut_it = f"Cut numbers into ranges, as in {option('cuts', {name: [30, 60]})}"
    if count > MAX_GROUPS:
        raise FunckError(
            f"The sensitive column {name!r} has {count:,} different values and the limit is "
            f"{MAX_GROUPS} groups. {cut_it}, or merge rare values."
        )
    if cells.dtype.kind in "iuf" and count > _MANY_NUMERIC_GROUPS:
        notes.warn(f"Each of the {count} values of {name!r} is a group of its own. {cut_it}.")
    counts = count_categories(cells, notes)
    note_doubtful_values(name, counts, "group", notes)
    return SensitiveColumn(name, in_order(counts))
