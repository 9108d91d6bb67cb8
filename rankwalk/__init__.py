"""Plumbing shared by every command: configuration, run directories, progress and reports."""
