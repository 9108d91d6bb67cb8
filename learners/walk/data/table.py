"""CSV files and their kin. What could be read in two ways is an error that names the cure."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from learners.walk.config import WalkConfig
from learners.walk.data.dataset import Dataset
from learners.walk.rows import Row, separator, split_rows
from rankwalk.arrays import Array
from rankwalk.errors import UserError

_LABEL_NAMES = ("label", "target", "class", "y")
_MISSING = re.compile(r"|na|n/a|nan|null|#n/a|[-?]", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def read_table(lines: list[str], config: WalkConfig) -> Dataset:
    mark = separator(lines)
    header, rows = _header(split_rows(lines, mark))
    agent = _column(header, config.agent_column) if config.agent_column else None
    unused = {agent, *(_column(header, name) for name in config.ignore_columns)}
    unused |= {i for i, name in enumerate(header) if name in ("", "Unnamed: 0")}  # a row index
    label = _label_column(header, config.label, unused)
    used = [i for i in range(len(header)) if i != label and i not in unused]
    comma = _decimal_comma(lines, mark, [*used, label], config.decimal)
    nameless = [i for i, name in enumerate(header) if i and not name]
    features, labels, agents = [], [], []
    for line, cells in rows:
        if len(cells) > len(header):
            raise UserError(
                f"line {line} has {len(cells)} cells, but there are {len(header)} columns"
            )
        if cells[0].startswith("#") and len(cells) < len(header):
            continue
        if _TOTAL.fullmatch(cells[0]):
            raise UserError(f"line {line} is a row of totals: remove it")
        cells += [""] * (len(header) - len(cells))
        if any(cells[i] for i in nameless):
            raise UserError(f"line {line} has a value in a column without a name")
        for i in (label, agent):
            if i is not None and _MISSING.fullmatch(cells[i]):
                raise UserError(f"line {line} has no value in column {header[i]!r}")
        features.append(_numbers([cells[i] for i in used], comma, line, header, used))
        labels.append((line, cells[label]))
        agents.append("" if agent is None else cells[agent])
    if not features or not used:
        raise UserError("it needs rows with at least one feature and a label")
    return Dataset(
        np.array(features),
        _labels(labels, comma, header[label], config),
        None if agent is None else np.array(agents),
        columns=tuple(header[i] for i in used),
    )


def _header(rows: Iterator[Row]) -> tuple[list[str], Iterator[Row]]:
    """The columns' names and the rows below them. Without a header they are 1, 2 and so on."""
    early = list(islice(rows, 50))
    if not early:
        raise UserError("it is empty")
    width = Counter(len(cells) for _, cells in early[::-1]).most_common(1)[0][0]
    first = next((n for n, (_, cells) in enumerate(early) if _is_data(cells, width)), len(early))
    if early[0][1] == [str(i) for i in range(width)] and width > 2:
        raise UserError(
            "its first row, 0, 1, 2 and so on, could be a header or data: name the columns"
        )
    above = [cells for _, cells in early[:first] if len(cells) > 1 or width == 1]
    body = chain(early[first:], rows)
    header = above[-1] if above else []
    if header and header[0].startswith("#"):  # as numpy.savetxt writes one, or else a comment
        header = (
            header[1:]
            if header[0] == "#" and len(header) > width
            else [header[0].lstrip("# "), *header[1:]]
        )
        header = header if len(header) == width else []
    if not header:
        return [str(i + 1) for i in range(width)], body
    if len(above) > 1 and len(above[-2]) == len(header) > 2:
        raise UserError(f"line {early[first - 1][0]} is a second header, or a row without numbers")
    if len(header) < width:
        raise UserError(f"the header names {len(header)} columns, but the rows have {width}")
    return header, body


def _is_data(cells: list[str], width: int) -> bool:
    """A header may have numbers for names, such as years, but then also one of the usual labels."""
    named = any(cell.casefold() in ("label", "target", "class") for cell in cells)
    named |= cells[0].startswith("#") or cells == ["", *map(str, range(width - 1))]
    return 2 * len(cells) > width and not named and any(map(_NUMBER.fullmatch, cells))


def _column(header: list[str], name: str) -> int:
    found = [i for i, column in enumerate(header) if column == name]
    found = found or [i for i, column in enumerate(header) if column.casefold() == name.casefold()]
    if len(found) != 1:
        raise UserError(f"it has {len(found) or 'no'} columns named {name!r}; it has {header[:30]}")
    return found[0]


def _label_column(header: list[str], name: str | None, unused: set[int | None]) -> int:
    if name:
        return _column(header, name)
    free = [i for i in range(len(header)) if i not in unused]
    for usual in _LABEL_NAMES:
        if any(header[i].casefold() == usual for i in free):
            return _column(header, usual)
    return free[-1] if free else 0


def _decimal_comma(lines: list[str], mark: str, columns: list[int], chosen: str | None) -> bool:
    """1,234 and 1.234 can each be a thousand, so some other number has to show the decimal mark."""
    if chosen or mark == ",":
        return chosen == "comma"
    doubtful = None
    for line, cells in split_rows(lines, mark):
        for cell in (cells[i] for i in columns if i < len(cells)):
            if ("," in cell or "." in cell) and _NUMBER.fullmatch(cell):
                if not _GROUPED.fullmatch(cell):
                    return "," in cell
                if "," in cell or mark == ";":
                    doubtful = doubtful or f"line {line} has {cell}"
    if doubtful:
        raise UserError(f"{doubtful}, which may mean thousands: give --decimal point or comma")
    return False


def _parse(cells: list[str], comma: bool) -> Array:
    """With a decimal comma, a point is swapped for a comma and so fails."""
    swap = str.maketrans(",.", ".,")
    values = np.array([cell.translate(swap) for cell in cells] if comma else cells, np.float64)
    if not np.isfinite(values).all():
        raise ValueError
    return values


def _unparsed(cells: list[str], comma: bool) -> Iterator[int]:
    for i, cell in enumerate(cells):
        try:
            _parse([cell], comma)
        except ValueError:
            yield i


def _numbers(cells: list[str], comma: bool, line: int, header: list[str], used: list[int]) -> Array:
    try:
        return _parse(cells, comma)
    except ValueError:
        i = next(_unparsed(cells, comma))
        raise UserError(
            f"line {line} has {cells[i][:40]!r} in column {header[used[i]]!r}, which is not a"
            f" number with a decimal {'comma' if comma else 'point'}: mend it, or leave the column"
            " out with --ignore-columns"
        ) from None


def _labels(labels: list[tuple[int, str]], comma: bool, name: str, config: WalkConfig) -> Array:
    cells = [cell for _, cell in labels]
    try:
        return _parse(cells, comma)
    except ValueError:
        text = list(_unparsed(cells, comma))
    numbers_in_disguise = all(re.fullmatch(r"\W*\d[\d\W]*", cells[i]) for i in text)
    if (len(text) < len(cells) or numbers_in_disguise) and config.task != "classification":
        raise UserError(
            f"line {labels[text[0]][0]} has {cells[text[0]][:40]!r} in column {name!r}, which is"
            " not a plain number: mend it, or give --task classification"
        )
    return np.array(cells)
