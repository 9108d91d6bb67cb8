"""The methods that workers carry out. Each says which goals it takes, and makes their jobs."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from numpy.random import Generator

from rankwalk.arrays import Array, Arrays, nest, section
from rankwalk.errors import UserError
from search.campaign.goals import Goal
from search.campaign.worker import CampaignWorker, Job, Result
from search.engines.flips.config import FlipsConfig
from search.engines.flips.engine import modulus_for
from search.engines.flips.integers import never_lifts
from search.engines.flips.messages import Aim, Briefing
from search.engines.flips.pools import UNKNOWN, Pools
from search.engines.flips.serendipity import Annealed, annealed, can_anneal
from search.engines.flips.shapes import Shapes, key_of, to_words
from search.engines.flips.walker import FlipWalker
from search.engines.flips.words import WIDE_BITS
from search.engines.numerical.config import NumericalConfig
from search.engines.numerical.engine import MAX_ENTRIES, MAX_SIDE
from search.engines.numerical.summands import Summands
from search.engines.numerical.worker import Findings, NumericalWorker
from search.schemes.blocks import Shape
from search.schemes.compose import MAX_SIDE as MAX_COMPOSED
from search.schemes.compose import Composer
from search.schemes.deleting import MAX_RANK, deleted, longer_shapes
from search.schemes.integral import Integral, integral
from search.schemes.lift import can_lift
from search.schemes.scheme import MODULAR, MODULI, Ring, Scheme, naive_rank, naive_scheme
from search.schemes.targets import matmul
from search.schemes.verify import WrongSchemeError
from search.store.library.catalogue import Library, ReplacedError

JOB_SECONDS = 1.0
NEWEST = 8
"""Schemes of each pool that go with a job."""
ON_SMALL_MATRICES = 0.05
"""Least squares and annealing seldom beat the flips there, so they get this much of the claim."""
GOAL_AS_HELPER = 0.05
ON_WIDE, WIDE_GAP = 0.05, 2
"""The claim of the flips on a wide shape, and how far above its best rank they may start."""
BASES_PER_JOB = 9
ANNEAL_WORK = 2e7
"""Moves times products in each round of a job of one second."""


class Means(NamedTuple):
    """What the methods work from."""

    library: Library
    composers: Mapping[Ring, Composer]
    rng: Generator
    goals: list[Goal]


class Method:
    """The driver's side of a method."""

    def __init__(self, means: Means, saved: Arrays) -> None:
        (self._library, self._composers, self._rng, _), self._saved = means, saved

    def weight(self, goal: Goal) -> float:
        """How well it suits a goal. With 0, it does not take it."""
        raise NotImplementedError

    def job(self, goal: Goal, earlier: int) -> Job | None:
        """The next, after this many with no gain nearby. None if it has nothing to work from."""
        raise NotImplementedError

    def charge(self, earlier: int) -> float:
        """The idle time that such a job adds."""
        return JOB_SECONDS

    def absorb(self, goal: Goal, result: Result) -> None:
        """Take in a job's state. It may add to the job's candidates."""

    def snapshot(self) -> Arrays:
        """What `saved` is when the campaign resumes."""
        return {}


class _DeleteJob(NamedTuple):
    source: Scheme
    shape: Shape
    rank: int
    """To beat."""
    at_random: bool

    def run(self, worker: CampaignWorker) -> Result:
        source, rng = self.source, worker.rng if self.at_random else None
        left = deleted(integral(source), self.shape, source.ring, rng)
        if left.rank >= self.rank:
            return Result()
        origin = f"{source.target.name}:{source.rank} less an index"
        return Result([replace(left.scheme(source.ring), origin=origin)])


