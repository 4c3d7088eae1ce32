"""`funck demo`: `funck train` on the built-in table."""

import itertools
from argparse import ArgumentParser, Namespace
from pathlib import Path

from funck_tf.cli import console, train


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: a new runs/demo folder")


def run(arguments: Namespace) -> int:
    folders = (Path("runs", "demo" if n == 1 else f"demo-{n}") for n in itertools.count(1))
    out = arguments.out or next(folder for folder in folders if not folder.exists())
    # Its 1,200 test rows are too few to confirm the default limit.
    words = ["synthetic", "--max-gap=0.05", f"--out={out}"]
    console.tell(
        f"The table is synthetic: no row is a real person.\n$ funck train {' '.join(words)}\n"
    )
    parser = ArgumentParser()
    train.add_arguments(parser)
    return train.run(parser.parse_args(words))
