"""What each signature of an export computes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from funck_tf.data.matching import UNKNOWN
from funck_tf.models.base import InvariantModel, Reader
from funck_tf.models.keying import keyed_draw
from funck_tf.serving.examples import ExampleParser
from funck_tf.serving.request import Input

DEFAULT = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
CLASSIFY = "classify"

Tensors = Mapping[str, tf.Tensor]


class Signature(NamedTuple):
    inputs: Sequence[Input]
    function: Callable[[Tensors], Tensors]
    takes_examples: bool = False


class ServedEncoder:
    """The part of a model that is served: preprocessing, encoder, noise and predictor."""

    def __init__(
        self,
        model: InvariantModel,
        inputs: Sequence[Input],
        *,
        id_column: str | None,
        key: str | bytes | None,
    ) -> None:
        self._model, self._inputs = model, inputs
        self._id_column, self._key = id_column, key
        self._parser = ExampleParser(inputs)
        # Traced once, and shared by the signatures.
        self._posterior = tf.function(self._mean_and_stddev, autograph=False)
        self._parse = tf.function(lambda rows: self._in_order(self._parser(rows)), autograph=False)

    @property
    def resources(self) -> list[object]:
        """The weights and tables that the signatures use, and no others."""
        model = self._model
        networks = [model.encoder, model.predictor] if model.predictor else [model.encoder]
        return [*networks, *model.preprocessing.lookup_tables, self._parser.table]

    def signatures(self, *, posterior: bool) -> dict[str, Signature]:
        found = {
            DEFAULT: Signature(self._inputs, self._encode),
            "encode_examples": self._from_examples("examples", self._encode),
        }
        if self._model.predictor:
            found["predict_proba"] = Signature(self._inputs, self._classify)
            found[CLASSIFY] = self._from_examples(tf.saved_model.CLASSIFY_INPUTS, self._classify)
        for name, read in self._model.readers().items():
            found[name] = Signature(self._inputs, partial(self._read, read))
        if posterior:
            found["posterior"] = Signature(self._inputs, self._parameters)
        return found

    def _from_examples(self, name: str, function: Callable[[Tensors], Tensors]) -> Signature:
        def parse_first(feeds: Tensors) -> Tensors:
            return function(self._named(self._parse(feeds[name])))

        return Signature([Input(name, "string")], parse_first, takes_examples=True)

    def _parameters(self, raw: Tensors) -> Tensors:
        mean, stddev = self._posterior(self._in_order(raw))
        return {"mean": mean, "stddev": stddev}

    def _encode(self, raw: Tensors) -> Tensors:
        release = self._model.release
        posterior = release.posterior(*self._posterior(self._in_order(raw)))
        if self._id_column is None or self._key is None or not release.is_stochastic:
            return {"z": release.fresh(posterior)}
        ids = raw[self._id_column]
        z = keyed_draw(self._model, posterior, ids, self._key, [raw])
        # Rows without an id would share their noise. An error would fail a whole server batch.
        return {"z": tf.where(tf.strings.strip(ids)[:, None] == "", float("nan"), z)}

    def _read(self, read: Reader, raw: Tensors) -> Tensors:
        return read(self._encode(raw)["z"])

    def _classify(self, raw: Tensors) -> Tensors:
        model, z = self._model, self._encode(raw)["z"]
        rows = tf.shape(z)[0]
        s = model.preprocessing.condition(tf.fill([rows], UNKNOWN))
        classes = model.schema.target.categories if model.schema.target else ()
        return {
            tf.saved_model.CLASSIFY_OUTPUT_CLASSES: tf.tile([classes], [rows, 1]),
            tf.saved_model.CLASSIFY_OUTPUT_SCORES: model.answers(z, s),
        }

    def _mean_and_stddev(self, columns: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        posterior = self._model.posterior_of_columns(self._named(columns))
        return posterior.mean(), posterior.stddev()

    # Traced functions take lists, because TensorFlow would name operations after a dict's keys.

    def _in_order(self, raw: Tensors) -> list[tf.Tensor]:
        return [raw[spec.name] for spec in self._inputs]

    def _named(self, columns: Sequence[tf.Tensor]) -> Tensors:
        return {spec.name: cells for spec, cells in zip(self._inputs, columns, strict=True)}
