"""Turn the cells of a column into numbers or category text."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

# "1.0" and "1" are one category. Python and TensorFlow (RE2) read this pattern alike.
WHOLE_NUMBER = r"^(-?[0-9]+)\.0+$"


def name_key(name: str) -> str:
    """What two spellings of a column name share."""
    return name.strip().lower()


def category_key(text: str) -> str:
    """What two spellings of a category share. `layers.lookup` does the same inside the graph."""
    return re.sub(WHOLE_NUMBER, r"\1", text.strip().lower())


def to_text(cells: pd.Series) -> np.ndarray:
    """An object array of str, with "" for a missing cell."""
    codes, uniques = pd.factorize(cells)
    texts = [value.decode() if isinstance(value, bytes) else str(value) for value in uniques]
    return np.array([*(re.sub(WHOLE_NUMBER, r"\1", t.strip()) for t in texts), ""], object)[codes]


def category_codes(cells: pd.Series) -> np.ndarray:
    """A code for each cell, equal for two spellings of one category, and -1 for a missing cell."""
    rows, texts = pd.factorize(to_text(cells))
    return pd.factorize(np.array([category_key(text) or None for text in texts], object))[0][rows]


def to_numbers(cells: Any) -> np.ndarray:
    """A float64 array of the same shape, with NaN for a missing cell."""
    if sparse.issparse(cells):
        cells = cells.toarray()
    if isinstance(cells, pd.Series):
        return pd.to_numeric(cells).to_numpy(np.float64, na_value=np.nan)
    return np.asarray(cells, np.float64)
