"""The rows that an audit measures, and a note for each way in which they are incomplete."""

from dataclasses import dataclass

import numpy as np

from funck_tf.data.matching import UNKNOWN
from funck_tf.data.messages import counted, listed
from funck_tf.data.schema import Schema
from funck_tf.data.table import Table
from funck_tf.errors import FunckError
from funck_tf.evaluation.probes import FOLDS
from funck_tf.evaluation.tasks import Classification

FEWEST_ROWS = 2 * FOLDS
# Sampling a large table leaves each group at least this many rows, if it has them.
_ROWS_KEPT_A_GROUP = 500


@dataclass(frozen=True)
class Sample:
    """`table` holds the rows at `positions` of the input. `task` needs a usable target."""

    table: Table
    positions: np.ndarray
    task: Classification | None
    s: np.ndarray
    group_names: list[str]
    notes: list[str]


def read_sample(schema: Schema, table: Table, *, max_rows: int | None, seed: int) -> Sample:
    if len(table) < FEWEST_ROWS:
        raise FunckError(
            f"An audit needs at least {FEWEST_ROWS} rows, got {len(table)}. "
            "Give more: a few thousand make the figures precise."
        )
    s, names = schema.sensitive.observed_groups(table)
    if len(np.unique(s[s != UNKNOWN])) < 2:
        found = [names[code] for code in np.unique(s[s != UNKNOWN])]
        raise FunckError(
            f"An audit compares groups of {listed(schema.sensitive.names)}, but these rows have "
            f"{'only ' + listed(found) if found else 'none'}. Give rows from at least two groups."
        )
    positions, notes = np.arange(len(table)), []
    if max_rows is not None and len(table) > max_rows:
        positions = subsample(s, max_rows, seed)
        notes.append(
            f"The figures come from a random {len(positions):,} of the {len(table):,} rows, with "
            "extra rows from any rare group."
        )
        table, s = table.take(positions), s[positions]
    task, label_notes = _read_task(schema, table, s)
    notes += _group_notes(schema, s, names) + label_notes
    return Sample(table, positions, task, s, names, notes)


def subsample(s: np.ndarray, rows: int, seed: int) -> np.ndarray:
    """The positions of `rows` random rows, and of more from any rare group."""
    order = np.random.default_rng(seed).permutation(len(s))
    codes, shuffled = np.unique(s[s != UNKNOWN]), s[order]
    least = max(min(_ROWS_KEPT_A_GROUP, rows // (2 * max(len(codes), 1))), 2)
    by_group = [order[shuffled == code][:least] for code in codes]
    return np.unique(np.concatenate([order[:rows], *by_group]))


def _read_task(
    schema: Schema, table: Table, s: np.ndarray
) -> tuple[Classification | None, list[str]]:
    target = schema.target
    if target is None:
        return None, []
    y = target.codes(table) if target.name in table else np.full(len(table), UNKNOWN)
    task, name = Classification(y, s), listed([target.name])
    if not task.has_enough_labels:
        needs = task.needs.format(name)
        return None, [f"These rows don't have {needs}, so accuracy and gaps weren't measured."]
    if unlabelled := int((y == UNKNOWN).sum()):
        return task, [
            f"No value of {name} in {counted(unlabelled, 'row')}: counted in leakage and the "
            "parity gap, but not in accuracy or error rates."
        ]
    return task, []


def _group_notes(schema: Schema, s: np.ndarray, names: list[str]) -> list[str]:
    notes = []
    if missing := int((s == UNKNOWN).sum()):
        notes.append(
            f"No value of {listed(schema.sensitive.names)} in {counted(missing, 'row')}: counted "
            "in accuracy and fidelity, but in no comparison between groups."
        )
    counts = np.bincount(s[s != UNKNOWN], minlength=len(names))
    is_new = np.arange(len(names)) >= len(schema.sensitive.groups)
    for chosen, note in (
        (is_new, "Absent from the training rows, and audited like any other group: {}."),
        (counts == 0, "Absent from these rows, so nothing here covers them: {}."),
        (counts == 1, "One row only, which counts in gaps but can't train an attacker: {}."),
    ):
        if chosen.any():
            notes.append(note.format(listed([names[code] for code in np.flatnonzero(chosen)])))
    return notes
