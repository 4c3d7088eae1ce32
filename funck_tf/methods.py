"""The methods by name, and the weights that each allows, known without importing TensorFlow."""

import importlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from funck_tf.errors import FunckError, suggest
from funck_tf.options import weight

CLASS_NAMES = {
    "cpfsi": "CPFSI",
    "cpf": "CPF",
    "cfb": "CFB",
    "ibsi": "IBSI",
    "vib": "VIB",
    "funck": "FUNCK",
    "vfae": "VFAE",
    "dann": "DANN",
    "mmd-network": "MMDNetwork",
}


# Keywords of `options.weight`. The papers' derivations set these ranges.
WEIGHT_RANGES: dict[str, dict[str, dict[str, float]]] = {
    "CPFSI": {"alpha": {"least": 1}, "beta": {}},
    "CPF": {"alpha": {"least": 1}},
    "CFB": {"beta": {"least": 1}},
    "IBSI": {"alpha": {"most": 1}, "beta": {}},
    "VIB": {"beta": {"above": 0}},
    "FUNCK": {"alpha": {}, "beta": {}},
    "VFAE": {"alpha": {"above": 0}, "beta": {}},
    "DANN": {"adversary_weight": {"above": 0}},
    "MMDNetwork": {},
}


def checked_weights(class_name: str, **weights: Any) -> list[float]:
    """The weights as floats, if the method has them and they are in its ranges."""
    ranges = WEIGHT_RANGES[class_name]
    remedy = "Change it, or use the method FUNCK, which takes any alpha and beta from 0."
    if strangers := sorted(set(weights) - set(ranges)):
        raise FunckError(
            f"{class_name} has no {strangers[0]}. Leave it out, or use another method."
        )
    checked = [
        weight(
            f"{class_name}'s {name}", value, **ranges[name], remedy=remedy if ranges[name] else ""
        )
        for name, value in weights.items()
    ]
    if len(checked) == len(ranges) > 0 and not any(checked):
        raise FunckError("With alpha and beta both 0, z would be pure noise. Raise one of them.")
    return checked


def paper_grid(method: str) -> dict[str, list[float]]:
    """The values of alpha and beta that the FUNCK paper tries, for those that a method has."""
    weights: list[float] = [1, 4, 16, 64, 256, 1024]
    grid = {"alpha": [0.001, 0.01, 0.1, 0.5, 1] if method == "ibsi" else weights, "beta": weights}
    return {name: grid[name] for name in grid if name in WEIGHT_RANGES[CLASS_NAMES[method]]}


def method_class(method: str | type) -> Any:
    """The model class for a method's name, in any letter case. A class stands for itself."""
    if isinstance(method, type):
        return method
    if str(method).lower() not in CLASS_NAMES:
        raise FunckError(f"There is no method {method!r}. {suggest(method, CLASS_NAMES)}")
    return getattr(importlib.import_module("funck_tf.models"), CLASS_NAMES[method.lower()])


def announce_to_keras() -> None:
    """Make `import funck_tf` enough for `keras.models.load_model`, in either order of imports.

    Keras finds a class only in its registry, and our classes load lazily. So stand-ins go into
    the registry, now or when Keras is imported; the real classes replace them as they load.
    """
    if "keras" in sys.modules:
        _register_stand_ins(sys.modules["keras"])
    else:
        sys.meta_path.insert(0, _OnKerasImport())


@dataclass(frozen=True)
class _StandIn:
    method: str

    def from_config(self, config: Mapping[str, Any]) -> Any:
        return method_class(self.method).from_config(config)


def _register_stand_ins(keras: ModuleType) -> None:
    registry = keras.saving.get_custom_objects()
    for method, class_name in CLASS_NAMES.items():
        registry.setdefault(f"funck_tf>{class_name}", _StandIn(method))


class _OnKerasImport:
    """An import hook that lets the usual finders find Keras, and acts once it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "keras":
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _OnKerasImport))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _register_stand_ins(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
