"""Everything that a walk needs, put together from its config and from the caller's own objects."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from actors.walk.relay import Checkpoint
from actors.walk.timetable import Timetable
from learners.walk.backend import split_hosts
from learners.walk.compression.plan import make_codec
from learners.walk.config import BUILT_IN_MODELS, IN_PYTHON, WalkConfig
from learners.walk.data.dataset import Dataset
from learners.walk.inputs import central_data
from learners.walk.methods import METHODS, USUAL_ETA, Method, method_named
from learners.walk.models.dense import Dense
from learners.walk.names import names_of, without_zero_decimals
from learners.walk.network.config import NetworkConfig, read_network
from learners.walk.network.model import Network, make_network
from learners.walk.rules.base import first_kept, first_token
from learners.walk.rules.baselines import Tracking
from learners.walk.rules.constraints import Constraints
from learners.walk.stepper import Agent, WalkStepper
from learners.walk.tasks import MAX_TOKEN_NUMBERS, Own, Task, data_task, function_task
from learners.walk.topology import Graph
from learners.walk.topology.chain import Chain, make_chain
from learners.walk.topology.graphs import checked, dropped_nodes, load_graph
from learners.walk.topology.transition import own_chain, read_matrix
from rankwalk.arrays import Array
from rankwalk.config import validate
from rankwalk.errors import UserError
from rankwalk.plugins import load_factory


@dataclass(frozen=True)
class Problem:
    """A walk that is ready to start."""

    data: Dataset | None
    """Or a stand-in for it, where it stays at the sites."""
    graph: Graph
    chain: Chain
    task: Task
    timetable: Timetable
    stepper: WalkStepper
    """With every agent."""
    start: Checkpoint
    eta: float | None
    """None for a rule that was given ready made."""
    network: Network | None = None

    def fingerprint(self) -> bytes:
        """Changes with the data, graph, network or own P, and the model's size or frozen part."""
        zeros = map(np.zeros_like, self.task.model.initial())
        frozen = {} if isinstance(self.task.model, Dense) else self.task.model.weights(*zeros)
        data = (self.data.features, self.data.labels, self.data.agents) if self.data else ()
        digest = hashlib.sha256(str((self.start.states[0].shape, list(self.graph.edges))).encode())
        matrix = self.chain.matrix
        chain = (matrix.indptr, matrix.indices, matrix.data) if self.chain.is_own else ()
        network = map(np.asarray, self.network.conditions if self.network else ())
        for array in (*data, *frozen.values(), *chain, *network):
            if array is not None:
                digest.update((array.astype(str) if array.dtype == object else array).tobytes())
        digest.update(b"".join(self.task.holdings.digests))
        return digest.digest()


def read_inputs(config: WalkConfig) -> Own:
    """Whatever the config takes from this machine's files, for a process that has none of them."""
    own = Own(data=central_data(config))
    if Path(config.graph).is_file():
        own = replace(own, graph=graph_for(config, own, _agents_in(own.data)))
    if config.model not in BUILT_IN_MODELS:
        own = replace(own, factory=load_factory(config.model))
    if config.optimizer not in METHODS and not config.optimizer.startswith(IN_PYTHON):
        own = replace(own, rules={config.optimizer: load_factory(config.optimizer)})
    if config.network is not None:
        own = replace(own, network=read_network(config.network))
    if config.transition is not None:
        own = replace(own, transition=read_matrix(config.transition))
    return own


def graph_for(config: WalkConfig, own: Own, agents: Sequence[str]) -> Graph:
    """`agents` are those that the data names."""
    if own.graph is not None:
        graph = checked(own.graph, config.largest_component)
    else:
        kind = config.graph, config.directed, config.seed
        graph = load_graph(*kind, agents, config.exact_names, config.largest_component)
    if strangers := sorted(config.pins.keys() - {*graph, *dropped_nodes(graph)}):
        raise UserError(f"--pin names {strangers[0]!r}, which is not a node of the graph")
    return graph


def _agents_in(data: Dataset | None) -> list[str]:
    return np.unique(names_of(data.agents)).tolist() if data and data.agents is not None else []


def prepare(config: WalkConfig, own: Own) -> Problem:
    """Read and check everything, and draw the routes."""
    if own.sites:
        from learners.walk.sites.task import site_task

        graph = graph_for(config, own, ())
        like, task = site_task(config, own, list(graph))
        return assemble(config, own, like, graph, task)
    data = None if own.functions is not None else own.data or central_data(config)
    graph = graph_for(config, own, _agents_in(data))
    if data and data.agents is not None and (dropped := dropped_nodes(graph)):
        gone = [a for a in _agents_in(data) if a in dropped or without_zero_decimals(a) in dropped]
        tests = np.arange(len(data.labels)) >= len(data.labels) - data.test_rows
        data = data.only(~np.isin(names_of(data.agents), gone) | tests)
    nodes = list(graph)
    task = data_task(config, own, data, nodes) if data else function_task(own, nodes)
    return assemble(config, own, data, graph, task)


