"""What is asked of the Codebook and of the search. They get limits, and no other setting."""

import time
from typing import Any

import numpy as np
import pandas as pd

import funck_tf as funck
from benchmarks.invariance.cases import FRONTIER
from benchmarks.invariance.folds import Figures, Fold
from funck_tf.training.coding import fit_codebook

_ATTACKER_LIMITS = {"adult": 0.53, "dutch": 0.53, "credit": 0.52, "compas": 0.55}
_LOOSE_SEARCH = {"max_gap": 0.1, "max_attacker_auc": 0.6}


def codebook(fold: Fold) -> list[Figures]:
    """As `funck train` fits it. The frontier's other points are solved for on the same heads."""
    start, train = time.perf_counter(), pd.concat(fold.given)
    model = funck.Codebook(
        fold.schema, max_gap=fold.case.max_gap, seed=fold.seed, **fold.case.notion
    )
    result = fit_codebook(model, train)
    found = [_scored(model, fold, time.perf_counter() - start, result.outcome)]
    for limit in FRONTIER if fold.case.has_peers else ():
        model.solve(train, max_gap=limit)
        found.append(_scored(model, fold) | {"limit": limit})
    return found


def search(fold: Fold) -> list[Figures]:
    """Each point of its frontier is a search of its own, so only Adult gets a second."""
    found = [_searched(fold, {"max_attacker_auc": _ATTACKER_LIMITS[fold.case.data]})]
    if fold.case.data == "adult":
        found.append(_searched(fold, _LOOSE_SEARCH) | {"limit": _LOOSE_SEARCH["max_gap"]})
    return found


def _searched(fold: Fold, request: dict[str, Any]) -> Figures:
    start, (train, validation) = time.perf_counter(), fold.given
    options = {"max_gap": fold.case.max_gap, "seed": fold.seed, "verbose": False} | request
    result = funck.search(fold.schema, train, validation_data=validation, **options)
    return _scored(result.model, fold, time.perf_counter() - start, result.outcome)


def _scored(model: Any, fold: Fold, seconds: float = np.nan, outcome: str = "") -> Figures:
    test = fold.test
    draws = model.encode(fold.train.frame, seed=0), model.encode(test.frame, seed=1)
    first, second = (model.predict_proba(test.frame, seed=seed).argmax(1) for seed in (2, 3))
    return fold.score_representation(*draws, attack=bool(outcome)) | {
        "bound": model.release.certify(model.posterior(test.frame), test.s).parity_gap_bound,
        "flips": float((first != second).mean()),
        "own accuracy": float((first == test.y).mean()),
        "met": float(outcome == "met"),
        "seconds": seconds,
    }
