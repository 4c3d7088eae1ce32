"""The base of every method: it owns the training step, and a method supplies its objective."""

import abc
import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any, ClassVar, Self

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from funck_tf.data.batches import Batch
from funck_tf.data.matching import UNKNOWN
from funck_tf.data.messages import notify
from funck_tf.data.schema import Schema
from funck_tf.data.table import Table
from funck_tf.data.target import Target
from funck_tf.errors import FunckError, suggest
from funck_tf.formats import plain_json
from funck_tf.layers.conditioning import condition, condition_width
from funck_tf.layers.decoder import Decoder
from funck_tf.layers.distributions import standard_normal, tfd
from funck_tf.layers.networks import Classifier, GaussianEncoder, PointEncoder
from funck_tf.layers.noise import MAX_SEED, Noise, derive_seed, fresh_seed
from funck_tf.layers.preprocessing import Preprocessing, RawColumns
from funck_tf.model_file import FORMAT_VERSION, schema_in
from funck_tf.models import inference
from funck_tf.models.inference import Seed
from funck_tf.models.keras_interface import KerasInterface
from funck_tf.models.objective import Loss, Step, row_shares
from funck_tf.models.penalties import check_penalties, make_attacker, penalties, penalty_weights
from funck_tf.models.trackers import Trackers
from funck_tf.options import Options, whole_number

BODIES = ("encoder_body", "decoder_body")


