"""The conditional privacy funnel with side information."""

from typing import Any, final

import keras

from funck_tf.data.schema import Schema
from funck_tf.methods import checked_weights
from funck_tf.models.variational import FunckFamily


@final
@keras.saving.register_keras_serializable("funck_tf")
class CPFSI(FunckFamily):
    """FUNCK eq. 5: z keeps what x and y hold beyond s. alpha >= 1 and beta >= 0.

    A larger alpha buys fidelity to x, a larger beta accuracy on y, and both let more of s through.
    """

    own_settings = ("alpha", "beta")
    predictor_sees_sensitive = True

    def __init__(
        self, schema: Schema, *, alpha: float = 1, beta: float = 16, **options: Any
    ) -> None:
        alpha, beta = checked_weights("CPFSI", alpha=alpha, beta=beta)
        super().__init__(schema, alpha, beta, **options)
