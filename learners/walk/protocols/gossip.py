"""Gossip: every agent keeps a model, and averages it with its neighbours' after each turn."""

from dataclasses import dataclass

import numpy as np
import scipy  # its parts load on first use, so an actor goes without them

from actors.walk.merge import Merge
from actors.walk.timetable import Timetable
from learners.walk.config import WalkConfig
from learners.walk.network.model import Network, after_losses, mirrors
from learners.walk.protocols.base import WalkProtocol, assign_hosts, steps_of_each, still_routes
from learners.walk.protocols.meetings import Every
from learners.walk.topology.chain import Chain
from rankwalk.arrays import Array


class Gossip(WalkProtocol):
    """Token i is agent i's model, and never moves. An agent that is away sits the round out."""

    def timetable(
        self, config: WalkConfig, chain: Chain, convex: bool, network: Network | None = None
    ) -> Timetable:
        n, local = len(chain.stationary), config.steps_per_turn
        length, merge = steps_of_each(config, n, convex), _mixing(chain)
        route, hosts = still_routes(n, length), assign_hosts(chain, config.actors)
        if network is None:
            return Timetable(route, hosts, Every(local, merge) if n > 1 else None)
        present = network.presence(-(-length // local))
        links = network.links(merge.sources, merge.listeners)
        return Timetable(
            route,
            hosts,
            _Rounds(merge, local, network, links, mirrors(merge), present) if n > 1 else None,
            weights=np.repeat(present, local, axis=1)[:, :length],
            step_seconds=network.conditions.step_seconds,
        )

    def shares(self, chain: Chain) -> Array:
        """The consensus weighs each agent by its stationary share."""
        return chain.stationary


@dataclass(frozen=True)
class _Rounds:
    """The merge that is left in each round, after the network's faults."""

    merge: Merge
    local_steps: int
    network: Network
    links: Array
    mirrors: Array
    present: Array
    """[agents, rounds]."""

    def __call__(self, step: int) -> Merge | None:
        if step % self.local_steps:
            return None
        merge, turn = self.merge, step // self.local_steps - 1
        present = self.present[:, turn]
        usable = present[merge.listeners] & present[merge.sources]
        outcome = self.network.carry(merge, self.links, turn, usable)
        return after_losses(merge, *outcome, self.mirrors)


def _mixing(chain: Chain) -> Merge:
    """The time-reversed chain: rows that sum to 1, with models flowing along the edges."""
    pi = chain.stationary
    matrix = scipy.sparse.csr_array(
        scipy.sparse.diags_array(1 / pi) @ chain.matrix.T @ scipy.sparse.diags_array(pi)
    )
    listeners = np.repeat(np.arange(len(pi)), np.diff(matrix.indptr))
    return Merge.of(listeners, matrix.indices, matrix.data, len(pi))
