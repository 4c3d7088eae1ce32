"""The commands with their default model."""

from argparse import ArgumentParser

import numpy as np
import pandas as pd
import pytest

import funck_tf as funck
from funck_tf.cli import main, settings, train


@pytest.mark.parametrize(
    ("flags", "method", "how"),
    [
        ("", "codebook", "_solve"),
        ("--max-gap 0.1 --max-attacker-auc 0.6 --fairness equalized_odds", "codebook", "_solve"),
        ("--labels-per-class 9 --learning-rate 0.1 --codes 4", "codebook", "_solve"),
        ("--method search", "cpfsi", "_search"),
        ("--method cfb", "cfb", "_search"),
        ("--latent-dim 3", "cpfsi", "_search"),
        ("--min-fidelity 0.5", "cpfsi", "_search"),
        ("--beta 4", "cpfsi", "_train"),
        ("--method dann", "dann", "_train"),
    ],
)
def test_a_codebook_unless_a_flag_asks_for_a_gaussian_z(flags, method, how):
    parser = ArgumentParser()
    train.add_arguments(parser)
    arguments = parser.parse_args(["data", "--out", "run", *flags.split()])
    chosen, function = train._plan(arguments, settings.given(arguments))
    assert (chosen, function.func.__name__) == (method, how)


@pytest.mark.xdist_group("codebook")
def test_encode_adds_the_code_and_needs_no_key(codebook, trained, synthetic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    rows = synthetic[2].assign(id=np.arange(1200))
    rows.to_csv("rows.csv", index=False)
    codebook.save("codes.keras")
    assert main(["encode", "codes.keras", "rows.csv", "--out=z.csv", "--code", "--id=id"]) == 0
    written = pd.read_csv("z.csv")
    assert list(written) == ["id", "z0", "z1", "code"] and not (tmp_path / "config").exists()
    np.testing.assert_array_equal(written["code"], funck.load_model("codes.keras").assign(rows))
    trained.save("gaussian.keras")
    assert main(["encode", "gaussian.keras", "rows.csv", "--out=no.csv", "--code"]) == 2
