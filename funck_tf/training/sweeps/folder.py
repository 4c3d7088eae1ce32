"""A sweep on disk. Each stack appears whole, so a killed sweep loses only unfinished stacks.

sweep.json                 format version, fingerprint, settings, baselines, stacks' members
stacks/<k>/members.json    each member's row of the table, and its history
stacks/<k>/<member>.keras  an ordinary model; a member that diverged has none
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from funck_tf.errors import FunckError
from funck_tf.formats import plain_json, refuse_newer
from funck_tf.outputs import staged

FORMAT_VERSION = 1


class Outcome(NamedTuple):
    """A finished member: its row of the table, its history, and its `.keras` file."""

    record: dict[str, Any]
    history: dict[str, list[float]]
    model_file: bytes | None


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def manifest(self) -> dict[str, Any]:
        file = self.path / "sweep.json"
        try:
            manifest = json.loads(file.read_text(encoding="utf-8"))
            version = int(manifest["format_version"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise FunckError(
                f"{self.path} is not a sweep's folder: it has no readable sweep.json. "
                "Give the folder that a sweep wrote, or a new one for a new sweep."
            ) from error
        refuse_newer(file, version, FORMAT_VERSION)
        return manifest

    def start_or_resume(self, fingerprint: str, describe: Callable[[], dict[str, Any]]) -> None:
        if self.path.is_file() or (self.path.exists() and any(self.path.glob("[!.]*"))):
            if self.manifest()["fingerprint"] != fingerprint:
                raise FunckError(
                    f"{self.path} holds another sweep: its data, grid or settings differ. "
                    "Repeat the same call to resume that one, or choose a new folder."
                )
            return
        manifest = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint, **describe()}
        with staged(self.path / "sweep.json") as draft:
            _write_json(draft, manifest)

    def has_stack(self, stack: int) -> bool:
        return self._stack(stack).is_dir()

    def write_stack(self, stack: int, outcomes: Sequence[Outcome]) -> None:
        if self.has_stack(stack):  # another run of the same sweep got there first
            return
        with staged(self._stack(stack)) as draft:
            draft.mkdir()
            for outcome in outcomes:
                if outcome.model_file is not None:
                    (draft / f"{outcome.record['member']}.keras").write_bytes(outcome.model_file)
            entries = [{"record": o.record, "history": o.history} for o in outcomes]
            _write_json(draft / "members.json", entries)

    def members(self) -> dict[int, dict[str, Any]]:
        """The finished members by number: "record", "history" and the "model" file's path."""
        members = {}
        for file in self.path.glob("stacks/[0-9]*/members.json"):
            for entry in json.loads(file.read_text(encoding="utf-8")):
                number = entry["record"]["member"]
                members[number] = entry | {"model": file.with_name(f"{number}.keras")}
        return dict(sorted(members.items()))

    def _stack(self, stack: int) -> Path:
        return self.path / "stacks" / str(stack)


def _write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(plain_json(value), indent=1, allow_nan=False), encoding="utf-8")
