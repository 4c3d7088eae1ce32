"""Reproduce the FUNCK paper: python -m benchmarks.funck_paper grid | labels | latent | forest

Each command trains what its folder under runs/ still lacks, prints its tables and draws its plots.
"""

import argparse

from benchmarks.common import RUNS, hardware
from benchmarks.funck_paper import experiments, summaries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=[*experiments.GRIDS, "forest"])
    parser.add_argument("--full-schedule", action="store_true", help="up to 200 epochs everywhere")
    parser.add_argument("--no-training", action="store_true", help="report on finished sweeps")
    arguments = parser.parse_args()
    runs = RUNS / ("funck_paper_full" if arguments.full_schedule else "funck_paper")
    # Forests probe members of the main grid.
    experiment = "grid" if arguments.experiment == "forest" else arguments.experiment
    for name, seed in [] if arguments.no_training else experiments.folds(experiment):
        epochs = 200 if arguments.full_schedule else experiments.EPOCHS[name]
        experiments.run(experiment, name, seed, epochs=epochs, runs=runs)
    print(hardware())
    getattr(summaries, arguments.experiment)(runs)


main()
