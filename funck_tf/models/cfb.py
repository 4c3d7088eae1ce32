"""The conditional fairness bottleneck."""

from typing import Any, final

import keras

from funck_tf.data.schema import Schema
from funck_tf.methods import checked_weights
from funck_tf.models.variational import FunckFamily


@final
@keras.saving.register_keras_serializable("funck_tf")
class CFB(FunckFamily):
    """FUNCK eq. 2: z keeps only what predicts y beyond s. beta >= 1.

    It has no decoder, so z serves this one task.
    """

    own_settings = ("beta",)
    predictor_sees_sensitive = True

    def __init__(self, schema: Schema, *, beta: float = 16, **options: Any) -> None:
        (beta,) = checked_weights("CFB", beta=beta)
        super().__init__(schema, 0.0, beta, **options)
