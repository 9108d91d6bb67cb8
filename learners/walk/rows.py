"""Splits a text file into rows of cells, whichever common separator it uses."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from rankwalk.errors import UserError

MAX_FILE_BYTES = 2 << 30
Row = tuple[int, list[str]]
"""A line's number, and its cells without the empty ones at its end."""


def read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than the limit of 2 GiB for a text file")
        data = path.read_bytes()
        return re.split(r"\r\n|\r|\n", data.decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as that ({error})") from None


def separator(lines: list[str]) -> str:
    """The first that splits most early lines. The comma comes late: it is a decimal mark too."""
    sample = list(islice((line for line in lines if line.strip() and line[0] != "#"), 50))
    for candidate in "\t;|,":
        widths = Counter(len(cells) for _, cells in split_rows(sample, candidate))
        if 2 * sum(count for width, count in widths.items() if width > 1) > widths.total():
            return candidate
    return " "


def split_rows(lines: list[str], separator: str) -> Iterator[Row]:
    """Empty rows are left out."""
    if separator == " ":
        lines = [re.sub(r"\s", " ", line).strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"line {reader.line_num}: {error}") from None


def canonical_name(text: str) -> str:
    """A node or class name. Spreadsheets and data frames write 3 as 3.0."""
    return re.sub(
        r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", text).strip().strip("\0")
    )


def refuse_near_duplicates(names: Iterable[str], what: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.casefold().rstrip("."), name)) != name:
            raise UserError(
                f"the {what} {other!r} and {name!r} differ only in case or a full stop:"
                " make them agree"
            )
