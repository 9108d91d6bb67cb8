"""The learner actor."""

import time
from typing import Any

import ray

from actors.protocols import Hardware, Update, Workshop
from rankwalk.arrays import Arrays


class LearnerWorker:
    """Trains, and publishes weights straight to the server, one set at a time."""

    def __init__(self, workshop: Workshop, hardware: Hardware, state: Arrays, server: Any) -> None:
        self._learner = workshop.learner(hardware)
        if state:
            self._learner.restore(state)
        self._server = server
        self._publishing = server.load.remote(self._learner.weights())

    def train(self, games: Arrays, seconds: float, snapshot: bool) -> Update:
        self._learner.add(games)
        if snapshot:
            return Update(snapshot=self._learner.snapshot())
        update, end = Update(), time.monotonic() + seconds
        while time.monotonic() < end:
            metrics = self._learner.step()
            if not metrics:
                time.sleep(seconds)  # no data until games arrive with the next call
                return update
            update.training.append(metrics)
        if ray.wait([self._publishing], timeout=0)[0]:
            ray.get(self._publishing)
            self._publishing = self._server.load.remote(self._learner.weights())
        return update
