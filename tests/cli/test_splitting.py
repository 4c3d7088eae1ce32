"""How `train` and `sweep` deal out a user's rows."""

from argparse import ArgumentParser

import numpy as np
import pandas as pd
import pytest

from funck_tf.cli import splitting

pytestmark = pytest.mark.filterwarnings("ignore::funck_tf.FunckWarning")


@pytest.mark.parametrize("flags", [[], ["--group-by", "person"]])
def test_a_class_of_one_row_trains_whichever_part_it_was_dealt_to(flags, tmp_path, capsys):
    rows = np.arange(200)
    frame = pd.DataFrame({"person": rows // 2, "x": np.sin(rows), "sex": rows // 2 % 2})
    frame["action"] = np.where(rows == 8, "appeal", np.where(rows % 3, "grant", "deny"))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    parser = ArgumentParser()
    parser.add_argument("--seed", type=int)
    splitting.add_arguments(parser)
    words = [str(tmp_path / "rows.csv"), "--target", "action", "--sensitive", "sex", *flags]
    for seed in range(5):
        found = splitting.load(parser.parse_args([*words, "--seed", str(seed)]))
        held_out = pd.concat([found.validation, found.test])
        assert set(found.schema.target.classes) == {"appeal", "deny", "grant"}
        assert len(found.train) + len(held_out) == 200
        assert not (flags and set(found.train["person"]) & set(held_out["person"]))
    assert f"Moved {2 if flags else 1} of the held-out rows" in capsys.readouterr().err
