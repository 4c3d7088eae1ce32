"""Training speed on Adult beside plain Keras: python -m benchmarks.speed"""

import time
from functools import partial

import tensorflow as tf

import funck_tf as funck
from benchmarks.common import best_of_rounds, hardware, print_table, table_split
from benchmarks.plain_keras import epoch_seconds, plain_epoch_seconds
from benchmarks.released import python
from funck_tf.methods import paper_grid

SHORT, LONG = 1, 31
# A sweep's progress bar first moves when a stack has ended an epoch.
FIRST_EPOCH = """
import time, tqdm, funck_tf as funck
from funck_tf.methods import paper_grid
train, validation, _ = funck.datasets.load("adult").split(seed=0)
schema, sweep = funck.Schema.infer(train, target="income", sensitive="sex"), funck.sweep
moves, model, start = [], funck.CPFSI, time.perf_counter()
tqdm.tqdm.update = lambda *_: moves.append(time.perf_counter())
sweep(model, schema, train, validation_data=validation, grid=paper_grid("cpfsi"), epochs=1)
print(moves[0] - start, time.perf_counter() - start)
"""


def sweep_seconds(schema: funck.Schema, parts: list, epochs: int) -> float:
    start = time.perf_counter()
    options = {"grid": paper_grid("cpfsi"), "epochs": epochs, "verbose": False}
    funck.sweep(funck.CPFSI, schema, parts[0], validation_data=parts[1], **options)
    return time.perf_counter() - start


def product_flops(model: funck.CPFSI, rows: int) -> float:
    """One epoch's dense layers: a product forward and two backward, but one for the first layer."""
    kernels = [v.shape[0] * v.shape[1] for v in model.trainable_variables if v.ndim == 2]
    return 2.0 * rows * (3 * sum(kernels) - kernels[0])


def machine_flop_rate() -> float:
    """The best rate of a large float32 product in TensorFlow, with or without XLA."""
    matrix, best = tf.random.normal([2048, 2048]), float("inf")
    for product in (tf.matmul, tf.function(tf.matmul, jit_compile=True)):
        for _ in range(6):
            start = time.perf_counter()
            product(matrix, matrix).numpy()
            best = min(best, time.perf_counter() - start)
    return 2 * 2048**3 / best


def fit_seconds(schema: funck.Schema, parts: list, jit_compile: bool | str) -> float:
    model = funck.CPFSI(schema)
    model.compile("adam", jit_compile=jit_compile)
    return epoch_seconds(model, parts[0])


def main() -> None:
    schema, parts = table_split("adult")
    plain, uncompiled, compiled, short, long = best_of_rounds(
        partial(plain_epoch_seconds, schema, parts[0]),
        *(partial(fit_seconds, schema, parts, jit_compile) for jit_compile in (False, "auto")),
        *(partial(sweep_seconds, schema, parts, epochs) for epochs in (SHORT, LONG)),
    )
    seconds = {
        "Plain Keras `fit`, the yardstick": plain,
        "`fit` with `jit_compile=False`": uncompiled,
        "`fit`": compiled,
        # The difference between a long and a short sweep leaves out compiling, auditing and saving.
        "`sweep`, 36 members, with validation": (long - short) / (LONG - SHORT) / 36,
    }
    flops, rate = product_flops(funck.CPFSI(schema), len(parts[0])), machine_flop_rate()
    print_table(
        f"Adult, {len(parts[0]):,} rows; {hardware()}; large products at {rate / 1e9:.0f} GFLOP/s",
        (
            {
                "How": name,
                "Seconds a model and epoch": taken,
                "Times as fast": f"{plain / taken:.1f}",
                "Share of the product rate": f"{flops / taken / rate:.0%}",
            }
            for name, taken in seconds.items()
        ),
    )
    new, old = (python("-c", FIRST_EPOCH, released=r).printed.split() for r in (False, True))
    ends = ("The first stack's first epoch", "One epoch of all 36, audited and saved")
    print_table(
        "A sweep in a new process",
        (
            {"Until the end of": end, "Seconds": own, "The release": other, "Ratio": own / other}
            for end, own, other in zip(ends, map(float, new), map(float, old), strict=True)
        ),
        digits=2,
    )


if __name__ == "__main__":
    main()
