"""Probe a candidate's draws on training and validation rows, for the limits to judge."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation import metrics
from funck_tf.evaluation.evidence import (
    FEWEST_ROWS,
    Cohort,
    Evidence,
    Readings,
    beats_chance,
    fidelity,
)
from funck_tf.evaluation.limits import Judgement, Limits
from funck_tf.evaluation.probes import classify, regress
from funck_tf.evaluation.recipients import Draw, Exposure, attack
from funck_tf.models import InvariantModel
from funck_tf.probe_names import RECIPIENTS, Probe
from funck_tf.training.search.rows import JudgedRows

# Gaps and AUCs are averaged over this many draws, so that noise doesn't pick the winner.
_DRAWS = 4
_ALL = slice(None)


@dataclass(frozen=True)
class Examiner:
    """Probes are fitted on training rows. Every candidate gets the same rows and the same noise."""

    rows: JudgedRows
    limits: Limits

    def examine(self, model: InvariantModel) -> Judgement:
        judged, limits = self.rows, replace(self.limits, fairness=model.options.fairness)
        s = model.preprocessing.condition(judged.s) if model.encoder_sees_sensitive else None
        posterior = model.posterior_of(judged.x, s)
        draws = model.release.seeded(posterior, judged.seed, _DRAWS)
        if not np.isfinite(draws).all():
            return limits.judge()

        redraw = partial(model.release.seeded, posterior)
        attacks = [self._attack(probe, redraw, draws) for probe in ("linear", *RECIPIENTS)]
        decisions = []
        if model.predictor:
            chances, scores = self._predict("linear", draws, judged.labelled)
            decisions = [chances, self._cross_fit("boosted", draws)]

        def leaks(rows: np.ndarray) -> dict[str, list[Readings]]:
            cohort = judged.cohort(rows)
            aucs = {"attacker_auc": [_mean_aucs(cohort, own[:, rows]) for own in attacks]}
            return aucs | ({"gap": [cohort.gaps(d[rows]) for d in decisions]} if decisions else {})

        trained, held, learnt = leaks(judged.training), leaks(judged.validation), False
        if model.decoder:
            trained["fidelity"], held["fidelity"] = ([r2] for r2 in self._fidelity(draws[0]))
            held["usefulness"], learnt = held["fidelity"], held["fidelity"][0].values[0] > 0.01
        if model.predictor:
            rows, y = judged.ranking, judged.y[judged.ranking]
            auc = metrics.auc(np.tile(y, _DRAWS), np.concatenate(scores[:, rows]))
            held["usefulness"], learnt = [Readings.single(auc)], beats_chance(auc, y)
            held["accuracy"] = [Readings.single(chances[rows, y].mean())]
        return limits.judge(
            Evidence("training", trained, judged.cohort(judged.training).sizes),
            Evidence("validation", held, judged.cohort(judged.validation).sizes, learnt),
        )

    def _predict(
        self, probe: Probe, draws: np.ndarray, on: np.ndarray, rows: np.ndarray | slice = _ALL
    ) -> tuple[np.ndarray, np.ndarray]:
        """How often each of `rows` gets each prediction, and each draw's scores."""
        judged = self.rows
        z, y = np.concatenate(draws[:, rows]), np.tile(judged.y[rows], _DRAWS)
        found = classify(probe, z, y, train=(draws[0][on], judged.y[on]), seed=judged.seed)
        chosen = found.predicted.reshape(_DRAWS, -1, 1) == np.arange(judged.y.max() + 1)
        return chosen.mean(axis=0), found.scores.reshape(_DRAWS, -1, found.scores.shape[1])

    def _cross_fit(self, probe: Probe, draws: np.ndarray) -> np.ndarray:
        """Trees memorise their own rows' labels, and with them the labels' gap."""
        first, second = self.rows.labelled[::2], self.rows.labelled[1::2]
        chances = self._predict(probe, draws, first)[0]
        if len(second):
            chances[first] = self._predict(probe, draws, second, first)[0]
        return chances

    def _attack(self, probe: Any, redraw: Draw, draws: np.ndarray) -> np.ndarray:
        """Each draw's scores for each group, from its stratum's attacker. NaN if it has none."""
        judged = self.rows
        scores = np.full((_DRAWS, len(judged.s), judged.s.max() + 1), np.nan)
        unseen = np.concatenate([judged.scored, judged.validation])
        for on, rows in zip(*map(judged.by_stratum, (judged.fitted, unseen)), strict=True):
            if len(on) < FEWEST_ROWS:
                continue
            z, s = np.concatenate(draws[:, rows]), np.tile(judged.s[rows], _DRAWS)
            if probe in RECIPIENTS:
                known = np.where(np.isin(np.arange(len(judged.s)), on), judged.s, UNKNOWN)
                exposure = Exposure(redraw, known, z, np.arange(len(z)))
                found = attack(probe, [exposure], s, judged.seed).scores
            else:
                found = classify(probe, z, s, train=(draws[0][on], judged.s[on])).scores
            scores[:, rows] = 0
            scores[:, rows, : found.shape[1]] = found.reshape(_DRAWS, len(rows), -1)
        return scores

    def _fidelity(self, z: np.ndarray) -> list[Readings]:
        judged, x = self.rows, self.rows.x
        train = (z[judged.fitted], x[judged.fitted])
        rebuilt = regress("linear", z, x, train=train).predicted
        return [fidelity(x[r], rebuilt[r]) for r in (judged.scored, judged.validation)]


def _mean_aucs(cohort: Cohort, scores: np.ndarray) -> Readings:
    each = [cohort.attacker_aucs(own) for own in scores]
    return Readings(np.mean([own.values for own in each], axis=0), each[0].errors)