class InvariantModel(KerasInterface, metaclass=abc.ABCMeta):
    """An encoder of raw columns, with the decoder and predictor that its objective needs.

    A method names its terms and their weights, and gives each term for each row in `row_terms`.
    A "reconstruction" term brings a decoder, and a "prediction" term a predictor.

    Args:
        schema: the columns and their preprocessing, from `Schema.infer` on the training rows.
        encoder_body, decoder_body: a Keras layer to use in place of the ReLU layers.
        **options: see `Options`.
    """

    is_stochastic: ClassVar[bool] = True
    # The method's own way, which the options of the same names override.
    encoder_sees_sensitive = False
    predictor_sees_sensitive = False
    # The constructor's own arguments, each kept in an attribute of the same name.
    own_settings: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        schema: Schema,
        term_weights: Mapping[str, float],
        *,
        encoder_body: keras.layers.Layer | None = None,
        decoder_body: keras.layers.Layer | None = None,
        name: str | None = None,
        trainable: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(name=name or type(self).__name__.lower(), trainable=trainable)
        self._check_arguments(schema, term_weights, options)
        self.schema = schema
        self.options = Options(**options)
        for option in ("encoder_sees_sensitive", "predictor_sees_sensitive"):
            if (sees := getattr(self.options, option)) is not None:
                setattr(self, option, sees)
        weights = {term: weight for term, weight in term_weights.items() if weight}
        self._term_weights = tuple((weights | penalty_weights(self.options)).items())
        if decoder_body is not None and "reconstruction" not in weights:
            raise FunckError(f"This {type(self).__name__} has no decoder. Leave decoder_body out.")
        self._own_bodies = (encoder_body is not None, decoder_body is not None)

        # Attribute names are the keys of stored weights.
        self.preprocessing = Preprocessing(schema, name="preprocessing")
        self.encoder = self._make_encoder(encoder_body)
        self.decoder = self._make_decoder(decoder_body) if "reconstruction" in weights else None
        self.predictor = self._make_predictor() if "prediction" in weights else None
        self.attacker = make_attacker(self) if self.options.attacker_weight else None
        # Seeds the batches and the noise, so that resumed training goes on where it stopped.
        self.steps_taken = self.add_weight(
            (), "zeros", "int64", trainable=False, aggregation="only_first_replica", name="steps"
        )
        self.trackers = Trackers(list(self.term_weights), self.group_count, self.class_count)
        self.compiled_loop = None
        self.built = True
        check_penalties(self)

    # What a method supplies.

    @abc.abstractmethod
    def row_terms(self, step: Step) -> dict[str, tf.Tensor]:
        """Each term of the objective, unweighted, with one value a row."""

    def sample_prior(self, rows: int, noise: Noise) -> tf.Tensor:
        """The z from which `generate` decodes."""
        return standard_normal().sample([rows, self.latent_dim], seed=noise.seed("prior"))

    # What a model is.

    @property
    def latent_dim(self) -> int:
        return self.options.latent_dim

    @property
    def group_count(self) -> int:
        return len(self.schema.sensitive.groups)

    @property
    def class_count(self) -> int:
        """The number of classes that the predictor tells apart, 0 without one."""
        return self.predictor.output_width if self.predictor else 0

    @property
    def has_own_body(self) -> bool:
        return any(self._own_bodies)

    @property
    def term_weights(self) -> dict[str, float]:
        """The weight of each term of the loss, under its name in the history."""
        return dict(self._term_weights)

    @property
    def predicted_target(self) -> Target | None:
        return self.schema.target if self.predictor else None

    @property
    def learns_from_unlabelled_rows(self) -> bool:
        return not set(self.term_weights) <= {"kl", "prediction", "l2"}

    @property
    def input_names(self) -> list[str]:
        """The columns that the encoder reads."""
        names = [column.name for column in self.schema.features]
        return names + list(self.schema.sensitive.names) if self.encoder_sees_sensitive else names

    def describe(self) -> dict[str, Any]:
        """The method and its settings, as plain JSON."""
        own = {name: getattr(self, name) for name in self.own_settings}
        return plain_json({"method": type(self).__name__, **own, **asdict(self.options)})

    # Using a trained model.

    def encode(
        self,
        data: Any,
        *,
        seed: Seed = None,
        mean: bool = False,
        id_column: str | None = None,
        key: str | bytes | None = None,
    ) -> np.ndarray:
        """A draw of z for each row, of shape (rows, latent_dim).

        Args:
            data: a DataFrame, a dict of columns, a file or a `tf.data` dataset.
            seed: repeats the draw. Whoever knows it can take the noise off, so leave it out, or
                keep it secret, for a z that you release.
            mean: give the mean instead. The mean reveals far more about s than a draw does.
            id_column, key: a column of record ids and a secret. A record then always gets the
                same noise, so that repeated requests can't be averaged into its mean.
        """
        if id_column is not None or key is not None:
            inference.check_keyed(id_column, key, seed=seed, mean=mean)
        table = inference.table_of(self, data)
        centre, scale = inference.mean_and_scale(self, table)
        if mean:
            return centre
        if id_column is None or key is None:
            return centre + scale * inference.standard_noise(seed, scale.shape)
        return centre + scale * inference.noise_by_id(self, table, id_column, key)

    def posterior(self, data: Any) -> tfd.Distribution:
        """p(z | x) as a TFP distribution with batch shape (rows, latent_dim)."""
        centre, scale = inference.mean_and_scale(self, inference.table_of(self, data))
        return tfd.Normal(centre, scale) if self.is_stochastic else tfd.Deterministic(centre)

    def predict_proba(
        self, data: Any, *, sensitive: Any = "half", seed: Seed = None, mean: bool = False
    ) -> np.ndarray:
        """q(y | z, s) for a draw of z, with one column for each of `schema.target.classes`.

        `sensitive` is the s that the predictor is given: "half" (the uniform mix of groups, which
        needs no s), "observed", "flip" (the other groups), or one group's value.
        """
        self._require(self.predictor, "predictor", "beta")
        table = inference.table_of(self, data)
        z = self.encode(table, seed=seed, mean=mean)
        s = inference.chosen_condition(self, table, len(z), sensitive)
        return self.predictive(z, s).probs_parameter().numpy()

    def reconstruct(
        self, data: Any, *, sensitive: Any = "observed", seed: Seed = None, mean: bool = False
    ) -> pd.DataFrame:
        """The most likely features of each row given its z, and s as in `predict_proba`."""
        decoder = self._require(self.decoder, "decoder", "alpha")
        table = inference.table_of(self, data)
        z = self.encode(table, seed=seed, mean=mean)
        numbers, codes = decoder.decode(
            z, inference.chosen_condition(self, table, len(z), sensitive)
        )
        return inference.decoded_frame(self, numbers, codes, table.index)

    def generate(self, rows: int, *, sensitive: Any, seed: Seed = None) -> pd.DataFrame:
        """New rows for one group: its value, or a dict of values if s has several columns."""
        decoder = self._require(self.decoder, "decoder", "alpha")
        s = inference.chosen_condition(self, None, whole_number("rows", rows), sensitive)
        noise = Noise(*inference.generator(seed).integers(MAX_SEED, size=2).tolist())
        return inference.decoded_frame(
            self, *decoder.decode(self.sample_prior(rows, noise), s, noise)
        )

    # Pieces that training, inference and export share.

    def condition(self, groups: Any, intervention: str = "observed") -> tf.Tensor:
        return condition(tf.convert_to_tensor(groups), self.group_count, intervention)

    def posterior_of_columns(self, raw: RawColumns) -> tfd.Distribution:
        """p(z | x) from a dict of raw tensors."""
        s = None
        if self.encoder_sees_sensitive:
            self.require_sensitive(raw)
            s = self.condition(self.preprocessing.groups(raw))
        return self.encoder.distribution(self.preprocessing.call(raw), s)

    def predictive(self, z: Any, s: tf.Tensor) -> tfd.OneHotCategorical:
        predictor = self._require(self.predictor, "predictor", "beta")
        return predictor.distribution(z, s if self.predictor_sees_sensitive else None)

    def groups_of(self, table: Table) -> np.ndarray:
        """Each row's group code, with a warning if some rows have none."""
        groups = self.preprocessing.read_groups(table)
        self.notify_of_unknown_groups(int((groups == UNKNOWN).sum()), len(groups))
        return groups

    def notify_of_unknown_groups(self, unknown: int, rows: int) -> None:
        if unknown:
            notify(
                f"{unknown:,} of {rows:,} rows have an empty or unknown value of "
                f"{', '.join(self.schema.sensitive.names)}. They are kept, with s as an even mix "
                "of the groups, and count in no comparison between groups."
            )

    def require_sensitive(self, columns: Table | RawColumns) -> None:
        for name in self.schema.sensitive.names:
            if name not in columns:
                raise FunckError(
                    f"The encoder of this {type(self).__name__} reads the sensitive column "
                    f"{name!r}, which the input lacks. Add it, or train a model whose encoder "
                    "doesn't see s, as CPFSI's doesn't by default."
                )

    # The one loss and the one training step.

    def batch_loss(
        self, batch: Batch, noise: Noise, term_weights: Mapping[str, Any], *, training: bool
    ) -> Loss:
        """The loss of a batch. A stacked sweep passes each member's own `term_weights`."""
        x = self.preprocessing.expand(batch.numbers, batch.codes)
        s = self.condition(batch.group)
        encoder_s = s if self.encoder_sees_sensitive else None
        posterior = self.encoder.distribution(x, encoder_s, training=training)
        z = noise.draw("z", posterior)
        step = Step(batch, s, posterior, z, noise, training)

        row_terms = self.row_terms(step)
        per_row = tf.add_n([term_weights[name] * term for name, term in row_terms.items()])
        batch_terms = penalties(self, step)
        extras = [term_weights[name] * term for name, term in batch_terms.items()] + self.losses
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        total = tf.reduce_sum(row_shares(batch) * per_row) + sum(extras) / replicas
        return Loss(total, row_terms, batch_terms, z)

    def likelihood_terms(self, step: Step) -> dict[str, tf.Tensor]:
        """-log q(x | z, s) and -log q(y | z, s), for the networks that this model has."""
        batch, z, training = step.batch, step.z, step.training
        terms = {}
        if self.decoder:
            terms["reconstruction"] = self.decoder.surprise(
                batch.numbers, batch.codes, z, step.s, training=training
            )
        if self.predictor:
            s = step.s if self.predictor_sees_sensitive else None
            terms["prediction"] = self.predictor.surprise(batch.label, z, s, training=training)
        return terms

    def noise_key(self, *, training: bool) -> int:
        return derive_seed(self.options.seed, "training" if training else "evaluation")

    def _step_noise(self, step: Any, *, training: bool) -> Noise:
        replica = tf.distribute.get_replica_context()
        step = tf.cast(step, tf.int32) * replica.num_replicas_in_sync
        return Noise(self.noise_key(training=training), step + replica.replica_id_in_sync_group)

    def train_step(self, data: tuple[Any, ...]) -> dict[str, tf.Tensor]:
        batch = Batch(*data)
        noise = self._step_noise(self.steps_taken.value, training=True)
        with tf.GradientTape() as tape:
            loss = self.batch_loss(batch, noise, self.term_weights, training=True)
            scaled = self.optimizer.scale_loss(loss.total)
        logs = self._log(batch, loss)
        variables = self.trainable_variables
        self.optimizer.apply(tape.gradient(scaled, variables), variables)
        self.steps_taken.value.assign_add(1)
        return logs

    def test_step(self, data: tuple[Any, ...]) -> dict[str, tf.Tensor]:
        batch = Batch(*data)
        noise = self._step_noise(self.trackers.steps.result(), training=False)
        return self._log(batch, self.batch_loss(batch, noise, self.term_weights, training=False))

    def _log(self, batch: Batch, loss: Loss) -> dict[str, tf.Tensor]:
        predicted = None
        if self.predictor:
            logits = self.predictive(loss.z, self.condition(batch.group, "half")).logits
            predicted = tf.argmax(logits, axis=-1, output_type=tf.int32)
        self.trackers.update(batch, loss, predicted)
        return self.get_metrics_result()

    def call(self, raw: RawColumns) -> tf.Tensor:
        return self.posterior_of_columns(raw).sample(seed=fresh_seed())

    # Storage.

    def get_config(self) -> dict[str, Any]:
        config = {name: value for name, value in self.describe().items() if name != "method"}
        networks = (self.encoder, self.decoder)
        for key, is_own, network in zip(BODIES, self._own_bodies, networks, strict=True):
            if is_own and network is not None:
                config[key] = keras.saving.serialize_keras_object(network.body[0])
        # As text, so that Keras can't mistake a user's column or category for a serialised object.
        schema = json.dumps(self.schema.get_config())
        config["frozen"] = [layer.name for layer in self.layers if not layer.trainable]
        return {"format_version": FORMAT_VERSION, "name": self.name, "schema": schema, **config}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        config = dict(config)
        schema = schema_in(config)
        del config["format_version"], config["schema"]
        for key in set(BODIES) & set(config):
            config[key] = keras.saving.deserialize_keras_object(config[key])
        frozen = config.pop("frozen", ())
        model = cls(schema, **config)
        for name in frozen:
            model.get_layer(name).trainable = False
        return model

    # Construction.

    def _check_arguments(
        self, schema: Schema, term_weights: Mapping[str, float], options: Mapping[str, Any]
    ) -> None:
        method = type(self).__name__
        if not isinstance(schema, Schema):
            raise FunckError(
                f"{method} takes a Schema first, got {type(schema).__name__}. Make one with "
                "Schema.infer(train, target=..., sensitive=...)."
            )
        known = [*self.own_settings, *(field.name for field in fields(Options)), *BODIES]
        for name in options:
            if name not in known:
                raise FunckError(f"{method} has no setting {name!r}. {suggest(name, known)}")
        if self.compute_dtype != "float32":
            raise FunckError(
                f"{method} computes in float32, and the dtype policy is {self.dtype_policy.name}. "
                'Call keras.config.set_dtype_policy("float32") first.'
            )
        if term_weights.get("prediction") and schema.target is None:
            raise FunckError(
                f"{method} predicts a target, and the schema has none. Name one, or use CPF."
            )

    def _make_encoder(self, body: keras.layers.Layer | None) -> GaussianEncoder | PointEncoder:
        width = self.preprocessing.layout.input_width + self._s_width(self.encoder_sees_sensitive)
        kind = GaussianEncoder if self.is_stochastic else PointEncoder
        units, seed = self.options.hidden_units, self.options.seed
        return kind(width, units, self.latent_dim, body=body, seed=seed, name="encoder")

    def _make_decoder(self, body: keras.layers.Layer | None) -> Decoder:
        units = self.options.decoder_units
        return Decoder(
            self.latent_dim + self._s_width(True),
            self.options.hidden_units[::-1] if units is None else units,
            self.preprocessing.layout,
            numeric_variance=self.options.numeric_variance,
            body=body,
            seed=self.options.seed,
            name="decoder",
        )

    def _make_predictor(self) -> Classifier:
        width = self.latent_dim + self._s_width(self.predictor_sees_sensitive)
        classes = self.schema.target.classes if self.schema.target else ()
        return Classifier(width, (), len(classes), seed=self.options.seed, name="predictor")

    def _s_width(self, sees_sensitive: bool) -> int:
        return condition_width(self.group_count) if sees_sensitive else 0

    def _require(self, part: Any, name: str, weight: str) -> Any:
        if part is None:
            raise FunckError(
                f"This {type(self).__name__} has no {name}. Train a method that has one, such as "
                f"CPFSI, with {weight} above 0."
            )
        return part
