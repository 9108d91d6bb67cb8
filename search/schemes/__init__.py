"""Targets, schemes, exact verification and known ranks."""
