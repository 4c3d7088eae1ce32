"""From a grid of settings to members, and from members to stacks."""

import hashlib
import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from funck_tf.data.schema import Schema
from funck_tf.models import InvariantModel, method_class
from funck_tf.models.variational import BODIES
from funck_tf.options import weight, whole_number
from funck_tf.training.stack import is_fusable, shape_of
from funck_tf.training.sweeps.grid import Grid, grid_points

UNSTABLE_KEYS = ("name", "shared_object_id", "keras_history", "input_layers", "output_layers")


@dataclass(frozen=True)
class Member:
    """One point of the grid. A body in `settings` is a Keras config, so each model gets its own."""

    number: int
    method: type[InvariantModel]
    settings: dict[str, Any]
    learning_rate: float
    labels_per_class: int | None
    # The weights of bodies that came built, such as pretrained ones.
    body_weights: dict[str, list[np.ndarray]]

    def build(self, schema: Schema) -> InvariantModel:
        settings = dict(self.settings)
        for key in set(BODIES) & set(settings):
            settings[key] = keras.saving.deserialize_keras_object(settings[key])
        model = self.method(schema, **settings)
        for key, weights in self.body_weights.items():
            settings[key].set_weights(weights)
        return model

    def as_asked(self) -> dict[str, Any]:
        """The settings that were given, as plain JSON."""
        given = {**self.settings, "method": self.method.__name__}
        given |= {"learning_rate": self.learning_rate, "labels_per_class": self.labels_per_class}
        for key, weights in self.body_weights.items():
            given[f"{key}_sha256"] = hashlib.sha256(
                b"".join(w.tobytes() for w in weights)
            ).hexdigest()
        text = json.dumps(given, default=lambda value: np.asarray(value).tolist())
        # Keras numbers its layers' names and objects, so equal bodies differ in them.
        return json.loads(
            text, object_hook=lambda d: {k: d[k] for k in d if k not in UNSTABLE_KEYS}
        )

    def describe(self, model: InvariantModel) -> dict[str, Any]:
        """Every setting, defaults included, as plain JSON."""
        bodies = {key: self.settings[key]["class_name"] for key in BODIES if key in self.settings}
        training = {"learning_rate": self.learning_rate, "labels_per_class": self.labels_per_class}
        return {"member": self.number, **model.describe(), **bodies, **training}


def expand(method: Any, grid: Grid, shared: Mapping[str, Any]) -> list[Member]:
    """A member for each point of the grid, whose values win over the `shared` ones."""
    points = [{"method": method, **shared, **point} for point in grid_points(grid)]
    return [_member(number, point) for number, point in enumerate(points)]


def deal_into_stacks(
    members: Sequence[Member], models: Sequence[InvariantModel], optimizer: Any, stack_size: int
) -> list[list[Member]]:
    """Members that can share a program, its batches and its noise, `stack_size` at a time."""
    alike: dict[Hashable, list[Member]] = {}
    for member, model in zip(members, models, strict=True):
        shared = (shape_of(model), model.options.seed, member.labels_per_class)
        alike.setdefault(shared if is_fusable(model, optimizer) else member.number, []).append(
            member
        )
    return [
        group[start : start + stack_size]
        for group in alike.values()
        for start in range(0, len(group), stack_size)
    ]


def _member(number: int, point: dict[str, Any]) -> Member:
    method = method_class(point.pop("method"))
    learning_rate = weight("learning_rate", point.pop("learning_rate"), above=0)
    labels = point.pop("labels_per_class", None)
    body_weights = {}
    for key in BODIES:
        if (body := point.pop(key, None)) is not None:
            point[key] = keras.saving.serialize_keras_object(body)
            if body.built:
                body_weights[key] = body.get_weights()
    labels = None if labels is None else whole_number("labels_per_class", labels)
    return Member(number, method, point, learning_rate, labels, body_weights)
