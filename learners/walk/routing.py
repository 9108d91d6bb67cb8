"""Makes the timetable of a run: how long it is, where the tokens go, and who hosts whom."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from learners.walk.chain import Chain
from learners.walk.config import WalkConfig
from learners.walk.randomness import Stream, generator
from learners.walk.timetable import WalkTimetable, follow_chain
from rankwalk.arrays import Array
from rankwalk.errors import UserError

ONE_ACTOR_EACH = 16
PACKED_ACTORS = 8
MOST_DEFAULT_STEPS = 2_000_000


def make_timetable(config: WalkConfig, chain: Chain, convex: bool) -> WalkTimetable:
    n, hosts = len(chain.stationary), _hosts(config, chain)
    least = 20_000 if convex else 3000
    if config.optimizer == "gossip":
        rounds = math.ceil((config.steps or max(least, 300 * n)) / n)
        route = np.broadcast_to(np.arange(n, dtype=np.int32)[:, None], (n, rounds))
        return WalkTimetable(route, hosts, _gossip_weights(chain), merge_every=1)
    tokens = config.tokens
    steps = config.steps or _default_steps(config, chain, least, convex)
    route = _routes(config, chain, math.ceil(steps / tokens))
    if (missed := n - len(np.unique(route))) and not config.allow_unvisited:
        needed = _steps_to_cover(config, chain)
        raise UserError(
            f"{steps:,} steps never visit {missed:,} of the {n:,} agents, whose data would be left"
            f" out. This walk needs {f'{needed:,}' if needed else f'over {MOST_DEFAULT_STEPS:,}'}:"
            " raise --steps, use a better connected graph, or add --allow-unvisited"
        )
    mixing = [dict.fromkeys(range(tokens), 1 / tokens)] * tokens
    return WalkTimetable(route, hosts, mixing, config.merge_every)


def _default_steps(config: WalkConfig, chain: Chain, least: int, convex: bool) -> int:
    """A convex model gets enough independent visits to end within about 1% of its optimum."""
    cover = _steps_to_cover(config, chain) or MOST_DEFAULT_STEPS
    wanted = max(least, 3 * cover, 2000 * chain.slowness if convex else 0)
    return 1000 * math.ceil(min(wanted, MOST_DEFAULT_STEPS) / 1000)


def _steps_to_cover(config: WalkConfig, chain: Chain) -> int | None:
    for steps in (MOST_DEFAULT_STEPS // 100, MOST_DEFAULT_STEPS):
        agents, first = np.unique(
            _routes(config, chain, steps // config.tokens).T, return_index=True
        )
        if len(agents) == len(chain.stationary):
            return int(first.max()) + 1
    return None


def _routes(config: WalkConfig, chain: Chain, length: int) -> Array:
    """A longer route begins with the shorter one."""
    route, matrix = np.empty((config.tokens, length), np.int32), chain.matrix
    for token, row in enumerate(route):
        uniform = generator(config.seed, Stream.ROUTE, token).random(length)
        row[0] = np.searchsorted(chain.stationary.cumsum()[:-1], uniform[0])
        follow_chain(matrix.indptr, matrix.indices, matrix.data, uniform, row)
    return route


def _gossip_weights(chain: Chain) -> list[dict[int, float]]:
    """The time-reversed chain: rows that sum to 1, with models flowing along the edges."""
    pi = chain.stationary
    matrix = sparse.csr_array(sparse.diags_array(1 / pi) @ chain.matrix.T @ sparse.diags_array(pi))
    columns, weights = (np.split(x, matrix.indptr[1:-1]) for x in (matrix.indices, matrix.data))
    return [
        dict(zip(c.tolist(), w.tolist(), strict=True))
        for c, w in zip(columns, weights, strict=True)
    ]


def _hosts(config: WalkConfig, chain: Chain) -> Array:
    """Equal runs of a depth-first order, so that most hops stay within a host."""
    n = len(chain.stationary)
    actors = min(n, config.actors or (n if n <= ONE_ACTOR_EACH else PACKED_ACTORS))
    hosts = np.empty(n, np.int32)
    hosts[csgraph.depth_first_order(chain.matrix, 0)[0]] = np.arange(n) * actors // n
    return hosts
