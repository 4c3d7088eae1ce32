"""JSON Lines, or one JSON array of records."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pandas as pd

from funck_tf.data.reading.source import Source
from funck_tf.data.reading.text import TextFile
from funck_tf.errors import FunckError

_RECORDS_A_BLOCK = 10_000


def open_json(file: TextFile, *, is_array: bool) -> Source:
    place = "row" if is_array else "line"

    def blocks() -> Iterator[pd.DataFrame]:
        records = (
            enumerate(_decode(file, "".join(file.lines()), 1), 1) if is_array else _lines(file)
        )
        while batch := dict(islice(records, _RECORDS_A_BLOCK)):
            for number, record in batch.items():
                if not isinstance(record, dict):
                    raise FunckError(f"{file.path}: {place} {number} is not a JSON object.")
                for key, value in record.items():
                    if isinstance(value, dict | list):
                        record[key] = json.dumps(value, ensure_ascii=False)
            yield pd.DataFrame([*batch.values()], pd.Index([*batch], name=place), dtype=object)

    return Source(blocks)


def _lines(file: TextFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.lines(), 1):
        if (text := line.strip()) and not text.startswith(("```", "//")):
            yield number, _decode(file, text.removesuffix(","), number)


def _decode(file: TextFile, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise FunckError(
            f"{file.path}: line {first_line + error.lineno - 1} is not valid JSON ({error.msg}). "
            "The file must hold one object a line, or one array of objects."
        ) from error
