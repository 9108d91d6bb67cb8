"""Runs plain players, evaluators and learners, in one process or as Ray actors."""
