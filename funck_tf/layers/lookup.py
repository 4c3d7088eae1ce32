"""Category text to integer codes, inside the graph."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from funck_tf.data.matching import UNKNOWN, truth_aliases
from funck_tf.data.sensitive import Sensitive
from funck_tf.data.spelling import WHOLE_NUMBER, category_key


class CategoryLookup:
    """Looks several columns up at once, in one table whose keys start with the column's number."""

    def __init__(
        self, vocabularies: Sequence[Sequence[str]], has_other: Sequence[bool] = ()
    ) -> None:
        self._prefixes = [f"{column}:" for column in range(len(vocabularies))]
        codes = dict.fromkeys(self._prefixes, UNKNOWN)  # an empty cell
        for prefix, vocabulary in zip(self._prefixes, vocabularies, strict=True):
            codes |= {prefix + word: code for word, code in truth_aliases(vocabulary).items()}
            codes |= {prefix + category_key(text): code for code, text in enumerate(vocabulary)}
        self._unlisted = np.full(len(vocabularies), UNKNOWN, np.int32)
        for column in np.flatnonzero(has_other).tolist():
            self._unlisted[column] = len(vocabularies[column])
        self.table = _table(codes, default=UNKNOWN - 1)

    def __call__(self, columns: Sequence[tf.Tensor]) -> tf.Tensor:
        """Codes of shape (rows, columns)."""
        text = tf.stack([as_text(column) for column in columns], axis=1)
        # Unicode lower-casing is the slowest step in serving, so each spelling goes through once.
        spellings, positions = tf.unique(tf.reshape(text, [-1]))
        spellings = tf.strings.lower(tf.strings.strip(spellings), encoding="utf-8")
        spellings = tf.strings.regex_replace(spellings, WHOLE_NUMBER, r"\1")
        keys = tf.gather(spellings, tf.reshape(positions, [-1, len(columns)]))
        codes = self.table.lookup(tf.constant(self._prefixes) + keys)
        return tf.where(codes < UNKNOWN, self._unlisted, codes)


class GroupLookup:
    """The sensitive columns to a group code: UNKNOWN if a cell is missing or the group is new."""

    def __init__(self, sensitive: Sensitive) -> None:
        self._columns = sensitive.columns
        self.categories = CategoryLookup(
            [
                [str(code) for code in range(len(c.categories))] if c.cuts else c.categories
                for c in sensitive.columns
            ]
        )
        keys = [" ".join(map(str, group)) for group in sensitive.groups]
        self.table = _table({key: code for code, key in enumerate(keys)}, default=UNKNOWN)

    def __call__(self, columns: Sequence[tf.Tensor]) -> tf.Tensor:
        codes = self.categories(
            [
                _interval(cells, column.cuts) if column.cuts else cells
                for column, cells in zip(self._columns, columns, strict=True)
            ]
        )
        return self.table.lookup(tf.strings.reduce_join(tf.strings.as_string(codes), 1, False, " "))


def as_text(cells: tf.Tensor) -> tf.Tensor:
    """A vector of strings from a column of any type, with "" for NaN."""
    cells = tf.convert_to_tensor(cells)
    if cells.shape.rank != 1:
        cells = tf.reshape(cells, [-1])
    if cells.dtype == tf.string:
        return cells
    if not cells.dtype.is_floating:
        return tf.strings.as_string(cells)
    whole = tf.strings.as_string(cells, precision=0)
    text = tf.where(cells == tf.round(cells), whole, tf.strings.as_string(cells, shortest=True))
    return tf.where(tf.math.is_nan(cells), "", text)


def _interval(cells: tf.Tensor, cuts: Sequence[float]) -> tf.Tensor:
    numbers = tf.reshape(cells, [-1, 1])
    if not numbers.dtype.is_floating:
        numbers = tf.cast(numbers, tf.float64)
    index = tf.math.count_nonzero(numbers >= tf.constant(cuts, numbers.dtype), axis=1)
    return tf.where(tf.math.is_nan(numbers[:, 0]), "", tf.strings.as_string(index))


def _table(codes: dict[str, int], *, default: int) -> tf.lookup.StaticHashTable:
    with tf.init_scope():
        entries = tf.lookup.KeyValueTensorInitializer(
            list(codes), list(codes.values()), tf.string, tf.int32
        )
        return tf.lookup.StaticHashTable(entries, default)
