"""Measure a candidate on validation and training rows, and hold it to the goal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation import metrics
from funck_tf.evaluation.probes import classify, regress
from funck_tf.models import InvariantModel
from funck_tf.probe_names import Probe
from funck_tf.training.search import leaks
from funck_tf.training.search.goal import Goal
from funck_tf.training.search.leaks import Leaks
from funck_tf.training.search.rows import JudgedRows

PROBES: tuple[Probe, ...] = ("linear", "boosted")
# Gaps are averaged over this many draws, so that the encoder's own noise doesn't pick the winner.
_DRAWS = 4
# To count as learning, the AUC for y must beat chance by these standard errors, within this range.
_LEAST_ERRORS, _LEAD_RANGE = 1.645, (0.03, 0.1)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A candidate's figures: on validation rows, but for `training_*`. NaN if not measured.

    `excess` is its worst leak as a multiple of what is allowed, and `shortfall` the R2 it lacks.
    """

    usefulness: float = np.nan
    accuracy: float = np.nan
    gap: float = np.nan
    attacker_auc: float = np.nan
    fidelity: float = np.nan
    training_gap: float = np.nan
    training_attacker_auc: float = np.nan
    excess: float = np.nan
    shortfall: float = np.nan
    # The largest gap that the validation rows can't rule out.
    gap_ceiling: float = np.nan
    learnt: bool = False
    # Whether the rows were enough to tell leaks of about the limits' size from none.
    resolved: bool = False

    @property
    def meets_limits(self) -> bool:
        return self.excess <= 1 and not self.shortfall > 0


class _Measured(NamedTuple):
    """One probe's findings on the training rows and on the validation rows."""

    training: Leaks
    validation: Leaks

    def excess(self, limit: float) -> float:
        on_training = self.training.excess(limit, trained_on=True)
        return max(on_training, self.validation.excess(limit, trained_on=False))


