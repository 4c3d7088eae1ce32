"""The information bottleneck with side information."""

from typing import Any, final

import keras

from funck_tf.data.schema import Schema
from funck_tf.methods import checked_weights
from funck_tf.models.variational import FunckFamily


@final
@keras.saving.register_keras_serializable("funck_tf")
class IBSI(FunckFamily):
    """FUNCK eq. 1: alpha from 0 to 1 and beta >= 0.

    Only the decoder sees s, so the predictor has no s to intervene on.
    """

    own_settings = ("alpha", "beta")

    def __init__(
        self, schema: Schema, *, alpha: float = 0.5, beta: float = 16, **options: Any
    ) -> None:
        alpha, beta = checked_weights("IBSI", alpha=alpha, beta=beta)
        super().__init__(schema, alpha, beta, **options)
