"""A scheme: a list of products that is claimed to compute a target."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rankwalk.arrays import Array
from search.schemes.targets import Target

Ring = Literal["z", "z2", "q"]
RING_NAMES: dict[Ring, str] = {"z": "over Z", "z2": "mod 2", "q": "over Q"}


@dataclass(frozen=True, eq=False)
class Scheme:
    """Product r is (u[r] · a)(v[r] · b), and output k is the sum of w[r, k] times product r.

    The factors hold integers, or Python ints and `Fraction`s in arrays of objects.
    """

    target: Target
    ring: Ring
    """The ring that the scheme is claimed for. `verify` decides."""
    u: Array
    v: Array
    w: Array
    found_by: str | None = None
    seconds: float | None = None
    """How far into its run it was found."""

    @property
    def rank(self) -> int:
        return len(self.u)

    @property
    def factors(self) -> tuple[Array, Array, Array]:
        return self.u, self.v, self.w


def _entries(target: Target, ring: Ring) -> Array:
    return target.tensor % 2 if ring == "z2" else target.tensor


def naive_rank(target: Target, ring: Ring) -> int:
    return int(_entries(target, ring).any(axis=2).sum())


def naive_scheme(target: Target, ring: Ring) -> Scheme:
    """One product a[i] · b[j] for each pair that any output uses."""
    tensor = _entries(target, ring)
    i, j = np.nonzero(tensor.any(axis=2))
    u, v = (np.eye(side, dtype=np.int64) for side in tensor.shape[:2])
    return Scheme(target, ring, u[i], v[j], tensor[i, j], found_by="naive", seconds=0.0)
