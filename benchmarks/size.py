"""How the time and memory of `fit` grow with the rows: python -m benchmarks.size"""

from benchmarks.common import hardware, print_table
from benchmarks.released import python

ADULT = """
import sys, pandas as pd, funck_tf as funck
train = funck.datasets.load("adult").split(seed=0)[0]
schema, copies = funck.Schema.infer(train, target="income", sensitive="sex"), int(sys.argv[1])
print(f"{len(train) * copies:,}", end="")
"""
FIT = """
model = funck.CPFSI(schema)
model.compile()
model.fit(pd.concat([train] * copies), epochs=10, verbose=0)
"""
STREAM = """
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
stream = tf.data.Dataset.from_tensor_slices({name: cells.tolist() for name, cells in train.items()})
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = funck.CPFSI(schema)
    model.compile()
model.fit(stream.repeat(copies).batch(1024), verbose=0)
"""
JOBS = {
    "`fit`, 10 epochs in memory": (FIT, (1, 10)),
    "`fit`, 1 epoch of a stream on 2 replicas": (STREAM, (3, 30)),
}


def main() -> None:
    rows = []
    for job, (program, sizes) in JOBS.items():
        for run in (python("-c", ADULT + program, copies) for copies in sizes):
            figures = {"Seconds": run.seconds, "Peak memory (MB)": run.megabytes}
            rows.append({"Job": job, "Rows": run.printed, **figures})
    print_table(f"Adult's rows, repeated; start-up included; {hardware()}", rows, digits=0)


if __name__ == "__main__":
    main()
