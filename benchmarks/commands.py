"""How long commands take, beside the first release: python -m benchmarks.commands [PART ...]

Each runs in a process of its own, and its start-up is included.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import best_of_rounds, hardware, print_table
from benchmarks.released import Run, funck_command, python

ENCODED_ROWS, TRAINED_ROWS = 5_000_000, (100_000, 1_000_000)
LARGE_TABLES = {"acs": ("ACS", "PINCP", "SEX"), "adult": ("Adult", "income", "sex")}
# These run apart, because a process starts out with its parent's peak memory.
SAVE = """
import sys, funck_tf as funck
rows = funck.datasets.load("adult").frame
model = getattr(funck, sys.argv[1])(funck.Schema.infer(rows, target="income", sensitive="sex"))
model.compile()
model.fit(rows, verbose=0)
model.save(sys.argv[2])
"""
WRITE = """
import sys, numpy as np, funck_tf as funck
rows, count, path = funck.datasets.load(sys.argv[1]).frame, int(sys.argv[2]), sys.argv[3]
rows = rows.iloc[np.resize(np.random.default_rng(0).permutation(len(rows)), count)]
(rows.to_csv if path.endswith("csv") else rows.to_parquet)(path, index=False)
"""

Line = tuple[str, Run, Run | None]


def _saved(folder: Path, method: str, *, released: bool = False) -> Path:
    if not (path := folder / f"{method}-{released}.keras").exists():
        python("-c", SAVE, method, path, released=released)
    return path


def _written(folder: Path, rows: int, suffix: str, data: str = "adult") -> Path:
    python("-c", WRITE, data, rows, path := folder / f"{data}-{rows}.{suffix}")
    return path


def _encode(folder: Path, method: str, data: Path, *, released: bool = False) -> Run:
    model, out = _saved(folder, method, released=released), folder / "z.parquet"
    return funck_command("encode", model, data, "--out", out, "--overwrite", released=released)


def one_row(folder: Path) -> Iterator[Line]:
    encode = partial(_encode, folder, data=_written(folder, 1, "csv"))
    jobs = {
        "`import tensorflow`": partial(python, "-c", "import tensorflow"),
        "`encode`, one row, CPFSI": partial(encode, "CPFSI"),
        "`encode`, one row, Codebook": partial(encode, "Codebook"),
    }
    bare, *others = best_of_rounds(*jobs.values())
    for name, run in zip(list(jobs)[1:], others, strict=True):
        yield f"{name}, beside `import tensorflow`", run, bare


def many_rows(folder: Path) -> Iterator[Line]:
    for suffix, form in (("parquet", "Parquet"), ("csv", "CSV")):
        data = _written(folder, ENCODED_ROWS, suffix)
        name = f"`encode`, {ENCODED_ROWS:,} rows from {form}"
        old = _encode(folder, "CPFSI", data, released=True)
        yield f"{name}, CPFSI, beside the release", _encode(folder, "CPFSI", data), old
        if suffix == "parquet":
            yield f"{name}, Codebook", _encode(folder, "Codebook", data), None
    data = _written(folder, ENCODED_ROWS // 10, "csv")
    yield (
        f"`encode`, {ENCODED_ROWS // 10:,} rows from CSV, CPFSI",
        _encode(folder, "CPFSI", data),
        None,
    )


def train(folder: Path) -> Iterator[Line]:
    command = partial(funck_command, "train", "adult", "--out", folder / "run", "--overwrite")
    yield "`train adult`, beside the release", command(), command(released=True)


def large_train(folder: Path) -> Iterator[Line]:
    for data, (title, target, sensitive) in LARGE_TABLES.items():
        roles = ["--target", target, "--sensitive", sensitive]
        tables = (_written(folder, rows, "csv", data) for rows in TRAINED_ROWS)
        small, large = (
            funck_command("train", table, *roles, "--out", table.with_suffix(""))
            for table in tables
        )
        yield (
            f"`train`, {TRAINED_ROWS[1]:,} rows of {title}, beside {TRAINED_ROWS[0]:,}",
            large,
            small,
        )


def main() -> None:
    parts = {part.__name__: part for part in (one_row, many_rows, train, large_train)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    with tempfile.TemporaryDirectory() as folder:
        asked = parser.parse_args().parts or parts
        rows = [
            {
                "Command": name,
                "Seconds": f"{run.seconds:.1f}",
                "Beside": f"{other.seconds:.1f}" if other else "",
                "Ratio": run.seconds / other.seconds if other else np.nan,
                "Peak memory (MB)": f"{run.megabytes:,.0f}",
            }
            for part in asked
            for name, run, other in parts[part](Path(folder))
        ]
    print_table(hardware(), rows, digits=2)


if __name__ == "__main__":
    main()
