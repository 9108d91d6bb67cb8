"""The self-play actor."""

import time
from collections import deque
from typing import Any

import ray

from actors.protocols import Player, Update, Workshop
from rankwalk.arrays import concatenate, rows

GROUPS = 3


class SelfPlayWorker:
    """Runs several groups of games, so that one searches while the others wait for the server."""

    def __init__(self, workshop: Workshop, index: int, server: Any) -> None:
        self._server = server
        self._players = [workshop.player(index * GROUPS + group) for group in range(GROUPS)]
        self._waiting: deque[tuple[Player, Any]] = deque()
        for player in self._players:
            self._ask(player)

    def play(self, seconds: float) -> Update:
        end, evaluations = time.monotonic() + seconds, 0
        while time.monotonic() < end:
            player, pending = self._waiting.popleft()
            reply = ray.get(pending)
            player.answer(reply)
            self._ask(player)
            evaluations += rows(reply)
        games, simulations = zip(*(player.collect() for player in self._players), strict=True)
        return Update(concatenate(games), sum(simulations), evaluations)

    def _ask(self, player: Player) -> None:
        self._waiting.append((player, self._server.evaluate.remote(player.request())))
