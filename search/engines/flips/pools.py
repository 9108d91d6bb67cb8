"""What a search has learnt: pools of schemes, and what each recipe has cost and reached.

Each walker has a copy, and so has the driver. Merging is idempotent and takes any order, so they
exchange it freely, and a checkpoint is one more copy.
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rankwalk.arrays import Array, Arrays
from search.engines.flips.words import from_limbs, is_wide, limbs_of
from search.schemes.blocks import Shape

UNKNOWN = 1 << 20
DEPTH = 2
"""Ranks kept for each shape: the best and the one above."""


@dataclass
class Score:
    """What a shape or a recipe has cost, and the best rank that it has reached."""

    spent: int = 0
    """Steps."""
    best: int = UNKNOWN
    gained_at: int = 0
    """What had been spent when the best was reached."""

    def note(self, rank: int) -> None:
        """Take note of a rank that was reached."""
        if rank < self.best:
            self.best, self.gained_at = rank, self.spent

    def merge(self, other: Score) -> None:
        """Take in another walker's score for the same thing."""
        self.spent = max(self.spent, other.spent)
        if other.best < self.best:
            self.best, self.gained_at = other.best, other.gained_at


class Pools:
    """For each shape, some schemes of its best rank and of the one above."""

    def __init__(self, pool_size: int) -> None:
        self._pool_size = pool_size
        self._pools: dict[Shape, dict[int, dict[bytes, Array]]] = defaultdict(dict)
        self.scores: dict[int, Score] = defaultdict(Score)
        """By the key of a shape or a recipe."""

    def best(self, shape: Shape) -> int:
        """The lowest rank so far, or `UNKNOWN`."""
        return min(self._pools[shape], default=UNKNOWN)

    def add(self, shape: Shape, words: Array) -> None:
        """Keep a scheme if its rank is near the best. A full pool drops its oldest."""
        pools, best = self._pools[shape], min(self.best(shape), len(words))
        pool = pools.setdefault(len(words), {})
        pool[words.tobytes()] = words
        if len(pool) > self._pool_size:
            del pool[next(iter(pool))]
        for rank in [rank for rank in pools if rank >= best + DEPTH]:
            del pools[rank]

    def replace(self, shape: Shape, old: Array, new: Array) -> None:
        """A walk that ends at its first rank moves its scheme, so that it cannot fill a pool."""
        if len(old) == len(new):
            self._pools[shape].get(len(old), {}).pop(old.tobytes(), None)
        self.add(shape, new)

    def has(self, shape: Shape, above: int = 0) -> bool:
        """Whether there is a scheme this far above the best rank."""
        return self.best(shape) + above in self._pools[shape]

    def draw(self, shape: Shape, rng: Generator, above: int = 0) -> Array:
        """A random scheme this far above the best rank."""
        pool = list(self._pools[shape][self.best(shape) + above].values())
        return pool[rng.integers(len(pool))]

    def export(self, newest: int | None = None, shapes: Container[Shape] | None = None) -> Arrays:
        """The scores, with every scheme or only the `newest` few of each pool of `shapes`."""
        schemes = [
            (shape, words)
            for shape, pools in self._pools.items()
            if shapes is None or shape in shapes
            for pool in pools.values()
            for words in list(pool.values())[-(newest or len(pool)) :]
        ]
        scores = [(key, s.spent, s.best, s.gained_at) for key, s in self.scores.items()]
        rows = [(*shape, len(words)) for shape, words in schemes if not is_wide(words)]
        narrow = [words for _, words in schemes if not is_wide(words)]
        exported = {
            "scores": np.array(scores, np.int64).reshape(-1, 4),
            "schemes": np.array(rows, np.int64).reshape(-1, 4),
            "words": np.concatenate(narrow or [np.zeros((0, 3), np.uint64)]),
        }
        if wide := [(shape, words) for shape, words in schemes if is_wide(words)]:
            exported["wide_schemes"] = np.array([(*shape, len(words)) for shape, words in wide])
            exported["limbs"] = np.concatenate([limbs_of(words) for _, words in wide])
        return exported

    def merge(self, exported: Arrays, seen: set[int] | None = None) -> None:
        """Schemes whose hashes are in `seen` are passed over, and the others' are added to it."""
        seen = set() if seen is None else seen
        for key, *score in exported["scores"].tolist():
            self.scores[key].merge(Score(*score))
        tables = [(exported["schemes"], exported["words"])]
        if "limbs" in exported:
            tables.append((exported["wide_schemes"], from_limbs(exported["limbs"])))
        for rows, joined in tables:
            start = 0
            for *shape, rank in rows.tolist():
                words, start = joined[start : start + rank], start + rank
                if (key := hash(words.tobytes())) not in seen:
                    seen.add(key)
                    self.add(tuple(shape), words.copy())
