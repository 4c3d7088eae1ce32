"""Find a text file's encoding and read its lines."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from funck_tf.data.messages import notify, option
from funck_tf.data.reading.files import open_bytes
from funck_tf.errors import FunckError

# UTF-32's mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_SAMPLE_LINES = 500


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
                raise FunckError(
                    f"{self.path} is not {self.encoding} text throughout ({error}). Save it as "
                    f"UTF-8, or name its encoding, as in {option('encoding', 'cp1252')}."
                ) from error

    def head(self, count: int) -> list[str]:
        return list(islice(self.lines(), count))


def detect_encoding(path: Path) -> str:
    with open_bytes(path) as file:
        start = file.read(4096)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if start[high::2].count(0) > len(start) / 8 > 10 * start[low::2].count(0):
            return encoding
    if _is_utf8(path):
        return "utf-8"
    encoding = _legacy_encoding(path)
    notify(
        f"{path} is not UTF-8, and is read as {encoding}. If its letters look wrong, "
        f"use {option('encoding', 'NAME')}."
    )
    return encoding


def _is_utf8(path: Path) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with open_bytes(path) as file:
        try:
            while block := file.read(2**20):
                decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True


def _legacy_encoding(path: Path) -> str:
    from charset_normalizer import from_bytes

    numbered = enumerate(TextFile(path, "latin-1").lines(), 1)
    lines = ((n, line.encode("latin-1")) for n, line in numbered if not line.isascii())
    sample = dict(islice(lines, _SAMPLE_LINES))
    broken = [n for n, line in sample.items() if line.decode(errors="ignore").encode() != line]
    if len(broken) <= len(sample) / 2:
        where = f", first at line {broken[0]}" if broken else ""
        raise FunckError(f"{path} mixes UTF-8 with another encoding{where}. Save it as UTF-8.")
    # Western text has lone accents among plain letters, which detectors often misjudge.
    text = b"".join(sample.values())
    runs = re.findall(rb"[\x80-\xff]+", text)
    if sum(map(len, runs)) < 1.5 * len(runs) and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", text):
        return "cp1252"
    if (best := from_bytes(text).best()) is None:
        raise FunckError(
            f"{path} is not a table in a known format or encoding. If it is text, name its "
            f"encoding, as in {option('encoding', 'cp1252')}."
        )
    return best.encoding
