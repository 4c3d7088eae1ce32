"""Noise that can't be cancelled, and rows for which no audit speaks."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import funck_tf as funck

KEYED = {"id_column": "id", "key": "a key of the tests, long enough"}
STORED = Path(__file__).parents[1] / "models_v1"


def noise(model, rows):
    posterior = model.posterior(rows)
    return ((model.encode(rows, **KEYED) - posterior.mean()) / posterior.stddev()).numpy().ravel()


def test_another_model_or_version_of_a_record_gets_other_noise(trained, synthetic, tmp_path):
    rows = synthetic[2].assign(id=np.arange(1200))
    own = noise(trained, rows)
    other = funck.CPFSI(trained.schema, latent_dim=8, seed=1)
    for changed in (noise(other, rows), noise(trained, rows.assign(age=rows.age + 1))):
        assert abs(np.corrcoef(own, changed)[0, 1]) < 0.04
    assert noise(trained, rows.assign(id=7)).reshape(1200, -1).std(axis=0).min() > 0.9
    trained.save(tmp_path / "model.keras")
    again = funck.load_model(tmp_path / "model.keras").predict_proba(rows[::-1], **KEYED)
    np.testing.assert_allclose(again[::-1], trained.predict_proba(rows, **KEYED), atol=1e-5)


def test_a_model_of_format_1_keeps_its_noise_and_warns(tmp_path):
    funck.load_model(STORED / "cpfsi.keras").save(tmp_path / "again.keras")
    model = funck.load_model(tmp_path / "again.keras")
    cells = json.loads((STORED / "expected.json").read_text())["rows"]
    rows = pd.DataFrame(cells).assign(id=lambda rows: rows.index)
    with pytest.warns(funck.FunckWarning, match="Never use that key for another model"):
        first, second = noise(model, rows), noise(model, rows[::-1].assign(id=rows.id.to_numpy()))
    np.testing.assert_allclose(first, second, atol=1e-3)


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("hours_per_week", lambda cells: cells * np.nan),
        ("years_employed", lambda cells: cells * np.nan),
        ("housing", lambda cells: None),
        ("annual_income", lambda cells: cells * 100),
        ("annual_income", lambda cells: cells / 100),
        ("late_payments", lambda cells: cells * 100),
    ],
)
def test_encode_names_a_column_that_is_unlike_the_training_rows(
    trained, synthetic, is_new, column, change
):
    model, rows = trained if is_new else funck.CPFSI(trained.schema), synthetic[2]
    with pytest.warns(funck.FunckWarning, match=f"Beside the training rows, '{column}'") as told:
        model.encode(rows.assign(**{column: change(rows[column])}))
    assert len(told) == 1


def test_ordinary_rows_get_no_such_warning(trained, synthetic):
    rows = synthetic[2]
    with warnings.catch_warnings(action="error", category=funck.FunckWarning):
        for part in (rows, rows[:1], rows[:25], rows[rows.sex == "female"], rows[rows.age > 50]):
            assert len(trained.encode(part)) == len(part)
