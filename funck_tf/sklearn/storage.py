"""An estimator's pickled state, in which the model is the bytes of its `.keras` file."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from funck_tf.model_file import as_bytes, load_model


def packed(state: Mapping[str, Any]) -> dict[str, Any]:
    if "model_" not in state:
        return dict(state)
    return _with_model(state, as_bytes(state["model_"]))


def unpacked(state: Mapping[str, Any]) -> dict[str, Any]:
    if "model_" not in state:
        return dict(state)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        path.write_bytes(state["model_"])
        return _with_model(state, load_model(path))


def _with_model(state: Mapping[str, Any], model: Any) -> dict[str, Any]:
    """The search's result holds the same model. Pickle writes one object once."""
    search = None if state["search_"] is None else replace(state["search_"], model=model)
    return {**state, "model_": model, "search_": search}
