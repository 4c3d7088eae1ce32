import subprocess
import sys
from pathlib import Path

import pytest

from funck_tf import FunckError
from funck_tf.serving import session, versions
from funck_tf.serving.manifest import CARD_FILE, Manifest

pytestmark = pytest.mark.xdist_group("versions")


@pytest.fixture(scope="module")
def aftermath(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("forks after importing TensorFlow, which is safe only on Linux")
    root = tmp_path_factory.mktemp("aftermath")
    script = Path(__file__).with_name("pushers.py")
    done = subprocess.run([sys.executable, script, root], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return root


def is_whole(version):
    return (version / CARD_FILE).exists() and "serving_default.z" in session.replay(version, 2)


@pytest.mark.parametrize("stage", ["writing", "validating", "blessing", "pushing"])
def test_a_killed_export_leaves_no_version(aftermath, stage):
    (leftover,) = (aftermath / stage).iterdir()
    assert leftover.name.startswith(".funck-staging-")
    assert list(leftover.rglob("saved_model.pb")), "the kill came before anything was written"
    assert versions.latest_version(aftermath / stage) is None


def test_a_version_is_whole_as_soon_as_it_appears(aftermath):
    assert is_whole(aftermath / "tidying" / "1")


def test_two_pushes_at_once_get_a_version_each(aftermath):
    pushed = sorted((aftermath / "race").iterdir())
    assert [version.name for version in pushed] == ["1", "2"]
    assert all(map(is_whole, pushed))
    assert len({Manifest.load(version).latent_space for version in pushed}) == 2


def test_the_next_number_follows_the_highest(tmp_path):
    for name in ("9", "010", "notes", "²", ".funck-staging-left-over"):
        (tmp_path / name).mkdir()
    with versions.staged_version(tmp_path) as draft:
        draft.mkdir()
        assert versions.push(draft, tmp_path, after=tmp_path / "9") is None
        assert versions.push(draft, tmp_path, after=tmp_path / "010") == tmp_path / "11"


def test_a_base_must_be_a_local_folder_of_versions(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    for base, cause in [
        ("gs://bucket/model", "isn't a local folder"),
        (tmp_path / "saved_model.pb", "is a file"),
        (tmp_path, "is one version"),
    ]:
        with pytest.raises(FunckError, match=cause):
            versions.base_path(base)
