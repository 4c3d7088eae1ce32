"""The TFX pipeline, run by the interpreter that FUNCK_TFX_PYTHON names. See `make test-tfx`."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import funck_tf as funck
from funck_tf.serving.manifest import REPORT_FILE, SCHEMA_FILE, Manifest
from funck_tf.serving.request import read_feeds
from funck_tf.serving.session import LoadedExport

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("FUNCK_TFX_PYTHON")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="FUNCK_TFX_PYTHON is not set"),
]


def run_pipeline(data, out, *, min_accuracy):
    flags = {"data": data, "out": out, "target": "approved", "sensitive": "sex", "epochs": 30}
    flags["min-accuracy"] = min_accuracy
    return subprocess.run(
        [PYTHON, ROOT / "export/pipeline/run.py", *(f"--{k}={v}" for k, v in flags.items())],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )


def test_a_blessed_model_is_pushed_and_one_below_the_limit_is_not(synthetic, tmp_path):
    train, _, test, _ = synthetic
    days = pd.date_range("2020-01-01", periods=len(train)).strftime("%Y-%m-%d")
    data, out = tmp_path / "data", tmp_path / "out"
    data.mkdir()
    gaps = train["age"].mask(np.arange(len(train)) % 20 == 0)
    train.assign(joined=days, age=gaps).to_csv(data / "rows.csv", index=False)

    first = run_pipeline(data, out, min_accuracy=0.6)
    assert first.returncode == 0, first.stdout + first.stderr[-3000:]
    assert "sex=female" in first.stdout and "sex=male" in first.stdout
    (version,) = (out / "serving").iterdir()
    assert funck.Report.load(version / REPORT_FILE).subject.held_out
    manifest, schema = Manifest.load(version), funck.Schema.load(version / SCHEMA_FILE)
    assert "dates" in manifest.spellings["joined"]
    feeds = read_feeds(schema, manifest.inputs, schema.table(test.assign(joined=days[: len(test)])))
    with LoadedExport(version) as export:
        served = export.run("predict_proba", feeds)
    predicted = served["classes"][0][served["scores"].argmax(axis=1)].astype(str)
    majority = test["approved"].value_counts(normalize=True).max()
    assert (predicted == test["approved"]).mean() > majority + 0.05

    second = run_pipeline(data, out, min_accuracy=0.99)
    assert "Not blessed" in second.stdout, second.stderr[-3000:]
    assert second.returncode == 1 and list((out / "serving").iterdir()) == [version]
