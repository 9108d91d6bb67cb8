"""A transition matrix that the user gives, from a file or from Python."""

import io
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from learners.walk.names import canonical, without_zero_decimals
from learners.walk.topology import Graph
from learners.walk.topology.chain import Chain, second_modulus
from learners.walk.topology.graphs import check_size
from rankwalk.arrays import Array
from rankwalk.errors import UserError

MAX_FILE_BYTES = 200 * 10**6
MAX_TABLE_NODES = 2000
MAX_SOLVED_NODES = 5000
ROW_TOLERANCE = 0.011
"""Lets a row be typed as 0.33, 0.33, 0.33."""
LEAST_SHARE = 1e-9
"""Of an even share of the visits."""
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
"""A spreadsheet's errors, such as #DIV/0!, are no comments."""


class MatrixFile(NamedTuple):
    """A matrix as it was read."""

    matrix: Any
    names: list[str] | None
    """Of the rows and columns, if the file gives them."""


def read_matrix(name: str) -> MatrixFile:
    """A table, an npy file, or a Matrix Market file."""
    import scipy.io

    from learners.walk.delimited import read_text  # pyarrow is slow to import

    path = Path(name)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError("it is larger than the limit of 200 MB")
        if path.suffix.lower() == ".npy":
            return MatrixFile(np.array(np.load(path, "r", allow_pickle=False)), None)
        text = read_text(path).lstrip(" \n")
        if not text.lower().startswith("%%matrixmarket"):
            return _table(read_text(path))
        rows, columns, entries, *_ = scipy.io.mminfo(io.StringIO(text))
        check_size(max(rows, columns), entries)
        return MatrixFile(scipy.io.mmread(io.StringIO(text), spmatrix=False), None)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (UserError, ValueError, EOFError) as error:
        raise UserError(error if str(path) in str(error) else f"{path}: {error}") from None


def own_chain(given: Any, graph: Graph) -> Chain:
    """The chain with exactly this P, if it keeps to the graph's edges and reaches every agent."""
    nodes = list(graph)
    matrix = _square(given.matrix if isinstance(given, MatrixFile) else given, len(nodes))
    if isinstance(given, MatrixFile):
        order = _order(given.names, nodes)
        matrix = sparse.csr_array(matrix[order][:, order])
    matrix = _stochastic(matrix, nodes)
    allowed = nx.to_scipy_sparse_array(graph, weight=None) if graph.size() else 0 * matrix
    outside = sparse.coo_array((matrix != 0) > (allowed + sparse.eye_array(len(nodes)) != 0))
    if outside.nnz:
        a, b = nodes[outside.row[0]], nodes[outside.col[0]]
        raise UserError(f"the transition matrix goes from {a!r} to {b!r}, which is not an edge")
    count, part = csgraph.connected_components(matrix, connection="strong")
    if count > 1:
        other = nodes[np.argmax(part != part[0])]
        raise UserError(f"the transition matrix has no way from {nodes[0]!r} to {other!r} and back")
    stationary = _stationary(matrix)
    if not stationary.min() * len(nodes) > LEAST_SHARE:
        raise UserError(f"the transition matrix almost never visits {nodes[stationary.argmin()]!r}")
    symmetric = abs(matrix - matrix.T).max() < 1e-14
    lazy = sparse.csr_array((matrix + sparse.eye_array(len(nodes))) / 2)
    sigma, lazy_sigma = (second_modulus(p, stationary, symmetric) for p in (matrix, lazy))
    return Chain(matrix, stationary, sigma, 1 - lazy_sigma)


def _table(text: str) -> MatrixFile:
    """Rows of numbers. A header may name the columns, and a first column the rows."""
    from learners.walk.delimited import filled_lines, find_separator, head, read_cells

    lines = [line for line in filled_lines(text) if not _COMMENT.match(line[1])]
    if not 0 < len(lines) <= MAX_TABLE_NODES + 10:
        raise UserError(f"a table needs 1 to {MAX_TABLE_NODES:,} rows; for more, use Matrix Market")
    separator = find_separator(lines)
    top = head(lines, separator)
    widest = max(sum(map(bool, row.cells)) for row in top)
    titles = next(row.place for row in top if sum(map(bool, row.cells)) >= min(2, widest))
    cells = read_cells(lines[titles:], separator)
    columns = [column for column in (c.to_pylist() for c in cells.columns) if any(column)]
    rows, numbers, names = list(map(list, zip(*columns, strict=True))), cells.lines.tolist(), None
    if len(rows) == len(columns) + 1:
        names, rows, numbers = rows[0], rows[1:], numbers[1:]
    elif len(rows) > 1 and not _is_number(rows[0][0]):
        names, labels = rows[0][1:], [row[0] for row in rows[1:]]
        if sorted(names) != sorted(labels):
            if all(map(_is_number, names)):  # then the first row may be one with a faulty cell
                _number(rows[0][0], numbers[0])
            raise UserError("its header and its first column must name the same agents")
        by_name = {row[0]: (row[1:], n) for row, n in zip(rows[1:], numbers[1:], strict=True)}
        rows, numbers = [by_name[name][0] for name in names], [by_name[name][1] for name in names]
    values = [[_number(cell, n) for cell in row] for row, n in zip(rows, numbers, strict=True)]
    return MatrixFile(np.array(values), names)


