"""Every scheme under a folder, or in one file."""

from collections.abc import Iterator
from pathlib import Path

from rankwalk.errors import UserError
from search.schemes.formats.files import scheme_readers
from search.schemes.scheme import Scheme


def walk_schemes(source: Path) -> Iterator[tuple[str, Scheme | UserError]]:
    """Each scheme's label, with the scheme or the reason that it could not be read.

    Hidden files and folders are passed over.
    """
    paths = [source]
    if source.is_dir():
        visible = (p for p in source.rglob("*") if "/." not in f"/{p.relative_to(source)}")
        paths = sorted(path for path in visible if path.is_file())
    seen = set()
    for path in paths:
        try:
            readers = scheme_readers(path)
        except UserError as error:
            yield str(path), error
            continue
        for label, read in readers.items():
            if label not in seen:  # each of PLinOpt's three files leads to the same scheme
                seen.add(label)
                try:
                    yield label, read()
                except UserError as error:
                    yield label, error
