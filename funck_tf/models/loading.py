"""Open a stored model, and say plainly what is wrong with a file that isn't one."""

import json
import zipfile
from pathlib import Path

import keras

from funck_tf.errors import FunckError
from funck_tf.models.base import InvariantModel
from funck_tf.outputs import StrPath


def load_model(path: StrPath) -> InvariantModel:
    """`keras.models.load_model` in safe mode, with clear errors."""
    path = Path(path)
    remedy = "Give the .keras file that `funck train` or model.save() wrote."
    if not path.is_file():
        raise FunckError(f"There is no model file {path}. {remedy}")
    try:
        with zipfile.ZipFile(path) as archive:
            stored = json.loads(archive.read("config.json"))
        if "schema" not in stored["config"]:
            raise FunckError(f"{path} is a Keras model, but not one of funck-tf's. {remedy}")
        return keras.models.load_model(path, safe_mode=True)
    except FunckError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, TypeError, ValueError) as error:
        cause = str(error).split("\n")[0][:200]
        raise FunckError(
            f"{path} is cut short, damaged or not a model ({cause}). {remedy}"
        ) from error