def _number(cell: str, line: int) -> float:
    """A decimal with a point or a comma, a fraction such as 1/3, or a percentage."""
    top, slash, bottom = cell.replace(",", ".").replace("%", "/100").partition("/")
    try:
        return float(top) / float(bottom) if slash else float(top)
    except ValueError, ZeroDivisionError:
        raise UserError(f"line {line} has {cell[:40]!r}, which is not a number") from None


def _is_number(cell: str) -> bool:
    try:
        _number(cell, 0)
    except UserError:
        return False
    return True


def _square(given: Any, size: int) -> sparse.csr_array:
    try:
        array = given if sparse.issparse(given) else np.asarray(given)
    except ValueError:
        raise UserError("the transition matrix must have rows of equal length") from None
    if array.dtype.kind not in "biuf" or array.shape != (size, size):
        raise UserError(
            f"the transition matrix must be {size} x {size} numbers, one row and column for each"
            f" agent, but it has shape {array.shape} and type {array.dtype}"
        )
    return sparse.csr_array(array.astype(float))


def _order(names: list[str] | None, nodes: list[str]) -> list[int]:
    """The file's row for each node."""
    if names is None:
        numbers = [int(node) if node.isdecimal() else -1 for node in nodes]
        if min(numbers) < 0 or len(set(numbers)) < len(nodes):
            raise UserError(
                "the graph's nodes are not numbered, so the transition matrix needs their names:"
                " give it as a table with a header"
            )
        return list(np.argsort(np.argsort(numbers)))
    rows = {without_zero_decimals(name): row for row, name in enumerate(names)}
    rows |= {canonical(name): row for row, name in enumerate(names)}
    if missing := [node for node in nodes if node not in rows]:
        raise UserError(f"the transition matrix's header does not name the agents {missing[:5]}")
    return [rows[node] for node in nodes]


def _stochastic(matrix: sparse.csr_array, nodes: list[str]) -> sparse.csr_array:
    """With rows that sum to exactly 1, and no stored zero."""
    if not (matrix.data >= 0).all():
        raise UserError("the transition matrix has an entry that is negative or not a number")
    sums = matrix.sum(axis=1)
    worst = int(np.abs(sums - 1).argmax())
    if abs(sums[worst] - 1) > ROW_TOLERANCE:
        turned = np.abs(matrix.sum(axis=0) - 1).max() <= ROW_TOLERANCE
        raise UserError(
            f"each row of the transition matrix must sum to 1, but that of {nodes[worst]!r} sums to"
            f" {sums[worst]:.4g}" + (". Its columns do: transpose it" if turned else "")
        )
    matrix = sparse.csr_array(sparse.diags_array(1 / sums) @ matrix)
    matrix.eliminate_zeros()
    return matrix.sorted_indices()


def _stationary(matrix: sparse.csr_array) -> Array:
    """π, from π P = π with its first entry fixed. Exact factors of a large graph would fill in."""
    n = matrix.shape[0]
    if np.abs(matrix.sum(axis=0) - 1).max() < 1e-12:
        return np.full(n, 1 / n)
    system = sparse.csc_array(sparse.eye_array(n) - matrix.T)
    left, right = system[1:, 1:], -system[1:, [0]].toarray().ravel()
    if n <= MAX_SOLVED_NODES:
        with warnings.catch_warnings(action="ignore"):  # a singular system gives NaN
            rest = linalg.spsolve(left, right)
    else:
        rest, failed = linalg.lgmres(left, right, np.ones(n - 1), rtol=1e-10, maxiter=100)
        if failed:
            raise UserError(
                f"above {MAX_SOLVED_NODES:,} agents, a transition matrix must mix quickly, or have"
                " columns that sum to 1"
            )
    stationary: Array = np.append(1, rest) / (1 + rest.sum())
    return stationary
