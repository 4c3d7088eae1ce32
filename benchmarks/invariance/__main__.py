"""The gap search beside its peers, on five test folds: python -m benchmarks.invariance

It needs the `peers` extra. Each result is kept under runs/invariance, so a run resumes, and
several processes can share the work by taking different folds. Delete it after changing the code.
"""

import json
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.common import RUNS, hardware, print_table
from benchmarks.invariance.folds import Fold
from benchmarks.invariance.peers import PEERS
from benchmarks.invariance.picture import draw
from benchmarks.invariance.searches import REQUESTS, searched
from funck_tf.data.splits import TEST_FOLDS
from funck_tf.outputs import staged

FOLDER = RUNS / "invariance"


def figures_of(name: str, seed: int, only: str | None) -> list[dict]:
    ours = {label: partial(searched, request=asked) for label, asked in REQUESTS[name].items()}
    methods = {None: PEERS | ours, "peers": PEERS, "search": ours}[only]
    fold, found = Fold.of(name, seed), []
    for label, method in methods.items():
        path = FOLDER / name / f"{label} {seed}.json"
        if not path.exists():
            figures = method(fold)
            with staged(path) as draft:
                draft.write_text(json.dumps(figures))
        found.append({"data": name, "method": label, **json.loads(path.read_text())})
    return found


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=REQUESTS, default=list(REQUESTS))
    parser.add_argument("--folds", nargs="+", type=int, default=range(TEST_FOLDS))
    parser.add_argument("--only", choices=("peers", "search"))
    parser.add_argument("--picture", type=Path, help="a .png file for accuracy against leakage")
    arguments = parser.parse_args()
    table = pd.DataFrame(
        row
        for name in arguments.data
        for seed in arguments.folds
        for row in figures_of(name, seed, arguments.only)
    )
    print(f"{hardware()}; means over {len(arguments.folds)} folds")
    means = table.groupby(["data", "method"], sort=False, as_index=False).mean()
    for name, own in means.groupby("data", sort=False):
        print_table(name, own.drop(columns="data").to_dict("records"), digits=4)
    if arguments.picture:
        draw(means).savefig(arguments.picture, dpi=150)


if __name__ == "__main__":
    main()
