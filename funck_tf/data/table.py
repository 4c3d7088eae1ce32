"""The one in-memory form of a table, whatever form it arrived in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from funck_tf.data.values import name_key
from funck_tf.errors import FunckError, suggest

# A Series, or a block of features: a 2-D NumPy array or a SciPy CSR matrix.
Cells = Any


@dataclass(frozen=True)
class Table:
    """Named columns of equal length, matched by position. `index` labels the rows."""

    columns: dict[str, Cells]
    index: pd.Index

    @classmethod
    def of(cls, data: Any) -> "Table":
        """Wrap a DataFrame or a dict of columns and blocks."""
        if isinstance(data, Table):
            return data
        if isinstance(data, pd.DataFrame):
            return cls({str(name): data[name] for name in data.columns}, data.index)
        if not isinstance(data, Mapping) or not data:
            raise FunckError(
                f"Expected a DataFrame or a dict of columns, got {type(data).__name__}."
            )
        columns = {str(name): _as_cells(values) for name, values in data.items()}
        lengths = {name: cells.shape[0] for name, cells in columns.items()}
        if len(set(lengths.values())) > 1:
            raise FunckError(f"All columns need the same number of rows, got {lengths}.")
        return cls(columns, pd.RangeIndex(next(iter(lengths.values()))))

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def __getitem__(self, name: str) -> Cells:
        return self.columns[self.resolve(name)]

    def series(self, name: str) -> pd.Series:
        """A single column, labelled like the table's rows."""
        cells = self[name]
        if not isinstance(cells, pd.Series):
            raise FunckError(f"{name!r} must be one column, got a block of {cells.shape[1]}.")
        return cells.set_axis(self.index).rename(name)

    def resolve(self, name: str) -> str:
        """This table's own spelling of a column name."""
        found = self._find(name)
        if found is None:
            raise FunckError(f"The table has no column {name!r}. {suggest(name, self.columns)}")
        return found

    def take(self, rows: slice | np.ndarray) -> "Table":
        """The rows at these positions."""
        columns = {
            name: cells.iloc[rows] if isinstance(cells, pd.Series) else cells[rows]
            for name, cells in self.columns.items()
        }
        return Table(columns, self.index[rows])

    def with_column(self, name: str, values: Any) -> "Table":
        """A copy that has `values` under `name`, in place of any column of that name."""
        merged = Table.of({**self.columns, self._find(name) or name: values})
        return Table(merged.columns, self.index)

    def _find(self, name: str) -> str | None:
        if name in self.columns:
            return name
        return next((own for own in self.columns if name_key(own) == name_key(name)), None)


def _as_cells(values: Any) -> Cells:
    if sparse.issparse(values):
        return sparse.csr_array(values)
    if isinstance(values, pd.Series):
        return values
    if np.ndim(values) == 2:
        array = np.asarray(values)
        return array if array.shape[1] > 1 else pd.Series(array[:, 0])
    return pd.Series(values if isinstance(values, list) else np.asarray(values))
