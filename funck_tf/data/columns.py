"""What a schema remembers about each column, and how it reads that column's cells."""

import json
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from funck_tf.data.cells import distinct_rows
from funck_tf.data.dates import from_days
from funck_tf.data.matching import UNKNOWN, match
from funck_tf.data.messages import bad_cells, notify, option, quoted
from funck_tf.data.table import Table
from funck_tf.data.values import to_days, to_numbers, to_text
from funck_tf.errors import FunckError, suggest

KINDS = ("numeric", "categorical", "date", "count", "binary")

Label = str | int | float | bool
NumericKind = Literal["numeric", "date", "count", "binary"]


@dataclass(frozen=True)
class Numeric:
    """One column of numbers, or a block of `width` of them.

    "numeric" and "date" (days since 1970) are standardised and get a Normal likelihood. "count"
    gets a Poisson and "binary" a Bernoulli; both have no `mean` or `scale`.
    """

    name: str
    kind: NumericKind = "numeric"
    width: int = 1
    mean: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    # (centre, spread) of a heavy-tailed column: asinh((x - centre) / spread) is standardised.
    tail: tuple[float, float] | None = None
    has_missing: bool = False

    def read(self, table: Table) -> np.ndarray:
        """float64, of shape (rows,) for one column and (rows, width) for a block."""
        width = table.width(self.name)
        if width != self.width:
            raise FunckError(f"{self.name!r} must be {self.width} columns wide, got {width}.")
        cells = table.series(self.name) if width == 1 else table[self.name]
        numbers = to_days(cells) if self.kind == "date" else to_numbers(cells)
        if self.kind in ("count", "binary"):
            self._check_range(numbers.reshape(len(table), width), table.index)
        return numbers

    def restore(self, numbers: np.ndarray) -> np.ndarray:
        """Undo `read`: numbers become dates again where they were dates."""
        return from_days(numbers) if self.kind == "date" else numbers

    def _check_range(self, numbers: np.ndarray, index: pd.Index) -> None:
        if self.kind == "count":
            bad, rule = (numbers < 0) | np.isinf(numbers), "must hold finite counts of 0 or more"
        else:
            bad, rule = (numbers != 0) & (numbers != 1) & ~np.isnan(numbers), "must hold 0 or 1"
        if bad.any():
            first_bad = numbers[np.arange(len(numbers)), bad.argmax(axis=1)]
            remedy = f"Correct them, or train with {option('kinds', {self.name: 'numeric'})}."
            raise bad_cells(pd.Series(first_bad, index, name=self.name), bad.any(1), rule, remedy)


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
        """An object array of str in the schema's spelling, with "" for a missing cell."""
        codes, names = match(table.series(self.name), self.categories)
        if not self.has_other:
            _notify_if_mostly_unseen(self, codes, names)
        return np.array([*names, ""], object)[codes]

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
        cells = table.series(self.name)
        codes, names = match(cells, self.categories)
        strangers = codes >= len(self.classes)
        if strangers.any():
            hint = suggest(names[codes[strangers][0]], self.classes)
            remedy = f"{hint} Leave the cell empty for an unlabelled row."
            raise bad_cells(cells, strangers, "has a label that is not one of its classes", remedy)
        return codes


@dataclass(frozen=True)
class SensitiveColumn:
    """A column of s. With `cuts` it holds numbers; x is in category `sum(x >= cuts)`."""

    name: str
    categories: tuple[str, ...]
    cuts: tuple[float, ...] = ()

    def read(self, table: Table) -> np.ndarray:
        """float64 if the column is cut, and text in the schema's spelling otherwise."""
        if self.cuts:
            return to_numbers(table.series(self.name))
        codes, names = self.observed(table)
        _notify_if_mostly_unseen(self, codes, names)
        return np.array([*names, ""], object)[codes]

    def observed(self, table: Table) -> tuple[np.ndarray, list[str]]:
        """Each row's category code, and the categories: the listed ones, then any new ones."""
        if not self.cuts:
            return match(table.series(self.name), self.categories)
        numbers = self.read(table)
        codes = np.searchsorted(self.cuts, numbers, side="right")
        return np.where(np.isnan(numbers), UNKNOWN, codes), list(self.categories)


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

    @property
    def group_names(self) -> list[str]:
        return [_group_name(list(values)) for values in self.group_values]

    def observed_groups(self, table: Table) -> tuple[np.ndarray, list[str]]:
        """Each row's group code and the groups' distinct names, for reports.

        The schema's groups come first, then those first seen in `table`. A row with a missing
        cell has the code UNKNOWN.
        """
        observed = [column.observed(table) for column in self.columns]
        cells = np.stack([codes for codes, _ in observed], axis=1)
        complete = (cells != UNKNOWN).all(axis=1)
        rows, found = distinct_rows(cells[complete])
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


def _notify_if_mostly_unseen(
    column: Categorical | SensitiveColumn, codes: np.ndarray, names: list[str]
) -> None:
    known = len(column.categories)
    if 2 * (codes >= known).sum() > (codes != UNKNOWN).sum():
        notify(
            f"Most values of {column.name!r} were not seen in training, so they count as missing: "
            f"{quoted(names[known:])}. Training had {quoted(column.categories)}."
        )
