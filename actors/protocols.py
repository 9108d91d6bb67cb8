"""The plain objects that actors wrap, and the crew that runs them. Nothing here needs Ray."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from rankwalk.arrays import Arrays


class Player(Protocol):
    def request(self) -> Arrays:
        """A table of positions to evaluate."""

    def answer(self, reply: Arrays) -> None:
        """Take the evaluator's reply to the last request."""

    def collect(self) -> tuple[Arrays, int]:
        """The games that ended and the simulations made since the last call."""


class Evaluator(Protocol):
    def evaluate(self, request: Arrays) -> Arrays:
        """A table with one row for each row of the request."""

    def load(self, weights: Arrays) -> None: ...


class Learner(Protocol):
    def add(self, games: Arrays) -> None: ...

    def step(self) -> dict[str, float]:
        """Train once and return metrics, `batch` among them, or `{}` if there is no data."""

    def weights(self) -> Arrays: ...

    def snapshot(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...


class Hardware(NamedTuple):
    """What one evaluator or learner may use."""

    gpu: bool
    threads: int | None
    """None leaves the number to the machine."""


class Workshop(Protocol):
    """Builds the objects inside the processes that will run them. It must be picklable."""

    def player(self, index: int) -> Player: ...

    def evaluator(self, hardware: Hardware) -> Evaluator: ...

    def learner(self, hardware: Hardware) -> Learner: ...


@dataclass
class Update:
    """What happened since the last poll."""

    games: Arrays = field(default_factory=dict)
    simulations: int = 0
    evaluations: int = 0
    """Positions that went through the evaluator."""
    training: list[dict[str, float]] = field(default_factory=list)
    """The metrics of each learner step."""
    snapshot: Arrays | None = None
    """The learner's state, once after each `request_snapshot`."""


class Crew(Protocol):
    """Players, an evaluator and a learner at work."""

    def poll(self) -> Update:
        """Let them work for a moment."""

    def teach(self, games: Arrays) -> None:
        """Pass games on to the learner."""

    def request_snapshot(self) -> None: ...


Say = Callable[[str], None]
