"""The arguments that name data, a model or a key, and how to open each."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from funck_tf.data import datasets
from funck_tf.data.datasets.catalogue import NOT_TABLES
from funck_tf.data.reading import ReadOptions, read_chunks, read_table
from funck_tf.errors import FunckError, suggest
from funck_tf.zoo.catalogue import find, names

DATA_HELP = f"a file, a folder of Parquet parts, or a known data set: {', '.join(datasets.names())}"
MODEL_HELP = "a .keras file, a zoo entry's folder, or a name from `funck zoo list`"
KEY_VARIABLE = "FUNCK_KEY"


def add_reading_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file (worked out from it when absent)")
    group.add_argument("--separator", metavar="CHAR", help="one character, or 'tab'")
    group.add_argument("--encoding", metavar="NAME")
    group.add_argument("--decimal", metavar="MARK", help="'.' or ','")
    group.add_argument("--date-order", metavar="ORDER", help="dmy or mdy")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of an Excel file")
    group.add_argument("--header-row", metavar="N", type=int, help="line of the names; 0 for none")
    group.add_argument("--footer-rows", metavar="N", type=int, help="rows to leave out at the end")
    group.add_argument(
        "--missing",
        metavar="TEXT",
        action="append",
        help="a word or value that means an empty cell",
    )


def add_output_options(parser: ArgumentParser, metavar: str, holds: str) -> None:
    parser.add_argument("--out", metavar=metavar, type=Path, required=True, help=holds)
    parser.add_argument("--overwrite", action="store_true", help="replace what is there")


def add_key_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--key-file",
        metavar="FILE",
        type=Path,
        help=f"the secret for draws by record id; {KEY_VARIABLE} can hold it instead",
    )


def seed(text: str) -> int:
    """An argument type."""
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number, 0 or more, got {text!r}")
    return int(text)


def model_file(source: str) -> Path:
    """The `.keras` file that MODEL stands for. A zoo entry's has passed its SHA-256 check."""
    path = Path(source).expanduser()
    is_file = path.is_file() or (path.suffix == ".keras" and not path.is_dir())
    return path if is_file and source not in names() else find(source).checkpoint()


def known_dataset(source: str) -> datasets.Dataset | None:
    """The data set of that name, or None if `source` is a file."""
    path = Path(source).expanduser()
    if path.exists() and not (path.is_dir() and source in datasets.names()):
        return None
    if source not in (*datasets.names(), *NOT_TABLES):
        hint = "Check the path." if path.suffix else suggest(source, datasets.names())
        raise FunckError(f"There is no file or known data set {source!r}. {hint}")
    return datasets.load(source)


def open_data(arguments: Namespace, source: str) -> tuple[pd.DataFrame, datasets.Dataset | None]:
    """All the rows, and the known data set that they are, if any."""
    known = known_dataset(source)
    return known.frame if known else read_table(source, **_reading_options(arguments)), known


def read_data(arguments: Namespace, source: str) -> pd.DataFrame:
    return open_data(arguments, source)[0]


def read_data_in_chunks(arguments: Namespace, source: str) -> Iterator[pd.DataFrame]:
    known = known_dataset(source)
    return iter([known.frame]) if known else read_chunks(source, **_reading_options(arguments))


def secret_key(arguments: Namespace) -> str | None:
    """The key from --key-file or the environment. Never a flag: others can read command lines."""
    if arguments.key_file:
        return arguments.key_file.read_text(encoding="utf-8", errors="backslashreplace").strip()
    return os.environ.get(KEY_VARIABLE, "").strip() or None


def _reading_options(arguments: Namespace) -> ReadOptions:
    options = ReadOptions()
    options.update({name: getattr(arguments, name) for name in ReadOptions.__annotations__})  # type: ignore[typeddict-item]
    return options
