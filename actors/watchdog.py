"""Ends a private Ray's processes when the driver ends, even by `kill -9`.

Most of them die with the driver, but Ray's agents spend a further minute trying to report that.
"""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil


def descendants() -> set[int]:
    return {child.pid for child in psutil.Process().children(recursive=True)}


@contextmanager
def watching(pids: Iterable[int]) -> Iterator[None]:
    """Kill these processes when the block ends, or this process does."""
    command = [sys.executable, "-P", __file__, *map(str, pids)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _watch(pids: Iterable[int]) -> None:
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))  # which will not signal a reused id
    sys.stdin.read()  # returns when the driver's end of the pipe closes
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    _watch(map(int, sys.argv[1:]))
