"""The crew in one process, without Ray. One seed gives one run."""

from actors.protocols import Hardware, Update, Workshop
from rankwalk.arrays import Arrays, rows

PUBLISH_EVERY_STEPS = 16


class LocalCrew:
    """Takes turns: a learner step, then about as many evaluated positions as it had examples."""

    def __init__(self, workshop: Workshop, hardware: Hardware, state: Arrays) -> None:
        self._learner = workshop.learner(hardware)
        if state:
            self._learner.restore(state)
        self._evaluator = workshop.evaluator(hardware)
        self._player = workshop.player(0)
        self._polls = 0
        self._snapshot_wanted = False

    def poll(self) -> Update:
        if self._snapshot_wanted:
            self._snapshot_wanted = False
            return Update(snapshot=self._learner.snapshot())
        if self._polls % PUBLISH_EVERY_STEPS == 0:
            self._evaluator.load(self._learner.weights())
        self._polls += 1
        metrics = self._learner.step()
        evaluations = 0
        while evaluations < metrics.get("batch", 1):
            request = self._player.request()
            self._player.answer(self._evaluator.evaluate(request))
            evaluations += rows(request)
        games, simulations = self._player.collect()
        return Update(games, simulations, evaluations, [metrics] if metrics else [])

    def teach(self, games: Arrays) -> None:
        self._learner.add(games)

    def request_snapshot(self) -> None:
        self._snapshot_wanted = True
