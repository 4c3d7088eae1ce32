"""What is asked of the Codebook and of the search. They get limits, and no other setting."""

import time
from typing import Any

import numpy as np
import pandas as pd

import funck_tf as funck
from benchmarks.invariance.cases import FRONTIER
from benchmarks.invariance.folds import Figures, Fold, Method
from funck_tf.training.coding import fit_codebook

_SEARCHES: dict[str, dict[str, dict[str, Any]]] = {
    "adult": {
        "Search": {"max_attacker_auc": 0.53},
        "Search, faithful": {"max_gap": 0.03, "max_attacker_auc": 0.6, "min_fidelity": 0.6},
    },
    "dutch": {"Search": {"max_attacker_auc": 0.53}},
    "credit": {"Search": {"max_attacker_auc": 0.52}},
    "compas": {"Search": {}, "Search (needs s)": {"encoder_sees_sensitive": True}},
}
_LOOSE_SEARCH = {"max_gap": 0.1, "max_attacker_auc": 0.6}


def codebook(fold: Fold) -> list[Figures]:
    """As `funck train` fits it. The frontier's other points are solved for on the same heads."""
    start, train = time.perf_counter(), pd.concat(fold.given)
    model = funck.Codebook(fold.schema, max_gap=fold.case.max_gap, seed=fold.seed)
    result = fit_codebook(model, train)
    found = [_scored(model, fold, time.perf_counter() - start, result.outcome)]
    for limit in FRONTIER if fold.case.has_peers else ():
        model.solve(train, max_gap=limit)
        found.append(_scored(model, fold) | {"limit": limit})
    return found


def searches(name: str) -> dict[str, Method]:
    def method(*requests: dict[str, Any]) -> Method:
        return lambda fold: [
            _searched(fold, request) | ({"limit": request["max_gap"]} if place else {})
            for place, request in enumerate(requests)
        ]

    return {
        label: method(request, _LOOSE_SEARCH)
        if (name, label) == ("adult", "Search")
        else method(request)
        for label, request in _SEARCHES.get(name, {}).items()
    }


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
