"""Reads a graph file, most often an edge list. No node or edge is dropped or made up."""

import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx

from learners.walk.delimited import (
    NUMBER,
    Line,
    Row,
    filled_lines,
    find_separator,
    head,
    read_cells,
    read_text,
)
from learners.walk.names import canonical, missing_marks, refuse_near_duplicates
from learners.walk.topology import Graph
from learners.walk.topology.layouts import adjacency_matrix, document, neighbour_lists
from rankwalk.errors import UserError

_ENDS = (
    re.compile(r"(source|src|from|start|tail|sender)[ _]?(node)?[ _]?(id)?|(node|agent)[ _]?[1a]"),
    re.compile(
        r"(target|dst|dest\w*|to|end|head|receiver)[ _]?(node)?[ _]?(id)?|(node|agent)[ _]?[2b]"
    ),
)
_COMMENT = re.compile(r"\s*[#%]([#%\s,;].*)?")
_COMMENTED_EDGE = re.compile(r'^(\s*(?:(?:"[^"]*"|[^\s"]+)\s+){2,}?)[#%].*')
_ONE_WAY = re.compile(r"(?<!not )(?<!-)\bdirected\b|^% *asym\b|^\*arcs", re.I | re.M)
_TWO_WAY = re.compile(r"\b(un|not |non-|un-)directed\b|^% *(sym|bip)\b", re.I | re.M)
_UNREADABLE = (
    *(UserError, ElementTree.ParseError, nx.NetworkXError, ValueError, LookupError),
    *(TypeError, AttributeError, RecursionError, StopIteration),  # from networkx's parsers
)
type Edges = list[tuple[str, str]]


def read_graph(path: Path, directed: bool, exact_names: bool) -> Graph:
    """The graph in a file. It is directed if the file says so, or says nothing and `directed`."""
    text = read_text(path)
    try:
        graph = document(text.strip())
        if graph is None:
            graph = _from_lines(list(filled_lines(text)), path, directed, exact_names)
        if directed and not graph.is_directed():
            raise UserError("it says that it is undirected: leave out --directed")
    except _UNREADABLE as error:
        raise UserError(f"{path}: {error}") from None
    return graph


def _from_lines(lines: list[Line], path: Path, directed: bool, exact_names: bool) -> Graph:
    rows = [line for line in lines if not _COMMENT.fullmatch(line[1])]
    by_name = path.suffix.lower() in (".adj", ".adjlist")
    if by_name:
        rows = [line for line in rows if not line[1].startswith("#")]
    graph = None if lines and lines[0][1].startswith("%") else adjacency_matrix(rows, directed)
    graph = graph or neighbour_lists(rows, directed, by_name)
    return graph or _edge_list(lines, directed, exact_names)


def _edge_list(lines: list[Line], directed: bool, exact_names: bool) -> Graph:
    """Two nodes on each line. A weight, or networkx's attributes, may follow and is not used."""
    rows = [(n, re.sub(r"\s\{.*\}\s*$", "", t)) for n, t in lines if not _COMMENT.fullmatch(t)]
    separator = find_separator(rows)
    if separator == " ":
        rows = [(n, _COMMENTED_EDGE.sub(r"\1", text)) for n, text in rows]
    header, rows = _below_header(rows, separator)
    if not rows:
        raise UserError("it has no edges")
    about = "\n".join(text.strip() for n, text in lines if n < rows[0][0])
    edges, kinds = _edges(header, rows, separator, konect=about.startswith("%"))
    if re.match(r"% *bip\b", about):  # KONECT numbers each side from 1
        edges = [(f"left {a}", f"right {b}") for a, b in edges]
    says = f"{about}\n{kinds}"
    one_way, two_way = bool(_ONE_WAY.search(says)), bool(_TWO_WAY.search(says))
    if one_way and two_way and not directed:
        raise UserError(
            "it speaks of directed and of undirected edges: keep one, or give --directed"
        )
    graph = nx.DiGraph() if one_way or (directed and not two_way) else nx.Graph()
    graph.add_edges_from(edges)
    if (stated := re.search(r"\bNodes: *(\d+)", about)) and int(stated[1]) > len(graph):
        raise UserError(f"it states {stated[1]} nodes, but its edges reach only {len(graph)}")
    if not exact_names:
        refuse_near_duplicates(graph, "nodes")
        if marks := missing_marks(graph):
            raise UserError(
                f"{min(marks)!r} may be a missing value: mend it, or give --exact-names"
            )
        if odd := next((node for node in graph if re.search(r"\s[#%](\s|[^\W\d])", node)), None):
            raise UserError(f"{odd!r} may end in a comment: remove that, or give --exact-names")
    return graph


