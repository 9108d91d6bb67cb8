"""Every setting of a search: the flags, the YAML keys and the Python API's argument."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from actors.config import ActorsConfig
from learners.policy.config import LearnerConfig, NetworkConfig
from rankwalk.config import RunConfig
from search.game.config import BasisConfig, DataConfig, GameConfig, MctsConfig

FIXED_ON_RESUME = ("target", "ring", "game", "network")
"""The stored weights and games have meaning only under these."""


class SearchConfig(RunConfig):
    """Search for a scheme that computes a bilinear map with few multiplications."""

    target: str = "2x2x2"
    """NxMxP, poly:N, poly:NxM, gf2^N, complex, quaternion, skew:N or a .npy file."""
    ring: Literal["z", "z2"] = "z"
    """Over the integers, or mod 2."""
    engine: Literal["mcts"] = "mcts"
    """How to search: a network that guides MCTS."""
    gpus: int = Field(default=0, ge=0, le=2)
    """With 1, the inference server and the learner share a GPU; with 2, each has its own."""
    minutes: float = Field(default=20.0, gt=0)
    """Stop after this long. A resumed run gets this long again."""
    stop_at_rank: int | None = Field(default=None, ge=0)
    """Stop at this rank or lower. Default: the best known. 0 searches on past it."""
    checkpoint_seconds: float = Field(default=10.0, gt=0)
    """Time between the learner's checkpoints. Longer if writing one is slow."""
    game: GameConfig = GameConfig()
    basis: BasisConfig = BasisConfig()
    data: DataConfig = DataConfig()
    mcts: MctsConfig = MctsConfig()
    network: NetworkConfig = NetworkConfig()
    learner: LearnerConfig = LearnerConfig()
    actors: ActorsConfig = ActorsConfig()

    @field_validator("target", mode="before")
    @classmethod
    def _absolute(cls, target: Any) -> Any:
        """A stored config then names the same file from any directory."""
        if isinstance(target, str | Path) and str(target).lower().endswith(".npy"):
            return str(Path(target).expanduser().absolute())
        return target

    @field_validator("ring", "engine", "backend", mode="before")
    @classmethod
    def _any_case(cls, choice: Any) -> Any:
        return choice.lower() if isinstance(choice, str) else choice

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        shares = self.learner.recent_share + self.learner.best_share
        if not self.data.synthetic and shares == 0:
            raise ValueError("without data.synthetic, a share of each batch must come from games")
        return self
