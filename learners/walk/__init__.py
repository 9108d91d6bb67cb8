"""Adaptive Random Walk Gradient Descent and its baselines."""
