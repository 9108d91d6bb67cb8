"""Plays many games at once against any batched evaluator."""

import numpy as np
from numpy.random import Generator

from rankwalk.arrays import Array, Arrays, concatenate
from rankwalk.errors import UserError
from search.game import tree
from search.game.basis import draw_bases, map_back
from search.game.config import BasisConfig, MctsConfig
from search.game.examples import blank_observations
from search.game.rules import Rules

USUAL_BYTES = 256 << 20
MAX_BYTES = 4 << 30


def games_at_once(rules: Rules, config: MctsConfig) -> int:
    """How many games one player runs. Refuses trees that would pass the memory limit."""
    each = tree.tree_bytes(rules, config)
    games = config.games or max(1, min(256, USUAL_BYTES // each))
    if games * each > MAX_BYTES:
        raise UserError(
            f"the search trees would take {games * each / 2**30:.0f} GiB in each player, and the"
            " limit is 4: lower mcts.simulations, mcts.samples, mcts.games or game.max_moves"
        )
    return games


class SelfPlayer:
    """Call `request`, have the evaluator answer it, and hand the reply to `answer`; repeat."""

    def __init__(
        self, rules: Rules, target: Array, mcts: MctsConfig, basis: BasisConfig, rng: Generator
    ) -> None:
        self._rules, self._target, self._basis, self._rng = rules, target.ravel(), basis, rng
        count, width = games_at_once(rules, mcts), rules.starts[3]
        self.forest = tree.make_forest(rules, mcts, count)
        self._start = np.empty((count, rules.size), np.int32)
        self._back = np.empty((count, width, width), np.int64)
        self._finished: list[Arrays] = []
        self._simulations = 0
        self._begin(np.arange(count))

    def request(self) -> Arrays:
        """One leaf of each game."""
        leaves = blank_observations(self._rules, len(self._start))
        tree.observe_leaves(self._rules, self.forest, leaves)
        return leaves._asdict()

    def answer(self, reply: Arrays) -> None:
        """Search on, given `tokens` [games, samples, tokens per move] and `value` [games]."""
        # Copied, since numba would compile everything again for Ray's read-only arrays.
        tokens, values = reply["tokens"].astype(np.int16), reply["value"].astype(np.float32)
        tree.advance(self._rules, self.forest, self._rng, tokens, values)
        games = self.forest.games
        self._simulations += int(games["simulations"].sum())
        games["simulations"] = 0
        over = np.flatnonzero(games["over"])
        if len(over):
            self._finished.append(self._records(over))
            self._begin(over)

    def collect(self) -> tuple[Arrays, int]:
        """The games that ended and the simulations made since the last call.

        The table has the columns that `examples` describes, `solved`, and `u`, `v` and `w`: the
        moves in the target's own basis.
        """
        result = concatenate(self._finished), self._simulations
        self._finished, self._simulations = [], 0
        return result

    def _begin(self, games: Array) -> None:
        tensors, back = draw_bases(self._rules, self._basis, self._rng, self._target, len(games))
        self._start[games], self._back[games] = tensors, back
        tree.start(self.forest, games, tensors)

    def _records(self, over: Array) -> Arrays:
        over = over[self.forest.games["length"][over] > 0]
        games, moves = self.forest.games[over], self.forest.result[over]
        moves[np.arange(self._rules.max_moves) >= games["length"][:, None]] = 0
        u, v, w = map_back(self._rules, moves, self._back[over])
        outcome = {name: games[name].copy() for name in ("length", "cost", "solved")}
        return {"start": self._start[over], "moves": moves, **outcome, "u": u, "v": v, "w": w}
