"""Scheme files."""
