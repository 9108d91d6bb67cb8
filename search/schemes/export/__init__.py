"""Turns a scheme into a Python module that stands alone."""
