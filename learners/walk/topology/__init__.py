"""Graphs of agents, and the Markov chains on them."""

from typing import Any

type Graph = Any
"""Of networkx."""
