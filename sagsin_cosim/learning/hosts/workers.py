"""Threads that each run torch on one core."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

import torch

Task = TypeVar("Task")
Result = TypeVar("Result")

_WAITING_BYTES, _MOST_WAITING = 2**26, 8  # of results that wait for their reader; the second is for each thread


class Workers:
    """Splitting the clients over cores, and not each product, has no barriers to stall while ns-3 holds a core.

    It also makes results the same for any number of threads.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._window: deque[_Progress[Any]] = deque()
        self._pool = ThreadPoolExecutor(count, "learner")
        given = torch.get_num_threads()
        all_started, one_at_a_time = threading.Barrier(count), threading.Lock()

        def keep_to_one_core(_: int) -> None:
            all_started.wait()
            with one_at_a_time:
                torch.get_num_threads()  # a thread's first call takes on the process's setting
                torch.set_num_threads(1)
                torch.set_flush_denormal(False)  # a thread starts with its parent's

        list(self._pool.map(keep_to_one_core, range(count)))
        torch.set_num_threads(given)  # the workers changed what later threads inherit

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Results in order. No task runs on once it has returned or raised, as the caller then restores settings."""
        futures = [self._pool.submit(function, task) for task in tasks]
        try:
            return [future.result() for future in futures]
        finally:
            _settle(futures)

    def spare(self, work: Callable[[], None]) -> Future[None] | None:
        """For a task of `stream`: starts a piece of its work on a thread that has no task left, if there is one."""
        return self._pool.submit(work) if sum(each.result is None for each in self._window) < self._count else None

    def stream(
        self,
        tasks: Iterator[Iterator[Result | None]],
        held: Callable[[], AbstractContextManager[None]],
        result_bytes: int,
    ) -> Iterator[Result]:
        """Results in order, of tasks that yield None after each step, and then their result.

        Steps run only inside `held`, and the reader only outside it. Unfinished tasks pause for the reader, so no core
        waits for another's task to end. Only a few results are made ahead of the reader, which bounds memory.
        """
        # Each pause idles the cores for part of a step, so small results are read many at a time.
        batch = max(self._count, min(_WAITING_BYTES // result_bytes, _MOST_WAITING * self._count))
        window = self._window = deque[_Progress[Result]]()
        while True:
            window.extend(map(_Progress, itertools.islice(tasks, batch + self._count - len(window))))
            if not window:
                return
            with held():
                pause = threading.Event()
                futures = [self._pool.submit(progress.advance, pause) for progress in window]
                try:
                    for future in futures[:batch]:  # the others keep the cores busy until then
                        future.result()
                finally:
                    pause.set()
                    _settle(futures)
            for future in futures:
                if not future.cancelled():
                    future.result()  # raises what a later task met
            while window and (result := window[0].result) is not None:
                window.popleft()
                yield result


class _Progress(Generic[Result]):
    def __init__(self, steps: Iterator[Result | None]) -> None:
        self._steps = steps
        self.result: Result | None = None

    def advance(self, pause: threading.Event) -> None:
        while self.result is None and not pause.is_set():
            self.result = next(self._steps)
        if self.result is not None:
            self._steps = iter(())  # frees the weights that it worked on


def _settle(futures: list[Future[Any]]) -> None:
    wait([future for future in futures if not future.cancel()])
