"""A network's settings, laid over a graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from actors.walk.merge import Cost, Merge
from learners.walk.names import canonical
from learners.walk.network.conditions import Conditions, presence, send_all
from learners.walk.network.config import AgentSettings, LinkSettings, NetworkConfig
from learners.walk.topology import Graph
from rankwalk.arrays import Array, Arrays
from rankwalk.config import Config
from rankwalk.errors import UserError
from rankwalk.randomness import Stream, generator

SHUFFLES = 32


@dataclass(frozen=True)
class Network:
    """Agents are numbered in the graph's order, and the server comes after them."""

    config: NetworkConfig
    conditions: Conditions
    edges: Array
    """A sorted number for each pair of neighbours. Its place is the pair's link."""

    @property
    def has_faults(self) -> bool:
        """Whether anything can be lost or gone."""
        net = self.conditions
        return bool(net.away.any() or net.down.any() or net.loss.any())

    def in_words(self) -> str:
        """The values that were drawn, so that a wrong unit shows at once."""
        net, links = self.conditions, slice(len(self.edges) or 1)
        spans = {
            "step {} ms": 1e3 * net.step_seconds[:-1],
            "latency {} ms": 1e3 * net.latency[links],
            "{} Mbit/s": 8e-6 / net.seconds_per_byte[links],
            "{}% lost": 100 * net.loss[links],
            "agents {}% away": 100 * net.away[:-1],
            "edges {}% down": 100 * net.down[links],
        }
        return ", ".join(form.format(_span(v)) for form, v in spans.items() if v.any())

    def slowed(self, turns: float) -> float:
        """Roughly what a walk's mixing time becomes: moves fail, and an absence can cut it off."""
        net, config = self.conditions, self.config
        away, down = float(net.away.max()), float(net.down.max())
        lost = float(net.loss.max()) ** (config.retries + 1)
        waits = config.absence * away + config.outage * down
        return (turns + 4 * waits) / ((1 - away) * (1 - down) * (1 - lost))

    def links(self, senders: Array, receivers: Array) -> Array:
        """The edge between each two agents, or else the server link of the first in order."""
        pairs = _pairs(senders, receivers, len(self.conditions.away))
        places = np.searchsorted(self.edges, pairs)
        found = np.append(self.edges, -1)[places] == pairs
        return np.where(found, places, len(self.edges) + np.minimum(senders, receivers))

    def presence(self, turns: int) -> Array:
        """[agents, turns]: who is there."""
        return presence(self.conditions, turns)

    def carry(self, merge: Merge, links: Array, turn: int, usable: Array) -> tuple[Array, Cost]:
        """Which entries of a merge arrive, and at what cost. Only those in `usable` are tried."""
        sent = merge.cost.copies > 0
        tried = np.flatnonzero(sent & usable)
        names = -1 - _numbered(merge.listeners[tried], merge.sources[tried])
        arrives, cost = ~sent, Cost.instant(np.zeros(len(sent), bool))
        outcome = send_all(self.conditions, links[tried], turn, names)
        for column, values in zip((arrives, *cost), outcome, strict=True):
            column[tried] = values
        return arrives, cost


def make_network(config: NetworkConfig, graph: Graph, seed: int) -> Network:
    """Draw each edge's and each agent's values, and apply the exceptions."""
    rng, n = generator(seed, Stream.NETWORK), len(graph)
    number = {node: i for i, node in enumerate(graph)}
    ends = np.array([(number[a], number[b]) for a, b in graph.edges], np.int64).reshape(-1, 2)
    edges = np.unique(_pairs(ends[:, 0], ends[:, 1], n + 1))
    key, orders = int(rng.integers(2**62)), [rng.permutation(n) for _ in range(SHUFFLES)]
    slow = rng.permutation(n)[: round(config.slow * n)]
    agents = _drawn(config, list(AgentSettings.model_fields), n + 1, rng)
    agents["step_time"][slow] *= config.slowdown
    agents["away"][n] = 0
    links = _drawn(config, list(LinkSettings.model_fields), len(edges) + n, rng)
    _override(links, config.server, len(edges) + np.arange(n), rng)
    for name, settings in config.agents.items():
        _override(agents, settings, np.array([_number_of(name, number)]), rng)
    listed: set[int] = set()
    for edge in config.edges:
        a, b = (np.array([_number_of(name, number)]) for name in edge.between)
        place = np.flatnonzero(edges == _pairs(a, b, n + 1))
        if not len(place) or place.item() in listed:
            fault = "is listed twice" if len(place) else "is not in the graph"
            raise UserError(f"the network's edge between {list(edge.between)} {fault}")
        listed.add(place.item())
        _override(links, edge, place, rng)
    conditions = Conditions(
        *(key, agents["step_time"], agents["away"], np.array(orders, np.int32)),
        *(links["latency"], 1 / links["bandwidth"], links["loss"], links["down"]),
        *(config.absence, config.outage, config.timeout, config.retries),
    )
    return Network(config, conditions, edges)


def after_losses(merge: Merge, arrives: Array, cost: Cost, mirror: Array) -> Merge:
    """Each listener puts its own model in the place of one that did not come.

    If a message fails, its `mirror`, the one the other way, is not used either. So a merge that
    keeps the models' sum still does.
    """
    failed = ~(arrives & arrives[mirror])
    own = merge.listeners == merge.sources
    weights = np.where(failed, 0, merge.weights)
    weights[own] += np.bincount(merge.listeners, merge.weights * failed)
    stays = own | ~failed | (cost.copies > 0)
    return Merge(
        merge.listeners[stays],
        merge.sources[stays],
        weights[stays],
        Cost(*(column[stays] for column in cost)),
    )


def mirrors(merge: Merge) -> Array:
    """For each entry, the one that goes the other way, or itself if there is none."""
    forth = _numbered(merge.listeners, merge.sources)
    back, order = _numbered(merge.sources, merge.listeners), np.argsort(forth)
    places = order[np.searchsorted(forth[order], back).clip(max=len(forth) - 1)]
    return np.where(forth[places] == back, places, np.arange(len(forth)))


def _span(values: Array) -> str:
    ends = (f"{float(f'{end:.3g}'):g}" for end in (values.min(), values.max()))
    return " to ".join(dict.fromkeys(ends))


def _numbered(first: Array, second: Array) -> Array:
    numbers: Array = (first.astype(np.int64) << 24) + second
    return numbers


def _pairs(a: Array, b: Array, size: int) -> Array:
    pairs: Array = np.minimum(a, b).astype(np.int64) * size + np.maximum(a, b)
    return pairs


def _drawn(settings: Config, names: Sequence[str], count: int, rng: Generator) -> Arrays:
    """A range takes as many random numbers as a single value, so one key never shifts another."""
    ends = {name: np.broadcast_to(getattr(settings, name), 2) for name in names}
    return {name: rng.uniform(low, high, count) for name, (low, high) in ends.items()}


def _override(values: Arrays, settings: Config, places: Array, rng: Generator) -> None:
    for name, drawn in _drawn(settings, list(values), len(places), rng).items():
        if name in settings.model_fields_set:
            values[name][places] = drawn


def _number_of(name: str, number: dict[str, int]) -> int:
    if canonical(name) not in number:
        raise UserError(
            f"the network names the agent {name!r}, which is not in the graph."
            f" Its nodes are {list(number)[:5]} and so on"
        )
    return number[canonical(name)]
