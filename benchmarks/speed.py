"""Training speed on Adult beside plain Keras: python -m benchmarks.speed"""

import time

import tensorflow as tf

import funck_tf as funck
from benchmarks.common import hardware, print_table, table_split
from benchmarks.plain_keras import epoch_seconds, plain_epoch_seconds
from funck_tf.methods import paper_grid

SHORT, LONG = 1, 16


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


def main() -> None:
    schema, parts = table_split("adult")
    seconds = {"Plain Keras `fit`, the yardstick": plain_epoch_seconds(schema, parts[0])}
    for name, jit_compile in (("`fit` with `jit_compile=False`", False), ("`fit`", "auto")):
        model = funck.CPFSI(schema)
        model.compile("adam", jit_compile=jit_compile)
        seconds[name] = epoch_seconds(model, parts[0])

    # The difference between a long and a short sweep leaves out compiling, auditing and saving.
    first, short, long = (sweep_seconds(schema, parts, n) for n in (SHORT, SHORT, LONG))
    seconds["`sweep`, 36 members, with validation"] = (long - short) / (LONG - SHORT) / 36

    plain = next(iter(seconds.values()))
    flops, rate = product_flops(model, len(parts[0])), machine_flop_rate()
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
    print(
        f"\nThe sweep also takes {first - short:.0f} s to compile, "
        f"and {short:.0f} s to set up, train one epoch, audit and save."
    )


if __name__ == "__main__":
    main()
