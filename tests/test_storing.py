"""Writes that are raced, killed or short of room."""

import errno
import fcntl
import multiprocessing
import os
import resource
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support import make_data
from zslbench import ZslbenchError
from zslbench.data import home, storage
from zslbench.support import files, hdf5

FORK = multiprocessing.get_context("fork")
DATA = make_data()


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def exit_codes(*calls):
    """Run each call in a process of its own, all at once."""
    processes = [FORK.Process(target=call) for call in calls]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


@pytest.fixture
def no_flock(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_of_two_data_sets_stored_under_one_name_at_once_one_is_refused(monkeypatch, no_flock):
    write = home.write_store
    monkeypatch.setattr(home, "write_store", lambda *a, **k: time.sleep(0.3) or write(*a, **k))

    def store(name, seed):
        try:
            home.keep(name, make_data(seed))
        except ZslbenchError as error:
            os._exit(3 if "already stored" in str(error) else 1)

    codes = exit_codes(lambda: store("same", 0), lambda: store("Same", 1))
    assert sorted(codes) == [0, 3]
    assert np.array_equal(home.Kept("same").load().features, make_data(codes.index(0)).features)
    assert len(names_in(".data")) == 1


def test_a_killed_writer_leaves_neither_its_lock_nor_its_file_but_a_live_one_keeps_its_own(workspace):
    def die_while_writing():
        with files.locked(workspace / "a"), files.atomically(workspace / "a") as partial:
            partial.mkdir()
            (partial / "half").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def write_again():
        with files.locked(workspace / "a"), files.atomically(workspace / "a") as partial:
            partial.write_text("whole")

    with files.atomically(workspace / "slow") as live:
        live.touch()
        os.utime(live, (0, 0))
        assert exit_codes(die_while_writing) == [-signal.SIGKILL]
        assert len(list(workspace.glob(files.PARTIALS))) == 2
        assert exit_codes(write_again) == [0]
    assert names_in(".") == ["a", "slow"]


def test_another_machines_unfinished_file_is_cleared_only_after_a_day_without_change(workspace):
    old, recent, busy = (workspace / f".{digit * 32}.partial" for digit in "abc")
    old.touch()
    recent.touch()
    busy.mkdir()
    (busy / "growing").touch()
    for path in (old, busy):
        os.utime(path, (time.time() - 90_000,) * 2)
    files.clear_leftovers(workspace)
    assert [path.exists() for path in (old, recent, busy)] == [False, True, True]


@pytest.mark.parametrize("room", [0, 3000, 20_000, 40_000])
def test_a_write_without_room_is_a_short_error_and_keeps_the_old_data(room):
    home.keep("mine", DATA)

    def overwrite():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        try:
            home.keep("mine", make_data(1), overwrite=True)
        except ZslbenchError as error:
            os._exit(3 if "File too large" in str(error) else 1)

    assert exit_codes(overwrite) == [3]
    assert np.array_equal(home.Kept("mine").load().features, DATA.features)
    assert names_in(".data") == ["mine.h5"]


def test_a_store_keeps_the_shared_space(workspace):
    data = replace(make_data(width=6), same_space=True, logit_scale=117.0)
    storage.write_store(workspace / "a.h5", data)
    found = storage.read_store(workspace / "a.h5")
    assert (found.same_space, found.logit_scale) == (True, 117.0)


def test_a_file_of_another_kind_is_named_as_such(workspace):
    with hdf5.created(workspace / "m.h5", "model", 1):
        pass
    with pytest.raises(ZslbenchError, match="is a zslbench model file, not a data file"):
        storage.read_store(workspace / "m.h5")
