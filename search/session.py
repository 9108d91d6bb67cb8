"""One search from its config to its result."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from actors.local import LocalCrew
from actors.protocols import Crew, Hardware, Say
from rankwalk.arrays import Arrays
from rankwalk.checkpoints import load_checkpoint
from rankwalk.config import to_yaml
from rankwalk.errors import UserError
from rankwalk.progress import Progress
from rankwalk.rundir import CONFIG, open_run, with_saved_settings, write_file
from search.config import FIXED_ON_RESUME, SearchConfig
from search.ledger import stored_best
from search.results import REASONS, Reason, SearchResult, write_results
from search.schemes.describe import describe
from search.schemes.scheme import RING_NAMES, naive_scheme
from search.schemes.targets import load_target
from search.supervisor import Supervisor
from search.workshop import SearchWorkshop


def run_search(config: SearchConfig, quiet: bool, started: float) -> SearchResult:
    config = with_saved_settings(config, FIXED_ON_RESUME)
    stored = stored_best(config.resume) if config.resume else None
    target = stored.target if stored else load_target(config.target)
    workshop = SearchWorkshop(config, target)
    workshop.check()
    _check_gpu(config)
    with open_run(config, target.name) as run, Progress(quiet) as progress:
        state = load_checkpoint(run)
        write_file(run / CONFIG, to_yaml(config))
        first = stored_best(run) or naive_scheme(target, config.ring)  # read again, under the lock
        supervisor = Supervisor(config, run, first, progress, started)
        until = f"until rank {supervisor.goal} or " if supervisor.goal else ""
        progress.say(
            f"Searching {target.name} {RING_NAMES[config.ring]} from rank {first.rank},"
            f" {until}for {config.minutes:g} minutes. Writing to {run}"
        )
        reason: Reason = "error"
        try:
            if supervisor.at_goal:
                reason = "rank"
            else:
                workshop = replace(workshop, start=len(supervisor.metrics.rows))
                with _crew(workshop, state, progress.say) as crew:
                    reason = supervisor.supervise(crew)
        except KeyboardInterrupt:
            reason = "interrupt"
        finally:
            supervisor.log_row()
            supervisor.metrics.close()
            best, rows = supervisor.ledger.best, supervisor.metrics.rows
            result = write_results(run, config, best, rows, reason)
        progress.say(f"\n{describe(best)}\n")
        progress.say(f"The run {REASONS[reason]} after {result.summary['seconds']:.0f} s.")
        progress.say(f"See best.json and report.html in {run}")
        if reason != "rank":
            progress.say(f"To go on: python -m search.run --resume {shlex.quote(str(run))}")
    return result


def _check_gpu(config: SearchConfig) -> None:
    """On this machine, fail before anything starts. A cluster is checked once it is joined."""
    if not config.gpus:
        return
    if config.backend == "ray":
        from actors.runtime import is_private

        if not is_private(config.address):
            return
    from learners.policy.device import has_gpu

    if not has_gpu():
        raise UserError("torch finds no CUDA GPU on this machine: run on CPUs with --gpus 0")


@contextmanager
def _crew(workshop: SearchWorkshop, state: Arrays, say: Say) -> Iterator[Crew]:
    config = workshop.config
    if config.backend == "local":
        yield LocalCrew(workshop, Hardware(config.gpus > 0, config.actors.threads), state)
        return
    from actors.crew import ray_crew
    from actors.runtime import ray_session

    with (
        ray_session(config.address, say, config.actors.dashboard),
        ray_crew(workshop, config.actors, config.gpus, state, say) as crew,
    ):
        yield crew
