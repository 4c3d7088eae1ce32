"""The tensors that a request carries, and how a table becomes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from funck_tf.data.columns import Categorical, Numeric
from funck_tf.data.schema import Schema
from funck_tf.data.sensitive import SensitiveColumn
from funck_tf.data.spelling import to_text
from funck_tf.data.table import Table
from funck_tf.errors import FunckError

if TYPE_CHECKING:
    from funck_tf.models.base import InvariantModel

Column = Numeric | Categorical | SensitiveColumn
Feeds = dict[str, np.ndarray]


@dataclass(frozen=True)
class Input:
    """One input tensor, named like its column. A block of features is one input."""

    name: str
    dtype: Literal["string", "float32", "float64"]
    width: int = 1

    @property
    def shape(self) -> list[int | None]:
        return [None] if self.width == 1 else [None, self.width]


def columns_by_name(schema: Schema) -> dict[str, Column]:
    columns: list[Column] = [*schema.features, *schema.sensitive.columns]
    return {column.name: column for column in columns}


def served_inputs(model: "InvariantModel", id_column: str | None) -> tuple[Input, ...]:
    """The columns that the encoder reads, then the record id if draws are keyed."""
    columns = columns_by_name(model.schema)
    inputs = tuple(_input(columns[name]) for name in model.input_names)
    if id_column is None:
        return inputs
    if id_column in columns:
        raise FunckError(
            f"{id_column!r} is one of the model's own columns, and noise that follows from it "
            "would hide nothing. Name a column that only identifies the record."
        )
    return (*inputs, Input(id_column, "string"))


def read_feeds(schema: Schema, inputs: Sequence[Input], table: Table) -> Feeds:
    """The rows of `table` as a request."""
    columns = columns_by_name(schema)
    feeds = {}
    for spec in inputs:
        column = columns.get(spec.name)
        cells = column.read(table) if column else to_text(table.series(spec.name))
        feeds[spec.name] = cells if spec.dtype == "string" else cells.astype(spec.dtype)
    return feeds


def _input(column: Column) -> Input:
    if isinstance(column, Numeric):
        return Input(column.name, column.served_dtype, column.width)
    # Rounding could move a number across a cut, into another group.
    is_cut = isinstance(column, SensitiveColumn) and column.cuts
    return Input(column.name, "float64" if is_cut else "string")
