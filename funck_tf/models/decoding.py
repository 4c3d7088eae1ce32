"""What a predictor or a decoder is told of s, and a decoder's output in the user's own terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from funck_tf.data.matching import UNKNOWN
from funck_tf.data.sensitive import INTERVENTIONS
from funck_tf.data.table import Table
from funck_tf.errors import FunckError, suggest
from funck_tf.layers.preprocessing import Preprocessing, original_units


def chosen_condition(
    preprocessing: Preprocessing, table: Table | None, rows: int, sensitive: Any
) -> tf.Tensor:
    """s for each row, from an intervention on the rows' own groups or from one group's value."""
    if not (isinstance(sensitive, str) and sensitive in INTERVENTIONS):
        return preprocessing.condition(
            np.full(rows, _group_code(preprocessing, sensitive), np.int32)
        )
    if sensitive == "half":
        return preprocessing.condition(np.full(rows, UNKNOWN, np.int32))
    if table is None:
        raise FunckError(f"New rows have no s to be {sensitive!r}. Name a group, or pass 'half'.")
    return preprocessing.condition(preprocessing.groups_of(table), sensitive)


def decoded_frame(
    preprocessing: Preprocessing,
    numbers: np.ndarray,
    codes: np.ndarray,
    index: pd.Index | None = None,
) -> pd.DataFrame:
    """The decoder's output in the user's own columns and units. A block gives `name_0`, ..."""
    layout = preprocessing.layout
    decoded: dict[str, dict[str, np.ndarray]] = {}
    for numeric in layout.numeric:
        cells = original_units(numeric, numbers[:, layout.slices[numeric.name]].astype(np.float64))
        if numeric.width == 1:
            decoded[numeric.name] = {numeric.name: numeric.restore(cells[:, 0])}
        else:
            decoded[numeric.name] = {f"{numeric.name}_{i}": cell for i, cell in enumerate(cells.T)}
    for column, column_codes in zip(layout.categorical, codes.T, strict=True):
        decoded[column.name] = {column.name: column.restore(column_codes)}
    in_order = (decoded[column.name] for column in preprocessing.schema.features)
    return pd.DataFrame({name: c for block in in_order for name, c in block.items()}, index=index)


def _group_code(preprocessing: Preprocessing, value: Any) -> int:
    sensitive = preprocessing.schema.sensitive
    if not isinstance(value, Mapping):
        values = value if isinstance(value, tuple | list) else [value]
        value = dict(zip(sensitive.names, values, strict=False))
    if len(value) == len(sensitive.names):
        code = preprocessing.read_groups(Table.of({k: [v] for k, v in value.items()}))[0]
        if code != UNKNOWN:
            return int(code)
    groups = [group[0] if len(group) == 1 else group for group in sensitive.group_values]
    given = next(iter(value.values())) if len(value) == 1 else tuple(value.values())
    raise FunckError(
        f"sensitive={given!r} is neither an intervention nor a group of "
        f"{', '.join(sensitive.names)}. {suggest(given, [*INTERVENTIONS, *groups])}"
    )