def _below_header(lines: list[Line], separator: str) -> tuple[list[str], list[Line]]:
    """The names of the columns, if any, and the lines from the first edge on.

    A word that comes up again is a node, so its row is neither a header nor a title.
    """
    rows = head(lines, separator)
    words = Counter(word for _, text in lines for word in _words(text, separator))
    for n, (_, cells) in enumerate(rows[:10]):
        ends = _ends_in(cells)
        if ends and not any(words[cells[end]] > 1 for end in ends):
            return cells, lines[rows[n + 1].place :] if rows[n + 1 :] else []
    for n, (place, cells) in enumerate(rows):
        known = any(words[cell] > 1 for cell in cells[:2]) and len(cells) > 1
        if known or (_is_edge(cells) and not _names_numbers(cells, rows[n + 1 :])):
            return [], lines[place:]
    return [], lines


def _words(text: str, separator: str) -> list[str]:
    return [word.strip(' "') for word in text.split(None if separator == " " else separator)]


def _ends_in(header: list[str]) -> list[int]:
    """The columns of an edge's two ends, or none if the row is no header."""
    names = [name.lstrip("#% ").casefold() for name in header]
    ends = [[i for i, name in enumerate(names) if end.fullmatch(name)] for end in _ENDS]
    return [found[0] for found in ends] if all(ends) else []


def _is_edge(cells: list[str]) -> bool:
    return len(cells) > 1 and all(cells[:2]) and all(map(NUMBER.fullmatch, cells[2:]))


def _names_numbers(cells: list[str], below: list[Row]) -> bool:
    """Whether these are words above numbered nodes."""
    numbered = below and all(NUMBER.fullmatch(cell) for _, row in below for cell in row[:2])
    return bool(numbered) and not any(map(NUMBER.fullmatch, cells[:2]))


def _edges(header: list[str], lines: list[Line], separator: str, konect: bool) -> tuple[Edges, str]:
    """The edges, and the words in Gephi's `Type` column."""
    cells = read_cells(lines, separator)
    columns: list[list[str]] = [column.to_pylist() for column in cells.columns]
    kinds = [c for name, c in zip(header, columns, strict=False) if name.casefold() == "type"]
    if header and len(header) > len(columns):
        raise UserError(f"the header names {len(header)} columns, but the rows have {len(columns)}")
    columns = [columns[end] for end in _ends_in(header)] or [c for c in columns if any(c)]
    rows, targets = list(zip(*columns, strict=True)), set(columns[min(1, len(columns) - 1)])
    quoted = {n for n, text in lines if text.startswith('"')}
    for line, row in zip(cells.lines.tolist(), rows, strict=True):
        if not _is_edge([*row[:2], *filter(None, row[2:])]) or len(row) > 3 + konect:
            raise UserError(
                f"line {line} is not an edge: two nodes, and perhaps a weight. It has"
                f" {list(row[:5])}. For more columns, add a header with `source` and `target`."
                " An adjacency matrix needs a number in each cell, and as many rows as columns"
            )
        if row[0][0] in "#%" and row[0] not in targets and line not in quoted:
            raise UserError(
                f"line {line} could be an edge or a comment: put quotes around {row[0]!r},"
                " or a space after its first sign"
            )
    if not header and (other := _other_layout(rows)):
        raise UserError(
            f"it could be {other}. If it is a list of edges, add the header `source target`"
        )
    edges = [(canonical(row[0]), canonical(row[1])) for row in rows]
    return edges, " ".join({word for column in kinds for word in column})


def _other_layout(rows: list[tuple[str, ...]]) -> str | None:
    """Another way of writing a graph that would also pass as an edge list."""
    first, *rest = rows
    if len(rest) > 2 and first[-1] == str(len(rest)) and (len(first) == 2 or first[0] == first[1]):
        nodes = {node for row in rest for node in row[:2]}
        if first[0] == str(len(nodes)):
            return "a count of nodes and edges, then the edges: remove that line"
    if len(first) != 3:
        return None
    if len(rows) == 3 and len({row[i] for i, row in enumerate(rows)} - {"0", "0.0"}) == 0:
        return "an adjacency matrix: put the nodes' names above it and to its left"
    neighbours = {row[0]: row[1:] for row in rows}
    mutual = (node in neighbours.get(other, ()) for node, *others in rows for other in others)
    lists = "a list of each node's neighbours: end its name with .adjlist"
    return lists if len(rows) > 3 and all(mutual) else None
