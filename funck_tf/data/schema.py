"""The roles of a table's columns and the preprocessing fitted on its training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from funck_tf.data.columns import Categorical, Numeric, Sensitive, SensitiveColumn, Target
from funck_tf.data.table import Table
from funck_tf.data.values import to_numbers, to_text
from funck_tf.errors import FunckError


@dataclass(frozen=True)
class Schema:
    features: tuple[Numeric | Categorical, ...]
    target: Target | None
    sensitive: Sensitive

    @classmethod
    def infer(
        cls,
        data: Any,
        *,
        target: str | None = None,
        sensitive: str | Sequence[str],
        ignore: str | Sequence[str] = (),
        kinds: Mapping[str, str] | None = None,
    ) -> "Schema":
        table = Table.of(data)
        names = [sensitive] if isinstance(sensitive, str) else list(sensitive)
        features: list[Numeric | Categorical] = []
        for name, cells in table.columns.items():
            if name == target or name in names or name in ignore:
                continue
            kind: Any = (kinds or {}).get(name, "numeric")
            width = cells.shape[1] if cells.ndim == 2 else 1
            if kind in ("count", "binary"):
                features.append(Numeric(name, kind, width))
            elif width > 1 or pd.api.types.is_numeric_dtype(cells):
                x = to_numbers(cells).reshape(len(table), -1)
                mean, scale = np.nanmean(x, 0).tolist(), (np.nanstd(x, 0) + 1e-9).tolist()
                missing = bool(np.isnan(x).any())
                features.append(
                    Numeric(name, kind, width, tuple(mean), tuple(scale), None, missing)
                )
            else:
                features.append(Categorical(name, tuple(sorted(set(to_text(cells)) - {""}))))
        columns = [SensitiveColumn(n, tuple(sorted(set(to_text(table[n])) - {""}))) for n in names]
        codes = [pd.Index(c.categories).get_indexer(c.read(table)).tolist() for c in columns]
        groups = tuple(sorted({g for g in zip(*codes, strict=True) if min(g) >= 0}))
        label = target and Target(target, tuple(sorted(set(table[target].dropna().tolist()))))
        return cls(tuple(features), label or None, Sensitive(tuple(columns), groups))

    def table(self, data: Any) -> Table:
        """`data` as a Table. A bare matrix stands for the schema's only block of features."""
        if getattr(data, "ndim", 0) == 2 and not isinstance(data, pd.DataFrame):
            data = {self.features[0].name: data}
        return Table.of(data)

    def get_config(self) -> dict[str, Any]:
        return {"format_version": 1, **asdict(self)}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Schema":
        if config["format_version"] > 1:
            raise FunckError("This schema was written by a newer funck-tf. Upgrade to read it.")
        target, sensitive = config["target"], config["sensitive"]
        return cls(
            tuple(
                (Categorical if "categories" in f else Numeric)(**_frozen(f))
                for f in config["features"]
            ),
            target and Target(**_frozen(target)),
            Sensitive(
                tuple(SensitiveColumn(**_frozen(c)) for c in sensitive["columns"]),
                _frozen(sensitive["groups"]),
            ),
        )


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
