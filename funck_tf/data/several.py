"""Several targets at once, each with its own missing labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, final

import numpy as np
import pandas as pd

from funck_tf.data.messages import listed
from funck_tf.data.table import Table
from funck_tf.data.target import Target, TargetColumn
from funck_tf.errors import FunckError

_MOST_LABELS = 2**31
_MOST_USUAL_CODES = 16


@final
@dataclass(frozen=True)
class Several(Target):
    """A label's digits are its columns' codes, so it is UNKNOWN only if all of them are."""

    columns: tuple[TargetColumn, ...]
    kind: str = "several"
    nature = "are several targets"

    def __post_init__(self) -> None:
        if math.prod(self._bases) > _MOST_LABELS:
            raise FunckError(
                f"{listed(self.names)} are too many targets for one model, which takes 6 amounts "
                "or 19 targets of two classes. Train a model for each few."
            )

    @property
    def parts(self) -> tuple[TargetColumn, ...]:
        return self.columns

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def fewest_codes(self) -> int:
        return min(math.prod(part.fewest_codes for part in self.parts), _MOST_USUAL_CODES)

    def codes(self, table: Table) -> np.ndarray:
        return self.packed([part.codes(table) for part in self.parts])

    def joined(self, table: Table, y: Any) -> Table:
        if not isinstance(y, Mapping | pd.DataFrame):
            if np.ndim(y) != 2 or np.shape(y)[1] != len(self.parts):
                raise FunckError(
                    f"y needs a column for each of {listed(self.names)}, and has the shape "
                    f"{np.shape(y)}. Pass a DataFrame, or leave y out and put them in the table."
                )
            y = pd.DataFrame(y, columns=self.names).infer_objects()
        given = Table.of(y)
        for name in self.names:
            table = table.with_column(name, given[name])
        return table

    def packed(self, codes: list[Any]) -> Any:
        return sum((own + 1) * unit for own, unit in zip(codes, self._units, strict=True)) - 1

    def unpacked(self, labels: Any) -> list[Any]:
        places = zip(self._units, self._bases, strict=True)
        return [(labels + 1) // unit % base - 1 for unit, base in places]

    @property
    def _bases(self) -> list[int]:
        return [part.code_count + 1 for part in self.parts]

    @property
    def _units(self) -> list[int]:
        return [math.prod(self._bases[:place]) for place in range(len(self.parts))]
