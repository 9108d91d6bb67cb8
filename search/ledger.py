"""A run's best schemes on disk. Nothing gets in before it is verified."""

from pathlib import Path

from rankwalk.errors import RunError, UserError
from rankwalk.rundir import write_file
from search.schemes.formats import native
from search.schemes.formats.files import read_scheme
from search.schemes.scheme import Scheme
from search.schemes.verify import verify

BEST = "best.json"


def stored_best(run: Path) -> Scheme | None:
    """The lowest-rank scheme that the run has stored, verified again."""
    schemes = []
    for path in [*run.glob("schemes/rank-*.json"), *run.glob(BEST)]:
        schemes.append(read_scheme(path))
        if fault := verify(schemes[-1], schemes[-1].ring).fault:
            raise UserError(f"{path} is wrong ({fault}): move it away to resume without it")
    return min(schemes, key=lambda scheme: scheme.rank, default=None)


class Ledger:
    def __init__(self, run: Path, first: Scheme) -> None:
        self._run = run
        self.record(first)

    def record(self, scheme: Scheme) -> None:
        """Make `scheme` the best."""
        if fault := verify(scheme, scheme.ring).fault:
            raise RunError(f"the {scheme.found_by} engine gave a wrong scheme: {fault}")
        text = native.write(scheme)
        write_file(self._run / "schemes" / f"rank-{scheme.rank}.json", text)
        write_file(self._run / BEST, text)
        self.best = scheme
