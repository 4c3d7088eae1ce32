"""Rows of cells, from a text file or a sheet, to blocks of named columns."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from funck_tf.data.messages import SHOWN, option
from funck_tf.data.reading.header import (
    HEAD_ROWS,
    UNNAMED,
    Row,
    column_names,
    filled,
    find_header,
    header_end,
)
from funck_tf.errors import FunckError

CELLS_A_BLOCK = 2**19

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """Where the table sits among a file's rows."""

    path: Path
    names: list[str]
    header_end: int  # the last line before the data
    footer_rows: int | None
    is_text: bool  # a sheet has typed cells, and its rows stop at their last value

    @classmethod
    def locate(
        cls,
        path: Path,
        rows: Iterable[Row],
        *,
        header_row: int | None,
        footer_rows: int | None,
        is_text: bool,
    ) -> "Grid":
        below = (row for row in rows if row[0] >= (header_row or 0) and filled(row))
        head = list(islice(below, HEAD_ROWS))
        if not head:
            raise FunckError(
                f"{path} is empty" + (f" from line {header_row}." if header_row else ".")
            )
        width = max(len(cells) for _, cells in head)
        if header_row == 0:
            return cls(path, [f"column {i + 1}" for i in range(width)], 0, footer_rows, is_text)
        line, cells = head[0] if header_row else find_header(path, head)
        if not is_text:
            cells = [*cells, *[""] * (width - len(cells))]
        end = header_row or header_end(path, head, line)
        return cls(path, column_names(path, cells), end, footer_rows, is_text)

    def blocks(self, rows: Iterable[Row]) -> Iterator[pd.DataFrame]:
        body = self._body(rows)
        while batch := list(islice(body, max(CELLS_A_BLOCK // len(self.names), 1))):
            yield self._block(batch)

    def _body(self, rows: Iterable[Row]) -> Iterator[Row]:
        held: deque[Row] = deque()
        hold = 1 if self.footer_rows is None else self.footer_rows
        totals = 0
        for row in rows:
            first = next((text for cell in row[1] if (text := str(cell).strip())), "")
            if first and row[0] > self.header_end:
                is_total = _TOTAL.fullmatch(first) is not None
                totals += is_total
                held.append(row)
                if len(held) > hold:
                    yield held.popleft()
        if self.footer_rows is None and held:
            if is_total and totals == 1:
                raise FunckError(
                    f"{self.path}: line {held[0][0]} looks like a row of totals. Leave it out "
                    f"with {option('footer_rows', 1)}, or give 0 to keep it."
                )
            yield from held

    def _block(self, rows: list[Row]) -> pd.DataFrame:
        width = len(self.names)
        index = pd.Index(
            [line for line, _ in rows], np.int64, name="line" if self.is_text else "row"
        )
        cells = [cells for _, cells in rows]
        if set(map(len, cells)) - {width}:
            cells = self._evened(rows)
        if not self.is_text:
            return pd.DataFrame(cells, index, self.names, dtype=object)
        flat = pc.utf8_trim_whitespace(pa.array(chain.from_iterable(cells), pa.large_string()))
        columns = {
            name: pd.arrays.ArrowStringArray(flat.take(np.arange(i, len(flat), width)))
            for i, name in enumerate(self.names)
        }
        return pd.DataFrame(columns, index)

    def _evened(self, rows: list[Row]) -> list[Sequence[Any]]:
        width = len(self.names)
        named = max(
            (i + 1 for i, n in enumerate(self.names) if not n.startswith(UNNAMED)), default=0
        )
        ragged = [
            f"line {line} has {len(cells)}"
            for line, cells in rows
            if (self.is_text and len(cells) < named) or filled((line, cells[width:]))
        ]
        if ragged:
            raise FunckError(
                f"{self.path} has {named} columns, but {', '.join(ragged[:SHOWN])}. Correct those "
                f"lines, or say how to read the file: {option('separator', ';')}, "
                f"{option('header_row', 1)} or {option('footer_rows', 1)}."
            )
        return [[*cells[:width], *[""] * (width - len(cells))] for _, cells in rows]
