"""What a search is asked for. It is checked without TensorFlow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from funck_tf.errors import FunckError
from funck_tf.methods import WEIGHT_RANGES
from funck_tf.options import GROUP_PENALTIES, weight

MAX_GAP = 0.02
MAX_ATTACKER_AUC = 0.55
SEARCHED_WEIGHTS = ("alpha", "beta", *(f"{term}_weight" for term in GROUP_PENALTIES))


@dataclass(frozen=True, kw_only=True)
class Goal:
    max_gap: float = MAX_GAP
    max_attacker_auc: float = MAX_ATTACKER_AUC
    min_fidelity: float | None = None

    def __post_init__(self) -> None:
        share = "It is a share: 0.02 means 2 in 100."
        weight("max_gap", self.max_gap, most=1, remedy=share)
        weight("max_attacker_auc", self.max_attacker_auc, least=0.5, most=1)
        if self.min_fidelity is not None:
            weight("min_fidelity", self.min_fidelity, most=1, remedy="It is an R2, such as 0.6.")


def is_searchable(class_name: str) -> bool:
    """The baselines without noise have no draw to release."""
    return not {"alpha", "beta"}.isdisjoint(WEIGHT_RANGES[class_name])


def check_request(goal: Goal, class_name: str | None, settings: Iterable[Any]) -> None:
    """Raise if a search can't serve this method, or if `settings` name what it chooses."""
    for name in settings:
        if name in SEARCHED_WEIGHTS:
            raise FunckError(
                f"A search chooses {name} to meet its limits. Give limits or weights, not both."
            )
        if name in ("encoder_body", "decoder_body"):
            raise FunckError(f"A search can't stack your own {name}. Set hidden_units instead.")
    if class_name is None:
        return
    if class_name not in WEIGHT_RANGES or not is_searchable(class_name):
        raise FunckError(f"A search can't tune {class_name}. Leave the method out, or use cpfsi.")
    if goal.min_fidelity and "alpha" not in WEIGHT_RANGES[class_name]:
        raise FunckError(
            f"min_fidelity needs a decoder, and {class_name} has none. Leave the method out."
        )
