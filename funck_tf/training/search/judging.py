"""Measure a candidate on validation and training rows, and hold it to the goal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from funck_tf.data.batches import Batch
from funck_tf.data.columns import UNKNOWN
from funck_tf.evaluation import metrics
from funck_tf.evaluation.probes import classify, regress
from funck_tf.evaluation.sample import subsample
from funck_tf.layers.noise import derive_seed
from funck_tf.models import InvariantModel
from funck_tf.probe_names import Probe
from funck_tf.training.search import leaks
from funck_tf.training.search.goal import Goal
from funck_tf.training.search.leaks import Leaks

PROBES: tuple[Probe, ...] = ("linear", "boosted")
_MOST_ROWS = 40_000
_MOST_PROBE_ROWS = 20_000
# Gaps are averaged over this many draws, so that the encoder's own noise doesn't pick the winner.
_DRAWS = 4
# To count as learning, the AUC for y must beat chance by these standard errors, within this range.
_LEAST_ERRORS, _LEAD_RANGE = 1.645, (0.03, 0.1)
# Ranking candidates takes two classes with this many validation labels.
_FEWEST_LABELS = 5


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

    def __init__(self, model: InvariantModel, training: Batch, validation: Batch, goal: Goal):
        self._goal = goal
        self._seed = derive_seed(model.options.seed, "judging")
        self._within_classes = model.options.fairness == "equalized_odds"
        rng = np.random.default_rng(self._seed)
        sampled = rng.permutation(subsample(training.group, _MOST_ROWS, self._seed))
        labelled = rng.permutation(np.flatnonzero(training.label != UNKNOWN))[:_MOST_PROBE_ROWS]
        used = np.union1d(sampled, labelled)
        parts = [training.take(used), validation.take(np.arange(len(validation.label)))]
        self._x = np.concatenate([model.preprocessing.expand(p.numbers, p.codes) for p in parts])
        self._y = np.concatenate([part.label for part in parts])
        self._s = np.concatenate([part.group for part in parts])
        # Positions in those three arrays.
        self._training, self._labelled = (np.searchsorted(used, r) for r in (sampled, labelled))
        self._validation = np.arange(len(used), len(self._y))
        # Dealt in turn by group, so that each half gets its share of a rare one.
        by_group = self._training[np.argsort(self._s[self._training], kind="stable")]
        self._fitted_half, self._scored_half = by_group[::2], by_group[1::2]

    @property
    def has_validation_labels(self) -> bool:
        """Whether they are enough to rank candidates. If not, the training labels join them."""
        y = self._y[self._validation]
        return (np.bincount(y[y != UNKNOWN]) >= _FEWEST_LABELS).sum() >= 2

    def group_sizes(self, count: int) -> np.ndarray:
        """Each group's training rows and validation rows, of shape (groups, 2)."""
        parts = (self._s[self._training], self._s[self._validation])
        return np.column_stack([np.bincount(s[s != UNKNOWN], minlength=count) for s in parts])

    def verdict(self, model: InvariantModel) -> Verdict:
        s = model.condition(self._s) if model.encoder_sees_sensitive else None
        posterior = model.encoder.distribution(self._x, s)
        mean, scale = posterior.loc.numpy(), posterior.scale.numpy()
        if not np.isfinite([mean, scale]).all():
            return Verdict()
        noise = np.random.default_rng(self._seed).standard_normal((_DRAWS, *mean.shape), np.float32)
        draws = mean + scale * noise

        attacks = [self._attack(probe, draws[0]) for probe in PROBES]
        excesses = [attack.excess(self._goal.max_attacker_auc - 0.5) for attack in attacks]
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
            figures |= self._usefulness(*tasks[0]) | {
                "gap": _largest([gap.validation for gap in gaps]),
                "training_gap": _largest([gap.training for gap in gaps]),
                "gap_ceiling": max(gap.validation.ceiling for gap in gaps),
            }
        return Verdict(**figures, excess=max(excesses))

    def _predict(self, probe: Probe, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How often each row gets each prediction, and each draw's scores."""

        def fitted(on: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
            z, y = np.concatenate(draws[:, rows]), np.tile(self._y[rows], _DRAWS)
            found = classify(probe, z, y, train=(draws[0][on], self._y[on]), seed=self._seed)
            scores, chosen = np.zeros((2, len(z), self._y.max() + 1))
            scores[:, : found.scores.shape[1]] = found.scores
            chosen[np.arange(len(z)), found.predicted] = 1
            shape = (_DRAWS, -1, scores.shape[1])
            return chosen.reshape(shape).mean(axis=0), scores.reshape(shape)

        if probe == "linear":
            return fitted(self._labelled, slice(None))
        # Trees memorise their own rows' labels, and with them the labels' gap.
        first, second = self._labelled[::2], self._labelled[1::2]
        chances, scores = fitted(first, slice(None))
        if len(second):
            chances[first], scores[:, first] = fitted(second, first)
        return chances, scores

    def _usefulness(self, chances: np.ndarray, scores: np.ndarray) -> dict:
        rows = self._validation[self._y[self._validation] != UNKNOWN]
        rows = rows if self.has_validation_labels else np.concatenate([rows, self._labelled])
        y = self._y[rows]
        auc = metrics.auc(np.tile(y, _DRAWS), np.concatenate(scores[:, rows]))
        commonest = np.bincount(y).max()
        error = leaks.auc_error(commonest, max(len(y) - commonest, 1))
        return {
            "usefulness": auc,
            "accuracy": float(chances[rows, y].mean()),
            "learnt": bool(auc - 0.5 > np.clip(_LEAST_ERRORS * error, *_LEAD_RANGE)),
        }

    def _gaps(self, chances: np.ndarray) -> _Measured:
        def among(rows: np.ndarray) -> Leaks:
            return Leaks.joined([leaks.gaps(chances[r], self._s[r]) for r in self._strata(rows)])

        training = self._labelled if self._within_classes else self._training
        return _Measured(among(training), among(self._validation))

    def _attack(self, probe: Probe, z: np.ndarray) -> _Measured:
        parts = (self._fitted_half, self._scored_half, self._validation)
        training, validation = [], []
        for fitted_on, *scored in zip(*map(self._strata, parts), strict=True):
            if len(fitted_on) < leaks.FEWEST_ROWS:
                continue
            train = (z[fitted_on], self._s[fitted_on])
            scores = classify(probe, z, self._s, train=train, seed=self._seed).scores
            training.append(leaks.leads(scores[scored[0]], self._s[scored[0]]))
            validation.append(leaks.leads(scores[scored[1]], self._s[scored[1]]))
        return _Measured(Leaks.joined(training), Leaks.joined(validation))

    def _fidelity(self, z: np.ndarray) -> dict:
        train = (z[self._fitted_half], self._x[self._fitted_half])
        rebuilt = regress("linear", z, self._x, train=train).predicted
        (trained, trained_error), (r2, error) = (
            _r2_and_error(self._x[rows], rebuilt[rows])
            for rows in (self._scored_half, self._validation)
        )
        if self._goal.min_fidelity is None:
            return {"fidelity": r2}
        shown = min(trained - trained_error / 2, r2 + leaks.errors_of_noise(1) * error)
        return {"fidelity": r2, "shortfall": self._goal.min_fidelity - shown}

    def _strata(self, rows: np.ndarray) -> list[np.ndarray]:
        """The sets of rows within which groups are compared."""
        if not self._within_classes:
            return [rows]
        return [rows[self._y[rows] == code] for code in range(self._y.max() + 1)]


def _largest(found: list[Leaks]) -> float:
    return Leaks.joined(found).largest


def _r2_and_error(x: np.ndarray, rebuilt: np.ndarray) -> tuple[float, float]:
    """R2 is 1 less a ratio of two means over rows, so the delta method gives its error."""
    r2 = metrics.r2(x, rebuilt)
    missed, total = (np.square(x - other).sum(axis=1) for other in (rebuilt, x.mean(axis=0)))
    return r2, float(np.std(missed - (1 - r2) * total) / (total.mean() * np.sqrt(len(x))))
