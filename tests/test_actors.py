"""The parts of `actors` that run without Ray."""

import asyncio

import numpy as np
import pytest

from actors.config import ActorsConfig, plan_actors
from actors.protocols import Hardware
from actors.server import InferenceServer


class Scaler:
    """An evaluator, and the workshop that makes it."""

    def __init__(self):
        self.batches = []

    def evaluator(self, hardware):
        return self

    def load(self, weights):
        self.scale = weights["scale"]

    def evaluate(self, request):
        self.batches.append(len(request["x"]))
        return {"y": self.scale * request["x"]}


def serve(requests, weights):
    scaler = Scaler()

    async def clients():
        server = InferenceServer(scaler, Hardware(gpu=False, threads=1))
        calls = [*(server.evaluate({"x": x}) for x in requests), server.load(weights)]
        return await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 60)

    return asyncio.run(clients())[:-1], scaler.batches


def test_queued_requests_share_bounded_batches_and_get_their_own_rows():
    requests = [np.arange(size) + size for size in (3, 1000, 40, 7, 2)]
    replies, batches = serve(requests, {"scale": 2})
    assert batches == [1043, 9]
    assert [reply["y"].tolist() for reply in replies] == [(2 * x).tolist() for x in requests]


def test_an_evaluators_error_reaches_every_client():
    replies, _ = serve([np.ones(2), np.ones(3)], {"scale": None})
    assert [type(reply) for reply in replies] == [TypeError, TypeError]


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("config", [ActorsConfig(), ActorsConfig(players=50, threads=40)])
def test_every_plan_fits_its_machine(config, gpu):
    for cpus in range(70):
        plan = plan_actors(config, cpus, cpus, gpu)
        assert min(plan.players, plan.threads) >= 1
        assert 2 * plan.network_cpus + plan.players * plan.player_cpus <= cpus


def test_actors_grow_with_the_machine():
    small, large = (plan_actors(ActorsConfig(), cpus, cpus, gpu=False) for cpus in (2, 32))
    assert large.players > small.players
    assert large.threads > small.threads
    assert plan_actors(ActorsConfig(), 200, 16, gpu=True).players == 198
