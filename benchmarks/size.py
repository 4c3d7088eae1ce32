"""How time and memory grow with the rows: python -m benchmarks.size

Each case runs in a process of its own, whose peak resident memory the system reports.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.common import hardware, print_table, table_split

FIT = """
import sys, time, pandas as pd, funck_tf as funck
from benchmarks.common import table_split
schema, (train, *_) = table_split("adult")
model = funck.CPFSI(schema)
model.compile()
model.fit(pd.concat([train] * int(sys.argv[1])), epochs=10, verbose=0)
"""
STREAM = """
import sys, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import funck_tf as funck
from benchmarks.common import table_split
schema, (train, *_) = table_split("adult")
stream = tf.data.Dataset.from_tensor_slices({name: cells.tolist() for name, cells in train.items()})
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = funck.CPFSI(schema)
    model.compile()
model.fit(stream.repeat(int(sys.argv[1])).batch(1024), verbose=0)
"""
SAVE = """
import sys, funck_tf as funck
from benchmarks.common import table_split
funck.CPFSI(table_split("adult")[0]).save(sys.argv[1])
"""


def measure(job: str, rows: int, *words: object) -> dict[str, object]:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{job} failed with status {status}.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    seconds = time.perf_counter() - start
    return {"Job": job, "Rows": f"{rows:,}", "Seconds": seconds, "Peak memory (MB)": megabytes}


def write_rows(frame: pd.DataFrame, rows: int, path: Path) -> None:
    header, *lines = frame.to_csv(index=False).splitlines(keepends=True)
    with path.open("w", encoding="utf-8") as file:
        file.write(header)
        for start in range(0, rows, len(lines)):
            file.writelines(lines[: rows - start])


def main() -> None:
    train, results = table_split("adult")[1][0], []
    with tempfile.TemporaryDirectory() as name:
        model, data, out = (Path(name, file) for file in ("model.keras", "in.csv", "z.csv"))
        subprocess.run([sys.executable, "-c", SAVE, model], check=True)
        for rows in (500_000, 5_000_000):
            write_rows(train, rows, data)
            command = ["-m", "funck_tf", "encode", model, data, "--out", out, "--overwrite"]
            results.append(measure("`funck encode`, CSV to CSV", rows, *command))
    for copies in (1, 5, 10):
        results.append(
            measure("`fit`, 10 epochs in memory", copies * len(train), "-c", FIT, copies)
        )
    for copies in (3, 30):
        job = "`fit`, 1 epoch of a stream on 2 replicas"
        results.append(measure(job, copies * len(train), "-c", STREAM, copies))
    print_table(f"Adult's rows, repeated; start-up included; {hardware()}", results, digits=0)


if __name__ == "__main__":
    main()
