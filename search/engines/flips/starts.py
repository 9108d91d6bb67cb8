"""The ways to begin a walk. Each starts from the naive scheme, or from what this run has found."""

import functools
import itertools
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rankwalk.arrays import Array
from search.engines.flips import reshape
from search.engines.flips.kernel import MAX_RANK
from search.engines.flips.pieces import Piece, assembled
from search.engines.flips.pools import Pools
from search.engines.flips.shapes import Shapes
from search.engines.flips.symmetry import (
    PLAIN,
    Group,
    cube_patterns,
    diagonal_cubes,
    matrix_mirror,
    split_into_orbits,
    tensor_groups,
)
from search.engines.flips.words import WORD_BITS, pack, tensor_of, unpack_blocks
from search.schemes.blocks import Blocks, Shape, join, naive, oriented, product

SMALL = 64
"""The largest volume at which a walk from the naive scheme is quick."""
NOTHING = np.zeros((0, 3), np.uint64)


class Start(NamedTuple):
    """The scheme from which a walk begins, and the symmetry that the walk keeps."""

    words: Array
    group: Group = PLAIN
    fixed: Array = NOTHING
    """Products that stay out of a symmetric walk."""
    pooled: bool = False
    """Whether the walk carries on from a member of this shape's pools."""
    composed: bool = False
    """Whether it is made from schemes for other shapes."""


@dataclass(frozen=True)
class Recipe:
    """One way to make starts for a shape. It is `ready` once the pools have what it needs."""

    shape: Shape
    name: str
    start: Callable[[], Start]
    ready: Callable[[], bool] = lambda: True
    order: int = 1
    """Of its symmetry."""

    @functools.cached_property
    def key(self) -> int:
        """Of its score."""
        return score_key(self.shape, self.name)


def score_key(shape: Shape, name: str = "") -> int:
    """Names a shape, or one of its recipes, in the same way in every process."""
    return zlib.crc32(f"{shape}{name}".encode())


