"""Pick from a report's tables the figures that its words, plots and headline rest on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from funck_tf.evaluation.evidence import Evidence, Readings
from funck_tf.evaluation.report.contents import Contents
from funck_tf.evaluation.report.wording import REPRESENTATIONS
from funck_tf.options import Fairness
from funck_tf.probe_names import PROBES, RECIPIENTS

_TREATMENT = ("tpr_gap", "fpr_gap", "selection_ratio", "worst_threshold_gap")
_GAPS = {
    "parity": "discrimination",
    "equal_opportunity": "tpr_gap",
    "equalized_odds": "equalized_odds",
}
_ERRORS_IN_REACH = 1.96


class Estimate(NamedTuple):
    """A pooled figure, its 95% interval and the probe behind it. NaN if it wasn't measured."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    probe: str = ""

    @property
    def readings(self) -> Readings:
        reach = np.fmax.reduce([0, self.value - self.low, self.high - self.value])
        return Readings.single(self.value, reach / _ERRORS_IN_REACH)


class Estimates:
    """Each look-up is for the released representation, unless `of` names another."""

    def __init__(self, report: Contents) -> None:
        self.report = report
        self.released = report.subject.released

    @property
    def representations(self) -> list[str]:
        """From the raw features to the furthest from them."""
        present = set(self.report.table["representation"])
        return [name for name in REPRESENTATIONS if name in present - {"majority"}]

    def linear(self, metric: str, *, task: str = "target", of: str | None = None) -> Estimate:
        rows = self._select(self.report.table, task, metric, of)
        return _largest(rows[rows["probe"].isin(["linear", "constant", "exact"])])

    def largest(
        self, task: str, metric: str, *, of: str | None = None, recipients: bool = True
    ) -> Estimate:
        """The figure of whichever probe scores highest."""
        rows = self._select(self.report.table, task, metric, of)
        return _largest(rows[rows["probe"].isin([*PROBES, *RECIPIENTS] if recipients else PROBES)])

    def attacker(self, *, of: str | None = None) -> Estimate:
        return self.largest("sensitive", "auc", of=of)

    def group_attackers(self, *, of: str | None = None) -> dict[str, Estimate]:
        """For each group, the AUC of the attacker that is best at picking it out."""
        return _by_group(self._select(self.report.groups, "sensitive", "auc", of))

    def group_rates(self, metric: str, *, of: str | None = None) -> dict[str, Estimate]:
        rows = self._select(self.report.groups, "target", metric, of)
        return _by_group(rows[rows["probe"] == "linear"])

    def group_sizes(self) -> dict[str, int]:
        return dict(zip(self.report.groups["group"], self.report.groups["rows"], strict=True))

    def headline(self) -> dict[str, float]:
        estimates = {
            "accuracy": self.linear("accuracy"),
            "target_auc": self.linear("auc"),
            "parity_gap": self.linear("discrimination"),
            "equalized_odds": self.linear("equalized_odds"),
            **{name: self.linear(name) for name in _TREATMENT},
            **{f"raw_{name}": self.linear(name, of="raw") for name in _TREATMENT},
            "attacker_auc": self.attacker(),
            "attacker_balanced_accuracy": self.largest("sensitive", "balanced_accuracy"),
            "r2": self.linear("r2", task="features"),
            "mean_attacker_auc": self.attacker(of="mean"),
            "raw_accuracy": self.linear("accuracy", of="raw"),
            "raw_parity_gap": self.linear("discrimination", of="raw"),
            "raw_attacker_auc": self.attacker(of="raw"),
            "majority_accuracy": self.linear("accuracy", of="majority"),
        }
        certificate = self.report.certificate
        bound = certificate.parity_gap_bound if certificate else np.nan
        flips = np.nan if self.report.flip_rate is None else self.report.flip_rate
        values = {name: estimate.value for name, estimate in estimates.items()}
        return values | {"parity_gap_bound": bound, "flip_rate": flips}

    def evidence(self, fairness: Fairness = "parity") -> Evidence:
        """The figures that limits are on. Attackers are always scored on all rows together."""
        report, sizes = self.report, self.group_sizes()
        metric = "notion_gap" if report.subject.notion else _GAPS[fairness]
        gaps = self._select(report.table, "target", metric, None)
        attacks = self._select(report.groups, "sensitive", "auc", None)
        widest = _largest(gaps[gaps["probe"].isin(["linear", "boosted"])])
        certified = report.certificate.bound_for(fairness) if report.certificate else None
        r2 = self.linear("r2", task="features").value
        readings = {
            "accuracy": self.linear("accuracy").readings,
            "gap": widest.readings,
            "attacker_auc": _largest(attacks).readings,
            "certified_gap": Readings.single(np.nan if certified is None else certified),
            "ratio": self.linear("selection_ratio").readings,
            # No standard error of an R2 is much above this.
            "fidelity": Readings.single(r2, sum(sizes.values()) ** -0.5),
        }
        return Evidence(
            "audit",
            {key: [found] for key, found in readings.items()},
            np.array([[sizes.get(name, 0) for name in report.subject.groups]]),
            groups=report.subject.groups,
            is_unseen=report.subject.held_out,
        )

    def _select(self, table: pd.DataFrame, task: str, metric: str, of: str | None) -> pd.DataFrame:
        keys = table[["representation", "task", "metric"]].to_numpy(object)
        return table[(keys == np.array([of or self.released, task, metric], object)).all(axis=1)]


def _largest(rows: pd.DataFrame) -> Estimate:
    if rows["value"].isna().all():
        return Estimate()
    return Estimate(*rows.loc[rows["value"].idxmax(), list(Estimate._fields)])


def _by_group(rows: pd.DataFrame) -> dict[str, Estimate]:
    return {str(name): _largest(own) for name, own in rows.groupby("group", sort=False)}
