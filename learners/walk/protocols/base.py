"""What decides how models travel between agents, whatever rule updates them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use, so an actor goes without them

from actors.walk.timetable import Timetable
from learners.walk.config import WalkConfig
from learners.walk.network.model import Network
from learners.walk.topology.chain import Chain
from rankwalk.arrays import Array, Arrays

ONE_ACTOR_EACH = 16
PACKED_ACTORS = 8


class Visit(NamedTuple):
    """One step of one token. Agents are numbered in the graph's order."""

    agent: int
    came_from: int
    """The agent of the step before, or this one at the first."""
    goes_to: int
    x: Array
    kept: Arrays
    """What stays at this agent between the token's visits. It is checkpointed with the token.

    It is empty at first. Name the state of an edge after the agent at its other end.
    """


class WalkProtocol:
    """Subclass this, or `Token`, `Gossip` or `Server`. It must keep nothing in itself."""

    keeps = False
    """Set this to use `Visit.kept`."""
    weighs_gradients = True
    """Whether an agent's gradient is multiplied by 1 / (n π_i), as models follow the chain."""

    def timetable(
        self, config: WalkConfig, chain: Chain, convex: bool, network: Network | None = None
    ) -> Timetable:
        """Where each model is at each step, and when models are merged."""
        raise NotImplementedError

    def shares(self, chain: Chain) -> Array | None:
        """Each model's weight in the one that is returned. None weighs all alike."""
        return None

    def visit(self, visit: Visit, take_step: Callable[[], None]) -> None:
        """Do the agent's work. `take_step` computes a gradient and updates x."""
        take_step()


def fewest_steps(convex: bool) -> int:
    """That a run takes by default."""
    return 20_000 if convex else 3000


def steps_of_each(config: WalkConfig, agents: int, convex: bool) -> int:
    """Where all agents work at once."""
    return math.ceil((config.steps or max(fewest_steps(convex), 300 * agents)) / agents)


def still_routes(tokens: int, length: int) -> Array:
    """Token i stays at agent i."""
    return np.broadcast_to(np.arange(tokens, dtype=np.int32)[:, None], (tokens, length))


def assign_hosts(chain: Chain, actors: int | None) -> Array:
    """Equal runs of a depth-first order, so that most hops stay within a host."""
    n = len(chain.stationary)
    actors = min(n, actors or (n if n <= ONE_ACTOR_EACH else PACKED_ACTORS))
    hosts = np.empty(n, np.int32)
    hosts[scipy.sparse.csgraph.depth_first_order(chain.matrix, 0)[0]] = np.arange(n) * actors // n
    return hosts
