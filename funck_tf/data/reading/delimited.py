"""CSV, TSV and their kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from funck_tf.data import capacity
from funck_tf.data.messages import option
from funck_tf.data.reading.body import Body
from funck_tf.data.reading.header import Row, first_few
from funck_tf.data.reading.limits import check_columns, too_long
from funck_tf.data.reading.options import ReadOptions
from funck_tf.data.reading.source import Source
from funck_tf.data.reading.text import TextFile
from funck_tf.errors import FunckError

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_FENCE = "```"


def open_delimited(file: TextFile, options: ReadOptions) -> Source:
    head = first_few(file.lines(), len)
    hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
    separator = options.get("separator") or (hint[1] if hint else _detect_separator(file, head))

    def rows() -> Iterator[Row]:
        return (row for row in _rows(file, separator) if not (hint and row[0] == 1))

    body = Body.locate(
        file.path,
        rows(),
        header_row=options.get("header_row"),
        footer_rows=options.get("footer_rows"),
        is_text=True,
    )
    # Spreadsheets write semicolons where the comma is the decimal mark.
    usual_decimal = None if separator == ";" else "."
    return Source(lambda: body.blocks(rows()), len(body.names), usual_decimal=usual_decimal)


def _rows(file: TextFile, separator: str) -> Iterator[Row]:
    line, length = 1, 0

    def lines() -> Iterator[str]:
        nonlocal length
        for text in file.lines():
            # With line ends inside quotes, a row of short lines can still be endless.
            if (length := length + len(text)) > capacity.MAX_ROW_LENGTH:
                raise too_long(file.path, f"the row at line {line}")
            yield text

    # Without `strict`, one stray quotation mark would swallow the rows after it.
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            check_columns(file.path, len(cells))
            if len(cells) != 1 or not cells[0].startswith(_FENCE):
                yield line, cells
            line, length = reader.line_num + 1, 0
    except csv.Error as error:
        raise FunckError(
            f"{file.path}: the row at line {line} has a stray quotation mark or a huge cell "
            f'({error}). Put such a cell in quotes, with each " inside it doubled.'
        ) from error


def _detect_separator(file: TextFile, head: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells.

    `csv.Sniffer` gives up on a title above the header, and settles a tie without a word.
    """
    scores = {}
    for separator in _SEPARATORS:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(map(len, csv.reader(head, delimiter=separator, skipinitialspace=True)))
        scores[separator] = max(((n, w) for w, n in widths.items() if w > 1), default=(0, 0))
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    if scores[best] == scores[second] != (0, 0):
        raise FunckError(
            f"{file.path} could be separated by {best!r} or by {second!r}. "
            f"Say which, as in {option('separator', best)}."
        )
    return best
