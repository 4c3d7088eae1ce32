"""What z should predict. Callers ask it about labels and decisions, not about its classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from funck_tf.data.matching import UNKNOWN, match
from funck_tf.data.messages import bad_cells
from funck_tf.data.spelling import to_text
from funck_tf.data.table import Table
from funck_tf.errors import FunckError, suggest
from funck_tf.options import weight

Label = str | int | float | bool
ClassWeight = Mapping[Any, float] | None


@dataclass(frozen=True)
class Target:
    """A column of classes. `classes` keeps the user's own values; `positive` indexes it."""

    name: str
    classes: tuple[Label, ...]
    positive: int = 1

    @property
    def categories(self) -> tuple[str, ...]:
        """The name of each of a head's outputs."""
        return tuple(to_text(pd.Series(self.classes, dtype=object)))

    @property
    def width(self) -> int:
        """How many outputs its head has."""
        return len(self.classes)

    @property
    def compared_classes(self) -> list[int]:
        """Those whose rates a report compares. Of two classes, the positive one tells all."""
        return [self.positive] if self.width == 2 else list(range(self.width))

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

    def labels(self, table: Table) -> np.ndarray:
        """`codes`, for a table that may lack the column: its rows are then unlabelled."""
        return self.codes(table) if self.name in table else np.full(len(table), UNKNOWN, np.int32)

    def label_weights(self, class_weight: ClassWeight) -> np.ndarray:
        """A weight for each label, and last the weight 1 of unlabelled rows."""
        weights = np.ones(self.width + 1, np.float32)
        for label, given in (class_weight or {}).items():
            if label not in self.classes:
                raise FunckError(
                    f"class_weight names {label!r}, which is not a class of {self.name!r}. "
                    + suggest(label, self.classes)
                )
            weights[self.classes.index(label)] = weight(f"class_weight[{label!r}]", given)
        return weights

    def require_labels(self, labelled: int) -> None:
        if not labelled:
            raise FunckError(
                f"Every cell of the target {self.name!r} is empty. Label a few rows of each class, "
                "or train without a target, as CPF does."
            )
