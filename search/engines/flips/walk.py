"""Walks that can pause: generators that yield after each slice of a few milliseconds."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from rankwalk.arrays import Array
from search.engines.flips.config import FlipsConfig
from search.engines.flips.kernel import (
    Board,
    Pace,
    make_board,
    walk,
    walk_mod3,
    walk_wide,
    walk_wide_mod3,
)
from search.engines.flips.symmetry import PLAIN, Group
from search.engines.flips.words import (
    LIMBS,
    WORD_BITS,
    fingerprints,
    from_limbs,
    is_wide,
    limbs_of,
    modulus_of,
)

SLICE_STEPS = 4_000_000
RETREAT = 100
PLUS_LEAST, PLUS_MOST = 200, 5000
KERNELS = {(2, False): walk, (3, False): walk_mod3, (2, True): walk_wide, (3, True): walk_wide_mod3}
"""By the modulus, and whether the scheme is wide."""


def finish(descent: Iterator[Array]) -> Array:
    """Run a walk to its end, and return its lowest scheme."""
    return deque(descent, maxlen=1)[0]


class FlipWalk:
    """Owns the kernel's memory, and counts its work."""

    def __init__(
        self, config: FlipsConfig, rng: np.random.Generator, ternary: bool = False
    ) -> None:
        """With `ternary`, a walk mod 3 makes only moves that hold over Z, and so needs no lift."""
        self._config, self._rng, self._ternary = config, rng, ternary
        self._boards: dict[tuple[int, bool], Board] = {}
        self.flips = 0
        self.steps = 0
        """The measure of all effort. Other work adds what it costs in steps."""

    def descend(
        self,
        words: Array,
        patience: int,
        goal: int = 0,
        group: Group = PLAIN,
        heaviest: int = WORD_BITS,
    ) -> Iterator[Array]:
        """The lowest scheme after each slice, until `goal` or `patience` steps of no gain."""
        config, rank, stale = self._config, len(words), 0
        best = self._with_room(words, group)
        drawn = round(math.exp(self._rng.uniform(math.log(PLUS_LEAST), math.log(PLUS_MOST))))
        every = config.plus_every or min(drawn * min(3, group.order), 1 + patience // 20)
        retreat = RETREAT if self._rng.random() < 0.5 else SLICE_STEPS
        while True:
            pace = Pace(
                SLICE_STEPS,
                patience - stale,
                goal,
                every,
                config.margin,
                retreat,
                heaviest,
                self._ternary,
            )
            lowest, since = self._walk(best, rank, pace, group, modulus_of(words))
            rank, stale = lowest, since + stale if lowest == rank else since
            yield _like(words, best[:rank])
            if stale >= patience or rank <= goal:
                return

    def nudge(self, words: Array) -> Array:
        """A scheme a few flips away, or one plus transition and its reduction."""
        best, rank = self._with_room(words, PLAIN), len(words)
        every = int(2 ** self._rng.uniform(0, 5))
        steps = every * int(self._rng.choice([1, 8]))
        rank, _ = self._walk(
            best, rank, Pace(steps, steps, 0, every, 1, RETREAT), PLAIN, modulus_of(words)
        )
        return _like(words, best[:rank])

    def _with_room(self, words: Array, group: Group) -> Array:
        """As the kernel takes them: two words for each factor, and then any limbs of both."""
        short, mod3, wide = fingerprints(words), modulus_of(words) == 3, is_wide(words)
        best = np.zeros((len(words) + self._config.margin, 3, 2 + 2 * LIMBS * wide), np.uint64)
        best[: len(words), :, :2] = short if mod3 else np.stack([short, group.image(short)], axis=2)
        if wide:
            best[: len(words), :, 2:] = limbs_of(
                words if mod3 else np.stack([words] * 2, 2)
            ).reshape(len(words), 3, -1)
        return best

    def _walk(
        self, best: Array, rank: int, pace: Pace, group: Group, modulus: int
    ) -> tuple[int, int]:
        step = 32 if len(best) < 512 else 512
        key = -(-len(best) // step) * step, group.cyclic
        if key not in self._boards:
            self._boards[key] = make_board(*key)
        seed, kernel = int(self._rng.integers(2**63)), KERNELS[modulus, best.shape[2] > 2]
        rank, steps, flips, since = kernel(self._boards[key], best, rank, pace, seed)
        self.steps, self.flips = self.steps + steps, self.flips + flips
        return rank, since


def _like(words: Array, paired: Array) -> Array:
    """The kernel's pairs of words, without the images if `words` are mod 2."""
    if is_wide(words):
        paired = from_limbs(paired[:, :, 2:].reshape(-1, 3, 2, LIMBS))
    return (paired if modulus_of(words) == 3 else paired[:, :, 0]).copy()
