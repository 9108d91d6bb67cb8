"""`python -m search.run`: search for a fast algorithm."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rankwalk.cli import INTERRUPTED, parse, run_command
from search.engines.builtin import SearchConfig

if TYPE_CHECKING:
    from search.driver.results import SearchResult

__all__ = ["SearchConfig", "search"]


def search(config: SearchConfig, quiet: bool = False) -> SearchResult:
    """Run or resume a search, and return its best verified scheme, directory and summary.

    With `config.resume`, fields that were not set keep the values of the stored run. Ctrl-C ends
    the search early, with `summary["stopped_by"] == "interrupt"`.

    Raises:
        UserError: if the target, the settings or the directory cannot be used.
        RunError: if an actor or the disk fails. What was found until then is kept.
    """
    started = time.monotonic()
    from search.driver.session import run_search  # which --help can do without

    return run_search(config, quiet, started)


def main(args: Sequence[str] | None = None) -> int:
    """The command. Returns its exit status."""
    config = parse(SearchConfig, args, "python -m search.run", SearchConfig.__doc__ or "")
    return INTERRUPTED if search(config).summary["stopped_by"] == "interrupt" else 0


if __name__ == "__main__":
    run_command(main)
