"""The manual's links lead somewhere, and its examples on the built-in table run."""

import re
from pathlib import Path

import pytest

import funck_tf as funck

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, synthetic, request, tmp_path, monkeypatch, brief_probes, replay_here):
    monkeypatch.chdir(tmp_path)
    funck.datasets.load("synthetic").frame.to_csv("loans.csv", index=False)
    names = {}
    if not examples(page)[0].startswith("import"):  # it goes on from the training page
        model, test = request.getfixturevalue("trained"), synthetic[2].head(400)
        names = {"funck": funck, "model": model, "test": test}
    for code in examples(page):
        exec(code, names)
