"""Update rules, projections, gradients and chains, against independent computations."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from learners.walk.config import WalkConfig
from learners.walk.models.base import Table
from learners.walk.models.dense import Dense
from learners.walk.models.module import ModuleModel
from learners.walk.protocols.token import Token
from learners.walk.rules.builtin import Adam, Adaptive, Sgd
from learners.walk.rules.constraints import Constraints, Frame
from learners.walk.topology import chain as chains
from learners.walk.topology.chain import make_chain
from learners.walk.topology.graphs import checked, load_graph
from tests.helpers import seeds
from tests.walks import hub_graph, irregular_digraph


@pytest.mark.parametrize(
    ("rule", "make"),
    [
        (Adaptive(0.1, 0, 0.01), lambda p: torch.optim.Adagrad(p, 0.1, 0, 0, 0.01, eps=0)),
        (Adam(0.1, 0.9, 1e-8), lambda p: torch.optim.Adam(p, 0.1)),
        (Sgd(0.1), lambda p: torch.optim.SGD(p, 0.1)),
    ],
)
def test_steps_match_torch(rule, make):
    ours, x = np.zeros(20), torch.zeros(20, dtype=torch.float64, requires_grad=True)
    state, optimizer = rule.init(ours), make([x])
    for step, g in enumerate(np.random.default_rng(0).normal(size=(100, 20))):
        x.grad = torch.tensor(g)
        optimizer.step()
        rule.update(ours, state, g, step)
    np.testing.assert_allclose(ours, x.detach(), rtol=0, atol=1e-13)


def test_momentum_follows_algorithm_1():
    vectors, (x, m, v) = np.zeros((3, 5)), np.zeros((3, 5))
    for step, g in enumerate(np.random.default_rng(0).normal(size=(30, 5))):
        m, v = 0.7 * m + 0.3 * g, v + g**2
        x = x - 0.1 * m / np.sqrt(v + 0.5)
        Adaptive(0.1, 0.7, 0.5).update(vectors[0], {"m": vectors[1], "v": vectors[2]}, g, step)
    np.testing.assert_allclose(vectors, [x, m, v], atol=1e-14)


@given(st.sampled_from(["box", "ball"]), st.sampled_from(["raw", "stretched", "turned"]), seeds)
def test_projections_match_scipy(kind, coordinates, seed):
    rng = np.random.default_rng(seed)
    z, metric = rng.normal(size=6), 10 ** rng.uniform(-1, 1, 6)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0] if coordinates == "turned" else None
    frame = Frame(10 ** rng.uniform(-0.5, 0.5, 6), rng.normal(size=6), axes)
    frame = None if coordinates == "raw" else frame

    def room(x):
        saved = x * frame.stretch + frame.offset if frame else x
        saved = saved if axes is None else (saved.reshape(2, 3) @ axes.T).ravel()
        return 2.25 - saved @ saved if kind == "ball" else np.r_[saved + 0.5, 1 - saved]

    limits = {"constraints": {"type": "ineq", "fun": room}, "method": "SLSQP", "tol": 1e-13}
    expected = optimize.minimize(lambda x: metric @ (x - z) ** 2, 0 * z, **limits)
    Constraints(WalkConfig(projection=kind, box=(-0.5, 1), radius=1.5), frame).project(z, metric)
    np.testing.assert_allclose(z, expected.x, atol=1e-4)


@pytest.mark.parametrize(
    "labels", [np.arange(8) % 3, np.linspace(0, 1, 24, dtype="f").reshape(8, 3)]
)
def test_the_built_in_gradient_matches_autograd(labels):
    nn, dense = torch.nn, Dense((4, 6, 5, 3), seed=0)
    module = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 3))
    x, buffers = dense.initial()
    module.load_state_dict({k: torch.tensor(v) for k, v in dense.weights(x, buffers).items()})
    batch = Table(np.random.default_rng(0).normal(size=(8, 4)).astype("f"), labels)
    ours, theirs = np.empty((2, len(x)), "f")
    loss = ModuleModel(module).loss(x, buffers, batch, 0, theirs)
    assert dense.loss(x, buffers, batch, 0, ours) == pytest.approx(loss)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def check_chain(graph, chain):
    matrix, n = chain.matrix.toarray(), len(graph)
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    np.testing.assert_allclose(chain.stationary @ matrix, chain.stationary, atol=1e-11)
    assert ((matrix > 0) == (nx.to_numpy_array(graph) + np.eye(n) > 0)).all()
    assert chain.sigma == pytest.approx(np.sort(abs(np.linalg.eigvals(matrix)))[-2], abs=1e-6)
    assert chain.sigma < 1
    assert chain.weights.max() <= n


@pytest.mark.parametrize("dense_nodes", [0, 400])
@pytest.mark.parametrize(
    "graph",
    [
        *(load_graph(f"{kind}:120", False, 1) for kind in ("ring", "grid", "star", "complete")),
        *(
            load_graph(f"{kind}:120", False, 1)
            for kind in ("erdos-renyi", "small-world", "scale-free")
        ),
        *(load_graph(f"{kind}:120", True, 1) for kind in ("ring", "erdos-renyi")),
        checked(hub_graph(60)),
    ],
)
def test_chains_follow_the_edges_and_know_their_own_figures(graph, dense_nodes, monkeypatch):
    monkeypatch.setattr(chains, "DENSE_NODES", dense_nodes)
    check_chain(graph, make_chain(graph, 0.1))


@pytest.mark.parametrize("graph", [checked(hub_graph()), checked(irregular_digraph())])
def test_where_balancing_fails_the_cycle_cover_weights_visits_to_an_even_share(graph, monkeypatch):
    monkeypatch.setattr(chains, "BALANCING_WORK", 0)
    chain = make_chain(graph, 0.1)
    check_chain(graph, chain)
    (route,) = Token().timetable(WalkConfig(steps=1_000_000), chain, convex=True).route
    assert (chain.matrix[route[:-1], route[1:]] > 0).all()
    np.testing.assert_allclose(
        np.bincount(route) * chain.weights, len(route) / len(graph), rtol=0.2
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["Adaptive", "Adam"])
def test_numpy_and_the_kernel_update_to_the_same_bits(monkeypatch, kind, dtype):
    """A process changes from one to the other at a step that depends on the backend."""
    from learners.walk.rules import builtin

    rule, ends = getattr(builtin, kind)(0.03, 0.9, 1e-6), []
    for numbers in (0, float("inf")):
        monkeypatch.setattr(builtin, "NUMPY_NUMBERS", numbers)
        x, *gradients = np.random.default_rng(0).standard_normal((6, 1001)).astype(dtype)
        state = rule.init(x)
        for step, gradient in enumerate(gradients):
            gradient[:10] *= 1e-35
            rule.update(x, state, gradient, step)
        ends.append([array.tobytes() for array in (x, *state.values())])
    assert ends[0] == ends[1]
