"""A text file's lines."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import chardet

from funck_tf.data.messages import notify, option
from funck_tf.data.reading.files import open_bytes
from funck_tf.errors import FunckError

# With cp1250 or cp1257 here, a lone "Muñoz" is misread. With cp1255 or without cp1254, "José" is.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1254", "cp1251", "koi8-r", "cp1253", "cp1256"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
]
# Cut in fours, which keeps UTF-16 and UTF-32 aligned.
_LONG_ASCII = re.compile(rb"([\t-~]{16})(?:[\t-~]{4})+(?=[\t-~]{16})")


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    def lines(self) -> Iterator[str]:
        """Each line with its own line end, and without a byte-order mark."""
        with open_bytes(self.path) as file:
            text = io.TextIOWrapper(file, self.encoding, newline="")
            try:
                if first := text.readline():
                    yield first.lstrip("\ufeff")
                yield from text
            except UnicodeError as error:
                _refuse_mixed(self.path)
                raise FunckError(
                    f"{self.path} is not {self.encoding} text throughout ({error}). Save it as "
                    f"UTF-8, or name its encoding, as in {option('encoding', 'cp1252')}."
                ) from error


def detect_encoding(path: Path) -> str:
    guess = chardet.detect(_sample(path), include_encodings=_ENCODINGS, compat_names=False)
    encoding = guess["encoding"] or "utf-8"  # no guess: control characters, as separators may be
    if not encoding.startswith(("ascii", "utf")):
        _refuse_mixed(path)
        notify(
            f"{path} is not UTF-8, and is read as {encoding}. If its letters look wrong, "
            f"use {option('encoding', 'NAME')}."
        )
    return encoding


def _sample(path: Path) -> bytes:
    """The surroundings of the first accents, which may be few and far down."""
    with open_bytes(path) as file:
        start = b""
        for block in iter(partial(file.read, 2**12), b""):
            if not block.isascii():
                return _LONG_ASCII.sub(rb"\1", block + file.read(2**17))
            start = start or block
        return start


def _refuse_mixed(path: Path) -> None:
    """No one encoding reads UTF-8 with a few foreign lines pasted in."""
    with open_bytes(path) as file:
        lines = enumerate(io.TextIOWrapper(file, "utf-8", errors="replace"), 1)
        accented = dict(islice(((n, line) for n, line in lines if not line.isascii()), 500))
    broken = [n for n, line in accented.items() if "\ufffd" in line]
    if 0 < len(broken) <= len(accented) / 2:
        raise FunckError(
            f"{path} mixes UTF-8 with another encoding, first at line {broken[0]}. "
            "Save it as UTF-8."
        )
