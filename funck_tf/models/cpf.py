"""The conditional privacy funnel."""

from typing import Any, final

import keras

from funck_tf.data.schema import Schema
from funck_tf.methods import checked_weights
from funck_tf.models.variational import FunckFamily


@final
@keras.saving.register_keras_serializable("funck_tf")
class CPF(FunckFamily):
    """FUNCK eq. 3: z keeps what x holds beyond s, and no label is needed. alpha >= 1.

    The plain privacy funnel is alpha = delta / (2 delta - 1), for delta > 1/2.
    """

    own_settings = ("alpha",)

    def __init__(self, schema: Schema, *, alpha: float = 1, **options: Any) -> None:
        (alpha,) = checked_weights("CPF", alpha=alpha)
        super().__init__(schema, alpha, 0.0, **options)
