"""Read a file of any supported format, whole or in chunks."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Unpack

import pandas as pd

from funck_tf.data.reading.arff import open_arff
from funck_tf.data.reading.delimited import open_delimited
from funck_tf.data.reading.excel import open_excel
from funck_tf.data.reading.files import binary_format
from funck_tf.data.reading.json_lines import open_json
from funck_tf.data.reading.options import ReadOptions, checked
from funck_tf.data.reading.parquet import open_parquet
from funck_tf.data.reading.source import Source
from funck_tf.data.reading.survey import Converter, as_text, survey
from funck_tf.data.reading.text import TextFile, detect_encoding
from funck_tf.errors import FunckError
from funck_tf.options import whole_number
from funck_tf.outputs import StrPath


def read_table(path: StrPath, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """A CSV, TSV, Parquet, Excel, JSON Lines or ARFF file, compressed or not, as a DataFrame.

    The index is each row's line or row number in the file, so that errors can point to it.
    `ReadOptions` lists the options; an ordinary file needs none.
    """
    options = checked(options)
    source = _open(Path(path).expanduser(), options)
    blocks = list(_blocks(path, source, options))
    return _typed(pd.concat(blocks), survey(blocks, source, options))


def read_chunks(
    path: StrPath, *, rows: int = 50_000, **options: Unpack[ReadOptions]
) -> Iterator[pd.DataFrame]:
    """What `read_table` gives, `rows` rows at a time.

    The file is read twice: first by this call, to check it and settle the columns' types.
    Memory stays flat, except for Excel files and JSON arrays.
    """
    rows = whole_number("rows", rows)
    options = checked(options)
    source = _open(Path(path).expanduser(), options)
    converters = survey(_blocks(path, source, options), source, options)
    return (_typed(chunk, converters) for chunk in _regrouped(_blocks(path, source, options), rows))


def _open(path: Path, options: ReadOptions) -> Source:
    match binary_format(path):
        case "parquet":
            return open_parquet(path)
        case "excel":
            return open_excel(path, options)
    file = TextFile(path, options.get("encoding") or detect_encoding(path))
    lines = (line.strip() for line in file.lines())
    start = next((line for line in lines if line and not line.startswith(("%", "//", "```"))), "")
    if start.lower().startswith("@relation"):
        return open_arff(file)
    if re.match(r'\{\s*("|$)|\[\s*([{\]]|$)', start):
        return open_json(file, is_array=start.startswith("["))
    if re.match(r"<(!doctype|html|\?xml)", start, re.IGNORECASE):
        raise FunckError(f"{path} is a web page or XML. Save the table as CSV, Parquet or .xlsx.")
    return open_delimited(file, options)


def _blocks(path: StrPath, source: Source, options: ReadOptions) -> Iterator[pd.DataFrame]:
    missing = options.get("missing")
    is_empty = True
    for block in source.blocks():
        is_empty = False
        yield block.mask(block.apply(as_text).isin(missing)) if missing else block
    if is_empty:
        raise FunckError(f"{path} has no rows of data.")


def _regrouped(blocks: Iterable[pd.DataFrame], rows: int) -> Iterator[pd.DataFrame]:
    waiting: list[pd.DataFrame] = []
    for block in blocks:
        waiting.append(block)
        if sum(map(len, waiting)) >= rows:
            joined = pd.concat(waiting)
            end = len(joined) // rows * rows
            yield from (joined.iloc[start : start + rows] for start in range(0, end, rows))
            waiting = [joined.iloc[end:]] if end < len(joined) else []
    if waiting:
        yield pd.concat(waiting)


def _typed(block: pd.DataFrame, converters: dict[str, Converter]) -> pd.DataFrame:
    block = block.reindex(columns=list(converters))  # a JSON key may be absent from this block
    return pd.DataFrame({name: convert(block[name]) for name, convert in converters.items()})
