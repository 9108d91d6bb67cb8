"""What a campaign works on: each target in each ring, with the library's rank for it."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from rankwalk.errors import UserError
from search.campaign.config import CampaignConfig
from search.engines.flips.words import WORD_BITS
from search.schemes.compose import MAX_SIDE
from search.schemes.scheme import RING_NAMES, Ring, check_ring, is_mod2, naive_rank
from search.schemes.targets import Target, load_target, matmul
from search.store.known import best_known
from search.store.library.catalogue import Library
from search.store.library.entries import key_of

FIRST_TARGETS = "2..6"
OPEN_WEIGHT, SETTLED_WEIGHT = 0.3, 0.01
"""A goal above its published rank has 1. A small one that has reached that is settled."""


@dataclass(eq=False)
class Goal:
    """A target in a ring."""

    target: Target
    ring: Ring
    key: str
    rank: int
    """The lowest in the library, or the naive one."""
    published: int | None

    @property
    def name(self) -> str:
        """In words."""
        return f"{self.target.name} {RING_NAMES[self.ring]}"

    @property
    def is_wide(self) -> bool:
        """Whether a factor has more entries than a machine word has bits."""
        return max(self.target.sides) > WORD_BITS

    @property
    def weight(self) -> float:
        """Its claim on the effort."""
        if self.published and self.rank > self.published:
            return 1.0
        return OPEN_WEIGHT if self.published is None or self.is_wide else SETTLED_WEIGHT


def goals_of(config: CampaignConfig, library: Library) -> list[Goal]:
    """The smallest first. Their ranks are still the naive ones."""
    named = (target for spec in config.targets for target in _named(spec))
    targets = {key_of(t): t for t in (named if config.targets else _stored(library))}
    goals = []
    for key, target in targets.items():
        rings: list[Ring] = ["z2"] if is_mod2(target) else ["z", "q"]
        if config.ring and not config.targets and is_mod2(target) and config.ring != "z2":
            continue
        for ring in [config.ring] if config.ring else rings:
            check_ring(target, ring)
            record = best_known(target, ring)
            goals.append(Goal(target, ring, key, naive_rank(target, ring), record and record.rank))
    return sorted(goals, key=lambda goal: math.prod(goal.target.sides))


def _named(spec: str) -> Iterator[Target]:
    if span := re.fullmatch(r"(\d{1,9})\.\.(\d{1,9})", spec):
        if not 1 <= int(span[1]) <= int(span[2]) <= MAX_SIDE:
            raise UserError(f"{spec} must be a range of sides within 1..{MAX_SIDE}")
        sides = range(int(span[1]), int(span[2]) + 1)
        yield from itertools.starmap(matmul, itertools.combinations_with_replacement(sides, 3))
    else:
        target = load_target(spec)
        yield matmul(*sorted(target.matmul)) if target.matmul else target


def _stored(library: Library) -> Iterator[Target]:
    for first, *_ in library.targets.values():
        yield (
            matmul(*sorted(first.shape)) if first.shape else library.read(first, first.ring).target
        )
    if not library.targets:
        yield from _named(FIRST_TARGETS)
