"""The policy-value network, its learner and its batched evaluator."""
