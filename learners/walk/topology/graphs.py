"""Graphs of agents, by name or from a file. Nodes are strings, and every graph is connected."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import networkx as nx

from learners.walk.names import canonical
from learners.walk.topology import Graph
from rankwalk.errors import UserError

"""A networkx `Graph` or `DiGraph`."""
MAX_NODES = 200_000
MAX_EDGES = 5_000_000
KINDS = "ring:N, grid:RxC, star:N, complete:N, erdos-renyi:N, small-world:N, scale-free:N"


def load_graph(
    spec: str,
    directed: bool,
    seed: int,
    agents: Sequence[str] = (),
    exact_names: bool = False,
    largest: bool = False,
) -> Graph:
    """A kind without a size, such as `ring`, is laid over `agents`."""
    if Path(spec).is_file():
        from learners.walk.topology.files import read_graph  # pyarrow is slow to import

        return checked(read_graph(Path(spec), directed, exact_names), largest)
    kind, *numbers = spec.lower().split(":")
    if kind not in _MAKERS:
        raise UserError(f"there is no graph file {spec!r}, and it is none of {KINDS}")
    if directed and kind not in ("ring", "erdos-renyi"):
        raise UserError("--directed applies only to an edge list, ring and erdos-renyi")
    try:
        size, *extra = numbers or [str(len(agents))]
        sides = [int(side) for side in size.split("x")]
        if min(sides) < 1 or math.prod(sides) > MAX_NODES or len(sides) > 1 + (kind == "grid"):
            raise ValueError(f"it needs 1 to {MAX_NODES:,} nodes")
        for attempt in range(20):  # a random graph may come out in pieces
            graph = _MAKERS[kind](sides, directed, seed + attempt, *map(float, extra))
            if len(_components(graph)) == 1:
                break
    except (ValueError, TypeError, OverflowError, nx.NetworkXError) as error:
        reason = "it has too many numbers" if isinstance(error, TypeError) else error
        raise UserError(f"cannot make the graph {spec!r}: {reason}. Kinds: {KINDS}") from None
    names = map(str, range(len(graph))) if numbers else agents
    return checked(nx.relabel_nodes(graph, dict(zip(graph, names, strict=True))), largest)


def checked(graph: Graph, largest: bool = False) -> Graph:
    """A simple copy with strings for nodes, if a walk can reach every node from every other.

    With `largest`, nodes outside the largest such part are dropped, and `dropped_nodes` has them.
    """
    check_size(len(graph), graph.number_of_edges())
    names = {node: canonical(str(node)) for node in graph}
    name, count = Counter(names.values()).most_common(1)[0]
    if count > 1:
        raise UserError(f"{count} nodes of the graph are named {name!r}: give each its own name")
    simple = nx.DiGraph() if graph.is_directed() else nx.Graph()
    simple.add_nodes_from(names.values())
    simple.graph.update({"dropped": before} if (before := dropped_nodes(graph)) else {})
    simple.add_edges_from((names[a], names[b]) for a, b in graph.edges() if a != b)
    parts = sorted(_components(simple), key=len, reverse=True)
    if len(parts) > 1 and not largest:
        kind = "strongly connected" if simple.is_directed() else "connected"
        raise UserError(
            f"the graph is not {kind}: it has {len(parts)} parts, and no walk goes both ways"
            f" between {sorted(parts[-1])[:3]} and {min(parts[0])!r}. Add edges, or keep the"
            f" largest part, of {len(parts[0]):,} nodes, with --largest-component"
        )
    if dropped := [node for node in simple if node not in parts[0]]:
        simple.remove_nodes_from(dropped)
        simple.graph["dropped"] = dropped
    return simple


def dropped_nodes(graph: Graph) -> list[str]:
    """Those that lay outside the largest component."""
    return list(graph.graph.get("dropped", ()))


def check_size(nodes: int, edges: int) -> None:
    """Refuse a graph that is empty, or past the limits."""
    if not 0 < nodes <= MAX_NODES or edges > MAX_EDGES:
        raise UserError(f"a graph needs 1 to {MAX_NODES:,} nodes, and at most {MAX_EDGES:,} edges")


def _components(graph: Graph) -> list[set[str]]:
    find = nx.strongly_connected_components if graph.is_directed() else nx.connected_components
    return list(find(graph))


def _limited(edges: float) -> None:
    if edges > MAX_EDGES:
        raise ValueError(f"it would have more than {MAX_EDGES:,} edges")


def _grid(sides: list[int], directed: bool, seed: int) -> Graph:
    if len(sides) == 1:  # as square as it can be
        height = max(k for k in range(1, math.isqrt(sides[0]) + 1) if sides[0] % k == 0)
        sides = [height, sides[0] // height]
    return nx.grid_2d_graph(*sides)


def _erdos_renyi(sides: list[int], directed: bool, seed: int, p: float | None = None) -> Graph:
    (n,) = sides
    p = min(1, 2 * math.log(n + 1) / n) if p is None else p
    _limited(p * n * n / (1 if directed else 2))
    return nx.fast_gnp_random_graph(n, p, seed, directed)


def _small_world(
    sides: list[int], directed: bool, seed: int, k: float = 4, p: float = 0.2
) -> Graph:
    _limited(sides[0] * k / 2)
    return nx.watts_strogatz_graph(sides[0], int(k), p, seed)


def _scale_free(sides: list[int], directed: bool, seed: int, m: float = 2) -> Graph:
    _limited(sides[0] * m)
    return nx.barabasi_albert_graph(sides[0], int(m), seed)


_MAKERS: dict[str, Callable[..., Graph]] = {
    "ring": lambda sides, directed, _: nx.cycle_graph(*sides, nx.DiGraph if directed else None),
    "grid": _grid,
    "star": lambda sides, directed, _: nx.star_graph(sides[0] - 1),
    "complete": lambda sides, directed, seed: _erdos_renyi(sides, directed, seed, 1),
    "erdos-renyi": _erdos_renyi,
    "small-world": _small_world,
    "scale-free": _scale_free,
}
