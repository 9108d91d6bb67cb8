"""Watches a crew at work: keeps each improvement, logs, checkpoints, and decides when to stop."""

import time
from pathlib import Path

import numpy as np

from actors.protocols import Crew
from rankwalk.arrays import Arrays
from rankwalk.checkpoints import save_checkpoint
from rankwalk.interrupts import deferred_interrupts
from rankwalk.metrics import MetricsLog
from rankwalk.progress import Progress
from search.config import SearchConfig
from search.game.examples import GAME_COLUMNS
from search.game.ranks import flattening_rank
from search.ledger import Ledger
from search.results import Reason, live_fields
from search.schemes.known import best_known
from search.schemes.scheme import Scheme
from search.tally import Tally

ROW_SECONDS = 2
MAX_SHARE_SAVING = 0.05


class Supervisor:
    def __init__(
        self, config: SearchConfig, run: Path, first: Scheme, progress: Progress, started: float
    ) -> None:
        self._config, self._run, self._progress = config, run, progress
        self._deadline = started + 60 * config.minutes
        self._next_checkpoint = started + config.checkpoint_seconds
        self._under_way = self._saving = False
        self.ledger = Ledger(run, first)
        self.metrics = MetricsLog(run)
        last = self.metrics.rows[-1] if self.metrics.rows else {}
        seconds = max(last.get("seconds", 0.0), first.seconds or 0.0)
        self._tally = Tally(started, {**last, "seconds": seconds})
        self.goal = _goal(config, first)
        self.log_row()

    @property
    def at_goal(self) -> bool:
        return self.ledger.best.rank <= self.goal

    def supervise(self, crew: Crew) -> Reason:
        """Run the crew until there is a reason to stop, then save the learner."""
        with deferred_interrupts() as interrupted:
            while not (self.at_goal or interrupted.is_set() or time.monotonic() > self._deadline):
                if time.monotonic() > self._next_checkpoint and not self._saving:
                    self._ask_to_save(crew)
                self._poll(crew)
            if interrupted.is_set():
                self._progress.say("Saving the learner. Interrupt again to skip that.")
            while self._saving:
                self._poll(crew)
            self._ask_to_save(crew)
            while self._saving:
                self._poll(crew)
        return "rank" if self.at_goal else "interrupt" if interrupted.is_set() else "time"

    def log_row(self) -> None:
        self.metrics.log(self._tally.row(self.ledger.best.rank))

    def _ask_to_save(self, crew: Crew) -> None:
        if self._under_way:
            self._saving = True
            crew.request_snapshot()

    def _poll(self, crew: Crew) -> None:
        update = crew.poll()
        self._tally.add(update)
        self._under_way |= bool(update.training or update.games)
        if update.games:
            self._keep_improvement(update.games)
            crew.teach({name: update.games[name] for name in GAME_COLUMNS})
        if update.snapshot:
            self._save(update.snapshot)
        if self._tally.window_seconds >= ROW_SECONDS:
            self.log_row()
            self._progress.show(live_fields(self.metrics.rows[-1]))

    def _keep_improvement(self, games: Arrays) -> None:
        best = self.ledger.best
        ranks = np.where(games["solved"], games["length"], best.rank)
        g = int(ranks.argmin())
        if ranks[g] < best.rank:
            u, v, w = (games[name][g, : ranks[g]] for name in "uvw")
            seconds = self._tally.seconds
            self.ledger.record(Scheme(best.target, best.ring, u, v, w, "mcts", seconds))
            self._progress.say(f"Rank {ranks[g]} found and verified after {seconds:.0f} s")

    def _save(self, state: Arrays) -> None:
        began = time.monotonic()
        save_checkpoint(self._run, state)
        pause = max(self._config.checkpoint_seconds, (time.monotonic() - began) / MAX_SHARE_SAVING)
        self._next_checkpoint = began + pause
        self._saving = False


def _goal(config: SearchConfig, scheme: Scheme) -> int:
    """The rank to stop at. Z without a record aims for Q's; with none, for a proven lower bound."""
    if config.stop_at_rank is not None:
        return config.stop_at_rank
    record = best_known(scheme.target, scheme.ring)
    if record is None and scheme.ring == "z":
        record = best_known(scheme.target, "q")
    return record.rank if record else flattening_rank(scheme.target.tensor, scheme.ring == "z2")
