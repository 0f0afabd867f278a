"""A save that fails leaves the old file; one that succeeds changes only the contents."""

import errno
import io
import os
import resource
import signal
import stat
import subprocess
import sys

import pytest

import quickgrad as qg


@pytest.fixture(params=["model.pt", "model.safetensors"])
def path(request, tmp_path):
    path = tmp_path / request.param
    qg.save({"x": qg.tensor(1)}, path)
    return path


def save_new(path):
    qg.save({"x": qg.tensor(2), "ballast": qg.zeros(100_000)}, path)


def assert_untouched(path):
    assert qg.load(path)["x"].item() == 1
    assert list(path.parent.iterdir()) == [path]


def test_refused_object(path):
    with pytest.raises(TypeError):
        qg.save({"x": qg.tensor(2), "bad": object()}, path)
    assert_untouched(path)


@pytest.mark.parametrize("room", [0, 100, 200_000, 400_050])
def test_running_out_of_room(path, room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError) as caught:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            save_new(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert_untouched(path)


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_failing_at_the_last_moment(path, call, error, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(os, call, fail)
    with pytest.raises(error):
        save_new(path)
    assert_untouched(path)


def test_killed_while_writing(path):
    # With its default action, the signal for an oversized file ends the process mid-write.
    script = """if True:
        import resource, signal, sys, quickgrad
        sys.dont_write_bytecode = True
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        quickgrad.save({"x": quickgrad.zeros(100_000)}, sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGXFSZ
    assert qg.load(path)["x"].item() == 1


def test_permissions_are_kept_and_new_files_follow_the_umask(path):
    path.chmod(0o604)
    fresh = path.with_stem("n" * 240)
    umask = os.umask(0o027)
    try:
        save_new(path)
        save_new(fresh)
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, fresh)] == [0o604, 0o640]


def test_write_protection_is_respected(path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *arguments: False)  # chmod would not stop root
    with pytest.raises(PermissionError):
        save_new(path)
    assert_untouched(path)


@pytest.mark.parametrize("dangling", [False, True])
def test_symlinks_are_followed(path, dangling):
    link = path.with_stem("latest")
    link.symlink_to(path.name)
    if dangling:
        path.unlink()
    save_new(link)
    assert link.is_symlink()
    assert qg.load(path)["x"].item() == 2


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        qg.save([1, 2], pipe)
        with pytest.raises(RuntimeError, match="not seekable"):
            qg.load(reader)
        assert qg.load(io.BytesIO(reader.read())) == [1, 2]
    assert pipe.is_fifo()


def test_impossible_destinations_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent'"):
        qg.save(1, tmp_path / "absent" / "x.pt")
    with pytest.raises(IsADirectoryError):
        qg.save(1, tmp_path)