class Deleting(Method):
    """Deletes an index of a stored scheme with one side longer."""

    def weight(self, goal: Goal) -> float:
        return float(goal.target.matmul is not None and min(goal.target.matmul) > 1)

    def job(self, goal: Goal, earlier: int) -> Job | None:
        """The sources take turns, the likeliest first. Later rounds delete at random."""
        shape, sources = goal.target.shape, []
        for longer in longer_shapes(shape):
            with suppress(UserError):  # past the limit of a matrix product
                entries = self._library.entries(matmul(*longer), goal.ring)
                shrinks = math.prod(shape) / math.prod(longer)
                sources += [
                    (place, entry.rank * shrinks, entry)
                    for place, entry in enumerate(entries)
                    if entry.rank <= MAX_RANK
                ]
        if not sources:
            return None
        *_, entry = sorted(sources, key=lambda source: source[:2])[earlier % len(sources)]
        return _DeleteJob(
            self._library.read(entry, goal.ring), shape, goal.rank, earlier >= len(sources)
        )

    def charge(self, earlier: int) -> float:
        """A few jobs get nearly all that there is to get from the same sources."""
        return JOB_SECONDS * (1 + earlier) ** 2


class _AnnealJob(NamedTuple):
    starts: list[tuple[Integral, Shape]]
    ranks: Array
    rank: int
    """To beat."""
    work: float

    def run(self, worker: CampaignWorker) -> Result:
        """A short cooling of each base, and then longer ones of fewer and fewer of the best."""
        starts, found = self.starts, list[Annealed]()
        while starts:
            each = self.work / len(starts)
            cooled = [
                annealed(b, s, self.ranks, round(each / b.rank), worker.rng) for b, s in starts
            ]
            found += (cooled := sorted(cooled, key=lambda x: x.rank))
            starts = [(x.base, tuple(map(sum, x.cuts))) for x in cooled[: len(cooled) // 3]]
        best = min(found, key=lambda x: x.rank)
        return Result(state=best if best.rank < self.rank else None)


class Annealing(Method):
    """Walks from the bases that come nearest for a goal, aiming for shared factors."""

    def weight(self, goal: Goal) -> float:
        shape = goal.target.matmul
        if shape is None or max(shape) > MAX_COMPOSED or sorted(shape)[1] < 3:
            return 0.0
        return 1.0 if goal.is_wide else ON_SMALL_MATRICES

    def job(self, goal: Goal, earlier: int) -> Job | None:
        """Later jobs draw from further down the list, and cool for longer."""
        if (composer := self._composers.get(goal.ring)) is None:
            return None
        plan = composer.plan(goal.target.shape)
        near = plan.runners_up(goal.target.shape, BASES_PER_JOB * (1 + earlier))
        drawn = (near[i] for i in self._rng.permutation(len(near))[:BASES_PER_JOB])
        starts = [(x, shape) for base, shape in drawn if can_anneal(x := base.cached)]
        work = ANNEAL_WORK * self.charge(earlier)
        return _AnnealJob(starts, plan.ranks, goal.rank, work) if starts else None

    def charge(self, earlier: int) -> float:
        return JOB_SECONDS * min(1 + earlier, 8) / 4

    def absorb(self, goal: Goal, result: Result) -> None:
        """The base goes to the library too, as it may serve other shapes."""
        if (found := result.state) and found.rank < goal.rank:
            with suppress(ReplacedError):
                scheme = self._composers[goal.ring].applied(*found[1:])
                base = replace(
                    found.base.scheme("z"),
                    found_by="flips",
                    origin=f"annealed as a base for {goal.key}",
                )
                result.candidates += [replace(scheme, origin=f"an annealed {scheme.origin}"), base]


@dataclass(frozen=True)
class _Shapes(Shapes):
    """A helping shape that is itself a goal has its own jobs, and so needs little of this one."""

    goals: frozenset[Shape] = frozenset()

    @cached_property
    def shares(self) -> dict[Shape, float]:
        others = self.goals - {self.goal}
        usual = Shapes(self.target, self.grow, self.modulus).shares
        return {s: share * (GOAL_AS_HELPER if s in others else 1) for s, share in usual.items()}


class _FlipJob(NamedTuple):
    name: str
    shapes: Shapes
    ring: Ring
    briefing: Briefing

    def run(self, worker: CampaignWorker) -> Result:
        shapes, aim = self.shapes, Aim(self.ring, 0, additions=False)
        walker = worker.search(
            self.name, lambda: FlipWalker(shapes, FlipsConfig(), aim, worker.rng)
        )
        report = walker.work(self.briefing, JOB_SECONDS)
        return Result([*report.by_products, *report.candidates], state=report.pools)


class Flipping(Method):
    """Walks on the flip graph. All narrow matrix products of a ring share their pools."""

    def __init__(self, means: Means, saved: Arrays) -> None:
        super().__init__(means, saved)
        self._pools: dict[str, Pools] = {}
        self._matrices = frozenset(g.target.matmul for g in means.goals if g.target.matmul)
        self._shapes: dict[Goal, Shapes] = {}
        self._pooled: dict[str, set[str]] = defaultdict(set)

    def weight(self, goal: Goal) -> float:
        if goal.is_wide:
            return ON_WIDE * (
                goal.target.matmul is not None and max(goal.target.sides) <= WIDE_BITS
            )
        rank = naive_rank(goal.target, MODULAR[modulus_for(goal.target, goal.ring)])
        return float(rank > 0 and (goal.ring in MODULI or can_lift(goal.target, rank)))

    def job(self, goal: Goal, earlier: int) -> Job | None:
        """A wide goal is walked only from its own stored schemes, if one is near its best rank."""
        ternary = never_lifts(goal.target, goal.ring)
        near = goal.rank + WIDE_GAP if goal.is_wide else UNKNOWN
        if goal not in self._shapes:
            modulus, others = modulus_for(goal.target, goal.ring), self._matrices
            self._shapes[goal] = _Shapes(
                goal.target,
                not goal.is_wide,
                modulus,
                others if goal.target.matmul else frozenset(),
            )
        shapes = self._shapes[goal]
        pools, pooled = self._pools_of(goal), self._pooled[_family(goal)]
        for shape in shapes.shares:
            target = shapes.target_of(shape)
            for entry in self._library.entries(target, "zt" if ternary else goal.ring):
                if entry.file not in pooled and entry.rank <= min(near, pools.best(shape) + 1):
                    pooled.add(entry.file)
                    with suppress(WrongSchemeError):  # it has this prime in a denominator
                        scheme = self._library.read(entry, goal.ring, target)
                        pools.add(key_of(target), to_words(scheme, shapes.modulus))
        if pools.best(shapes.goal) > near:
            return None
        briefing = Briefing(pools.export(NEWEST, shapes.shares), goal.rank, 0, [])
        return _FlipJob(f"flips {goal.ring} {goal.key}", shapes, goal.ring, briefing)

    def absorb(self, goal: Goal, result: Result) -> None:
        self._pools_of(goal).merge(result.state)

    def snapshot(self) -> Arrays:
        return self._saved | nest({name: pools.export() for name, pools in self._pools.items()})

    def _pools_of(self, goal: Goal) -> Pools:
        if (name := _family(goal)) not in self._pools:
            self._pools[name] = Pools(FlipsConfig().pool)
            if saved := section(self._saved, name):
                self._pools[name].merge(saved)
        return self._pools[name]


def _family(goal: Goal) -> str:
    return f"{goal.ring} {'matrices' if goal.target.matmul and not goal.is_wide else goal.key}"


class _NumericalJob(NamedTuple):
    name: str
    best: Scheme

    def run(self, worker: CampaignWorker) -> Result:
        def make() -> NumericalWorker:
            summands = Summands(self.best.target, (config := NumericalConfig()).split)
            return NumericalWorker(summands, config, "q", 0, worker.rng)

        report = worker.search(self.name, make).work(Findings(schemes={0: self.best}), JOB_SECONDS)
        found = [*report.candidates, report.schemes.get(0, self.best)]
        return Result([scheme for scheme in found if scheme.rank < self.best.rank])


class Solving(Method):
    """Least squares, made exact over Q."""

    def weight(self, goal: Goal) -> float:
        sides = goal.target.sides
        if goal.ring != "q" or max(sides) > MAX_SIDE or math.prod(sides) > MAX_ENTRIES:
            return 0.0
        return ON_SMALL_MATRICES if goal.target.matmul else 1.0

    def job(self, goal: Goal, earlier: int) -> Job:
        stored = self._library.schemes(goal.target, "q", range(goal.rank + 1))
        best = next(stored, None) or naive_scheme(goal.target, "q")
        return _NumericalJob(f"numerical {goal.key}", replace(best, origin=None))


METHODS: dict[str, type[Method]] = {
    "anneal": Annealing,
    "delete": Deleting,
    "flips": Flipping,
    "numerical": Solving,
}
