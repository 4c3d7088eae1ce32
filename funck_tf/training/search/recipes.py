"""The settings of a search's candidates. They depend on a table's size and classes, nothing else.

docs/search.md gives the reason for each.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from funck_tf.data.schema import Schema
from funck_tf.methods import WEIGHT_RANGES
from funck_tf.models import FUNCK, VIB, InvariantModel
from funck_tf.training.search.steering import Window


class Blend(NamedTuple):
    """The penalties' weights at strength 1, and how hard the kernels are shrunk."""

    mmd: float
    information: float
    # l2_weight is beta * shrinkage / labels, so it fades as labels grow.
    shrinkage: float


# The MMD costs less accuracy on large tables. On small ones it jumps between leaking and an empty
# z, where the information penalty gives way smoothly.
BLENDS = (Blend(300, 9, 10), Blend(60, 30, 6))
# A faithful z has too little noise for the information penalty to see anything.
FAITHFUL_BLENDS = (Blend(2400, 0, 5), Blend(2400, 0, 1))
# Keeps the penalty from emptying z when the labels are a handful.
_EXTRA_LABELS = 500


@dataclass(frozen=True)
class Recipe:
    """`keeps_features` asks for a z that rebuilds x; without it, z serves the target alone.

    `label_boost` is the factor by which a mixed batch multiplies the loss of its labelled rows.
    """

    method: type[InvariantModel] | None
    schema: Schema
    labels: int
    label_boost: float
    keeps_features: bool
    settings: Mapping[str, Any]

    @property
    def blends(self) -> tuple[Blend, ...]:
        """One for each track. Without labels there is no shrinkage to tell two apart."""
        return (FAITHFUL_BLENDS if self.keeps_features else BLENDS)[: 2 if self.labels else 1]

    @property
    def first_window(self) -> Window:
        return Window(24, 2, alpha=6) if self.keeps_features else Window(16, 3, alpha=1)

    @property
    def learning_rate(self) -> float:
        # The decoder learns less through the penalty's noise at the higher rate.
        return 0.01 if self.keeps_features else 0.02

    def build(self, blend: Blend, strength: float, alpha: float) -> InvariantModel:
        """A new model. `strength` scales the penalties."""
        method = self.method or (FUNCK if self.keeps_features else VIB)
        ranges = WEIGHT_RANGES[method.__name__]
        own = self._faithful() if self.keeps_features else self._lean()
        own["mmd_weight"] = strength * blend.mmd
        own["information_weight"] = strength * blend.information
        if "alpha" in ranges:
            least, most = ranges["alpha"].get("least", 0), ranges["alpha"].get("most", alpha)
            own["alpha"] = max(min(alpha, most), least)
        if "beta" not in ranges:
            del own["beta"]
        own["l2_weight"] = own.get("beta", 0) * blend.shrinkage / (self.labels + _EXTRA_LABELS)
        if "beta" in own:
            own["beta"] = max(own["beta"] / self.label_boost, ranges["beta"].get("least", 0))
        if self.method is None and self.keeps_features:
            own["predictor_sees_sensitive"] = False
        return method(self.schema, **{**own, **self.settings})

    def _lean(self) -> dict[str, Any]:
        classes = len(self.schema.target.classes) if self.schema.target else 2
        return {
            "beta": 300,
            "mmd_features": 32,
            "latent_dim": min(classes, 16),
            "hidden_units": (64, 32),
        }

    def _faithful(self) -> dict[str, Any]:
        return {
            "beta": 128 if self.schema.target else 0,
            "mmd_features": 64,
            "latent_dim": 12,
            "numeric_variance": 0.1,
        }
