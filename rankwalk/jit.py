"""numba compilation with a cache that cannot go stale."""

import functools
import hashlib
import inspect
import os
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from rankwalk import PACKAGES
from rankwalk.folders import is_writable, spare_home, user_cache

_OPTIONS: Any = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}
_unregistered: list[tuple[Callable[..., object], Callable[..., object]]] = []
_lock = threading.Lock()
_IMPORT = re.compile(r"^ *(?:from (\.*)([\w.]*) )?import (\([^)]*\)|.*)", re.MULTILINE)

# Casts for kernels. numba makes a float of a uint64 that meets a signed integer, so both need one.
int64, uint32, uint64 = (
    cast(Callable[[int], int], kind) for kind in (np.int64, np.uint32, np.uint64)
)


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use and cache it on disk. Until some kernel is used, numba is not
    even imported, which takes a good part of a second.

    numba checks only a kernel's own file for edits, though it compiles in the kernels and the
    constants that it uses. So the cache folder is named after the text of that file and of every
    file of ours that it imports, directly or not.
    """
    compiled: Any = None

    @functools.wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> R:
        nonlocal compiled
        if compiled is None or _unregistered:
            compiled = compiled or _dispatcher(function)
            _register()
        result: R = compiled(*arguments, **named)
        return result

    _folder_of(function)  # now, while the text on disk is that of the code in memory
    _unregistered.append((call, function))
    return call


def _dispatcher(function: Callable[..., object]) -> Any:
    import numba

    settings: Any = numba.config
    with _lock:
        chosen, settings.CACHE_DIR = settings.CACHE_DIR, str(_folder_of(function))
        try:
            return numba.njit(cache=True, **_OPTIONS)(function)
        finally:
            settings.CACHE_DIR = chosen


def _register() -> None:
    """Let kernels call each other. They take the bare function: the code that converts Python's
    arguments can take longer to compile than the function does."""
    from numba.extending import overload

    def bare(function: Callable[..., object]) -> Any:
        return functools.wraps(function)(lambda *_, **__: function)

    with _lock:
        for call, function in _unregistered:
            overload(call, jit_options=_OPTIONS)(bare(function))
        _unregistered.clear()


def is_cached(function: Callable[..., object]) -> bool:
    """Whether this kernel has been compiled before."""
    folder = _folder_of(inspect.unwrap(function))
    return any(folder.glob(f"*/*.{function.__name__}-*.nbi"))


def _folder_of(function: Callable[..., object]) -> Path:
    return _cache_folder(Path(inspect.getfile(function)), function.__module__)


@functools.cache
def _cache_folder(source: Path, module: str) -> Path:
    """In the first place that is writable. numba's own fallbacks would leave the digest out."""
    root = source.parents[module.count(".") + (source.stem == "__init__")]
    name = f"numba-{source.stem}-{_digest(source, root)}"
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    places = (Path(chosen or source.parent / "__pycache__"), user_cache() / "rankwalk")
    return next((p / name for p in places if is_writable(p / name)), None) or spare_home() / name


def _digest(source: Path, root: Path) -> str:
    found, waiting = set(), {source}
    while waiting:
        found |= waiting
        waiting = {file for path in waiting for file in _read(path, root)[1]} - found
    return hashlib.sha256(b"".join(_read(path, root)[0] for path in sorted(found))).hexdigest()[:16]


@functools.cache
def _read(source: Path, root: Path) -> tuple[bytes, list[Path]]:
    """A file's text, and the files of ours that it imports. A full parse would slow every start."""
    text = source.read_bytes()
    modules = set(_imported(text.decode(), source, root))
    files = (file for m in modules for file in (m.with_name(f"{m.name}.py"), m / "__init__.py"))
    return text, [file for file in files if file.is_file()]


def _imported(text: str, source: Path, root: Path) -> Iterator[Path]:
    """Each name that an import of ours binds or passes through, as a path without its suffix."""
    for dots, module, names in _IMPORT.findall(text):
        start = source.parents[len(dots) - 1] if dots else root
        for name in re.findall(r"\w[\w.]*", names) or [""]:
            parts = f"{module}.{name}".strip(".").split(".")
            if dots or parts[0] in PACKAGES:
                yield from (start.joinpath(*parts[:n]) for n in range(1, len(parts) + 1))
