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

from funck_tf.data.messages import SHOWN, notify, option, quoted
from funck_tf.errors import FunckError

# A line's number and its cells. An empty cell is "".
Row = tuple[int, Sequence[Any]]

CELLS_A_BLOCK = 2**19
HEAD_ROWS = 100
UNNAMED = "Unnamed: "

_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """Where the table sits among a file's rows."""

    path: Path
    names: list[str]
    header_row: int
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
        line, cells = head[0] if header_row else _find_header(path, head)
        if not is_text:
            cells = [*cells, *[""] * (width - len(cells))]
        return cls(path, _column_names(path, cells), line, footer_rows, is_text)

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
            if first and row[0] > self.header_row:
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


def filled(row: Row) -> set[int]:
    """The positions of the cells that hold something."""
    return {i for i, cell in enumerate(row[1]) if str(cell).strip()}


def _find_header(path: Path, head: list[Row]) -> Row:
    """Titles and group names fill only some of the table's columns, and data looks like data."""
    used = set().union(*map(filled, head[len(head) // 2 :]))
    wide = next((row for row in head if len(filled(row)) > len(used) / 2), head[0])
    full = next((row for row in head if filled(row) >= used), wide)
    header = wide if any(_like_data(full, head)) else full
    is_numbered = [str(cell) for cell in header[1]] == [str(i) for i in range(len(header[1]))]
    if all(_like_data(header, head)) and not is_numbered:
        raise FunckError(
            f"{path} seems to have no column names: line {header[0]} holds {quoted(header[1])}. "
            f"Give their line with {option('header_row', 1)}, or 0 if there are none."
        )
    if header is not head[0]:
        notify(
            f"{path}: the column names are taken from line {header[0]}, and what is above is left "
            f"out. If that is wrong, use {option('header_row', head[0][0])}."
        )
    return header


def _like_data(row: Row, head: list[Row]) -> Iterator[bool]:
    """For each filled cell, whether it's a number or comes again further down its column."""
    line, cells = row
    others = [other for number, other in head if number > line and other != cells]
    for i in filled(row):
        is_number = _NUMBER.fullmatch(str(cells[i]).strip()) is not None
        yield is_number or any(other[i] == cells[i] for other in others if len(other) > i)


def _column_names(path: Path, cells: Sequence[Any]) -> list[str]:
    names: dict[str, None] = {}
    for i, cell in enumerate(cells):
        name = given = str(cell).strip() or f"{UNNAMED}{i}"
        copy = 0
        while name in names:
            name = f"{given}.{(copy := copy + 1)}"
        if copy:
            notify(f"{path} repeats the column name {given!r}. The later one is called {name!r}.")
        names[name] = None
    return list(names)
