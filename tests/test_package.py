import ast
from pathlib import Path

import funck_tf as funck

PACKAGE = Path(funck.__file__).parent
LAYERS = ["data", "layers", "models", "evaluation", "serving", "training", "sklearn", "zoo", "cli"]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [f"{start}{alias.name}".split(".") for alias in node.names]
            yield from (parts[1] for parts in paths if parts[0] == "funck_tf" and parts[1:])


def test_imports_point_one_way():
    for rank, layer in enumerate(LAYERS):
        for path in (PACKAGE / layer).rglob("*.py"):
            assert not set(imported_parts(path)) & set(LAYERS[rank + 1 :]), path


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in funck.__all__:
        assert getattr(funck, name).__doc__
        assert f"`{name}" in reference
