"""Graph files that are no edge lists: documents, matrices and lists of neighbours."""

import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import scipy.io

from learners.walk.delimited import NUMBER, Line, find_separator, head, read_cells
from learners.walk.topology import Graph
from learners.walk.topology.graphs import check_size
from rankwalk.errors import UserError

MAX_MATRIX_ROWS = 3000


def document(text: str) -> Graph | None:
    """The graph in a format that its first words give away, or None."""
    if text.startswith("<"):
        return _gexf(text) if "<gexf" in text[:1000] else _graphml(text)
    if text.lower().startswith("%%matrixmarket"):
        return _matrix_market(text)
    if text.startswith("{"):
        return _node_link(json.loads(text))
    if re.search(r"^\s*graph\s*\[", text[:2000], re.MULTILINE):
        return _gml(text)
    if re.search(r"^\*vertices\s+\d", text[:2000], re.MULTILINE | re.IGNORECASE):
        return _pajek(text)
    return None


def _graphml(text: str) -> Graph:
    return _as_declared(nx.parse_graphml(text, force_multigraph=True), text)


def _gexf(text: str) -> Graph:
    graph = _as_declared(nx.read_gexf(io.BytesIO(text.encode())), text)
    return _labelled(graph)


def _as_declared(graph: Graph, xml: str) -> Graph:
    """networkx makes up the nodes that an edge lacks, and reads only the first graph."""
    root = ElementTree.fromstring(xml)
    declared = Counter(node.get("id") for node in root.iterfind(".//{*}node"))
    for edge in root.iterfind(".//{*}edge"):
        ends = edge.get("source"), edge.get("target")
        if not all(end is not None and end in declared for end in ends):
            raise UserError(f"the edge {edge.attrib} needs a source and a target that are nodes")
    if len(root.findall(".//{*}graph")) > 1 or None in declared or declared.total() != len(graph):
        raise UserError("it must hold one graph, in which each node has an id of its own")
    return graph


def _gml(text: str) -> Graph:
    """Published files often repeat an edge, and hold letters that networkx wants escaped."""
    text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", text, count=1)
    return _labelled(nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None))


def _labelled(graph: Graph) -> Graph:
    """Nodes are named by their labels if each has its own, and else by their ids."""
    labels = dict(graph.nodes(data="label"))
    named = None not in labels.values() and len(set(labels.values())) == len(labels)
    return nx.relabel_nodes(graph, labels) if named else graph


def _pajek(text: str) -> Graph:
    """networkx stops at the end of the first list of edges."""
    sections = re.findall(r"(?im)^\*(arcs|edges)\w*.*\n\s*[^*\s]", text)
    if len(sections) != 1:
        raise UserError("a Pajek file needs one list, either of *Edges or of *Arcs")
    empty = "edges" if sections[0].lower() == "arcs" else "arcs"
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("%")]
    return nx.parse_pajek([line for line in lines if not line.lower().startswith(f"*{empty}")])


def _node_link(content: dict[str, list[dict[str, object]]]) -> Graph:
    key = "links" if "links" in content else "edges"
    if key not in content or "nodes" not in content:
        raise UserError("a JSON graph needs `nodes`, and `edges` or `links`")
    graph = nx.node_link_graph(content, edges=key)
    if len(graph) != len(content["nodes"]):
        raise UserError("each node needs an `id` of its own, and each edge must join two of those")
    return graph


def _matrix_market(text: str) -> Graph:
    """Entry (i, j) is an edge from i to j, and nodes are named from 1."""
    rows, columns, entries, _, _, symmetry = scipy.io.mminfo(io.StringIO(text))
    if rows != columns:
        raise UserError(f"its matrix is {rows} x {columns}, and a graph's must be square")
    check_size(rows, entries)
    matrix = scipy.sparse.coo_array(scipy.io.mmread(io.StringIO(text), spmatrix=False))
    graph = nx.DiGraph() if symmetry == "general" else nx.Graph()
    graph.add_nodes_from(range(1, rows + 1))
    graph.add_edges_from(zip((matrix.row + 1).tolist(), (matrix.col + 1).tolist(), strict=True))
    return graph


def adjacency_matrix(lines: Sequence[Line], directed: bool) -> Graph | None:
    """A square of numbers, perhaps with the nodes' names above it and to its left; or None."""
    separator = find_separator(lines)
    rows = head(lines, separator)
    width = max((len(cells) for _, cells in rows), default=0)
    top = next((place for place, cells in rows if len(cells) >= max(2, width - 1)), 0)
    lines = lines[top:]
    if width < 4 or len(lines) not in (width, width + 1):  # a smaller one could be an edge list
        return None
    if len(lines) > MAX_MATRIX_ROWS + 1:
        raise UserError(f"an adjacency matrix can have {MAX_MATRIX_ROWS:,} rows: list the edges")
    above = head(lines[:1], separator)[0].cells
    below = [column.to_pylist() for column in read_cells(lines[1:], separator).columns][:width]
    names: Sequence[object]
    if len(lines) > width:
        names, cells = above, below
    elif above[1 - width :] == below[0] and not NUMBER.fullmatch(above[0] * (len(above) == width)):
        names, cells = below[0], below[1:]
    else:
        names, cells = range(width), [[a, *b] for a, b in zip(above, below, strict=False)]
    written, places = np.unique(cells, return_inverse=True)
    if not len(names) == len(set(names)) == len(cells) or not all(map(NUMBER.fullmatch, written)):
        return None
    joined = np.array([float(cell.replace(",", ".")) != 0 for cell in written])[places].T
    mutual = bool((joined == joined.T).all())
    if joined.diagonal().any() and (joined.all() or not mutual):
        return None
    kind = nx.Graph if mutual and not directed else nx.DiGraph
    return nx.relabel_nodes(nx.from_numpy_array(joined, create_using=kind), dict(enumerate(names)))


def neighbour_lists(lines: Sequence[Line], directed: bool, by_name: bool) -> Graph | None:
    """decentralizepy's layout: a count n, then the neighbours of nodes 0 to n - 1.

    `by_name` allows networkx's too, in which each line names a node and then its neighbours.
    """
    if not lines or not (by_name or lines[0][1].strip() == str(len(lines) - 1)):
        return None
    first, *rest = (re.findall(r"[^\s,;:]+", text) for _, text in lines)
    numbered = {str(node): others for node, others in enumerate(rest)}
    if first == [str(len(rest))] and all(other in numbered for row in rest for other in row):
        mutual = all(a in numbered[b] and a != b for a, row in numbered.items() for b in row)
        if mutual or by_name:
            return (nx.Graph if mutual and not directed else nx.DiGraph)(numbered)
    if not by_name:
        return None
    graph = nx.DiGraph() if directed else nx.Graph()
    for node, *others in (first, *rest):
        graph.add_node(node)
        graph.add_edges_from((node, other) for other in others)
    return graph
