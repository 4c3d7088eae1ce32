"""Run a trained model over a table: posteriors, draws and decoded rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import tensorflow as tf

from funck_tf.data.matching import UNKNOWN
from funck_tf.data.spelling import to_text
from funck_tf.data.table import Table
from funck_tf.errors import FunckError, suggest
from funck_tf.layers.conditioning import INTERVENTIONS
from funck_tf.layers.keyed_noise import keyed_normal
from funck_tf.layers.layout import FeatureLayout
from funck_tf.layers.preprocessing import original_units
from funck_tf.models import streams
from funck_tf.options import whole_number

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel

Seed = int | np.random.Generator | None


def table_of(model: "InvariantModel", data: Any) -> Table:
    """Any input as a table. A stream is read once, since a second pass may come in a new order."""
    return (
        streams.stream_table(model, data) if streams.is_stream(data) else model.schema.table(data)
    )


def mean_and_scale(model: "InvariantModel", table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The parameters of p(z | x) for every row."""
    posteriors = _table_posteriors(model, table)
    means, scales = zip(*((p.mean().numpy(), p.stddev().numpy()) for p in posteriors), strict=True)
    return np.concatenate(means), np.concatenate(scales)


def generator(seed: Seed) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole_number("seed", seed, least=0))


def standard_noise(seed: Seed, shape: tuple[int, ...]) -> np.ndarray:
    """The noise of a draw. One generator over several chunks gives what it gives for the whole."""
    return generator(seed).standard_normal(shape, np.float32)


def check_keyed(id_column: str | None, key: Any, *, seed: Seed, mean: bool) -> None:
    if id_column is None or key is None or seed is not None or mean:
        raise FunckError("Draws by record id take both id_column and key, and no seed or mean.")


def noise_by_id(
    model: "InvariantModel", table: Table, id_column: str, key: str | bytes
) -> np.ndarray:
    ids, index = to_text(table.series(id_column)), table.index
    if len(empty := index[ids == ""]):
        raise FunckError(
            f"{len(empty):,} rows have no id in {id_column!r}, first at {index.name or 'index'} "
            f"{empty[0]}. They would share their noise. Give every record an id."
        )
    return keyed_normal(tf.constant(ids, tf.string), key, model.latent_dim).numpy()


def chosen_condition(
    model: "InvariantModel", table: Table | None, rows: int, sensitive: Any
) -> tf.Tensor:
    """s for each row, from an intervention on the rows' own groups or from one group's value."""
    if not (isinstance(sensitive, str) and sensitive in INTERVENTIONS):
        return model.condition(np.full(rows, _group_code(model, sensitive), np.int32))
    if sensitive == "half":
        return model.condition(np.full(rows, UNKNOWN, np.int32))
    if table is None:
        raise FunckError(f"New rows have no s to be {sensitive!r}. Name a group, or pass 'half'.")
    return model.condition(model.groups_of(table), sensitive)


def decoded_frame(
    model: "InvariantModel", numbers: np.ndarray, codes: np.ndarray, index: pd.Index | None = None
) -> pd.DataFrame:
    """The decoder's output in the user's own columns and units. A block gives `name_0`, ..."""
    layout: FeatureLayout = model.preprocessing.layout
    decoded: dict[str, dict[str, np.ndarray]] = {}
    for numeric in layout.numeric:
        cells = original_units(numeric, numbers[:, layout.slices[numeric.name]].astype(np.float64))
        if numeric.width == 1:
            decoded[numeric.name] = {numeric.name: numeric.restore(cells[:, 0])}
        else:
            decoded[numeric.name] = {f"{numeric.name}_{i}": cell for i, cell in enumerate(cells.T)}
    for column, column_codes in zip(layout.categorical, codes.T, strict=True):
        decoded[column.name] = {column.name: column.restore(column_codes)}
    in_order = (decoded[column.name] for column in model.schema.features)
    return pd.DataFrame({name: c for block in in_order for name, c in block.items()}, index=index)


def _table_posteriors(model: "InvariantModel", table: Table) -> Any:
    groups, start = None, 0
    if model.encoder_sees_sensitive:
        model.require_sensitive(table)
        groups = model.groups_of(table)
    for raw in model.preprocessing.read_features(table):
        x = model.preprocessing.call(raw)
        s = None if groups is None else model.condition(groups[start : start + len(x)])
        start += len(x)
        yield model.encoder.distribution(x, s)


def _group_code(model: "InvariantModel", value: Any) -> int:
    sensitive = model.schema.sensitive
    if not isinstance(value, Mapping):
        values = value if isinstance(value, tuple | list) else [value]
        value = dict(zip(sensitive.names, values, strict=False))
    if len(value) == len(sensitive.names):
        code = model.preprocessing.read_groups(Table.of({k: [v] for k, v in value.items()}))[0]
        if code != UNKNOWN:
            return int(code)
    groups = [group[0] if len(group) == 1 else group for group in sensitive.group_values]
    given = next(iter(value.values())) if len(value) == 1 else tuple(value.values())
    raise FunckError(
        f"sensitive={given!r} is neither an intervention nor a group of "
        f"{', '.join(sensitive.names)}. {suggest(given, [*INTERVENTIONS, *groups])}"
    )
