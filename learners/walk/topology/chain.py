"""The Markov chain on a graph, chosen so that the walk minimises the plain mean of the f_i."""

from dataclasses import dataclass

import numpy as np
import scipy  # its parts load on first use, so an actor goes without them

from learners.walk.topology import Graph
from rankwalk.arrays import Array

type Sparse = scipy.sparse.csr_array
DENSE_NODES = 400
BALANCING_WORK = 2 * 10**8


@dataclass(frozen=True)
class Chain:
    """Where a token goes next, and how often it is at each node in the long run."""

    matrix: Sparse
    """P. Off the diagonal it is positive only on the graph's edges."""
    stationary: Array
    sigma: float
    """The second largest modulus of an eigenvalue of P."""
    lazy_gap: float | None = None
    """For a user's own P, which may be periodic: 1 - sigma of (P + I) / 2."""

    @property
    def is_own(self) -> bool:
        """Whether the user gave P."""
        return self.lazy_gap is not None

    @property
    def is_reversible(self) -> bool:
        """Whether as much flows along each edge as back."""
        flow = scipy.sparse.diags_array(self.stationary) @ self.matrix
        return bool(abs(flow - flow.T).max() <= 1e-9 * flow.max())

    @property
    def weights(self) -> Array:
        """1 / (n π_i): what agent i's gradient is multiplied by."""
        weights: Array = 1 / (len(self.stationary) * self.stationary)
        return weights

    @property
    def slowness(self) -> float:
        """Roughly the steps that are worth one independent visit."""
        return float(self.weights.mean()) / max(1 - self.sigma, self.lazy_gap or 0, 1e-15)


def make_chain(graph: Graph, laziness: float) -> Chain:
    """The chain that mixes fastest of those that we can build on a connected graph."""
    import networkx as nx  # which an actor goes without

    edges = (
        scipy.sparse.csr_array(nx.to_scipy_sparse_array(graph, weight=None, dtype=float))
        if graph.size()
        else scipy.sparse.csr_array((1, 1))
    )
    if (edges != edges.T).nnz == 0:
        return _chain(_metropolis_hastings(edges), laziness, symmetric=True)
    flows = (flow for flow in (_balanced(edges), _cycle_cover(edges)) if flow is not None)
    return min((_chain(flow, laziness, False) for flow in flows), key=lambda chain: chain.slowness)


def _chain(flow: Sparse, laziness: float, symmetric: bool) -> Chain:
    """A chain that follows a circulation is at each node in proportion to the flow through it."""
    through = flow.sum(axis=1)
    moving = scipy.sparse.diags_array((1 - laziness) / through) @ flow
    matrix = scipy.sparse.csr_array(moving + laziness * scipy.sparse.eye_array(len(through)))
    stationary = through / through.sum()
    return Chain(matrix, stationary, second_modulus(matrix, stationary, symmetric))


def _metropolis_hastings(edges: Sparse) -> Sparse:
    degree, (i, j) = edges.sum(axis=1), edges.nonzero()
    moves = scipy.sparse.csr_array((1 / np.maximum(degree[i], degree[j]), (i, j)), edges.shape)
    return moves + scipy.sparse.diags_array(np.maximum(0, 1 - moves.sum(axis=1)))


def _balanced(edges: Sparse) -> Sparse | None:
    """Sinkhorn's scaling of edges and self-loops to equal flow at each node, if it converges."""
    support = scipy.sparse.csr_array(edges + scipy.sparse.eye_array(edges.shape[0]))
    transposed, columns = scipy.sparse.csr_array(support.T), np.ones(edges.shape[0])
    with np.errstate(all="ignore"):
        for _ in range(min(20_000, BALANCING_WORK // support.nnz)):
            rows = 1 / (support @ columns)
            inflow = transposed @ rows
            if np.abs(inflow * columns - 1).max() < 1e-12:
                return scipy.sparse.diags_array(rows) @ support @ scipy.sparse.diags_array(columns)
            columns = 1 / inflow
    return None


def _cycle_cover(edges: Sparse) -> Sparse:
    """For each edge, one unit of flow from a root, along the edge and back by shortest paths.

    No node's share is then exponentially small, as it can be with uniform out-edges.
    """
    root = int(edges.sum(axis=0).argmax())
    outward, inward = (_tree_flow(way, root) for way in (edges, scipy.sparse.csr_array(edges.T)))
    return edges + outward + inward.T


def _tree_flow(edges: Sparse, root: int) -> Sparse:
    """The flow on a shortest-path tree that brings each node one unit for each of its out-edges."""
    order, parent = scipy.sparse.csgraph.breadth_first_order(edges, root)
    load, nodes = edges.sum(axis=1), order[1:]
    for node in nodes[::-1].tolist():
        load[parent[node]] += load[node]
    return scipy.sparse.csr_array((load[nodes], (parent[nodes], nodes)), edges.shape)


def second_modulus(matrix: Sparse, stationary: Array, symmetric: bool) -> float:
    """sigma of a chain."""
    n = len(stationary)
    if n <= DENSE_NODES:
        return min(1.0, float(np.abs(np.linalg.eigvals(matrix.toarray() - stationary)).max()))
    solve, start = (
        scipy.sparse.linalg.eigsh if symmetric else scipy.sparse.linalg.eigs,
        np.random.default_rng(0).random(n),
    )
    deflated = scipy.sparse.linalg.LinearOperator(
        (n, n), lambda x: matrix @ x - stationary @ x, dtype=float
    )
    try:
        values = solve(deflated, 1 if symmetric else 4, v0=start, ncv=40, maxiter=150, tol=1e-8)[0]
    except scipy.sparse.linalg.ArpackNoConvergence:
        # Eigenvalues crowd near 1 only in graphs with thin cuts, which are also cheap to factorise.
        values = solve(matrix.tocsc(), 3 if symmetric else 9, sigma=1 + 1e-9, v0=start, tol=1e-8)[0]
        values = np.delete(values, np.abs(values - 1).argmin())
    return min(1.0, float(np.abs(values).max()))
