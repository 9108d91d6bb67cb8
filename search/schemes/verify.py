"""Exact verification: integer arithmetic only, in Python's own integers where int64 could wrap."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from rankwalk.arrays import Array
from search.schemes.equations import symbols
from search.schemes.scheme import Ring, Scheme


@dataclass(frozen=True)
class Verdict:
    valid: bool
    """Whether the scheme holds in the ring that it was checked for."""
    ring: Ring | None
    """The strongest of z, q and z2 in which it holds."""
    fault: str | None
    """If it is not valid, an equation that fails."""


def verify(scheme: Scheme, ring: Ring | None = None) -> Verdict:
    """Check a scheme in `ring`.

    A sign error leaves a scheme true mod 2. So by default that is enough only for a scheme that
    claims no more and is written in zeros and ones; any other must hold exactly.
    """
    (u, du), (v, dv), (w, dw) = map(_clear_denominators, scheme.factors)
    scale = du * dv * dw
    computed, wanted = _expand(u, v, w, scheme.target.tensor, scale)
    error = computed - wanted
    exact = not error.any()
    holds: dict[Ring, bool] = {
        "z": exact and scale == 1,
        "q": exact,
        "z2": scale % 2 == 1 and not (error % 2).any(),
    }
    if ring is None:
        binary = all(((f == 0) | (f == 1)).all() for f in scheme.factors)
        ring = "z2" if scheme.ring == "z2" and binary else "q"
    strongest = next((name for name, true in holds.items() if true), None)
    if holds[ring]:
        return Verdict(True, strongest, None)
    if ring == "z2" and scale % 2 == 0:
        return Verdict(False, strongest, "a coefficient has an even denominator")
    if exact:
        return Verdict(False, strongest, "a coefficient is not an integer")
    at = tuple(np.argwhere(error % 2 if ring == "z2" else error)[0])
    a, b, c = (names[i] for names, i in zip(symbols(scheme.target), at, strict=True))
    got = Fraction(int(computed[at]), scale)
    fault = f"the coefficient of {a}*{b} in {c} is {got}, and should be {scheme.target.tensor[at]}"
    return Verdict(False, strongest, fault)


def _clear_denominators(factor: Array) -> tuple[Array, int]:
    if factor.dtype != object:
        return factor, 1
    common = math.lcm(*{value.denominator for value in factor.flat})
    whole = [int(value * common) for value in factor.flat]
    return np.array(whole, object).reshape(factor.shape), common


def _expand(u: Array, v: Array, w: Array, tensor: Array, scale: int) -> tuple[Array, Array]:
    """The sum of u⊗v⊗w, and the scaled target."""
    bound = len(u) * _largest(u) * _largest(v) * _largest(w) + scale * _largest(tensor)
    kind = np.int64 if bound < 2**63 else object
    u, v, w, tensor = (array.astype(kind) for array in (u, v, w, tensor))
    total = np.zeros_like(tensor)
    for i, column in enumerate(u.T):
        used = np.flatnonzero(column)
        total[i] = (column[used, None] * v[used]).T @ w[used]
    return total, tensor * scale


def _largest(array: Array) -> int:
    return max(int(array.max(initial=1)), -int(array.min(initial=0)))
