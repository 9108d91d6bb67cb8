"""From schemes mod 2 or 3 to Z or Q, at a cost that stays in step with the search's."""

import math
from collections import Counter
from contextlib import suppress

import numpy as np

from rankwalk.arrays import Array
from search.engines.flips.pools import Pools
from search.engines.flips.shapes import Shapes, to_scheme
from search.engines.flips.walk import FlipWalk
from search.engines.flips.words import WORD_BITS
from search.schemes.blocks import Shape
from search.schemes.compose import Composer
from search.schemes.lift import NoLiftError, as_ternary, lift
from search.schemes.scheme import MODULI, Ring, Scheme, naive_scheme
from search.schemes.targets import Target

LEAST_ALLOWANCE = 25_000_000
"""Steps that a lift may always cost, which is enough for 5x5x5. Later it is a tenth of all."""
LEAST_COST = 100_000
MOD3_COST = 5
"""How many times as long an elimination takes mod 3."""
FREE_TRIES = 8
MAX_PART_RANK = 100
"""Helping shapes are lifted up to this rank. Those that do not lift are mostly small."""


class Lifter:
    """Lifts schemes, and charges the work to the walk's count of steps."""

    def __init__(self, flip_walk: FlipWalk, rng: np.random.Generator) -> None:
        self._flip_walk, self._rng = flip_walk, rng
        self._parts: dict[Shape, Scheme] = {}
        self._failures: Counter[tuple[int, ...]] = Counter()

    def lift(self, modular: Scheme) -> Scheme | None:
        """Over Z or Q. None if no lift was found, or if looking for one would take too long."""
        if ternary := as_ternary(modular):
            self._flip_walk.steps += LEAST_COST
            return ternary
        return self._lift_mod3(modular) if modular.ring == "z3" else self._hensel(modular)

    def _lift_mod3(self, modular: Scheme) -> Scheme | None:
        """A kind of scheme that has often failed is tried less and less often.

        Most lifts mod 3 may be irrational, and a walk finds schemes far faster than they lift.
        """
        kind = *modular.target.shape, modular.rank, sum(map(_lines, modular.factors))
        if (failures := self._failures[kind]) > FREE_TRIES and self._rng.integers(failures):
            return None
        lifted = self._hensel(modular)
        self._failures[kind] += lifted is None
        return lifted

    def _hensel(self, modular: Scheme) -> Scheme | None:
        keep_zeros = _cost(modular, keep_zeros=False) > self._allowance
        if (cost := _cost(modular, keep_zeros)) > self._allowance:
            return None
        self._flip_walk.steps += cost
        with suppress(NoLiftError):
            return lift(modular, 2, int(self._rng.integers(2**63)), keep_zeros)
        return None

    def composed(self, shapes: Shapes, pools: Pools) -> Scheme:
        """The target, put together from lifts of the small shapes. That needs no large lift."""
        for shape in shapes.shares:
            lifted = self._parts[shape].rank if shape in self._parts else MAX_PART_RANK + 1
            if pools.best(shape) < lifted:
                words = shapes.thinned(pools.draw(shape, self._rng), shape)
                part = self.lift(to_scheme(words, shapes.target_of(shape)))
                if part and part.ring == "z":
                    self._parts[shape] = part
        return Composer(self._parts.values()).scheme(shapes.target.shape)

    @property
    def _allowance(self) -> float:
        return max(LEAST_ALLOWANCE, self._flip_walk.steps / 10)


def never_lifts(target: Target, ring: Ring) -> bool:
    """Over Z or Q, a wide matrix product is too large to lift. Its walks stay in -1, 0 and 1."""
    return ring not in MODULI and target.matmul is not None and max(target.sides) > WORD_BITS


def lifts_slowly(target: Target) -> bool:
    """Whether a full lift from mod 2 costs more than a search may spend on one at first."""
    return _cost(naive_scheme(target, "z2"), keep_zeros=False) > LEAST_ALLOWANCE


def _lines(factor: Array) -> int:
    """How many rows differ mod 3, other than in sign."""
    return len({min(row.tobytes(), (-row % 3).tobytes()) for row in factor.astype(np.int8)})


def _cost(modular: Scheme, keep_zeros: bool) -> int:
    """In steps: elimination is quadratic in the unknowns, on columns of this many bits."""
    coefficients = sum(factor.size for factor in modular.factors)
    unknowns = sum(map(np.count_nonzero, modular.factors)) if keep_zeros else coefficients
    bits = (coefficients + math.prod(modular.target.sides)) * (
        MOD3_COST if modular.ring == "z3" else 1
    )
    return LEAST_COST + int(unknowns) ** 2 * bits // 64_000
