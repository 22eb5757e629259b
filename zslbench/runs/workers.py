"""Work in several processes. One that dies takes only its own piece of work with it."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import torch

from zslbench.errors import ZslbenchError, describe
from zslbench.support import progress

T = TypeVar("T")
_DIED = "its process died. It crashed, or the system killed it, perhaps for lack of memory."


class Work(NamedTuple, Generic[T]):
    label: str
    size: float
    call: Callable[[], T]


def perform(
    works: Mapping[int, Work[T]],
    processes: int,
    device: torch.device,
    failed: Callable[[int, ZslbenchError], None],
    isolated: bool = False,
) -> dict[int, T]:
    """The results by key. `failed` hears of each work that has none, as it ends.

    One process means this one, unless the work is to be isolated from it.
    """
    if processes < 1:
        raise ZslbenchError("--jobs must be 1 or more.")
    processes, results = min(processes, len(works)), {}
    endings = _in_processes(works, processes, device) if processes > 1 or isolated else _here(works)
    with closing(endings):
        for key, result in endings:
            try:
                results[key] = _explained(works[key].label, result)
            except ZslbenchError as error:
                failed(key, error)
    return dict(sorted(results.items()))


def _explained(label: str, result: Callable[[], T]) -> T:
    try:
        return result()
    except ZslbenchError:
        raise
    except BrokenProcessPool as error:
        raise ZslbenchError(f"{label}: {_DIED}") from error
    except Exception as error:
        raise ZslbenchError(f"{label}: {describe(error)}") from error


def _here(works: Mapping[int, Work[T]]) -> Generator[tuple[int, Callable[[], T]]]:
    def call(work: Work[T], start: float, stop: float) -> T:
        with progress.span(start, stop, work.label):
            return work.call()

    for key, start, stop in progress.shares(list(works), lambda key: works[key].size):
        yield key, partial(call, works[key], start, stop)


def _in_processes(
    works: Mapping[int, Work[T]], processes: int, device: torch.device
) -> Generator[tuple[int, Callable[[], T]]]:
    """A pool of one for each worker, since a death breaks a whole pool."""

    def new_pool(worker: int) -> ProcessPoolExecutor:
        share = share_of(
            worker, processes, torch.get_num_threads(), torch.cuda.device_count() if any_card else 0
        )
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker, share)

    def start(worker: int) -> None:
        if (key := next(waiting, None)) is not None:
            running[pools[worker].submit(works[key].call)] = worker, key

    any_card, bystanders = device == torch.device("cuda"), set(multiprocessing.active_children())
    waiting, pools, done = iter(works), [new_pool(worker) for worker in range(processes)], 0
    running: dict[Future[T], tuple[int, int]] = {}
    try:
        for worker in range(processes):
            start(worker)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, key = running.pop(future)
                # A CUDA error, for one, would fail all that the process does after it.
                if (error := future.exception()) and (
                    isinstance(error, BrokenProcessPool) or device.type != "cpu"
                ):
                    pools[worker].shutdown()
                    pools[worker] = new_pool(worker)
                start(worker)
                progress.report((done := done + 1) / len(works))
                yield key, future.result
    finally:
        for child in set(multiprocessing.active_children()) - bystanders:
            child.terminate()
        for pool in pools:
            pool.shutdown()


def share_of(worker: int, workers: int, threads: int, cards: int) -> tuple[int, int | None]:
    """A worker's threads and card. All get equally many threads, so that any of them gives the same result."""
    return max(1, threads // workers), worker % cards if cards else None


def _start_worker(threads: int, card: int | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C and ends the workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    torch.set_num_threads(threads)
    if card is not None:
        torch.cuda.set_device(card)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
