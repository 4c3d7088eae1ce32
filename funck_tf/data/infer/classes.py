"""The classes of the label column, and which of them is positive."""

from collections import Counter

import numpy as np
import pandas as pd

from funck_tf.data.capacity import MAX_CLASSES
from funck_tf.data.infer.notes import Notes
from funck_tf.data.infer.vocabulary import (
    count_categories,
    in_order,
    is_numeral,
    note_doubtful_values,
)
from funck_tf.data.matching import match
from funck_tf.data.messages import option, quoted
from funck_tf.data.parsing.distinct import distinct
from funck_tf.data.spelling import loose_key, to_text
from funck_tf.data.table import Table
from funck_tf.data.target import Label, Target
from funck_tf.errors import FunckError, suggest

_POSITIVE_WORDS = ("true", "yes", "positive", "pos", "y", "t")
# More fractional values than half-star ratings have mean a measurement.
_MOST_FRACTIONAL_CLASSES = 20


def infer_target(table: Table, name: str, positive: Label | None, notes: Notes) -> Target:
    cells, name = table.series(name), table.resolve(name)
    values = distinct(cells)[1]
    is_fractional = values.dtype.kind == "f" and (values.to_numpy(float) % 1 > 0).any()
    limit = _MOST_FRACTIONAL_CLASSES if is_fractional else MAX_CLASSES
    if len(values) > limit:
        raise FunckError(
            f"The target {name!r} has {len(values):,} different values and the limit is {limit:,}. "
            "A target holds classes: put a measurement into bins first."
        )
    counts = count_categories(cells, notes)
    if not counts:
        raise FunckError(f"The target {name!r} is empty. Label some rows, or name no target.")
    if len(counts) == 1:
        raise FunckError(
            f"The target {name!r} has only one class, {quoted(counts)}. It needs two or more. "
            "An empty cell is an unlabelled row, not a class."
        )
    note_doubtful_values(name, counts, "class", notes)
    if unlabelled := len(cells) - counts.total():
        notes.add(f"{unlabelled:,} of {len(cells):,} rows have no {name!r}: they are unlabelled.")

    categories = in_order(counts)
    originals = dict(zip(to_text(pd.Series(values)), values, strict=True))
    classes = tuple(_label(originals[text], text) for text in categories)
    if positive is None:
        return Target(name, classes, categories.index(_usual_positive(name, counts, notes)))
    (code,), _ = match(pd.Series([positive]), categories)
    if code not in range(len(classes)):
        raise FunckError(f"{name!r} has no class {positive!r}. {suggest(positive, categories)}")
    return Target(name, classes, int(code))


def _label(value: object, text: str) -> Label:
    """A JSON value. Whole floats become integers: pandas makes floats of a column with gaps."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | float | np.number) and is_numeral(text):
        return float(text) if "." in text else int(text)
    return text


def _usual_positive(name: str, counts: Counter[str], notes: Notes) -> str:
    categories = in_order(counts)
    if all(map(is_numeral, categories)):
        return categories[-1]
    if affirmative := [text for text in categories if loose_key(text) in _POSITIVE_WORDS]:
        return affirmative[0]
    rarest = min(reversed(categories), key=counts.__getitem__)
    notes.add(
        f"The positive class of {name!r} is its rarest, {rarest!r}. "
        f"Name another with {option('positive', 'CLASS')}."
    )
    return rarest
