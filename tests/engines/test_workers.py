import contextlib

import pytest

from sagsin_cosim.learning.hosts import workers
from sagsin_cosim.learning.hosts.workers import Progress, Workers


def task(name, steps, log):
    for _ in range(steps):
        log.append(name)
        yield None
    yield name


def test_the_last_tasks_take_turns_with_the_longest_first(monkeypatch):
    monkeypatch.setattr(workers, "_TURN_S", 0)
    log = []
    tasks = [Progress(task(name, steps, log), steps) for name, steps in zip("abc", (2, 2, 4), strict=True)]
    assert list(Workers(1).stream(tasks, contextlib.nullcontext, 1)) == ["a", "b", "c"]
    assert "".join(log) == "aaccbcbc"


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_few_large_results_are_made_ahead_of_the_reader(threads):
    log = []
    tasks = [Progress(task(name, 1 + name % 3, log), 1 + name % 3) for name in range(40)]
    for expected, result in enumerate(Workers(threads).stream(tasks, contextlib.nullcontext, 2**30)):
        assert result == expected and max(log) < expected + 2 * threads
    assert result == 39
