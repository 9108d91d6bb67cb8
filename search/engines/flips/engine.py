"""The driver's side of the walkers: it gathers what they know, and briefs each on the rest."""

import itertools
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from rankwalk.arrays import Array, Arrays, nest, section
from rankwalk.display import Display, Plot
from rankwalk.errors import UserError
from rankwalk.jit import is_cached
from search.engines.base import Call, Engine, Run
from search.engines.flips.additions import anneal
from search.engines.flips.config import SWEPT, FlipsSettings
from search.engines.flips.integers import lifts_slowly, never_lifts
from search.engines.flips.invariants import digest
from search.engines.flips.kernel import MAX_RANK
from search.engines.flips.messages import MAX_GAMES, Aim, Briefing, FlipReport
from search.engines.flips.pools import Pools
from search.engines.flips.shapes import Shapes, key_of, to_words
from search.engines.flips.walk import KERNELS
from search.engines.flips.walker import FlipWalker
from search.engines.flips.words import WIDE_BITS
from search.schemes.lift import can_lift
from search.schemes.scheme import MODULAR, MODULI, Ring, Scheme, naive_rank
from search.schemes.targets import Target
from search.schemes.verify import BAD_DENOMINATORS, WrongSchemeError

NEWEST = 3
"""Schemes of each pool in a briefing. A walker's first has them all."""
MAX_DIGESTS = 1_000_000


