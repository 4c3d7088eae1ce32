"""Latency and throughput of an export in the session loader, beside its dense layers alone.

python -m benchmarks.serving [--data adult]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.common import hardware, print_table  # isort: skip

import keras
import numpy as np
import tensorflow as tf

import funck_tf as funck
from funck_tf.serving.examples import to_examples
from funck_tf.serving.export import write_version
from funck_tf.serving.request import Feeds, read_feeds
from funck_tf.serving.session import LoadedExport

BATCH = 1_024
SECONDS_PER_SIZE = 6


def write_bare(folder: Path, network: keras.layers.Layer, width: int) -> None:
    """The encoder's dense layers on ready-made floats: no preprocessing and no noise."""
    archive = keras.export.ExportArchive()
    archive.track(network)
    spec = tf.TensorSpec([None, width], name="x")
    archive.add_endpoint("serving_default", lambda x: network(x), [spec])
    archive.write_out(str(folder), verbose=False)


def write_cases(root: Path, data: str) -> dict[str, tuple[Path, str, Feeds]]:
    """The folder, signature and feeds of each case. Speed doesn't depend on the weights."""
    dataset = funck.datasets.load(data)
    schema = funck.Schema.infer(dataset.frame, target=dataset.target, sensitive=dataset.sensitive)
    model = funck.CPFSI(schema)
    fresh, keyed, bare = root / "fresh", root / "keyed", root / "bare"
    inputs = write_version(fresh, model).inputs
    write_version(keyed, model, id_column="record", key="a key for the benchmark")
    write_bare(bare, model.encoder, model.preprocessing.layout.input_width)

    columns = read_feeds(schema, inputs, schema.table(dataset.frame.head(BATCH)))
    ids = {"record": np.arange(BATCH).astype(str).astype(object)}
    examples = np.array([row.SerializeToString() for row in to_examples(columns)], object)
    floats = {"x": model.preprocessing.call(columns).numpy()}
    return {
        "Dense layers alone, on floats": (bare, "serving_default", floats),
        "`serving_default`": (fresh, "serving_default", columns),
        "`serving_default`, by record id": (keyed, "serving_default", columns | ids),
        "`encode_checked`": (fresh, "encode_checked", columns),
        "`predict_proba`": (fresh, "predict_proba", columns),
        "`encode_examples`": (fresh, "encode_examples", {"examples": examples}),
        "`classify`": (fresh, "classify", {"inputs": examples}),
    }


def seconds(calls: list[Callable[[], object]]) -> np.ndarray:
    """Times of shape (rounds, calls). The calls take turns, so other load falls on all alike."""
    for call in calls:
        call()
    rounds, end = [], time.perf_counter() + SECONDS_PER_SIZE
    while time.perf_counter() < end:
        for call in calls:
            call()  # the previous case has just emptied the caches
            start = time.perf_counter()
            call()
            rounds.append(time.perf_counter() - start)
    return np.reshape(rounds, (-1, len(calls)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="adult", choices=funck.datasets.names())
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as root, ExitStack() as stack:
        cases = write_cases(Path(root), data)
        folders = {folder for folder, _, _ in cases.values()}
        loaded = {folder: stack.enter_context(LoadedExport(folder)) for folder in folders}
        one, many = (
            seconds(
                [
                    partial(loaded[folder].run, signature, {n: c[:rows] for n, c in feeds.items()})
                    for folder, signature, feeds in cases.values()
                ]
            )
            for rows in (1, BATCH)
        )
    rows = [
        {
            "Case": name,
            "One row, median ms": np.median(single),
            "One row, p99 ms": np.percentile(single, 99),
            "Times the layers' time": np.median(single) / np.median(one[:, 0] * 1000),
            f"Rows a second at {BATCH:,}": f"{round(BATCH / np.median(batch), -3):,.0f}",
            "Share of the layers' rate": f"{np.median(many[:, 0]) / np.median(batch):.0%}",
        }
        for name, single, batch in zip(cases, one.T * 1000, many.T, strict=True)
    ]
    print_table(f"CPFSI on {data}, TensorFlow {tf.__version__}, {hardware()}", rows, digits=2)


if __name__ == "__main__":
    main()