class Starts:
    """Lists the recipes of each shape."""

    def __init__(self, shapes: Shapes, pools: Pools, symmetry: bool, rng: Generator) -> None:
        self._shapes, self._pools, self._symmetry, self._rng = shapes, pools, symmetry, rng

    def recipes(self, shape: Shape) -> list[Recipe]:
        """They are first tried in this order: a large shape does best to begin by growing."""
        symmetric = self._symmetry and self._shapes.modulus == 2 and not self._shapes.is_wide(shape)
        recipes = [*self._symmetric(shape)] if symmetric else []
        plain = functools.cache(lambda: Start(self._shapes.naive(shape)))
        recipes.append(Recipe(shape, "naive", plain))
        recipes += [self._carry_on(shape, above) for above in (0, 1)]
        if self._shapes.target.matmul and self._shapes.grow:
            grown = [*self._products(shape), *self._joins(shape), *self._projections(shape)]
            recipes = recipes + grown if math.prod(shape) <= SMALL else grown + recipes
        else:
            recipes += self._sums(shape)
        return list({recipe.name: recipe for recipe in recipes}.values())

    def _carry_on(self, shape: Shape, above: int) -> Recipe:
        return Recipe(
            shape,
            f"pool +{above}",
            lambda: Start(self._pools.draw(shape, self._rng, above), pooled=True),
            ready=lambda: self._pools.has(shape, above),
        )

    def _symmetric(self, shape: Shape) -> Iterator[Recipe]:
        @functools.cache
        def tensor() -> Array:
            return tensor_of(self._shapes.naive(shape), self._shapes.sides(shape))

        def recipe(name: str, group: Group, cubes: Array = NOTHING) -> Recipe:
            @functools.cache
            def start() -> Start:
                fixed, words = split_into_orbits(tensor(), group, cubes)
                return Start(words, group, fixed)

            return Recipe(shape, name, start, order=group.order)

        if not self._shapes.target.matmul:
            if tensor().sum() <= MAX_RANK // 2:
                yield from itertools.starmap(recipe, tensor_groups(tensor()).items())
            return
        n, halves = shape[0], tuple(side // 2 for side in shape)
        if len(set(shape)) == 1:
            for mirror in (matrix_mirror(shape, halves), None):
                for parts in cube_patterns(n, mirror is not None):
                    name = f"cycle and mirror {parts}" if mirror else f"cycle {parts}"
                    yield recipe(name, Group(mirror, cyclic=True), diagonal_cubes(n, parts))
        if any(side % 2 == 0 for side in shape):
            yield recipe("mirror", Group(matrix_mirror(shape, halves)))

    def _joins(self, shape: Shape) -> Iterator[Recipe]:
        def start(side: int, cut: int) -> Start:
            first, second = (_with(shape, side, size) for size in (shape[side] - cut, cut))
            joined = join(self._blocks(first), self._blocks(second), side)
            return self._composed(joined)

        for side, length in enumerate(shape):
            for cut in range(1, length // 2 + 1):
                larger = tuple(sorted(_with(shape, side, length - cut)))
                yield Recipe(
                    shape,
                    f"join {length - cut} + {cut}",
                    functools.partial(start, side, cut),
                    ready=functools.partial(self._pools.has, larger),
                )

    def _products(self, shape: Shape) -> Iterator[Recipe]:
        def start(outer: Shape, inner: Shape) -> Start:
            return self._composed(product(self._blocks(outer), self._blocks(inner)))

        divisors = ([d for d in range(2, side) if side % d == 0] for side in shape)
        for outer in itertools.product(*divisors):
            inner = tuple(side // d for side, d in zip(shape, outer, strict=True))
            yield Recipe(shape, f"product {outer}", functools.partial(start, outer, inner))

    def _projections(self, shape: Shape) -> Iterator[Recipe]:
        def start(side: int) -> Start:
            larger = self._blocks(_with(shape, side, shape[side] + 1))
            oblique = self._shapes.modulus == 2 and shape[side] < WORD_BITS
            project = reshape.project if oblique else reshape.drop_index
            return self._composed(project(larger, side, self._rng))

        for side, length in enumerate(shape):
            larger = tuple(sorted(_with(shape, side, length + 1)))
            if self._shapes.fits(larger):
                ready = functools.partial(self._pools.has, larger)
                yield Recipe(
                    shape, f"project {larger}", functools.partial(start, side), ready=ready
                )

    def _sums(self, shape: Shape) -> Iterator[Recipe]:
        def start(ways: list[list[Piece]]) -> Start:
            pieces = ways[self._rng.integers(len(ways))]
            schemes = [self._words(piece.shape) for piece in pieces]
            return Start(assembled(self._shapes.target_of(shape), pieces, schemes), composed=True)

        def ready(pieces: list[Piece]) -> bool:
            return all(self._pools.has(piece.shape) for piece in pieces)

        for name, ways in self._shapes.family.sums[shape].items():
            yield Recipe(
                shape, name, functools.partial(start, ways), functools.partial(ready, ways[0])
            )

    def _words(self, shape: Shape) -> Array:
        pooled = self._pools.has(shape)
        return self._pools.draw(shape, self._rng) if pooled else self._shapes.naive(shape)

    def _composed(self, blocks: Blocks) -> Start:
        return Start(pack(blocks, self._shapes.modulus), composed=True)

    def _blocks(self, shape: Shape) -> Blocks:
        """One of the best schemes so far for a shape with its sides in any order."""
        key = tuple(sorted(shape))
        if not self._pools.has(key):
            return naive(shape)
        drawn = self._shapes.thinned(self._pools.draw(key, self._rng), key)
        turned = oriented(unpack_blocks(drawn, key), shape)
        return turned[self._rng.integers(len(turned))]


def _with(shape: Shape, side: int, length: int) -> Shape:
    return (*shape[:side], length, *shape[side + 1 :])
