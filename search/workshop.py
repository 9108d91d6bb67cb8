"""Builds the players, the evaluator and the learner of a learned search.

Torch is imported only where a network is built, so self-play actors and Ray's driver go without.
"""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from actors.protocols import Evaluator, Hardware, Learner
from learners.policy.config import Signature
from rankwalk.errors import UserError
from search.config import SearchConfig
from search.game.examples import ExampleSource
from search.game.rules import Rules, make_rules
from search.game.selfplay import SelfPlayer, games_at_once
from search.schemes.scheme import naive_rank
from search.schemes.targets import Target

if TYPE_CHECKING:
    from learners.policy.network import Network

MAX_ENTRIES = 32_768
MAX_SIDE = 64
_WEIGHTS, _LEARNER, _EVALUATOR, _PLAYER = range(4)


@dataclass(frozen=True)
class SearchWorkshop:
    config: SearchConfig
    target: Target
    start: int = 0
    """Tells the starts of a resumed run apart, so that none repeats another's random choices."""

    def check(self) -> None:
        """Refuse what the learned search cannot play."""
        name, tensor, ring = self.target.name, self.target.tensor, self.config.ring
        if tensor.size > MAX_ENTRIES or max(tensor.shape) > MAX_SIDE:
            raise UserError(
                f"{name} is too large for the learned search: its tensor is"
                f" {'x'.join(map(str, tensor.shape))}, and the limits are {MAX_SIDE} a side and"
                f" {MAX_ENTRIES:,} entries (5x5x5 fits)"
            )
        if re.fullmatch(r"gf2\^\d+", name) and ring != "z2":
            raise UserError(f"{name} is a product mod 2: add --ring z2")
        if naive_rank(self.target, ring) == 0:
            raise UserError(f"{name} is zero{' mod 2' * (ring == 'z2')}: there is nothing to find")
        games_at_once(self.rules, self.config.mcts)

    @property
    def rules(self) -> Rules:
        config = self.config
        limit = config.game.max_moves or naive_rank(self.target, config.ring)
        sides, mod2 = self.target.tensor.shape, config.ring == "z2"
        return make_rules(sides, mod2, config.game, limit, config.network.planes)

    def player(self, index: int) -> SelfPlayer:
        rules, config = self.rules, self.config
        tensor = self.target.tensor % 2 if rules.mod2 else self.target.tensor
        return SelfPlayer(rules, tensor, config.mcts, config.basis, self._rng(_PLAYER, index))

    def evaluator(self, hardware: Hardware) -> Evaluator:
        from learners.policy.device import claim_device
        from learners.policy.evaluator import NetworkEvaluator

        device, samples = claim_device(*hardware), self.config.mcts.samples
        return NetworkEvaluator(self.network(), samples, device, self._rng(_EVALUATOR))

    def learner(self, hardware: Hardware) -> Learner:
        from learners.policy.device import claim_device
        from learners.policy.learner import PolicyLearner

        config, device, rng = self.config, claim_device(*hardware), self._rng(_LEARNER)
        source = ExampleSource(self.rules, config.data, config.basis, rng)
        synthetic = config.data.synthetic
        return PolicyLearner(self.network(), config.learner, source, device, rng, synthetic)

    def network(self) -> "Network":
        """A network with this run's random first weights."""
        from learners.policy.network import build_network

        rules = self.rules
        signature = Signature(rules.sides, rules.token_sizes, rules.max_moves)
        seed = int(self._rng(_WEIGHTS).integers(2**63))
        return build_network(signature, self.config.network, seed)

    def _rng(self, role: int, index: int = 0) -> np.random.Generator:
        key = (self.start, role, index)
        return np.random.default_rng(np.random.SeedSequence(self.config.seed, spawn_key=key))
