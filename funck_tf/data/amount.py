"""A target that is a number."""

from dataclasses import dataclass
from typing import final

import numpy as np
import pandas as pd

from funck_tf.data.matching import UNKNOWN
from funck_tf.data.messages import bad_cells
from funck_tf.data.parsing.numbers import to_numbers
from funck_tf.data.table import Table
from funck_tf.data.target import TargetColumn


@final
@dataclass(frozen=True)
class Amount(TargetColumn):
    """Training sees the bin that a value is in, `sum(value >= cuts)`, so no outlier can swamp it.

    Each bin has the mean of its training values in `means`, and their share in `shares`.
    """

    name: str
    cuts: tuple[float, ...]
    means: tuple[float, ...]
    shares: tuple[float, ...]
    kind: str = "amount"
    nature = "is an amount"
    positive = 0

    @property
    def width(self) -> int:
        return 1

    @property
    def code_count(self) -> int:
        return len(self.means)

    @property
    def fewest_codes(self) -> int:
        return 8

    @property
    def details(self) -> str:
        return f"an amount, mean {self.mean:.6g}"

    @property
    def mean(self) -> float:
        return float(np.average(self.means, weights=self.shares))

    @property
    def scale(self) -> float:
        """The standard deviation between its bins."""
        squares = np.square(np.subtract(self.means, self.mean))
        return float(np.sqrt(np.average(squares, weights=self.shares)))

    def codes(self, table: Table) -> np.ndarray:
        return bins_of(finite_numbers(table.series(self.name)), self.cuts)

    def predictions(self, answers: np.ndarray) -> np.ndarray:
        return answers[:, 0]

    def shown(self, answers: np.ndarray) -> dict[str, np.ndarray]:
        return {self.name: answers[:, 0]}

    def true_answers(self, table: Table) -> np.ndarray:
        if self.name not in table:
            return np.full((len(table), 1), np.nan)
        return finite_numbers(table.series(self.name))[:, None]


def finite_numbers(cells: pd.Series) -> np.ndarray:
    """float64, with NaN for an empty cell."""
    if (infinite := np.isinf(numbers := to_numbers(cells))).any():
        raise bad_cells(cells, infinite, "must hold finite numbers", "Correct or empty them.")
    return numbers


def bins_of(numbers: np.ndarray, cuts: tuple[float, ...]) -> np.ndarray:
    bins = np.searchsorted(cuts, numbers, side="right")
    return np.where(np.isnan(numbers), UNKNOWN, bins).astype(np.int32)