def assemble(
    config: WalkConfig, own: Own, data: Dataset | None, graph: Graph, task: Task
) -> Problem:
    """Set a task up to be trained over a graph."""
    chain, network = _chain(config, own, graph), _network(config, own, graph)
    method, convex = method_named(config.optimizer, own.rules), task.kind != "other"
    protocol, eta = own.protocol or method.protocol, _step_size(config, chain, method, task.kind)
    rule, constraints = method.rule(config, eta, len(graph)), Constraints(config, task.frame)
    if isinstance(rule, Tracking) and network and network.has_faults and not chain.is_reversible:
        raise UserError(
            "on a network with faults, gradient tracking needs equal flows both ways along each"
            " edge: use an undirected graph, or gossip"
        )
    timetable = protocol.timetable(config, chain, convex, network)
    hosts = _hosts(config, own, graph, timetable.hosts)
    timetable = replace(timetable, hosts=hosts, inline=config.transport == "inline")
    average = config.average or ("tail" if convex else "none")
    average_from = {"none": None, "all": 0, "tail": timetable.length // 2}[average]
    x, buffers = (array.copy() for array in task.model.initial())
    constraints.project(x)
    layout, state = first_token(rule, x, buffers, average_from)
    kept = sum(array.size for array in first_kept(rule, x).values())
    copies = len(graph) * (1 if timetable.is_still else len(timetable.route))
    if state.size * len(timetable.route) + kept * copies > MAX_TOKEN_NUMBERS:
        raise UserError(f"the tokens together would hold over {MAX_TOKEN_NUMBERS:,} numbers")
    timetable = replace(timetable, keeps=protocol.keeps or kept > 0 or config.compress)
    if config.compress:
        shapes = task.model.shapes()
        codec = make_codec(config, rule, layout, shapes, state, timetable, graph.size())
        timetable = replace(timetable, codec=codec)
    weights, by_step = chain.weights.round(9), timetable.weights
    if not (method.weighs_gradients and protocol.weighs_gradients):
        weights, by_step = np.ones(len(graph)), None if by_step is None else by_step != 0
    agents = dict(enumerate(map(Agent, graph, task.shards, weights.tolist(), strict=True)))
    stepper = WalkStepper(
        config, task.model, rule, protocol, constraints, layout, timetable.route, agents, by_step
    )
    start, given_eta = (
        Checkpoint(0, [state] * len(timetable.route)),
        eta if method.has_eta else None,
    )
    return Problem(data, graph, chain, task, timetable, stepper, start, given_eta, network)


def _hosts(config: WalkConfig, own: Own, graph: Graph, usual: Array) -> Array:
    """A protocol may add a model that is no agent's, such as a server's."""
    if own.sites and own.sites.fleet:
        hosts = own.sites.hosts
    elif config.pin:
        hosts = split_hosts(usual[: len(graph)], list(map(config.pins.get, graph)))
    else:
        return usual
    return np.append(hosts, hosts[:1].repeat(len(usual) - len(hosts)))


def _chain(config: WalkConfig, own: Own, graph: Graph) -> Chain:
    matrix = own.transition
    if matrix is None and config.transition is not None:
        matrix = read_matrix(config.transition)
    return make_chain(graph, config.laziness) if matrix is None else own_chain(matrix, graph)


def _network(config: WalkConfig, own: Own, graph: Graph) -> Network | None:
    settings = own.network
    if settings is None and config.network is not None:
        settings = read_network(config.network)
    if settings is None:
        return None
    if not isinstance(settings, NetworkConfig):
        settings = validate(NetworkConfig, settings, "network")
    return make_network(settings, graph, config.seed)


def _step_size(config: WalkConfig, chain: Chain, method: Method, kind: str) -> float:
    if not method.has_eta and (config.eta or config.epsilon):
        raise UserError("a rule that is given ready made has its own step size: give its factory")
    if config.epsilon is None:
        return config.eta or method.etas.get(kind, USUAL_ETA)
    if chain.sigma > 1 - 1e-12 and chain.is_own:
        raise UserError("this chain is periodic, so the theorem's step size is 0: give --eta")
    return min(math.log(max(chain.sigma, 1e-300)) / math.log(config.epsilon), 1.0)
