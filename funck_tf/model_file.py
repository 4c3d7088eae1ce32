"""Open a `.keras` file, and say plainly what is wrong with one that isn't a model of ours.

Reading its schema needs no TensorFlow, so a command can check column names at once.
"""

import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from funck_tf.data.schema import Schema
from funck_tf.errors import FunckError
from funck_tf.formats import MODEL_VERSION, refuse_newer
from funck_tf.methods import CLASS_NAMES
from funck_tf.outputs import StrPath

if TYPE_CHECKING:
    from funck_tf.models import InvariantModel

_REMEDY = "Give the .keras file that `funck train` or model.save() wrote."


def load_model(path: StrPath) -> "InvariantModel":
    """`keras.models.load_model` in safe mode, with clear errors."""
    stored_schema(path)
    import keras

    with _explained(path):
        return keras.models.load_model(path, safe_mode=True)


def stored_schema(path: StrPath) -> Schema:
    if not Path(path).is_file():
        raise FunckError(f"There is no model file {path}. {_REMEDY}")
    with _explained(path), zipfile.ZipFile(path) as archive:
        config = json.loads(archive.read("config.json"))["config"]
        if "schema" not in config:
            raise FunckError(f"{path} is a Keras model, but not one of funck-tf's. {_REMEDY}")
        refuse_newer("This model", config["format_version"], MODEL_VERSION)
        return Schema.from_config(json.loads(config["schema"]))


def as_bytes(model: "InvariantModel") -> bytes:
    """The content of the model's `.keras` file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        model.save(path)
        return path.read_bytes()


def register_stand_ins(keras: ModuleType) -> None:
    """Keras finds a stored class only in its registry, and our classes load on first use."""
    registry = keras.saving.get_custom_objects()
    for method, class_name in CLASS_NAMES.items():
        registry.setdefault(f"funck_tf>{class_name}", _StandIn(method))


@dataclass(frozen=True)
class _StandIn:
    method: str

    def from_config(self, config: Mapping[str, Any]) -> Any:
        from funck_tf.models import method_class

        return method_class(self.method).from_config(config)


@contextmanager
def _explained(path: StrPath) -> Iterator[None]:
    try:
        yield
    except FunckError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, TypeError, ValueError) as error:
        cause = str(error).split("\n")[0][:200]
        raise FunckError(
            f"{path} is cut short, damaged or no model ({cause}). {_REMEDY}"
        ) from error
