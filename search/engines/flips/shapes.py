"""The tensors that a search works on: its target, and others whose schemes help with it.

A matrix product is held as trace(ABC) with rising sides, so their order makes no difference.
Its helpers are nearby shapes. Those of any other tensor are its pieces, and theirs in turn.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from rankwalk.arrays import Array
from search.engines.flips.pieces import Family
from search.engines.flips.reshape import thinned
from search.engines.flips.restrictions import restrictions
from search.engines.flips.subfields import subfields
from search.engines.flips.words import (
    WIDE_BITS,
    WORD_BITS,
    matrix_sides,
    modulus_of,
    pack,
    unpack,
    unpack_blocks,
)
from search.schemes.blocks import Shape, from_blocks, naive, oriented, to_blocks
from search.schemes.scheme import MODULAR, Scheme, naive_scheme
from search.schemes.targets import Target, matmul
from search.schemes.verify import proven

LARGER = 1.6
"""Shapes of up to this many times the target's volume are searched, to be projected."""
SHARE_POWER, PIECE_POWER = 4, 2
"""A helper's share is this power of its size beside the target's."""


def key_of(target: Target) -> Shape:
    """The shape under which a target's schemes are pooled."""
    return tuple(sorted(target.matmul)) if target.matmul else target.tensor.shape


def to_words(scheme: Scheme, modulus: int = 2) -> Array:
    """The scheme mod 2 or mod 3. Raises `WrongSchemeError` if it has no such form."""
    factors, target = proven(scheme, MODULAR[modulus]).factors, scheme.target
    if target.matmul is None:
        return pack(factors, modulus)
    return pack(oriented(to_blocks(factors, target.matmul), key_of(target))[0], modulus)


def to_scheme(words: Array, target: Target, found_by: str = "flips") -> Scheme:
    """The reverse of `to_words`, with the target's own order of sides."""
    if target.matmul:
        factors = from_blocks(oriented(unpack_blocks(words, key_of(target)), target.matmul)[0])
    else:
        factors = unpack(words, target.tensor.shape)
    u, v, w = (factor.astype(np.int64) for factor in factors)
    return Scheme(target, MODULAR[modulus_of(words)], u, v, w, found_by)


@dataclass(frozen=True)
class Shapes:
    """The target's shape and, with `grow`, those that may help it."""

    target: Target
    grow: bool
    modulus: int = 2

    @functools.cached_property
    def goal(self) -> Shape:
        """The target's own."""
        return key_of(self.target)

    @functools.cached_property
    def family(self) -> Family:
        """The pieces of a target other than a matrix product."""
        if self.target.matmul or not self.grow:
            return Family(self.target)
        return subfields(self.target) or restrictions(self.target, self.modulus)

    @functools.cached_property
    def shares(self) -> dict[Shape, float]:
        """Each shape's share of the effort beside the target's 1. The target is first."""
        if not self.grow:
            return {self.goal: 1.0}
        if not self.target.matmul:
            sizes = {s: np.count_nonzero(t.tensor) for s, t in self.family.targets.items()}
            return {s: float(size / sizes[self.goal]) ** PIECE_POWER for s, size in sizes.items()}
        shares = {}
        n, m, p = self.goal
        below = itertools.product(range(2, n + 1), range(2, m + 1), range(2, p + 1))
        above = itertools.product(range(n, p + 1), range(m, p + 1), [p])
        longer = [(n, m, p + 1)] if n == p else []  # a square has no short side to lengthen
        for shape in (self.goal, *below, *above, *longer):
            ratio = math.prod(shape) / math.prod(self.goal)
            if list(shape) == sorted(shape) and ratio <= LARGER and self.fits(shape):
                shares[shape] = min(ratio, 1 / ratio) ** SHARE_POWER
        return shares

    def fits(self, shape: Shape) -> bool:
        """Only a wide target has wide helpers, whose walks are slower."""
        return max(self.sides(shape)) <= (WIDE_BITS if self.is_wide(self.goal) else WORD_BITS)

    def is_wide(self, shape: Shape) -> bool:
        """Whether a factor needs more than one machine word."""
        return max(self.sides(shape)) > WORD_BITS

    def can_use(self, shape: Shape) -> bool:
        """Whether a scheme for this shape helps: the shape is searched, or projects onto one."""
        projections = (tuple(sorted(row)) for row in (shape - np.eye(3, dtype=int)).tolist())
        return self.fits(shape) and any(near in self.shares for near in (shape, *projections))

    def target_of(self, shape: Shape) -> Target:
        """The tensor of one of the shapes."""
        if shape == self.goal:
            return self.target
        return matmul(*shape) if self.target.matmul else self.family.targets[shape]

    def naive(self, shape: Shape) -> Array:
        """The words of its naive scheme."""
        if self.target.matmul:
            return pack(naive(shape), self.modulus)
        return pack(naive_scheme(self.target_of(shape), "z").factors, self.modulus)

    def thinned(self, words: Array, shape: Shape) -> Array:
        """The same scheme with fewer ones, where a change of basis gives that."""
        if self.target.matmul and self.modulus == 2:
            return pack(thinned(unpack_blocks(words, shape)))
        return words

    def sides(self, shape: Shape) -> Shape:
        """The number of entries in each of a product's three factors."""
        return matrix_sides(shape) if self.target.matmul else shape
