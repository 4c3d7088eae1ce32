"""What the reader of each format provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Source:
    """A file's rows, with text still unparsed. `blocks` can be called again for another pass."""

    blocks: Callable[[], Iterator[pd.DataFrame]]
    # Columns that the file itself declares to be categories.
    categorical: frozenset[str] = frozenset()
    # Whether the format has number types, so that digits stored as text are meant as text.
    is_typed: bool = False
    # The decimal mark to assume where no cell shows it.
    usual_decimal: str | None = "."
