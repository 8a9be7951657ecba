"""What a user's own code brings into a run: the modules that it imports, and the files that it opens."""

import ast
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from sagsin_cosim.core.user_files import is_a_users

_opened: ContextVar[list[tuple[Path, int]] | None] = ContextVar("opened", default=None)


def module_files(target: str) -> set[Path]:
    """The module of a `_target_`, and those of the user's that it imports, however indirectly.

    They are read and not imported, as a module may be one for the simulator's process.
    """
    named = _along(target.replace(":", "."), [*sys.path, "."])
    found, unread = set(named[-1:]), list(filter(is_a_users, named))
    found.update(unread)
    while unread:
        imported = set(filter(is_a_users, _imported_by(unread.pop()))) - found
        found |= imported
        unread += imported
    return found


def _along(name: str, folders: list[str]) -> list[Path]:
    """The files that importing a dotted name runs, outermost first."""
    parts = name.split(".")
    for folder in folders:
        modules = (Path(folder, *parts[:length]).absolute() for length in range(1, len(parts) + 1))
        files = (path for module in modules for path in (Path(f"{module}.py"), module / "__init__.py"))
        if found := list(filter(os.path.isfile, files)):
            return found
    return []


def _imported_by(module: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(module.read_bytes())
    except SyntaxError:  # whoever imports it says so
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = (node.level, node.module) if isinstance(node, ast.ImportFrom) else (0, None)
            folders = [str(module.parent.joinpath(*[".."] * (level - 1)))] if level else [*sys.path, "."]
            for alias in node.names:
                name = f"{package}.{alias.name}" if package else alias.name
                yield from (Path(os.path.normpath(path)) for path in _along(name, folders))


@contextmanager
def noting_reads(files: set[Path]) -> Iterator[None]:
    """Adds the user's data files that this thread reads through Python. One that it also writes is no input."""
    _listen()
    opened: list[tuple[Path, int]] = []
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)
    written = {path for path, flags in opened if flags & (os.O_WRONLY | os.O_RDWR)}
    read = {path for path, _ in opened if path.suffix not in (".py", ".pyc")} - written
    files.update(path for path in read if is_a_users(path) and os.path.isfile(path))  # noqa: PTH113


@functools.cache
def _listen() -> None:
    """Once, as Python cannot take such a hook away."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None and not isinstance(arguments[0], int):
            opened.append((Path(os.fsdecode(arguments[0])).absolute(), arguments[2]))

    sys.addaudithook(hook)
