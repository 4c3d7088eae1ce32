"""The limits that a version must meet before it is pushed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, NamedTuple

from funck_tf.errors import FunckError
from funck_tf.options import weight

if TYPE_CHECKING:
    from funck_tf.evaluation.report.report import Report


class Figure(NamedTuple):
    """An entry of `Report.headline`."""

    key: str
    label: str
    higher_is_better: bool = False
    needs: str = "a target with labelled rows"


ACCURACY = Figure("accuracy", "Accuracy", higher_is_better=True)
GAP = Figure("parity_gap", "Parity gap")
ATTACKER = Figure("attacker_auc", "Attacker AUC", needs="two groups with several rows each")
CERTIFIED_GAP = Figure(
    "parity_gap_bound", "Certified gap", needs="held-out rows and an encoder with noise"
)
FIGURES = {
    "min_accuracy": ACCURACY,
    "max_gap": GAP,
    "max_attacker_auc": ATTACKER,
    "max_certified_gap": CERTIFIED_GAP,
}


class Check(NamedTuple):
    passed: bool
    text: str


class NotBlessedError(FunckError):
    """The model missed a limit, so no version was pushed. `reasons` has a sentence for each."""

    def __init__(self, reasons: Sequence[str]) -> None:
        super().__init__(reasons)
        self.reasons = tuple(reasons)

    def __str__(self) -> str:
        return "\n- ".join(["Not blessed, so no version was pushed:", *self.reasons])


@dataclass(frozen=True, kw_only=True)
class Limits:
    min_accuracy: float | None = None
    max_gap: float | None = None
    max_attacker_auc: float | None = None
    max_certified_gap: float | None = None

    def __post_init__(self) -> None:
        for name, limit in self.given.items():
            weight(name, limit, most=1)

    @property
    def given(self) -> dict[str, float]:
        return {name: limit for name, limit in asdict(self).items() if limit is not None}

    def check(self, report: "Report") -> list[Check]:
        found = report.headline
        return [_check(FIGURES[n], found[FIGURES[n].key], limit) for n, limit in self.given.items()]


def require(checks: Sequence[Check]) -> None:
    if reasons := [check.text for check in checks if not check.passed]:
        raise NotBlessedError(reasons)


def _check(figure: Figure, value: float | None, limit: float) -> Check:
    if value is None:
        return Check(False, f"{figure.label} wasn't measured: it needs {figure.needs}.")
    passed = value >= limit if figure.higher_is_better else value <= limit
    rule = "at least" if figure.higher_is_better else "at most"
    return Check(passed, f"{figure.label} is {value:.4f}, and must be {rule} {limit:g}.")
