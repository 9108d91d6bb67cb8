"""Where the effort goes: to the shape, and then the recipe, that is furthest behind its share."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rankwalk.arrays import Array
from search.engines.flips.config import FlipsConfig
from search.engines.flips.integers import never_lifts
from search.engines.flips.pools import UNKNOWN, Pools, Score
from search.engines.flips.shapes import Shapes
from search.engines.flips.starts import SMALL, Recipe, Start, Starts, score_key
from search.engines.flips.walk import FlipWalk, finish
from search.schemes.blocks import Shape
from search.schemes.scheme import Ring, naive_rank

FIRST_PATIENCE = 20
"""Times the square of the naive rank: the steps of no gain that end a recipe's first walks."""
GROWTH = 0.6
"""Patience grows as this power of a recipe's effort, so walks get both longer and more."""
EXTENSIONS = (1, 4, 16)
LIGHT = (3, 4, 6)
"""Half of all new walks begin with at most this many ones in a factor. Dense factors seldom meet,
so without that a walk among many products with a common factor gets lost."""
RANKS_PER_GAP = 40
"""Being one product behind at this rank counts as being two behind at twice the rank."""
HEAD_START = 2_000_000
"""Steps that a small target gets before any other shape, which is enough for an easy one."""
WARM_UP = 15
"""Then each shape, from the smallest up, gets this many short walks for the larger to build on."""
MOD3_WARM_UP = 2_000_000
"""Further steps for each matrix shape mod 3, where even the smallest are slow to fall."""
LEAST_SHARE = 0.03
OVERHEAD_STEPS = 10_000
"""What it costs to set a walk up."""


class Outcome(NamedTuple):
    """A scheme that a walk reached, with where that walk began."""

    recipe: Recipe
    start: Start
    words: Array

    @property
    def found_by(self) -> str:
        """A walk gets the credit only for a rank below that of a composed start."""
        unaided = self.start.composed and len(self.words) == len(self.start.words)
        return "compose" if unaided else "flips"


class Scheduler:
    """Chooses each next walk, and how long it may go on."""

    def __init__(
        self,
        shapes: Shapes,
        config: FlipsConfig,
        pools: Pools,
        ring: Ring,
        rng: np.random.Generator,
    ) -> None:
        self._shapes, self._config, self._pools, self._rng = shapes, config, pools, rng
        self._starts = Starts(shapes, pools, config.symmetry, rng)
        self._recipes: dict[Shape, list[Recipe]] = {}
        self._keys = {shape: score_key(shape) for shape in shapes.shares}
        self._naive_ranks = {s: naive_rank(t, "z") for s, t in shapes.family.targets.items()}
        self.flip_walk = FlipWalk(
            config, rng, ternary=ring == "z" or never_lifts(shapes.target, ring)
        )

    def choose(self) -> Recipe:
        """The recipe that has had the least of its share."""
        shape = min(self._shapes.shares, key=self._shape_debt)
        if shape not in self._recipes:
            self._recipes[shape] = self._starts.recipes(shape)
        return min((r for r in self._recipes[shape] if r.ready()), key=self._recipe_debt)

    def attempt(self, recipe: Recipe, goal: int) -> Iterator[Outcome | None]:
        """One walk. Yields its end, any record on the way there, and None where it can pause."""
        start, charged, told = recipe.start(), self.flip_walk.steps - OVERHEAD_STEPS, UNKNOWN
        for words, last in self._stages(recipe, start, goal):
            charged = self._charge(recipe, charged)
            rank = len(start.fixed) + start.group.order * len(words)
            if last or rank < min(told, self._pools.best(recipe.shape)):
                told = rank
                yield Outcome(recipe, start, self._unfold(start, words, goal))
            else:
                yield None
        self._charge(recipe, charged)

    def _charge(self, recipe: Recipe, since: int) -> int:
        for key in (recipe.key, self._keys[recipe.shape]):
            self._pools.scores[key].spent += self.flip_walk.steps - since
        return self.flip_walk.steps

    def _stages(self, recipe: Recipe, start: Start, goal: int) -> Iterator[tuple[Array, bool]]:
        """A walk that does as well as its recipe ever has goes on for longer while it gains."""
        score, first = self._pools.scores[recipe.key], self._first_patience(recipe.shape)
        patience = (
            first * max(1, score.spent / first / 16) ** GROWTH * 2 ** self._rng.uniform(-1, 1)
        )
        words, fixed, order = start.words, len(start.fixed), start.group.order
        descend = functools.partial(
            self.flip_walk.descend, goal=(goal - fixed) // order, group=start.group
        )
        if not start.pooled and self._rng.random() < 0.5:
            words = finish(descend(words, round(first / 2), heaviest=int(self._rng.choice(LIGHT))))
        record = score.best if score.best < UNKNOWN and not start.pooled else 0
        for extension in EXTENSIONS:
            before = words
            for words in descend(before, round(patience * extension)):
                yield words, False
            if len(words) == len(before) or not goal < fixed + order * len(words) <= record:
                break
        yield words, True

    def accept(self, outcome: Outcome) -> None:
        """Put a walk's scheme in its pool, and credit its recipe."""
        recipe, start, words = outcome
        for key in (recipe.key, self._keys[recipe.shape]):
            self._pools.scores[key].note(len(words))
        if start.pooled:
            self._pools.replace(recipe.shape, start.words, words)
        else:
            self._pools.add(recipe.shape, words)

    def _unfold(self, start: Start, words: Array, goal: int) -> Array:
        """Every product of every orbit, after a short walk that lets any that can merge do so."""
        if start.group.order == 1:
            return words
        whole = np.concatenate([start.fixed, *start.group.orbits(words)])
        return finish(self.flip_walk.descend(whole, 2 * len(whole) ** 2, goal))

    def _first_patience(self, shape: Shape) -> float:
        return FIRST_PATIENCE * min(self._naive_rank(shape), 200) ** 2

    def _naive_rank(self, shape: Shape) -> int:
        return math.prod(shape) if self._shapes.target.matmul else self._naive_ranks[shape]

    def _shape_debt(self, shape: Shape) -> tuple[int, float]:
        """The stage of the search that the shape is in, and its place within that."""
        score, first = self._pools.scores[self._keys[shape]], self._first_patience(shape)
        if shape == self._shapes.goal:
            small = self._naive_rank(shape) <= SMALL
            head_start = HEAD_START if small else 0
            owed = max(head_start, self.flip_walk.steps / 5)
            return 0 if score.spent < owed else 2, score.spent
        slow = self._shapes.modulus == 3 and self._shapes.target.matmul is not None
        if score.spent < WARM_UP * first + slow * MOD3_WARM_UP:
            return 1, math.prod(shape)
        return 2, score.spent * _staleness(score, first) / self._shapes.shares[shape]

    def _recipe_debt(self, recipe: Recipe) -> float:
        score, best = self._pools.scores[recipe.key], self._pools.best(recipe.shape)
        if score.best == UNKNOWN:
            return score.spent
        gap = max(0, score.best - best) / max(1, best / RANKS_PER_GAP) / min(3, recipe.order)
        share: float = (1 + gap) ** -self._config.focus + LEAST_SHARE
        stale = _staleness(score, self._first_patience(recipe.shape)) if recipe.order > 1 else 1
        return score.spent * stale / share


def _staleness(score: Score, first: float) -> float:
    """A helping shape or a symmetry that has long stopped gaining is given less and less."""
    return math.sqrt(max(1.0, score.spent / (4 * score.gained_at + 60 * first)))
