import pytest

from funck_tf.errors import FunckError
from funck_tf.outputs import staged


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def write_run(path, text, **options):
    with staged(path, **options) as draft:
        (draft / "serving").mkdir(parents=True)
        (draft / "serving" / text).write_text(text)
        (draft / "report").write_text(text)
        if text == "fails":
            raise RuntimeError


def test_a_folder_appears_whole_and_is_replaced_only_when_asked(tmp_path):
    with pytest.raises(RuntimeError):
        write_run(tmp_path / "run", "fails")
    assert not list(tmp_path.iterdir())
    write_run(tmp_path / "run", "first")
    with pytest.raises(FunckError, match="already exists"):
        write_run(tmp_path / "run", "second")
    with pytest.raises(RuntimeError):
        write_run(tmp_path / "run", "fails", overwrite=True)
    assert contents(tmp_path) == {"run/report": "first", "run/serving/first": "first"}


def test_replacing_a_folder_keeps_the_users_other_files(tmp_path):
    write_run(tmp_path, "first")
    (tmp_path / "notes").write_text("mine")
    write_run(tmp_path, "second", overwrite=True)
    assert contents(tmp_path) == {"notes": "mine", "report": "second", "serving/second": "second"}
