"""Run every probe on every representation (the FUNCK paper's Algorithm 1)."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from funck_tf.data.matching import UNKNOWN
from funck_tf.evaluation.probe_models import REGRESSION_PROBES, Protocol
from funck_tf.evaluation.probes import (
    Folded,
    Predictions,
    Reconstruction,
    classify,
    guessing,
    regress,
)
from funck_tf.evaluation.recipients import Exposure, attack
from funck_tf.evaluation.sample import Sample
from funck_tf.probe_names import PROBES, RECIPIENTS


class Key(NamedTuple):
    """`task` is "target", "sensitive", "column" (the fidelity column) or "features" (all of x)."""

    representation: str
    task: str
    probe: str


Results = dict[Key, Predictions | Reconstruction]


def run_probes(
    representations: Mapping[str, Any],
    exposures: Sequence[Exposure],
    sample: Sample,
    column: np.ndarray | None,
    *,
    protocol: Protocol,
    seed: int,
) -> Results:
    """Probe each representation, of which "raw" is x, and attack the first by its `exposures`.

    `column` has NaN in its missing cells.
    """
    x, task, s = representations["raw"], sample.task, sample.s
    options: dict[str, Any] = {"protocol": protocol, "seed": seed}
    classifier, regressor = partial(classify, **options), partial(regress, **options)
    jobs: dict[Key, Callable[[], Predictions | Reconstruction]] = {}
    released = next(iter(representations))
    # These take longest, so they start first.
    for attacker in RECIPIENTS if exposures else ():
        key = Key(released, "sensitive", attacker)
        jobs[key] = partial(attack, attacker, exposures, s, seed)
    for name, z in representations.items():
        for probe in PROBES:
            jobs[Key(name, "sensitive", probe)] = partial(classifier, probe, z, s)
            # Boosting serves the limits on what is released, and shows what x could have given.
            is_needed = probe != "boosted" or name in (released, "raw")
            if task and probe in task.probes and is_needed:
                jobs[Key(name, "target", probe)] = partial(task.probe, probe, z, **options)
        if name == "raw":
            continue
        jobs[Key(name, "features", "linear")] = partial(regressor, "linear", z, x)
        if column is not None:
            known = ~np.isnan(column)
            own = z.take(known) if isinstance(z, Folded) else z[known]
            for probe in REGRESSION_PROBES:
                jobs[Key(name, "column", probe)] = partial(regressor, probe, own, column[known])
    return _run_side_by_side(jobs) | _baselines(x, sample, column)


def _baselines(x: np.ndarray, sample: Sample, column: np.ndarray | None) -> Results:
    """Giving everyone the same answer, and the raw features as their own reconstruction."""
    no_groups = np.full(len(x), UNKNOWN)
    results: Results = {Key("majority", "sensitive", "constant"): guessing(sample.s, no_groups)}
    if sample.task:
        results[Key("majority", "target", "constant")] = sample.task.baseline()
    present = None if column is None else column[~np.isnan(column)]
    for task, values in (("features", x), ("column", present)):
        if values is not None:
            average = np.broadcast_to(values.mean(axis=0), values.shape)
            one_fold = np.zeros(len(values), int)
            results[Key("raw", task, "exact")] = Reconstruction(values, values, one_fold)
            results[Key("majority", task, "constant")] = Reconstruction(values, average, one_fold)
    return results


def _run_side_by_side(jobs: Mapping[Key, Callable[[], Predictions | Reconstruction]]) -> Results:
    """One thread a probe: they are too small to gain from threads of their own."""
    # scikit-learn edits the warning filters, and threads that do so at once can leave them changed.
    with (
        warnings.catch_warnings(),
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(cpu_count()) as pool,
    ):
        return dict(zip(jobs, pool.map(lambda job: job(), jobs.values()), strict=True))
