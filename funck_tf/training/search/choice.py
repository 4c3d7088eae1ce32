"""Choose among a search's candidates, and say what came of it."""

import math
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from funck_tf.errors import DivergenceError
from funck_tf.evaluation.report.wording import listed
from funck_tf.models import InvariantModel
from funck_tf.training.search.goal import SEARCHED_WEIGHTS, Goal
from funck_tf.training.search.judging import Verdict
from funck_tf.training.search.leaks import FEWEST_ROWS
from funck_tf.training.search.result import FIGURES, SearchResult
from funck_tf.training.search.rows import FEWEST_TRAINING_ROWS, JudgedRows

# Lacking this much R2 counts as much as leaking twice what is allowed.
_SHORTFALL_UNIT = 0.05
_DOUBT_WORTH_TELLING = 0.03
_REMEDIES = {
    "met": [],
    "unconfirmed": [
        "To confirm limits this tight, give the smallest groups more rows or merge them."
    ],
    "not_met": ["Loosen a limit; the frontier shows what each would buy."],
    "learnt_nothing": [
        "Don't use this encoder. Loosen a limit, let the encoder see the sensitive column, or "
        "check that the features predict the target at all; the frontier shows what was reached."
    ],
}


class Candidate(NamedTuple):
    model: InvariantModel
    verdict: Verdict


def choose(candidates: list[Candidate], goal: Goal, rows: JudgedRows) -> SearchResult:
    """The most useful candidate that meets the limits, or else the nearest to meeting them."""
    trained = [c for c in candidates if not math.isnan(c.verdict.excess)]
    if not trained:
        raise DivergenceError("Every candidate's weights turned NaN. Lower learning_rate.")
    meeting = [c for c in trained if c.verdict.meets_limits]
    if meeting:
        best = max(meeting, key=lambda c: c.verdict.usefulness)
        is_confirmed = (
            best.verdict.resolved and not _too_few(rows, rows.training, FEWEST_TRAINING_ROWS).any()
        )
        outcome = "met" if is_confirmed else "unconfirmed"
        outcome = outcome if best.verdict.learnt else "learnt_nothing"
    else:
        best, outcome = min(trained, key=lambda c: _distance(c.verdict)), "not_met"
    table = pd.DataFrame([_row(c) | {"chosen": c is best} for c in candidates])
    sentences = [
        f"{len(meeting)} of {len(candidates)} encoders met the limits.",
        _figures(best, goal, "The most useful of them" if meeting else "The nearest"),
        *_caveats(best, goal, rows),
        *_REMEDIES[outcome],
    ]
    limits = asdict(goal) | {"fairness": best.model.options.fairness}
    return SearchResult(best.model, outcome, " ".join(sentences), limits, table)


def _too_few(rows: JudgedRows, among: np.ndarray, fewest: int) -> np.ndarray:
    """A mask of the groups that went unjudged on these rows, in some class if by class."""
    return ((rows.sizes(among) < fewest) & (rows.sizes(rows.training) > 0)).sum(axis=0) > 0


def _distance(verdict: Verdict) -> float:
    lacking = verdict.shortfall / _SHORTFALL_UNIT if verdict.shortfall > 0 else 0
    return max(verdict.excess - 1, 0) + lacking


def _row(candidate: Candidate) -> dict:
    settings, verdict = candidate.model.describe(), candidate.verdict
    weights = {k: settings[k] for k in (*SEARCHED_WEIGHTS, "l2_weight") if k in settings}
    figures = {name: getattr(verdict, name) for name in FIGURES}
    return weights | figures | {"meets_limits": verdict.meets_limits}


def _figures(best: Candidate, goal: Goal, subject: str) -> str:
    verdict, by_class = best.verdict, best.model.options.fairness == "equalized_odds"
    gap = "an equalised-odds gap" if by_class else "a parity gap"
    attacker = "an attacker's AUC within each class" if by_class else "an attacker's AUC"
    parts = []
    if best.model.predictor:
        parts.append(f"an AUC for the target of {verdict.usefulness:.3f}")
        parts.append(_against(gap, verdict.gap, verdict.training_gap, goal.max_gap))
    aucs = verdict.attacker_auc, verdict.training_attacker_auc
    parts.append(_against(attacker, *aucs, goal.max_attacker_auc))
    if goal.min_fidelity or not best.model.predictor:
        least = f" (at least {goal.min_fidelity:g})" if goal.min_fidelity else ""
        parts.append(f"a fidelity of {verdict.fidelity:.3f}{least}")
    return f"{subject} has, on validation rows, {', '.join(parts[:-1])} and {parts[-1]}."


def _against(name: str, validation: float, training: float, limit: float) -> str:
    def written(value: float) -> str:
        return "unknown size" if math.isnan(value) else f"{value:.3f}"

    return f"{name} of {written(validation)} ({written(training)} in training; limit {limit:g})"


def _caveats(best: Candidate, goal: Goal, rows: JudgedRows) -> list[str]:
    model, verdict, caveats = best.model, best.verdict, []
    over = verdict.gap > goal.max_gap or verdict.attacker_auc > goal.max_attacker_auc
    over |= verdict.fidelity < (goal.min_fidelity or -math.inf)
    if verdict.meets_limits and over:
        caveats.append("What is beyond a limit is within the sampling noise of those rows.")
    if verdict.meets_limits and verdict.gap_ceiling > goal.max_gap + _DOUBT_WORTH_TELLING:
        caveats.append(
            f"Those rows are too few to rule out a gap of {verdict.gap_ceiling:.2f}, so rely on "
            "an audit of more rows."
        )
    names = np.array(model.schema.sensitive.group_names, object)
    within = " in some class" if rows.within_classes else ""
    for kind, among, fewest in (
        ("training", rows.training, FEWEST_TRAINING_ROWS),
        ("validation", rows.validation, FEWEST_ROWS),
    ):
        if few := list(names[_too_few(rows, among, fewest)]):
            caveats.append(
                f"Under {fewest} {kind} rows{within}, so unchecked there: {listed(few)}."
            )
    if not model.predictor:
        caveats.append("It reads no target, so there was no gap to limit.")
    elif not rows.has_validation_labels:
        caveats.append("Validation labels are few, so its AUC counts training labels, and is high.")
    return caveats
