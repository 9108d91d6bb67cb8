"""One searcher. It follows its own scheduler, and trades news with the driver between calls."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from rankwalk.arrays import Array
from rankwalk.display import roughly
from search.engines.flips.config import FlipsConfig
from search.engines.flips.integers import MAX_PART_RANK, Lifter
from search.engines.flips.invariants import digest
from search.engines.flips.messages import MAX_GAMES, Aim, Briefing, FlipReport
from search.engines.flips.pools import UNKNOWN, Pools
from search.engines.flips.scheduler import Outcome, Scheduler
from search.engines.flips.shapes import Shapes, to_scheme
from search.engines.flips.thinning import Thinner
from search.engines.flips.walk import finish
from search.schemes.blocks import Shape
from search.schemes.compose import MAX_SIDE
from search.schemes.scheme import MODULI, Ring, Scheme

STEPS_PER_SECOND = 40_000_000
"""Calls are measured in steps and not by the clock, so that one seed gives one search."""
LIFT_ROUNDS = 4
POLISH_PATIENCE = 20_000
COMPOSE_ABOVE = 125
"""Over Z, a matrix product of more than this volume is also composed from its parts."""
MAX_SEEN = 100_000
EARLY_SHARE, SETTLED_SHARE = 0.2, 0.9
"""Of the effort, for additions, before and at the rank aimed at. Then walks bring new schemes."""
NUDGES, NUDGE_STEPS = 100, 2000
"""Short walks that make a scheme new before it is annealed, and what each costs."""


class FlipWalker:
    """A worker of the flips."""

    def __init__(
        self, shapes: Shapes, config: FlipsConfig, aim: Aim, rng: np.random.Generator
    ) -> None:
        self._shapes, self._config, self._aim, self._rng = shapes, config, aim, rng
        self._pools = Pools(config.pool)
        self._scheduler = Scheduler(shapes, config, self._pools, aim.ring, rng)
        self._flip_walk = self._scheduler.flip_walk
        self._thinner = Thinner(self._flip_walk, rng)
        self._lifter = Lifter(self._flip_walk, rng)
        sides = shapes.target.matmul or ()
        large = (
            math.prod(sides) > COMPOSE_ABOVE and max(sides) <= MAX_SIDE and len(shapes.shares) > 1
        )
        self._compose_at = STEPS_PER_SECOND / 4 if large and aim.ring not in MODULI else math.inf
        self._seen: set[int] = set()
        self._games: deque[Array] = deque(maxlen=MAX_GAMES)
        self._failed_lifts: Counter[tuple[Shape, int]] = Counter()
        self._side_ranks: dict[Ring, int] = {}
        self._best_rank = self._additions = UNKNOWN

    def work(self, briefing: Briefing, seconds: float) -> FlipReport:
        """Search for about this long, or until the aim is reached."""
        self._listen(briefing)
        self._report, self._fresh, self._walks = FlipReport(), Pools(self._config.pool), 0
        flip_walk, flips = self._flip_walk, self._flip_walk.flips
        half_way, end = (flip_walk.steps + share * seconds * STEPS_PER_SECOND for share in (0.5, 1))
        while flip_walk.steps < end and not (
            self._report.candidates and self._best_rank <= self._aim.rank
        ):
            if self._games and flip_walk.steps <= half_way:
                self._polish(self._games.popleft())
            else:
                next(self._search)
        self._fresh.scores = self._pools.scores
        done = {"flips": flip_walk.flips - flips, "walks": self._walks}
        return replace(
            self._report,
            counts={**done, "lessons": len(self._report.lessons)},
            status=f"rank {self._best_rank}, {roughly(flips=flip_walk.flips)}",
            pools=self._fresh.export(),
        )

    def _listen(self, briefing: Briefing) -> None:
        if len(self._seen) > MAX_SEEN:
            self._seen.clear()
        self._pools.merge(briefing.pools, self._seen)
        self._games += briefing.games
        for scheme in briefing.starts:
            self._thinner.keep(scheme)
        mine, theirs = (self._best_rank, self._additions), (briefing.best_rank, briefing.additions)
        self._best_rank, self._additions = min(mine, theirs)

    @cached_property
    def _search(self) -> Iterator[None]:
        owed = 0.0
        while True:
            before, goal = self._flip_walk.steps, self._shapes.goal
            share = SETTLED_SHARE if self._best_rank <= self._aim.rank else EARLY_SHARE
            if self._aim.additions and self._pools.has(goal) and owed >= 0:
                yield from self._thin()
                owed -= (1 - share) * (self._flip_walk.steps - before)
            else:
                yield from self._lower()
                owed += share * (self._flip_walk.steps - before + NUDGE_STEPS)
            self._walks += 1
            if self._flip_walk.steps > self._compose_at:
                self._compose()
            yield

    def _lower(self) -> Iterator[None]:
        """One walk towards a lower rank, of the target or of a shape that helps it."""
        recipe = self._scheduler.choose()
        shape, is_target = recipe.shape, recipe.shape == self._shapes.goal
        goal = self._aim.rank if is_target else 0
        failed = [rank for other, rank in self._failed_lifts if other == shape]
        if failed and self._rng.random() < 0.5:  # the lowest ranks may never lift
            beat = min(self._rank_to_beat(shape), max(failed) + 2)
            goal = max(goal, int(self._rng.integers(min(*failed, beat - 1), beat)))
        for outcome in self._scheduler.attempt(recipe, goal):
            if outcome and self._passes(outcome.words, shape, outcome.found_by):
                self._keep(outcome)
            yield

    def _passes(self, words: Array, shape: Shape, found_by: str = "flips") -> bool:
        """A record must hold in the run's ring before anything is built on it."""
        is_target = shape == self._shapes.goal
        overshoots = is_target and self._overshoots(len(words))
        if overshoots and len(words) >= self._side_ranks.get(self._aim.ring, UNKNOWN):
            return False
        if len(words) >= self._rank_to_beat(shape):
            return True
        if not is_target and (self._aim.ring in MODULI or len(words) > MAX_PART_RANK):
            self._report.by_products.append(
                to_scheme(words, self._shapes.target_of(shape), found_by)
            )
            return True
        scheme = self._in_ring(words, shape, found_by)
        if scheme and is_target:
            self._improve(scheme)
        elif scheme:
            self._report.by_products.append(scheme)
        return scheme is not None and not overshoots

    def _overshoots(self, rank: int) -> bool:
        """Whether a rank is below the one whose additions are sought. It stays out of the pools."""
        return self._aim.additions and rank < min(self._aim.rank, self._best_rank)

    def _keep(self, outcome: Outcome) -> None:
        (recipe, start, words), shapes = outcome, self._shapes
        self._scheduler.accept(outcome)
        if not (start.pooled and len(words) == len(start.words)):
            self._share(recipe.shape, words)
        if recipe.shape == shapes.goal and len(words) <= self._best_rank:
            pattern = digest(words, shapes.goal, shapes.target.matmul is not None)
            self._report.digests.add((len(words), pattern))

    def _share(self, shape: Shape, words: Array) -> None:
        if len(words) <= self._pools.best(shape) + 1:
            self._fresh.add(shape, words)
            self._seen.add(hash(words.tobytes()))

    def _rank_to_beat(self, shape: Shape) -> int:
        return self._best_rank if shape == self._shapes.goal else self._pools.best(shape)

    def _improve(self, scheme: Scheme) -> None:
        if self._overshoots(scheme.rank):
            self._set_aside(scheme)
        elif (scheme.rank, scheme.additions) < (self._best_rank, self._additions):
            self._best_rank, self._additions = scheme.rank, scheme.additions
            self._report.candidates.append(scheme)

    def _in_ring(self, words: Array, shape: Shape, found_by: str) -> Scheme | None:
        """The scheme in the run's ring. If it does not lift, one a short walk away often does."""
        target, rank = self._shapes.target_of(shape), len(words)
        words = self._shapes.thinned(words, shape)
        if self._aim.ring in MODULI:
            return to_scheme(words, target, found_by)
        for _ in range(LIFT_ROUNDS if self._failed_lifts[shape, rank] < LIFT_ROUNDS else 1):
            modular = to_scheme(words, target, found_by)
            lifted = self._lifter.lift(modular)
            if lifted and self._aim.admits(lifted):
                self._failed_lifts.pop((shape, rank), None)
                return lifted
            self._failed_lifts[shape, rank] += 1
            if shape == self._shapes.goal:
                self._set_aside(lifted or modular)
            words = finish(self._flip_walk.descend(words, POLISH_PATIENCE, rank - 1))
            if len(words) < rank:
                break
        return None

    def _try_in_ring(self, words: Array) -> Scheme | None:
        modular = to_scheme(words, self._shapes.target)
        scheme = modular if self._aim.ring in MODULI else self._lifter.lift(modular)
        return scheme if scheme and self._aim.admits(scheme) else None

    def _set_aside(self, scheme: Scheme) -> None:
        if scheme.rank < min(self._best_rank, self._side_ranks.get(scheme.ring, UNKNOWN)):
            self._side_ranks[scheme.ring] = scheme.rank
            self._report.candidates.append(scheme)

    def _compose(self) -> None:
        scheme = self._lifter.composed(self._shapes, self._pools)
        self._compose_at = 2 * self._flip_walk.steps
        if scheme.rank < self._best_rank and self._aim.admits(scheme):
            self._improve(scheme)

    def _polish(self, words: Array) -> None:
        """A short walk from a game of self-play."""
        polished = finish(self._flip_walk.descend(words, POLISH_PATIENCE, self._aim.rank))
        if len(polished) < len(words) and (scheme := self._try_in_ring(polished)):
            self._report.lessons.append(scheme)
            if scheme.rank < self._best_rank:
                self._improve(scheme)
            if not self._overshoots(scheme.rank):
                self._pool(polished)

    def _pool(self, words: Array) -> None:
        self._pools.add(self._shapes.goal, words)
        self._share(self._shapes.goal, words)

    def _take_shorter(self, words: Array) -> None:
        if self._passes(words, self._shapes.goal):
            self._pool(words)

    def _thin(self) -> Iterator[None]:
        """One cooling, of a scheme that did well before or of a new one from the pool."""
        goal = self._shapes.goal
        start = self._thinner.pick(self._best_rank)
        if start is None:
            first = words = self._pools.draw(goal, self._rng)
            for _ in range(NUDGES):
                moved = self._flip_walk.nudge(words)
                if len(moved) < len(words):
                    self._take_shorter(moved)
                    break
                words, self._flip_walk.steps = moved, self._flip_walk.steps + NUDGE_STEPS
            self._pools.replace(goal, first, words)
            if len(words) <= self._best_rank:
                start = self._try_in_ring(self._shapes.thinned(words, goal))
        for scheme in self._thinner.cool(start) if start and self._thinner.admits(start) else ():
            if scheme:
                self._improve(scheme)
            yield
