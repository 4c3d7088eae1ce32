"""Download a file once, check it and keep it."""

import os
import shutil
import sys
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from funck_tf.errors import FunckError
from funck_tf.formats import sha256_of
from funck_tf.outputs import staged

_TIMEOUT_SECONDS = 30


def data_home() -> Path:
    """FUNCK_DATA_HOME, or a folder in the user's cache."""
    if home := os.environ.get("FUNCK_DATA_HOME"):
        return Path(home).expanduser()
    if cache := os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"):
        return Path(cache, "funck-tf")
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "funck-tf"


def fetch(folder: str, url: str, sha256: str) -> Path:
    """The cached copy of `url`, downloaded if there is none."""
    path = data_home() / folder / url.rpartition("/")[2]
    if path.exists():
        if sha256_of(path) != sha256:
            raise FunckError(
                f"{path} is damaged or is another file: its SHA-256 is not {sha256}. "
                f"Delete it, and it will be downloaded again from {url}."
            )
        return path
    try:
        with staged(path, overwrite=True) as draft:
            with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, draft.open("wb") as file:
                shutil.copyfileobj(response, file)
            if sha256_of(draft) != sha256:
                raise OSError(f"what arrived doesn't have the SHA-256 {sha256}")
    except (OSError, HTTPException) as error:
        raise FunckError(
            f"Couldn't download {url} ({error}). Get that file another way and save it as {path}, "
            "or set FUNCK_DATA_HOME to a folder that has it or can be written to."
        ) from error
    return path


def supplied(relative_path: str, description: str) -> Path:
    """A file that the user puts in the cache, because its terms of redistribution are unchecked."""
    path = data_home() / relative_path
    if not path.exists():
        raise FunckError(
            f"This data set is not downloaded for you. Save {description} as {path}, or set "
            "FUNCK_DATA_HOME to a folder that has it. docs/datasets.md gives its origin and layout."
        )
    return path
