"""Lets a command outlive a plugin that crashes its process.

The command forks before it imports torch, which costs next to nothing. The child does all the work, with
the terminal, so that progress bars and debuggers behave as usual. If it dies during a piece of work, the
parent starts the command again: finished runs are reused, and that piece is reported as failed.
"""

import atexit
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import FrameType

from zslbench.errors import ZslbenchError

_IDLE, _ENDED = -1, -2
_SAME_INTERRUPT = 1.0  # seconds


class Died(Exception):
    """This piece of work ended an earlier attempt's process."""


@dataclass
class _Watch:
    """What the parent and the child share."""

    began: datetime = field(default_factory=lambda: datetime.now(UTC))
    fatal: set[int] = field(default_factory=set)  # the pieces of work that ended earlier attempts
    _memory: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, 8))

    def note(self, doing: int) -> None:
        self._memory[:] = doing.to_bytes(8, "little", signed=True)

    def doing(self) -> int:
        return int.from_bytes(self._memory[:], "little", signed=True)


_watch: _Watch | None = None


def supervise() -> None:
    """Go on in a child process, and end this one when that has finished.

    It does nothing where forking is impossible or unsafe, as inside a program that has imported torch.

    Raises:
        ZslbenchError: In the parent, if the child died outside any piece of work.
    """
    global _watch
    if (
        sys.platform != "linux"
        or "torch" in sys.modules
        or sys.stdout is not sys.__stdout__
        or sys.gettrace()
    ):
        return
    _watch = watch = _Watch()
    parent_gone, parent_alive = os.pipe()
    while True:
        watch.note(_IDLE)
        if not (child := os.fork()):
            os.close(parent_alive)
            _start_child(watch, parent_gone)
            return
        code = _wait(child)
        if watch.doing() == _ENDED:
            os._exit(code if code >= 0 else 128 - code)
        if watch.doing() == _IDLE or code == -signal.SIGTERM:
            how = f"by signal {-code}" if code < 0 else f"with the code {code}"
            raise ZslbenchError(f"The process ended {how} before its work was done. Finished runs are saved.")
        watch.fatal.add(watch.doing())


@contextmanager
def attempting(key: int) -> Iterator[None]:
    """Do the piece of work with this number, which must be the same in every attempt.

    Raises:
        Died: If it has ended an earlier attempt.
    """
    if not _watch:
        yield
        return
    if key in _watch.fatal:
        raise Died
    _watch.note(key)
    try:
        yield
    finally:
        _watch.note(_IDLE)


def made_by_this_command(created: datetime) -> bool:
    """Return whether a record of this time was made by an earlier attempt of this command."""
    return bool(_watch and _watch.fatal and created >= _watch.began)


def _wait(child: int) -> int:
    def pass_on(number: int, frame: FrameType | None) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    signal.signal(signal.SIGINT, pass_on)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _start_child(watch: _Watch, parent_gone: int) -> None:
    last_interrupt, own_id = -_SAME_INTERRUPT, os.getpid()

    def interrupt(number: int, frame: FrameType | None) -> None:
        """Ctrl-C comes twice: from the terminal and from the parent."""
        nonlocal last_interrupt
        if time.monotonic() - last_interrupt >= _SAME_INTERRUPT:
            last_interrupt = time.monotonic()
            raise KeyboardInterrupt

    def end_with_parent() -> None:
        os.read(parent_gone, 1)
        os._exit(1)

    def note_the_end() -> None:
        if os.getpid() == own_id:  # and not a process that a plugin forked
            watch.note(_ENDED)

    signal.signal(signal.SIGINT, interrupt)
    threading.Thread(target=end_with_parent, daemon=True).start()
    atexit.register(note_the_end)
