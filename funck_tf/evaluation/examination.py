"""From representations of some rows to a report, whichever way they were made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Self, cast

import numpy as np

from funck_tf.certificate import Certificate
from funck_tf.data.columns import Numeric
from funck_tf.data.matching import UNKNOWN
from funck_tf.data.schema import Schema
from funck_tf.data.table import Table
from funck_tf.errors import check_choice
from funck_tf.evaluation import segments
from funck_tf.evaluation.fidelity import choose_fidelity_column
from funck_tf.evaluation.measurements import Key, Results, run_probes
from funck_tf.evaluation.notions import Notion
from funck_tf.evaluation.probe_models import PROTOCOLS, Protocol
from funck_tf.evaluation.probes import Predictions, Representation, classify
from funck_tf.evaluation.proxies import find_proxies
from funck_tf.evaluation.recipients import Exposure
from funck_tf.evaluation.report.contents import Subject
from funck_tf.evaluation.report.report import Report
from funck_tf.evaluation.sample import FEWEST_ROWS, Sample, read_sample, segment_columns
from funck_tf.evaluation.tabulation import figure_table, group_table
from funck_tf.formats import plain_json
from funck_tf.layers.preprocessing import feature_matrix, feature_slices
from funck_tf.options import whole_number


class Views(NamedTuple):
    """What an encoder gave for the rows. The first of `encoded` is the one that is judged.

    `answers` has its own predictor's probabilities, by the name of a probe.
    """

    encoded: Mapping[str, Representation]
    exposures: Sequence[Exposure] = ()
    answers: Mapping[str, np.ndarray] = MappingProxyType({})
    certificate: Certificate | None = None
    flip_rate: float | None = None
    notion: Notion | None = None


@dataclass(frozen=True)
class Examination:
    """The rows of an audit, and its options."""

    schema: Schema
    rows: int
    sample: Sample
    segments: list[str]
    protocol: Protocol
    fidelity: Numeric | None
    seed: int

    @classmethod
    def of(
        cls,
        schema: Schema,
        table: Table,
        *,
        segments: str | Sequence[str],
        protocol: Protocol,
        fidelity_column: str | None,
        max_rows: int | None,
        seed: int,
    ) -> Self:
        check_choice("protocol", protocol, PROTOCOLS)
        seed = whole_number("seed", seed, least=0) % 2**32  # scikit-learn takes no larger one
        if max_rows is not None:
            whole_number("max_rows", max_rows, least=FEWEST_ROWS)
        asked = segment_columns(schema, table, segments)
        sample = read_sample(schema, table, max_rows=max_rows, seed=seed)
        fidelity = choose_fidelity_column(schema, sample.table, fidelity_column)
        return cls(schema, len(table), sample, asked, protocol, fidelity, seed)

    def flip_rate(self, z: np.ndarray, again: np.ndarray, model: Any) -> float:
        """How often two calls decide differently, by the model's predictor or a linear one."""
        both, task = np.concatenate([z, again]), self.sample.task
        if model.predictor:
            s = model.preprocessing.condition(np.full(len(both), UNKNOWN, np.int32))
            decisions = model.answers(both, s).numpy().argmax(axis=1)
        else:
            assert task is not None
            decisions = classify(
                "linear", both, np.tile(task.labels, 2), train=(z, task.labels)
            ).predicted
        return float((decisions[: len(z)] != decisions[len(z) :]).mean())

    def report(self, views: Views, **subject: Any) -> Report:
        """`subject` has the fields of `Subject` that depend on the encoder."""
        schema, sample, released = self.schema, self.sample, next(iter(views.encoded))
        x, slices, column = feature_matrix(schema, sample.table), feature_slices(schema), None
        if self.fidelity:
            missing = np.isnan(self.fidelity.read(sample.table))
            column = np.where(missing, np.nan, x[:, slices[self.fidelity.name].start])
        results = run_probes(
            {**views.encoded, "raw": x},
            views.exposures,
            sample,
            column,
            protocol=self.protocol,
            seed=self.seed,
        )
        target = schema.target if sample.task else None
        for probe, chances in views.answers.items():
            assert sample.task is not None
            results[Key(released, "target", probe)] = sample.task.score(chances)
        rebuilt = results[Key(released, "features", "linear")].predicted
        return Report(
            subject=Subject(
                **subject,
                released=released,
                notion=views.notion.words if views.notion else None,
                rows=self.rows,
                sensitive=list(schema.sensitive.names),
                groups=sample.group_names,
                target=target.name if target else None,
                classes=list(target.categories) if target else [],
                positive=target.categories[target.positive] if target else None,
                fidelity_column=self.fidelity.name if self.fidelity else None,
                protocol=self.protocol,
                seed=self.seed,
            ),
            table=figure_table(results, target.compared_classes if target else (), views.notion),
            groups=group_table(
                results, sample.s, sample.group_names, target.positive if target else 0
            ),
            proxies=find_proxies(x, rebuilt, slices, sample.s, seed=self.seed),
            certificate=views.certificate,
            segments=self._segments(results, released),
            flip_rate=views.flip_rate,
            notes=tuple(sample.notes),
        )

    def _segments(self, results: Results, released: str) -> list[dict[str, Any]] | None:
        target, sample = self.schema.target, self.sample
        if not (target and sample.task):
            return None
        found, raw = (
            cast(Predictions, results[Key(of, "target", "linear")]) for of in (released, "raw")
        )
        parts = list(segments.partitions(self.schema, sample.table, self.segments))
        classes = {code: target.categories[code] for code in target.compared_classes}
        return plain_json(
            segments.scan(parts, found, raw, classes, sample.group_names, self.segments)
        )