class Judge:
    """Probes are fitted on training rows. Every candidate gets the same rows and the same noise."""

    def __init__(self, rows: JudgedRows, goal: Goal) -> None:
        self._rows = rows
        self._goal = goal

    def verdict(self, model: InvariantModel) -> Verdict:
        judged = self._rows
        s = model.condition(judged.s) if model.encoder_sees_sensitive else None
        posterior = model.encoder.distribution(judged.x, s)
        mean, scale = posterior.loc.numpy(), posterior.scale.numpy()
        if not np.isfinite([mean, scale]).all():
            return Verdict()
        noise = np.random.default_rng(judged.seed).standard_normal(
            (_DRAWS, *mean.shape), np.float32
        )
        draws = mean + scale * noise

        # In a z that rebuilds x, an MLP finds far more than trees do.
        attackers: tuple[Probe, ...] = (*PROBES, "mlp") if model.decoder else PROBES
        attacks = [self._attack(probe, draws[0]) for probe in attackers]
        excesses = [attack.excess(self._goal.max_attacker_auc - 0.5) for attack in attacks]
        resolved = attacks[0].training.resolves(self._goal.max_attacker_auc - 0.5)
        figures: dict = {
            "attacker_auc": 0.5 + _largest([attack.validation for attack in attacks]),
            "training_attacker_auc": 0.5 + _largest([attack.training for attack in attacks]),
        }
        if model.decoder:
            figures |= self._fidelity(draws[0])
            figures |= {"usefulness": figures["fidelity"], "learnt": figures["fidelity"] > 0.01}
        if model.predictor:
            tasks = [self._predict(probe, draws) for probe in PROBES]
            gaps = [self._gaps(chances) for chances, _ in tasks]
            excesses += [gap.excess(self._goal.max_gap) for gap in gaps]
            excesses += [gap.training.overall_excess(self._goal.max_gap) for gap in gaps]
            resolved &= gaps[0].training.resolves(self._goal.max_gap)
            figures |= self._usefulness(*tasks[0]) | {
                "gap": _largest([gap.validation for gap in gaps]),
                "training_gap": _largest([gap.training for gap in gaps]),
                "gap_ceiling": max(gap.validation.ceiling for gap in gaps),
            }
        return Verdict(**figures, excess=max(excesses), resolved=resolved)

    def _predict(self, probe: Probe, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How often each row gets each prediction, and each draw's scores."""
        judged = self._rows

        def fitted(on: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
            z, y = np.concatenate(draws[:, rows]), np.tile(judged.y[rows], _DRAWS)
            found = classify(probe, z, y, train=(draws[0][on], judged.y[on]), seed=judged.seed)
            scores, chosen = np.zeros((2, len(z), judged.y.max() + 1))
            scores[:, : found.scores.shape[1]] = found.scores
            chosen[np.arange(len(z)), found.predicted] = 1
            shape = (_DRAWS, -1, scores.shape[1])
            return chosen.reshape(shape).mean(axis=0), scores.reshape(shape)

        if probe == "linear":
            return fitted(judged.labelled, slice(None))
        # Trees memorise their own rows' labels, and with them the labels' gap.
        first, second = judged.labelled[::2], judged.labelled[1::2]
        chances, scores = fitted(first, slice(None))
        if len(second):
            chances[first], scores[:, first] = fitted(second, first)
        return chances, scores

    def _usefulness(self, chances: np.ndarray, scores: np.ndarray) -> dict:
        judged = self._rows
        rows = judged.validation[judged.y[judged.validation] != UNKNOWN]
        rows = rows if judged.has_validation_labels else np.concatenate([rows, judged.labelled])
        y = judged.y[rows]
        auc = metrics.auc(np.tile(y, _DRAWS), np.concatenate(scores[:, rows]))
        commonest = np.bincount(y).max()
        error = leaks.auc_error(commonest, max(len(y) - commonest, 1))
        return {
            "usefulness": auc,
            "accuracy": float(chances[rows, y].mean()),
            "learnt": bool(auc - 0.5 > np.clip(_LEAST_ERRORS * error, *_LEAD_RANGE)),
        }

    def _gaps(self, chances: np.ndarray) -> _Measured:
        judged = self._rows

        def among(rows: np.ndarray) -> Leaks:
            return Leaks.joined([leaks.gaps(chances[r], judged.s[r]) for r in judged.strata(rows)])

        return _Measured(among(judged.training), among(judged.validation))

    def _attack(self, probe: Probe, z: np.ndarray) -> _Measured:
        judged = self._rows
        parts = (judged.fitted_half, judged.scored_half, judged.validation)
        training, validation = [], []
        for fitted_on, *scored in zip(*map(judged.strata, parts), strict=True):
            if len(fitted_on) < leaks.FEWEST_ROWS:
                continue
            train = (z[fitted_on], judged.s[fitted_on])
            scores = classify(probe, z, judged.s, train=train, seed=judged.seed).scores
            training.append(leaks.leads(scores[scored[0]], judged.s[scored[0]]))
            validation.append(leaks.leads(scores[scored[1]], judged.s[scored[1]]))
        return _Measured(Leaks.joined(training), Leaks.joined(validation))

    def _fidelity(self, z: np.ndarray) -> dict:
        judged = self._rows
        train = (z[judged.fitted_half], judged.x[judged.fitted_half])
        rebuilt = regress("linear", z, judged.x, train=train).predicted
        (trained, trained_error), (r2, error) = (
            _r2_and_error(judged.x[rows], rebuilt[rows])
            for rows in (judged.scored_half, judged.validation)
        )
        if self._goal.min_fidelity is None:
            return {"fidelity": r2}
        shown = min(trained - trained_error / 2, r2 + leaks.errors_of_noise(1) * error)
        return {"fidelity": r2, "shortfall": self._goal.min_fidelity - shown}


def _largest(found: list[Leaks]) -> float:
    return Leaks.joined(found).largest


def _r2_and_error(x: np.ndarray, rebuilt: np.ndarray) -> tuple[float, float]:
    """R2 is 1 less a ratio of two means over rows, so the delta method gives its error."""
    r2 = metrics.r2(x, rebuilt)
    missed, total = (np.square(x - other).sum(axis=1) for other in (rebuilt, x.mean(axis=0)))
    return r2, float(np.std(missed - (1 - r2) * total) / (total.mean() * np.sqrt(len(x))))
