import re
from pathlib import Path

import funck_tf as funck


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")
    first_cells = re.findall(r"^\| (`.+?) \|", reference.split("## Commands")[0], re.MULTILINE)
    assert set(re.findall(r"`(\w+)", " ".join(first_cells))) == set(funck.__all__)
    for name in funck.__all__:
        assert getattr(funck, name).__doc__
