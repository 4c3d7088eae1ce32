"""Excel workbooks."""

import io
import warnings
from pathlib import Path
from typing import Any

from funck_tf.data.messages import option, quoted
from funck_tf.data.reading.body import Body
from funck_tf.data.reading.files import open_bytes
from funck_tf.data.reading.header import HEAD_ROWS, Row, filled
from funck_tf.data.reading.options import ReadOptions
from funck_tf.data.reading.source import Source
from funck_tf.errors import FunckError, suggest


def open_excel(path: Path, options: ReadOptions) -> Source:
    try:
        import openpyxl
    except ImportError as error:
        raise FunckError("To read Excel files: pip install 'funck-tf[excel]'") from error

    with open_bytes(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we don't read
        try:
            book = openpyxl.load_workbook(io.BytesIO(file.read()), read_only=True, data_only=True)
            rows = _rows(_choose_sheet(path, book, options.get("sheet")))
        except (KeyError, SyntaxError) as error:
            raise FunckError(f"{path} is not a whole Excel workbook: {error}") from error
    body = Body.locate(
        path,
        rows,
        header_row=options.get("header_row"),
        footer_rows=options.get("footer_rows"),
        is_text=False,
    )
    return Source(lambda: body.blocks(rows))


def _choose_sheet(path: Path, book: Any, name: str | None) -> Any:
    if name is not None:
        if name not in book.sheetnames:
            raise FunckError(f"{path} has no sheet {name!r}. {suggest(name, book.sheetnames)}")
        return book[name]
    tables = [
        sheet
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and sum(len(filled(row)) > 1 for row in _rows(sheet, HEAD_ROWS)) > 1
    ]
    if len(tables) > 1:
        raise FunckError(
            f"{path} has a table on each of the sheets {quoted((s.title for s in tables), 10)}. "
            f"Choose one, as in {option('sheet', tables[0].title)}."
        )
    return (tables or book.worksheets)[0]


def _rows(sheet: Any, most: int | None = None) -> list[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
    return [
        (number, ["" if cell is None else cell for cell in cells])
        for number, cells in enumerate(sheet.iter_rows(max_row=most, values_only=True), 1)
    ]
