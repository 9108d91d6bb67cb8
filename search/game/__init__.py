"""The tensor game: rules, symmetries, synthetic demonstrations, MCTS and self-play."""
