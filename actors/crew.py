"""The crew as Ray actors. The driver keeps them busy and is not on the path of inference."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from actors.config import ActorsConfig, plan_actors
from actors.learner import LearnerWorker
from actors.protocols import Hardware, Say, Update, Workshop
from actors.selfplay import GROUPS, SelfPlayWorker
from actors.server import InferenceServer
from rankwalk.arrays import Arrays, concatenate, take
from rankwalk.errors import RunError, UserError

CALLS_IN_FLIGHT = 2
"""For each actor: one running and one queued, so that it never waits for the driver."""
CALL_SECONDS = 0.4
MAX_UNTAUGHT_GAMES = 16_384
PATIENCE_SECONDS = 600


@contextmanager
def ray_crew(
    workshop: Workshop, config: ActorsConfig, gpus: int, state: Arrays, say: Say
) -> Iterator["RayCrew"]:
    """Start the actors on the Ray that this process is connected to, and end them afterwards."""
    available = ray.available_resources()
    if available.get("GPU", 0) < gpus:
        raise UserError(
            f"--gpus {gpus} was asked for, but Ray has {available.get('GPU', 0):g} free GPUs:"
            " run on CPUs with --gpus 0"
        )
    nodes = (node for node in ray.nodes() if node["Alive"])  # type: ignore[no-untyped-call]
    largest = max(node["Resources"].get("CPU", 0) for node in nodes)
    plan = plan_actors(config, int(available.get("CPU", 0)), int(largest), gpus > 0)
    say(f"Actors: {plan.players} self-play, 1 inference server, 1 learner")
    hardware = Hardware(gpus > 0, plan.threads)
    network = {"num_cpus": plan.network_cpus, "num_gpus": gpus / 2}
    actors: list[Any] = []

    def launch(shell: type, *args: Any, **options: Any) -> Any:
        actors.append(ray.remote(shell).options(**options).remote(workshop, *args))
        return actors[-1]

    try:
        concurrency = plan.players * GROUPS + 1
        server = launch(InferenceServer, hardware, max_concurrency=concurrency, **network)
        learner = launch(LearnerWorker, hardware, state, server, **network)
        players = [
            launch(SelfPlayWorker, index, server, num_cpus=plan.player_cpus)
            for index in range(plan.players)
        ]
        yield RayCrew(learner, players)
    finally:
        for actor in actors:
            ray.kill(actor)


class RayCrew:
    """Calls each actor again as soon as it answers, which bounds every queue."""

    def __init__(self, learner: Any, players: list[Any]) -> None:
        self._learner = learner
        self._untaught: Arrays = {}
        self._snapshot_wanted = False
        self._calls: dict[Any, Callable[[], Any]] = {}
        self._heard = time.monotonic()
        plays = [lambda player=player: player.play.remote(CALL_SECONDS) for player in players]
        for call in (self._train, *plays) * CALLS_IN_FLIGHT:
            self._calls[call()] = call

    def poll(self) -> Update:
        ray.wait(list(self._calls), timeout=CALL_SECONDS)
        done, _ = ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)
        if done:
            self._heard = time.monotonic()
        elif time.monotonic() - self._heard > PATIENCE_SECONDS:
            raise RunError(f"no actor has answered for {PATIENCE_SECONDS} s: is the cluster full?")
        updates = [_result(ref) for ref in done]
        for ref in done:
            call = self._calls.pop(ref)
            self._calls[call()] = call
        return Update(
            concatenate([update.games for update in updates]),
            sum(update.simulations for update in updates),
            sum(update.evaluations for update in updates),
            [metrics for update in updates for metrics in update.training],
            next((update.snapshot for update in updates if update.snapshot), None),
        )

    def teach(self, games: Arrays) -> None:
        """If the learner falls behind, the oldest games are dropped."""
        self._untaught = take(
            concatenate([self._untaught, games]), slice(-MAX_UNTAUGHT_GAMES, None)
        )

    def request_snapshot(self) -> None:
        self._snapshot_wanted = True

    def _train(self) -> Any:
        games, snapshot = self._untaught, self._snapshot_wanted
        self._untaught, self._snapshot_wanted = {}, False
        return self._learner.train.remote(games, CALL_SECONDS, snapshot)


def _result(ref: Any) -> Update:
    try:
        update: Update = ray.get(ref)
    except RayError as error:
        if isinstance(error, RayTaskError) and isinstance(error.cause, UserError):
            raise error.cause from None
        raise RunError(f"an actor failed; the run can go on with --resume\n{error}") from None
    return update
