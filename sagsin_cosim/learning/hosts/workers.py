"""Threads that each run torch on one core."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar, cast

import torch

Task = TypeVar("Task")
Result = TypeVar("Result")

_WAITING_BYTES, _MOST_WAITING = 2**26, 8  # of results that wait for their reader; the second is for each thread
_TURN_S = 0.05  # that a thread keeps to one task. No result depends on it


class Workers:
    """Splitting the clients over cores, and not each product, has no barriers to stall while ns-3 holds a core.

    It also makes results the same for any number of threads.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._unread: deque[Progress[Any]] = deque()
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
        if len(self._unread) > (_MOST_WAITING + 1) * self._count:
            return None
        return self._pool.submit(work) if sum(task.result is None for task in self._unread) < self._count else None

    def stream(
        self, tasks: list["Progress[Result]"], held: Callable[[], AbstractContextManager[None]], result_bytes: int
    ) -> Iterator[Result]:
        """Results in order. Only a few are made ahead of the reader, which bounds memory.

        Steps run only inside `held`, and the reader only outside it. Unfinished tasks pause for the reader, so no core
        waits for another's task to end.
        """
        # Each pause idles the cores for part of a step, so small results are read many at a time.
        batch = max(self._count, min(_WAITING_BYTES // result_bytes, _MOST_WAITING * self._count))
        unread = self._unread = deque(tasks)
        tasks.clear()
        while unread:
            window = list(itertools.islice(unread, batch + self._count))
            stretch = _Stretch(window, batch, self._count if len(window) == len(unread) else None)
            with held():
                futures = [self._pool.submit(stretch.serve) for _ in range(self._count)]
                try:
                    for future in futures:
                        future.result()
                finally:
                    stretch.pause.set()
                    _settle(futures)
            window.clear()
            while unread and unread[0].result is not None:
                yield cast(Result, unread.popleft().result)


class Progress(Generic[Result]):
    """A task that yields None after each of its steps, and then its result. Any thread may take its next step."""

    def __init__(self, steps: Iterator[Result | None], count: int) -> None:
        self._steps, self.steps_left = steps, count
        self.result: Result | None = None

    def advance(self, pause: threading.Event) -> None:
        until_s = time.monotonic() + _TURN_S
        while self.result is None and not pause.is_set():
            self.result, self.steps_left = next(self._steps), self.steps_left - 1
            if time.monotonic() >= until_s:
                break
        if self.result is not None:
            self._steps = iter(())  # frees the weights that it worked on


class _Stretch:
    """The work between two pauses. It ends once the first `due` tasks have, or with `last_for` threads, all."""

    def __init__(self, window: list[Progress[Any]], due: int, last_for: int | None) -> None:
        self.pause = threading.Event()
        self._window, self._due, self._last_for = window, due if last_for is None else len(window), last_for
        self._busy: set[Progress[Any]] = set()
        self._lock = threading.Lock()

    def serve(self) -> None:
        task = None
        try:
            while task := self._next_after(task):
                task.advance(self.pause)
        except BaseException:
            self.pause.set()
            raise

    def _next_after(self, done: Progress[Any] | None) -> Progress[Any] | None:
        with self._lock:
            self._busy.discard(done)
            if all(task.result is not None for task in self._window[: self._due]):
                self.pause.set()
            unfinished = [task for task in self._window if task.result is None]
            if self.pause.is_set() or not (free := [task for task in unfinished if task not in self._busy]):
                return None
            # The last few take turns, the longest first, so that all cores finish together.
            takes_turns = self._last_for is not None and len(unfinished) <= self._last_for + 1
            task = max(free, key=lambda task: task.steps_left) if takes_turns else free[0]
            self._busy.add(task)
            return task


def _settle(futures: list[Future[Any]]) -> None:
    wait([future for future in futures if not future.cancel()])
