"""Keep text as text in a CSV file that a spreadsheet will open."""

import re

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")


def spreadsheet_safe(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would run it as a formula. Numbers stay."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
