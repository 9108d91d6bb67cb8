"""Graphs of agents, by name or from a file. Nodes are strings, and every graph is connected."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from learners.walk.rows import (
    Row,
    canonical_name,
    read_lines,
    refuse_near_duplicates,
    separator,
    split_rows,
)
from rankwalk.errors import UserError

Graph = Any
"""A networkx `Graph` or `DiGraph`."""
MAX_NODES = 200_000
MAX_EDGES = 5_000_000
KINDS = "ring:N, grid:RxC, star:N, complete:N, erdos-renyi:N, small-world:N, scale-free:N"
_ENDS = (
    re.compile(r"source|src|from|start|tail|sender|(node|agent)[ _]?[1a]", re.IGNORECASE),
    re.compile(r"target|dst|dest\w*|to|end|head|receiver|(node|agent)[ _]?[2b]", re.IGNORECASE),
)


def load_graph(spec: str, directed: bool, seed: int, agents: Sequence[str] = ()) -> Graph:
    """A kind without a size, such as `ring`, is laid over `agents`."""
    if Path(spec).is_file():
        return checked(_read(Path(spec), directed))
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
    return checked(nx.relabel_nodes(graph, dict(zip(graph, names, strict=True))))


def checked(graph: Graph) -> Graph:
    """A simple copy with strings for nodes, if a walk can reach every node from every other."""
    if not 0 < len(graph) <= MAX_NODES or graph.number_of_edges() > MAX_EDGES:
        raise UserError(f"a graph needs 1 to {MAX_NODES:,} nodes, and at most {MAX_EDGES:,} edges")
    simple = nx.DiGraph() if graph.is_directed() else nx.Graph()
    simple.add_nodes_from(map(str, graph))
    simple.add_edges_from((str(a), str(b)) for a, b in graph.edges() if a != b)
    if len(parts := sorted(_components(simple), key=len)) > 1:
        kind = "strongly connected" if simple.is_directed() else "connected"
        raise UserError(
            f"the graph is not {kind}: it has {len(parts)} parts, and no walk goes both ways"
            f" between {sorted(parts[0])[:3]} and {min(parts[-1])!r}"
        )
    return simple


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


def _read(path: Path, directed: bool) -> Graph:
    lines = read_lines(path)
    try:
        if next((line for line in lines if line.strip()), "").lstrip().startswith("<"):
            return nx.parse_graphml("\n".join(lines).strip())
        return _edge_list(lines, directed)
    except (UserError, ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise UserError(f"{path}: {error}") from None


def _edge_list(lines: list[str], directed: bool) -> Graph:
    """Two nodes on each line. A weight, or networkx's attributes, may follow and is not used."""
    lines = [re.sub(r"(^|\s)[#%].*|\s\{.*\}\s*$|^sep=.$", "", line) for line in lines]
    rows = _below_header(list(split_rows(lines, separator(lines))))
    graph = nx.DiGraph() if directed else nx.Graph()
    for line, cells in rows:
        if not _is_edge(cells) or len(cells) != len(rows[0][1]):
            raise UserError(
                f"line {line} is not an edge like the others: two nodes, and perhaps a positive"
                f" weight. It has {cells[:5]}"
            )
        graph.add_edge(*map(canonical_name, cells[:2]))
    if not graph:
        raise UserError("it has no edges")
    refuse_near_duplicates(graph, "nodes")
    return graph


def _below_header(rows: list[Row]) -> list[Row]:
    """Under a header such as `source,target`, only those two columns. A title is left out."""
    for n, (_, names) in enumerate(rows[:5]):
        ends = [[i for i, name in enumerate(names) if end.fullmatch(name)] for end in _ENDS]
        # Such words could also name nodes, but then they would come up again.
        others = (cells for m, (_, cells) in enumerate(rows) if m != n)
        if all(ends) and not any(names[end[0]] in cells for cells in others for end in ends):
            (a, *_), (b, *_) = ends
            return [(line, cells[a : a + 1] + cells[b : b + 1]) for line, cells in rows[n + 1 :]]
    return rows[1:] if len(rows) > 1 and not _is_edge(rows[0][1]) else rows


def _is_edge(cells: list[str]) -> bool:
    weighted = len(cells) == 3 and re.fullmatch(r"[0.,]*[1-9][\d.,]*(e[-+]?\d+)?", cells[2], re.I)
    return (len(cells) == 2 or bool(weighted)) and all(cells)
