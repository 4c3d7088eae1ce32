import json
import shutil
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def pins():
    return json.loads((HERE / "pinned.json").read_bytes())


@pytest.fixture(scope="session")
def assert_pinned(pins):
    def check(model, name):
        assert name in pins, "Pin the new entry with `python tests/zoo/pin.py`."
        pin = pins[name]
        # Pins have four decimals, and float32 sums differ a little between processors.
        np.testing.assert_allclose(model.encode(pin["rows"], seed=0), pin["z"], atol=5e-4)
        if "probabilities" in pin:
            found = model.predict_proba(pin["rows"], seed=0)
            np.testing.assert_allclose(found, pin["probabilities"], atol=5e-4)

    return check


@pytest.fixture
def stored(tmp_path):
    """A copy of an entry of format 1: a tiny CPFSI, built on the synthetic table."""
    return shutil.copytree(HERE / "entry_v1", tmp_path / "entry_v1")


@pytest.fixture
def edit_recipe(stored):
    def edit(**fields):
        path = stored / "recipe.json"
        path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))
        return stored

    return edit
