"""Parquet files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from funck_tf.data.reading.body import CELLS_A_BLOCK
from funck_tf.data.reading.files import open_bytes
from funck_tf.data.reading.source import Source


def open_parquet(path: Path) -> Source:
    with _opened(path) as parquet:
        schema = parquet.schema_arrow

    def blocks() -> Iterator[pd.DataFrame]:
        row = 1
        with _opened(path) as parquet:
            for batch in parquet.iter_batches(max(CELLS_A_BLOCK // max(len(schema), 1), 1)):
                yield _frame(batch, row)
                row += len(batch)

    categorical = frozenset(field.name for field in schema if pa.types.is_dictionary(field.type))
    return Source(blocks, categorical, is_typed=True)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with open_bytes(path) as file:
        seekable = file if file.seekable() else io.BytesIO(file.read())
        yield pq.ParquetFile(seekable, buffer_size=2**16, pre_buffer=False)


def _frame(batch: pa.RecordBatch, first_row: int) -> pd.DataFrame:
    names = [name for name in batch.schema.names if not name.startswith("__index_level_")]
    frame = batch.select(names).to_pandas(ignore_metadata=True, types_mapper=_nullable)
    return frame.set_axis(pd.RangeIndex(first_row, first_row + len(batch), name="row"))


def _nullable(kind: pa.DataType) -> object:
    """Types that don't depend on whether this batch has a gap."""
    if pa.types.is_integer(kind):
        return pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype()
    if kind in (pa.string(), pa.large_string()):
        return pd.StringDtype("pyarrow")
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None
