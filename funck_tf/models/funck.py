"""The general information funnel and bottleneck."""

from typing import Any, final

import keras

from funck_tf.data.schema import Schema
from funck_tf.methods import checked_weights
from funck_tf.models.variational import FunckFamily


@final
@keras.saving.register_keras_serializable("funck_tf")
class FUNCK(FunckFamily):
    """FUNCK eq. 7, with any alpha >= 0 and beta >= 0.

    The paper's eq. 6 maps onto it with alpha = delta + gamma.
    """

    own_settings = ("alpha", "beta")
    predictor_sees_sensitive = True

    def __init__(
        self, schema: Schema, *, alpha: float = 1, beta: float = 16, **options: Any
    ) -> None:
        alpha, beta = checked_weights("FUNCK", alpha=alpha, beta=beta)
        super().__init__(schema, alpha, beta, **options)
