"""How many actors run, and on what."""

from typing import NamedTuple

from pydantic import Field

from rankwalk.config import Config


class ActorsConfig(Config):
    """The Ray actors. By default their numbers follow the size of the machine or cluster."""

    players: int | None = Field(default=None, ge=1, le=100_000)
    """Self-play actors."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """Torch threads of the inference server, and of the learner."""
    dashboard: bool = True
    """Serve Ray's dashboard from a private Ray."""


class Plan(NamedTuple):
    players: int
    threads: int
    player_cpus: int
    """CPUs that Ray reserves for each player."""
    network_cpus: int
    """CPUs that Ray reserves for the server, and for the learner."""


def plan_actors(config: ActorsConfig, cpus: int, largest_node: int, gpu: bool) -> Plan:
    """Share `cpus` out. Where there are too few, actors reserve none, so that all can start.

    On CPUs the network costs several times what the trees do, so it gets most of the cores, and
    more players than it has threads would only wait for it.
    """
    threads = config.threads or (1 if gpu else max(1, min(8, 3 * min(cpus, largest_node) // 8)))
    network_cpus = min(threads, min(cpus, largest_node) // 2)
    spare = cpus - 2 * network_cpus
    players = config.players or max(1, spare if gpu else min(spare, threads))
    return Plan(players, threads, int(players <= spare), network_cpus)
