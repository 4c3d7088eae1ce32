"""Reproduce the FUNCK paper: python -m benchmarks.funck_paper grid | labels | latent | forest

Each command trains what its folder under runs/ still lacks, prints its tables and draws its plots.
"""

import argparse

from benchmarks.common import RUNS, hardware
from benchmarks.funck_paper import experiments, summaries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=[*experiments.GRIDS, "forest"])
    parser.add_argument("--folds", type=int, default=experiments.FOLDS, help="the first N folds")
    arguments = parser.parse_args()
    runs = RUNS / "funck_paper"
    # Forests probe members of the main grid's first fold.
    is_forest = arguments.experiment == "forest"
    experiment, folds = ("grid", 1) if is_forest else (arguments.experiment, arguments.folds)
    for seed in range(folds):
        for name in experiments.DATA_SETS[experiment]:
            experiments.run(experiment, name, seed, runs)
    print(hardware())
    getattr(summaries, arguments.experiment)(runs / experiment, folds)


main()
