"""Errors that commands show without a traceback."""


class UserError(Exception):
    """A mistake in what the user asked for or supplied. Commands exit with status 2."""


class RunError(Exception):
    """A run could not go on, through no fault of its input. Commands exit with status 1."""