class FlipsEngine(Engine[FlipsSettings]):
    """Walkers follow random flips from correct schemes to correct schemes of lower rank."""

    name, role = "flips", "walker"
    display = Display(
        rates=("flips",),
        live={"distinct": "{distinct_schemes:,}", "flips/s": "{flips_per_second:,}"},
        facts={
            "Flip graph": "{flips:,} flips in {walks:,} walks",
            "Distinct schemes": "{distinct_schemes:,} at this rank, by invariants",
        },
        plots=(
            Plot("Distinct schemes at the best rank", {"distinct_schemes": ""}, stepped=True),
            Plot("Flips per second", {"flips_per_second": ""}),
        ),
    )

    def __init__(self, run: Run[FlipsSettings]) -> None:
        super().__init__(run)
        config = run.config.flips
        self._modulus = _modulus(run)
        self._section = "flips" if self._modulus == 2 else "flips-mod3"
        self._shapes = Shapes(run.target, config.grow, self._modulus)
        self._pools = Pools(config.pool)
        self._ternary = self._modulus == 3 and never_lifts(run.target, run.config.ring)
        self._check()
        kernels: list[Callable[..., object]] = [
            KERNELS[self._modulus, self._shapes.is_wide(self._shapes.goal)]
        ]
        kernels += [anneal] if run.config.objective == "additions" else []
        self.compiled, self.has_begun = all(is_cached(k) for k in kernels), False
        self._games: deque[Array] = deque(maxlen=16 * MAX_GAMES)
        self._digests: set[int] = set()
        self._rank = run.best.rank
        if state := section(run.checkpoint, self._section):
            self._pools.merge(state)
            if state["digest_rank"][0] == self._rank:
                self._digests.update(state["digests"].tolist())
        self._known = run.known(run.target)
        helping = (run.known(self._shapes.target_of(s)) for s in [*self._shapes.shares][1:])
        for scheme in itertools.chain(self._known, *helping):
            if (words := self._words(scheme)) is not None:
                self._pools.add(key_of(scheme.target), words)
        self.on_best(run.best)
        if run.start and (words := self._words(run.start)) is not None:
            self._pools.add(key_of(run.start.target), words)

    def worker(self, index: int) -> FlipWalker:
        config = self.run.config
        aim = Aim(config.ring, self.run.goal, config.objective == "additions", config.ternary)
        return FlipWalker(self._shapes, config.flips, aim, self.run.rng(index))

    def brief(self, call: Call) -> Briefing:
        games = [self._games.pop() for _ in range(min(MAX_GAMES, len(self._games)))]
        pools = self._pools.export(None if call.first else NEWEST)
        thins = call.first and self.run.config.objective == "additions"
        starts = [*self._known, self.run.best] if thins else []
        return Briefing(pools, self._rank, self._additions, games, starts)

    def absorb(self, report: FlipReport) -> None:  # type: ignore[override]
        self.has_begun = True
        for scheme in report.candidates:
            self.run.offer(scheme)
        for scheme in report.by_products:
            self.run.donate(scheme)
        self._pools.merge(report.pools)
        if len(self._digests) < MAX_DIGESTS:
            self._digests.update(pattern for rank, pattern in report.digests if rank == self._rank)
        for scheme in (*report.lessons, *report.candidates):
            self.run.share(self, scheme)

    def on_best(self, best: Scheme) -> None:
        if best.rank < self._rank:
            self._digests.clear()
        self._rank, self._additions = best.rank, best.additions
        if (words := self._words(best)) is not None:
            self._pools.add(self._shapes.goal, words)
            self._digests.add(digest(words, self._shapes.goal, best.target.matmul is not None))

    def on_shared(self, scheme: Scheme) -> None:
        """Have a walker polish it."""
        if (words := self._words(scheme)) is not None:
            self._games.append(words)

    def snapshot(self) -> Arrays:
        digests = np.array(sorted(self._digests), np.int64)
        own = {"digests": digests, "digest_rank": np.array([self._rank])}
        return nest({self._section: self._pools.export() | own})

    def metrics(self) -> dict[str, float]:
        """Schemes of the best rank that differ in their invariants."""
        return {"distinct_schemes": len(self._digests)}

    def sweep_space(self) -> dict[str, object]:
        return dict(SWEPT)

    def _words(self, scheme: Scheme) -> Array | None:
        """None for one from which this search cannot walk."""
        return None if self._ternary and not scheme.is_ternary else _words(scheme, self._modulus)

    def _check(self) -> None:
        run, name, side = self.run, self.run.target.name, max(self.run.target.sides)
        if side > WIDE_BITS:
            raise UserError(
                f"{name} is too large for flips: a factor has {side} entries, and the limit"
                f" is {WIDE_BITS} (16x16x16 fits)"
            )
        prime, ring = self._modulus, MODULAR[self._modulus]
        if (rank := naive_rank(run.target, ring)) == 0:
            raise UserError(f"{name} is zero mod {prime}, where flips walk: divide it by {prime}")
        if rank + run.config.flips.margin > MAX_RANK:
            raise UserError(
                f"{name} is too large for flips: its naive rank is {rank:,}, and the limit is"
                f" {MAX_RANK:,}"
            )
        if run.config.ring not in MODULI and not (self._ternary or can_lift(run.target, rank)):
            goal = run.config.ring.upper()
            raise UserError(f"{name} is too large to lift to {goal}: search with --ring {ring}")
        if run.config.start_from and run.start and self._ternary and not run.start.is_ternary:
            raise UserError(
                f"{name} is too large to lift, so flips walk it within -1, 0 and 1. The start has"
                " other coefficients: search with --ring z2 or z3"
            )
        if run.start and run.config.engine == "flips" and _words(run.start, prime) is None:
            raise UserError(
                f"the start has {BAD_DENOMINATORS[ring]}, so it has no form mod {prime}, where"
                " flips walk: use --engine numerical"
            )
        if run.start and (shape := key_of(run.start.target)) != self._shapes.goal:
            if not Shapes(run.target, grow=True).can_use(shape):
                raise UserError(
                    f"the start is a scheme for {run.start.target.name}, which is neither {name}"
                    " nor a matrix shape near it: give a nearer --target, or none"
                )
            if not self._shapes.grow:
                raise UserError("a start for another shape is of no use with --flips.no-grow")


def _modulus(run: Run[FlipsSettings]) -> int:
    config = run.config
    if config.flips.modulus:
        return config.flips.modulus
    thins = config.objective == "additions" and not never_lifts(run.target, config.ring)
    if thins or section(run.checkpoint, "flips"):  # its pools are mod 2
        return MODULI.get(config.ring, 2)
    return modulus_for(run.target, config.ring, run.start)


def modulus_for(target: Target, ring: Ring, start: Scheme | None = None) -> int:
    """The prime to walk in. Mod 2 is the quicker, but loses halves and signs, and must lift."""
    if ring in MODULI:
        return MODULI[ring]
    if never_lifts(target, ring):
        return 3
    if ring == "q":
        return 2 if start and _words(start, 3) is None else 3
    arrays = () if target.matmul else (target.tensor, *(start.factors if start else ()))
    if not arrays or any(np.abs(array).max() > 1 for array in arrays):
        return 2
    return 3 if target.tensor.min() < 0 or lifts_slowly(target) else 2


def _words(scheme: Scheme, modulus: int) -> Array | None:
    """None for a scheme over Q that has this prime in a denominator."""
    with suppress(WrongSchemeError):
        return to_words(scheme, modulus)
    return None
