"""What a schema remembers about each column, and how it reads that column's cells."""

import json
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from funck_tf.data.table import Table
from funck_tf.data.values import category_key, to_numbers, to_text
from funck_tf.errors import FunckError, suggest

# The code of a cell that is missing, or whose value the training rows didn't have.
UNKNOWN = -1

Label = str | int | float | bool


@dataclass(frozen=True)
class Numeric:
    """One column of numbers, or a block of `width` of them.

    "numeric" and "date" (days since 1970) are standardised and get a Normal likelihood. "count"
    gets a Poisson and "binary" a Bernoulli; both have no `mean` or `scale`.
    """

    name: str
    kind: Literal["numeric", "date", "count", "binary"] = "numeric"
    width: int = 1
    mean: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    # (centre, spread) of a heavy-tailed column: asinh((x - centre) / spread) is standardised.
    tail: tuple[float, float] | None = None
    has_missing: bool = False

    def read(self, table: Table) -> np.ndarray:
        """float64, of shape (rows,) for one column and (rows, width) for a block."""
        return to_numbers(table[self.name])

    def restore(self, numbers: np.ndarray) -> np.ndarray:
        """Undo `read`: numbers become dates again where they were dates."""
        return numbers


@dataclass(frozen=True)
class Categorical:
    """A column of categories. With `has_other`, one more slot takes every unlisted value."""

    name: str
    categories: tuple[str, ...]
    has_other: bool = False

    @property
    def size(self) -> int:
        return len(self.categories) + self.has_other

    def read(self, table: Table) -> np.ndarray:
        """An object array of str, with "" for a missing cell."""
        return to_text(table[self.name])

    def restore(self, codes: np.ndarray) -> np.ndarray:
        """The category that each code stands for."""
        return np.array([*self.categories, "(other)"], object)[codes]


@dataclass(frozen=True)
class Target:
    """The label column. `classes` keeps the user's own values; `positive` indexes it."""

    name: str
    classes: tuple[Label, ...]
    positive: int = 1

    @property
    def categories(self) -> tuple[str, ...]:
        return tuple(to_text(pd.Series(self.classes, dtype=object)))

    def codes(self, table: Table) -> np.ndarray:
        """Each row's index into `classes`, or UNKNOWN for an unlabelled row."""
        texts = to_text(table[self.name])
        codes = _lookup(texts, self.categories)
        strangers = texts[(codes == UNKNOWN) & (texts != "")]
        if len(strangers):
            raise FunckError(
                f"The target {self.name!r} has the value {strangers[0]!r}, which is not one of "
                f"its classes. {suggest(strangers[0], self.classes)} "
                "Leave the cell empty for an unlabelled row."
            )
        return codes


@dataclass(frozen=True)
class SensitiveColumn:
    """A column of s. With `cuts` it holds numbers; x is in category `sum(x >= cuts)`."""

    name: str
    categories: tuple[str, ...]
    cuts: tuple[float, ...] = ()

    def read(self, table: Table) -> np.ndarray:
        """float64 if the column is cut, and text otherwise."""
        return (to_numbers if self.cuts else to_text)(table[self.name])

    def observed(self, table: Table) -> tuple[np.ndarray, list[str]]:
        """Each row's category code, and the categories: the listed ones, then any new ones."""
        cells = self.read(table)
        if self.cuts:
            codes = np.searchsorted(self.cuts, cells, side="right")
            return np.where(np.isnan(cells), UNKNOWN, codes), list(self.categories)
        names: dict[str, str] = {}
        for text in (*self.categories, *sorted(set(pd.unique(cells)) - {""})):
            names.setdefault(category_key(text), text)
        return _lookup(cells, tuple(names.values())), list(names.values())


@dataclass(frozen=True)
class Sensitive:
    """The sensitive attribute. A group is a tuple of category indices, one for each column."""

    columns: tuple[SensitiveColumn, ...]
    groups: tuple[tuple[int, ...], ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def group_values(self) -> tuple[tuple[str, ...], ...]:
        """Each group as its category in each column."""
        return tuple(
            tuple(column.categories[i] for column, i in zip(self.columns, group, strict=True))
            for group in self.groups
        )

    def observed_groups(self, table: Table) -> tuple[np.ndarray, list[str]]:
        """Each row's group code and the groups' distinct names, for reports.

        The schema's groups come first, then those first seen in `table`. A row with a missing
        cell has the code UNKNOWN.
        """
        observed = [column.observed(table) for column in self.columns]
        cells = np.stack([codes for codes, _ in observed], axis=1)
        complete = (cells != UNKNOWN).all(axis=1)
        rows, found = pd.MultiIndex.from_arrays(cells[complete].T).factorize(sort=True)
        groups = {group: code for code, group in enumerate(dict.fromkeys([*self.groups, *found]))}
        codes = np.full(len(table), UNKNOWN, np.int32)
        codes[complete] = np.array([groups[group] for group in found], np.int32)[rows]
        categories = [names for _, names in observed]
        return codes, [
            _group_name([names[i] for names, i in zip(categories, group, strict=True)])
            for group in groups
        ]


def _group_name(values: list[str]) -> str:
    """Quoting keeps ("a,b", "c") apart from ("a", "b,c")."""
    if len(values) == 1:
        return values[0]
    return ", ".join(json.dumps(v, ensure_ascii=False) if {*v} & {*',"'} else v for v in values)


def _lookup(texts: np.ndarray, categories: tuple[str, ...]) -> np.ndarray:
    known = {category_key(category): code for code, category in enumerate(categories)}
    rows, uniques = pd.factorize(texts)
    return np.array([known.get(category_key(text), UNKNOWN) for text in uniques], np.int32)[rows]
