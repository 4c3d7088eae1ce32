"""Write files and folders so that they appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from funck_tf.errors import FunckError

StrPath = str | os.PathLike[str]

SCRATCH_PREFIX = ".funck-staging-"


def refuse_existing(path: StrPath, *, overwrite: bool = False) -> None:
    """Raise if writing to `path` would destroy something. An empty folder holds nothing."""
    path = Path(path)
    if overwrite or not path.exists() or (path.is_dir() and all(map(_is_scratch, path.iterdir()))):
        return
    raise FunckError(
        f"{path} already exists. Choose another path, or ask to replace it "
        "(--overwrite, or overwrite=True in Python)."
    )


@contextmanager
def staged(path: StrPath, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` if the block succeeds.

    The scratch path has the same name and is on the same file system, so the move is one rename.
    A folder written over a folder replaces only the entries that it holds itself.
    """
    path = Path(path).resolve()
    refuse_existing(path, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mount point, which no rename can cross.
    scratch = Path(
        tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=path if path.is_dir() else path.parent)
    )
    try:
        draft = scratch / path.name
        yield draft
        refuse_existing(path, overwrite=overwrite)
        if draft.is_dir() and path.is_dir():
            _replace_entries(draft, path, trash=Path(tempfile.mkdtemp(dir=scratch)))
        else:
            draft.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _is_scratch(entry: Path) -> bool:
    return entry.name.startswith(SCRATCH_PREFIX)


def _replace_entries(draft: Path, folder: Path, *, trash: Path) -> None:
    for entry in sorted(draft.iterdir()):
        destination = folder / entry.name
        if destination.is_dir():
            destination.rename(trash / entry.name)
        entry.replace(destination)
