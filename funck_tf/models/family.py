"""The objective that the whole FUNCK family shares."""

from typing import Any

import tensorflow as tf

from funck_tf.data.schema import Schema
from funck_tf.models.base import InvariantModel
from funck_tf.models.objective import Step, kl_from_prior


class FunckFamily(InvariantModel):
    """KL(p(z|x) || N(0, I)) - alpha * log q(x|z,s) - beta * log q(y|z,s).

    This is eq. 7 of de Freitas and Geiger, "FUNCK: Information Funnels and Bottlenecks for
    Invariant Representation Learning". Members differ in the weights that they allow and in
    whether the predictor sees s. A weight of 0 leaves its network out.
    """

    def __init__(self, schema: Schema, alpha: float, beta: float, /, **options: Any) -> None:
        super().__init__(
            schema, {"kl": 1.0, "reconstruction": alpha, "prediction": beta}, **options
        )
        self.alpha = alpha
        self.beta = beta

    def row_terms(self, step: Step) -> dict[str, tf.Tensor]:
        return {"kl": kl_from_prior(step.posterior), **self.likelihood_terms(step)}
