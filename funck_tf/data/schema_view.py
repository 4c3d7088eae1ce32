"""A schema as a table for people, in a terminal or a notebook."""

from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from funck_tf.data.columns import Categorical, Numeric
from funck_tf.data.messages import quoted

if TYPE_CHECKING:
    from funck_tf.data.schema import Schema

_HEADINGS = ("column", "role", "details")
_VALUES_SHOWN = 4


def as_text(schema: "Schema") -> str:
    rows = [_HEADINGS, *_rows(schema)]
    name_width = max(len(name) for name, _, _ in rows)
    lines = [f"{name:{name_width}}  {role:11}  {details}".rstrip() for name, role, details in rows]
    notes = ["", "Notes:", *(f"- {note}" for note in schema.notes)] if schema.notes else []
    return "\n".join(lines + notes)


def as_html(schema: "Schema") -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(line("td", row) for row in _rows(schema))
    notes = "".join(f"<li>{escape(note)}</li>" for note in schema.notes)
    # These classes stop a notebook from typesetting the text between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table>{line('th', _HEADINGS)}{body}</table><ul>{notes}</ul></div>"
    )


def _rows(schema: "Schema") -> Iterator[tuple[str, str, str]]:
    if target := schema.target:
        positive = target.categories[target.positive]
        yield target.name, "target", f"{_listing(target.categories)}; positive is {positive!r}"
    for column in schema.sensitive.columns:
        yield column.name, "sensitive", _listing(column.categories)
    for feature in schema.features:
        if isinstance(feature, Categorical):
            other = ", and one slot for the rest" if feature.has_other else ""
            yield feature.name, "categorical", _listing(feature.categories) + other
        else:
            yield feature.name, feature.kind, ", ".join(_facts(feature))


def _listing(values: tuple[str, ...]) -> str:
    count = f" ({len(values):,} in all)" if len(values) > _VALUES_SHOWN else ""
    return quoted(values, _VALUES_SHOWN) + count


def _facts(column: Numeric) -> Iterator[str]:
    if column.width > 1:
        yield f"block of {column.width:,}"
    elif column.tail:
        yield "heavy tail, compressed"
    elif column.kind == "date":
        yield f"around {column.restore(np.array(column.mean))[0].astype('datetime64[D]')}"
    elif column.mean:
        yield f"mean {column.mean[0]:.6g}, sd {column.scale[0]:.6g}"
    if column.has_missing:
        yield "some missing"
