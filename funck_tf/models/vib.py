"""The variational information bottleneck."""

from typing import Any, final

import keras

from funck_tf.data.schema import Schema
from funck_tf.methods import checked_weights
from funck_tf.models.variational import FunckFamily


@final
@keras.saving.register_keras_serializable("funck_tf")
class VIB(FunckFamily):
    """The plain bottleneck: z keeps only what predicts y. beta > 0.

    Nothing in it sees s, so it hides s only by compression or with a penalty.
    """

    own_settings = ("beta",)

    def __init__(self, schema: Schema, *, beta: float = 16, **options: Any) -> None:
        (beta,) = checked_weights("VIB", beta=beta)
        super().__init__(schema, 0.0, beta, **options)
