"""Pieces of Markdown, in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence

_INLINE_MARKUP = re.compile(r"[\\`*_\[\]<>&|#~$@]|:(?=//)|(?<=www)\.")
_LIST_OR_RULE = re.compile(r"^(\d*)([-+=.)])")


def text(value: object) -> str:
    """One line of prose. Even a bare address doesn't become a link."""
    line = " ".join(_printable(str(value)).split())
    return _LIST_OR_RULE.sub(r"\1\\\2", _INLINE_MARKUP.sub(r"\\\g<0>", line))


def block(value: object) -> str:
    """An indented code block. Unlike a fenced one, nothing inside can end it."""
    return "\n".join(f"    {_printable(line)}".rstrip() for line in str(value).splitlines())


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of cells that are already Markdown."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _printable(line: str) -> str:
    # A card is also printed, and a terminal would act on control characters.
    return "".join(character if character.isprintable() else " " for character in line)
