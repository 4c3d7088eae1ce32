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
    assert main([*words, "--epochs", "60", "--out", str(tmp_path)]) == 0
    figures = funck.Report.load(tmp_path / "report.json").headline
    assert figures["accuracy"] >= 0.835 > figures["majority_accuracy"]
    assert (
        figures["attacker_auc"] + 0.1 < figures["mean_attacker_auc"] < figures["raw_attacker_auc"]
    )
    assert "The mean leaks more than a draw" in (tmp_path / "report.html").read_text("utf-8")
