"""What is asked of the search on each data set. It gets limits, and no weights."""

import time
from typing import Any

import funck_tf as funck
from benchmarks.invariance.folds import Figures, Fold

_TIGHT = {"max_gap": 0.02, "max_attacker_auc": 0.53}
_COMPAS = {"max_gap": 0.05, "max_attacker_auc": 0.55}

REQUESTS: dict[str, dict[str, dict[str, Any]]] = {
    "adult": {
        "funck": _TIGHT,
        "funck, faithful": {"max_gap": 0.03, "max_attacker_auc": 0.6, "min_fidelity": 0.6},
    },
    "dutch": {"funck": _TIGHT},
    "credit": {"funck": {"max_gap": 0.01, "max_attacker_auc": 0.52}},
    "compas": {
        "funck": _COMPAS,
        "funck (needs s)": _COMPAS | {"encoder_sees_sensitive": True},
    },
}


def searched(fold: Fold, request: dict[str, Any]) -> Figures:
    start = time.perf_counter()
    result = funck.search(
        fold.schema,
        fold.train.frame,
        validation_data=fold.validation.frame,
        seed=fold.seed,
        verbose=False,
        **request,
    )
    seconds, model, test = time.perf_counter() - start, result.model, fold.test
    posterior = model.posterior(test.frame)
    certificate = funck.certify(posterior.mean(), posterior.stddev(), test.s)
    draws = model.encode(fold.train.frame, seed=0), model.encode(test.frame, seed=1)
    return fold.score_representation(*draws) | {
        "bound": certificate.parity_gap_bound,
        "met": float(result.outcome == "met"),
        "seconds": seconds,
    }
