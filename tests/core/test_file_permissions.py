import os
import stat

import pytest

from regal_core.files import replacing, write_text

pytestmark = pytest.mark.usefixtures("default_umask")


@pytest.fixture
def default_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444, 0o755])
def test_a_replaced_file_keeps_its_mode_and_is_private_while_written(tmp_path, mode):
    path = tmp_path / "labels.csv"
    path.write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with replacing(path) as temporary_path:
        temporary_path.write_text("new")
        assert (get_mode(temporary_path), path.read_text()) == (0o600, "old")
    assert (get_mode(path), path.read_text()) == (mode, "new")
    assert path.stat().st_mtime > 0


@pytest.mark.parametrize(("private", "expected"), [(False, (0o755, 0o644)), (True, (0o700, 0o600))])
def test_a_new_file_follows_the_umask_unless_it_is_private(tmp_path, private, expected):
    tmp_path.chmod(0o775)
    write_text(tmp_path / "a/b/labels.csv", "new", private=private)
    assert (get_mode(tmp_path / "a"), get_mode(tmp_path / "a/b/labels.csv")) == expected
    assert get_mode(tmp_path) == 0o775


@pytest.mark.parametrize("target_exists", [True, False])
def test_a_symbolic_link_is_written_through(tmp_path, target_exists):
    link, target = tmp_path / "link.csv", tmp_path / "target.csv"
    link.symlink_to("target.csv")
    if target_exists:
        target.touch(0o600)
    write_text(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), get_mode(target)) == ("new", 0o600 if target_exists else 0o644)


def test_a_symbolic_link_loop_is_an_error_and_is_not_replaced(tmp_path):
    (link := tmp_path / "link.csv").symlink_to("link.csv")
    with pytest.raises(OSError, match="symbolic links"):
        write_text(link, "new")
    assert link.is_symlink()


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe.csv")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(path, "new")
        assert (reader.read(), path.is_fifo()) == ("new", True)


def test_a_failed_write_leaves_only_the_original(tmp_path):
    (path := tmp_path / "labels.csv").write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_text(path, "\ud800")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
