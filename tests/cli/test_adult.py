"""The main job on the real Adult data."""

import os
from pathlib import Path

import pytest

import funck_tf as funck
from funck_tf.cli import main


@pytest.mark.skipif(
    not Path(os.environ.get("FUNCK_DATA_HOME", "/absent"), "adult", "adult.test").is_file(),
    reason="FUNCK_DATA_HOME doesn't hold the Adult data",
)
def test_draws_stay_useful_and_leak_less_than_the_mean(tmp_path):
    words = ["train", "adult", "--method", "cpfsi", "--alpha", "1", "--beta", "16"]
    assert main([*words, "--out", str(tmp_path)]) == 0
    table = funck.Report.load(tmp_path / "report.json").table
    figures = table.groupby(["representation", "task", "metric", "probe"])["value"].max()
    accuracy = figures[:, "target", "accuracy", "linear"]
    assert accuracy["draw"] >= 0.835 > accuracy["majority"]
    attacker = figures[:, "sensitive", "auc"].groupby("representation").max()
    assert attacker["draw"] + 0.1 < attacker["mean"] <= attacker["raw"] + 0.01
