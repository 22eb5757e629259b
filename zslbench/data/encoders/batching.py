"""Feeds an encoder in batches, and decodes some while it encodes others."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zslbench.encoder import Encoder
from zslbench.errors import ZslbenchError, blamed
from zslbench.support import progress

_MOST_WORKERS = 8  # more would wait for Python's interpreter lock


class Batch(NamedTuple):
    """What became of some inputs, which are known by their positions."""

    positions: list[int]  # of the readable ones
    features: NDArray[np.float32]  # a row for each of those
    sketches: NDArray[np.float32]  # likewise, if they were asked for
    faults: dict[int, str]  # what is wrong with each of the others


class Feeder:
    """Runs one encoder for any number of threads.

    Args:
        encoder: The encoder.
        name: What to call it in an error.
    """

    def __init__(self, encoder: Encoder, name: str) -> None:
        self.encoder, self._name = encoder, name
        self._turn = nullcontext() if encoder.runs_in_parallel else threading.Lock()

    def batches(self, inputs: Sequence[Any], with_sketches: bool = False) -> Iterator[Batch]:
        """Encode inputs, yield them in order, and report the progress."""
        size = self.encoder.batch_size
        spans = [range(start, min(start + size, len(inputs))) for start in range(0, len(inputs), size)]
        encode = partial(self._encode, inputs, with_sketches)
        if len(spans) <= 1:  # such as a service's one image, which should not wait for threads to start
            yield from map(encode, spans)
            return
        for span, batch in zip(spans, self._in_workers(encode, spans), strict=True):
            yield batch
            progress.report(span.stop / len(inputs))

    def _in_workers(self, encode: Callable[[range], Batch], spans: list[range]) -> Iterator[Batch]:
        """Give each worker whole batches and its share of the cores.

        On a CPU that beats one batch at a time on all cores, where each layer waits for its slowest thread.
        """
        import torch

        cores = torch.get_num_threads()
        if self.encoder.runs_in_parallel:
            most = min(cores, len(spans), _MOST_WORKERS)
            workers = max(range(1, most + 1), key=lambda count: (count * (cores // count), count))
            share = cores // workers
        else:
            workers, share = min(max(cores, 2), _MOST_WORKERS), cores
        waiting: deque[Future[Batch]] = deque()
        pool = _started_pool(workers, lambda: _use_threads(share))
        torch.set_num_threads(cores)  # the workers' calls also set what any new thread would start with
        try:
            for span in spans:
                waiting.append(pool.submit(encode, span))
                if len(waiting) > 2 * workers:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _encode(self, inputs: Sequence[Any], with_sketches: bool, span: range) -> Batch:
        prepared, faults = {}, {}
        for position in span:
            try:
                prepared[position] = self.encoder.prepare(inputs[position])
            except Exception as error:  # each decoder fails in its own way
                faults[position] = str(getattr(error, "strerror", None) or error).rstrip(".")
        nothing = np.empty((0, 0), np.float32)
        if not prepared:
            return Batch([], nothing, nothing, faults)
        with self._turn, blamed(f"The backbone '{self._name}'"):
            features = checked_rows(self.encoder.encode(list(prepared.values())), len(prepared))
            if not with_sketches:
                return Batch(list(prepared), features, nothing, faults)
            sketches = [self.encoder.sketch(item) for item in prepared.values()]
            drawn = features if sketches[0] is None else checked_rows(np.array(sketches), len(prepared))
        return Batch(list(prepared), features, drawn, faults)


def checked_rows(result: ArrayLike, count: int) -> NDArray[np.float32]:
    """Return what an encoder gave as float32, or refuse it unless it is `count` rows of finite numbers."""
    rows = np.asarray(result, np.float32)
    if rows.ndim != 2 or len(rows) != count:
        raise ZslbenchError(f"it gave the shape {rows.shape} for {count} inputs, and not a row for each.")
    if not np.isfinite(rows).all():
        raise ZslbenchError("it gave values that are not finite.")
    return rows


def _started_pool(workers: int, set_up: Callable[[], None]) -> ThreadPoolExecutor:
    """Make a pool, and return once each of its threads has run `set_up`."""
    pool, everyone = ThreadPoolExecutor(workers, initializer=set_up), threading.Barrier(workers)
    for arrival in [pool.submit(everyone.wait) for _ in range(workers)]:
        arrival.result()
    return pool


def _use_threads(count: int) -> None:
    """Set how many threads torch uses for the calling thread's work."""
    import torch

    torch.get_num_threads()  # a thread's first call takes over the process's count, so it must come first
    torch.set_num_threads(count)
