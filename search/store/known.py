"""Best known ranks. They are only numbers, which a run is compared with and stops at."""

import functools
import math
import tomllib
from pathlib import Path
from typing import NamedTuple

from search.schemes.modular import spanned_by
from search.schemes.ranks import flattening_rank
from search.schemes.scheme import RING_NAMES, Ring, naive_rank
from search.schemes.targets import Target


class Record(NamedTuple):
    """The lowest published rank, and who found it."""

    rank: int
    source: str


_FIELD_MOD_2 = dict(enumerate((3, 6, 9, 13, 15, 22, 24, 30, 33, 39, 42, 48, 51, 54), 2))
_POLYNOMIAL_MOD_2 = dict(enumerate((3, 6, 9, 13, 17, 22, 26), 2))
_POLYNOMIAL_OVER_Z = dict(enumerate((3, 6, 9, 13), 2))


def best_known(target: Target, ring: Ring) -> Record | None:
    """The lowest published rank in `ring`, or None if we know of none."""
    records = _matmul_records(target.matmul) if target.matmul else _named_records(target.name)
    return records.get(ring) or records.get("z")  # a scheme over Z holds in every ring


def comparison(target: Target, ring: Ring) -> dict[str, str]:
    """The naive and the best known ranks, in words."""
    record, rational = best_known(target, ring), best_known(target, "q")
    known = f"{record.rank} {RING_NAMES[ring]} ({record.source})" if record else "none on file"
    if ring in ("z", "z3") and rational and (record is None or rational.rank < record.rank):
        known += f"; {rational.rank} over Q ({rational.source})"
    return {"Naive rank": str(naive_rank(target, ring)), "Best known": known}


def structured_table() -> dict[str, dict[Ring, Record]]:
    """The published ranks of structured matrix products, by the target's name."""
    return _table("structured_ranks.toml")


@functools.cache
def _table(file: str) -> dict[str, dict[Ring, Record]]:
    """The records of each target, by its name. A matrix product has its sides in rising order."""
    text = Path(__file__).with_name(file).read_text("utf-8")
    table: dict[str, dict[Ring, Record]] = {}
    for group in tomllib.loads(text)["records"]:
        for entry in group["ranks"].split():
            shape, rank = entry.rsplit(":", 1)
            table.setdefault(shape, {})[group["ring"]] = Record(int(rank), group["source"])
    return table


def _matmul_records(sides: tuple[int, int, int]) -> dict[Ring, Record]:
    if min(sides) == 1:
        return {"z": Record(math.prod(sides), "the naive scheme is optimal")}
    return _table("known_ranks.toml").get("x".join(map(str, sorted(sides))), {})


def _named_records(name: str) -> dict[Ring, Record]:
    if name in structured_table():
        return structured_table()[name]
    family, number, *_ = *name.replace("^", ":").split(":"), ""
    n = int(number) if number.isdecimal() and " " not in name else 0
    records: dict[Ring, Record] = {}
    if name == "complex":
        records["z"] = Record(3, "Gauss")
    elif name == "quaternion":
        records["q"] = Record(8, "arXiv:1206.5501")
    elif family == "skew" and n:
        records["q"] = Record((n - 1) * (n + 2) // 2, "Fawzi et al. 2022")
    elif family == "gf2" and n in _FIELD_MOD_2:
        records["z2"] = Record(_FIELD_MOD_2[n], "khoruzhii/polytof" if n <= 10 else "M4RIE")
    elif family == "poly" and n:
        records["q"] = Record(2 * n - 1, "interpolation")
        if n in _POLYNOMIAL_OVER_Z:
            records["z"] = Record(_POLYNOMIAL_OVER_Z[n], "Karatsuba" if n < 5 else "Montgomery")
        if n in _POLYNOMIAL_MOD_2:
            records["z2"] = Record(_POLYNOMIAL_MOD_2[n], "M4RIE" if n < 8 else "source not checked")
    return records


def lowest_rank(target: Target, ring: Ring) -> int:
    """The rank worth aiming for: the record, or else a proven lower bound.

    Over Z with no record it is Q's. Mod 3 it is Q's too, as most such schemes need only halves.
    """
    record = best_known(target, "q" if ring == "z3" else ring)
    record = record or (best_known(target, "q") if ring == "z" else None)
    return record.rank if record else lower_bound(target, ring)


def lower_bound(target: Target, ring: Ring) -> int:
    """A rank that no scheme can beat."""
    if ring == "z3":
        slices = (target.tensor.swapaxes(0, mode) for mode in range(3))
        return max(len(rows) - len(spanned_by(rows, 3).free) for rows in slices)
    return flattening_rank(target.tensor, ring == "z2")
