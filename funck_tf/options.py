"""The settings that every method shares, and the checks on settings."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from funck_tf.errors import FunckError, check_choice

# The FUNCK paper's, from its section IV-B.
BATCH_SIZE = 256
LEARNING_RATE = 1e-3
MAX_EPOCHS = 200

Fairness = Literal["parity", "equalized_odds"]
# The terms that compare groups. Each has an option named <term>_weight.
GROUP_PENALTIES = ("mmd", "information", "attacker")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Keyword arguments of every model.

    Attributes:
        latent_dim: the size of z.
        hidden_units: the widths of the encoder's ReLU layers.
        decoder_units: those of the decoder. None mirrors the encoder's, and () makes it linear.
        numeric_variance: the variance of the Normal likelihood of standardised numbers.
        mmd_weight: the weight of the MMD between the groups' posteriors; 0 leaves it out.
        mmd_features: the number of random frequencies in that MMD, or None for the exact one.
        information_weight: the weight of a direct estimate of I(z; s); 0 leaves it out.
        attacker_weight: the weight of what an MLP, trained alongside, learns of s from a draw.
        fairness: "parity" has those three penalties compare the groups outright, and
            "equalized_odds" within each class of the target.
        l2_weight: the weight of the squared kernels of the encoder and the predictor.
        encoder_sees_sensitive, predictor_sees_sensitive: whether that network is given s. None
            leaves it as the method has it. An encoder that sees s needs it at inference too.
        seed: fixes the initial weights, the order of batches and the training noise.
    """

    latent_dim: int = 32
    hidden_units: Sequence[int] = (64,)
    decoder_units: Sequence[int] | None = None
    numeric_variance: float = 1.0
    mmd_weight: float = 0.0
    mmd_features: int | None = None
    information_weight: float = 0.0
    attacker_weight: float = 0.0
    fairness: Fairness = "parity"
    l2_weight: float = 0.0
    encoder_sees_sensitive: bool | None = None
    predictor_sees_sensitive: bool | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "latent_dim": whole_number("latent_dim", self.latent_dim),
            "hidden_units": _widths("hidden_units", self.hidden_units),
            "numeric_variance": weight("numeric_variance", self.numeric_variance, above=0),
            "seed": whole_number("seed", self.seed, least=0),
        }
        for name in (f"{term}_weight" for term in (*GROUP_PENALTIES, "l2")):
            checked[name] = weight(name, getattr(self, name))
        check_choice("kind of fairness", self.fairness, get_args(Fairness))
        for name in ("encoder_sees_sensitive", "predictor_sees_sensitive"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise FunckError(f"{name} must be True, False or None, got {value!r}.")
        if self.decoder_units is not None:
            checked["decoder_units"] = _widths("decoder_units", self.decoder_units)
        if self.mmd_features is not None:
            checked["mmd_features"] = whole_number("mmd_features", self.mmd_features, least=4)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def compares_groups(self) -> bool:
        return any(getattr(self, f"{term}_weight") for term in GROUP_PENALTIES)


def weight(
    name: str,
    value: Any,
    *,
    least: float = 0.0,
    above: float | None = None,
    most: float = math.inf,
    remedy: str = "",
) -> float:
    """`value` as a float, if it is a finite number in range."""
    finite = isinstance(value, Real) and math.isfinite(value)
    if finite and least <= value <= most and (above is None or value > above):
        return float(value)
    if most < math.inf:
        rule = f"from {least:g} to {most:g}"
    else:
        rule = f"of at least {least:g}" if above is None else f"above {above:g}"
    raise FunckError(f"{name} must be a finite number {rule}, got {value!r}. {remedy}".strip())


def whole_number(name: str, value: Any, *, least: int = 1) -> int:
    """`value` as an int, if it is one in range."""
    if isinstance(value, Integral) and int(value) >= least:
        return int(value)
    raise FunckError(f"{name} must be a whole number of at least {least}, got {value!r}.")


def _widths(name: str, units: Any) -> tuple[int, ...]:
    widths = units if isinstance(units, Iterable) else [units]
    return tuple(whole_number(name, width) for width in widths)
