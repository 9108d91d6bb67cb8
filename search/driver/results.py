"""What a search shows while it runs, and what it leaves at its end."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rankwalk.config import to_yaml
from rankwalk.display import Plot
from rankwalk.metrics import Row
from rankwalk.rundir import write_file, write_summary
from search.driver.counters import totals
from search.driver.state import RunState
from search.engines.builtin import IN_SUMMARY
from search.schemes.equations import equations
from search.schemes.scheme import RING_NAMES, Scheme, naive_rank
from search.store.describe import facts
from search.store.known import best_known

Reason = Literal["rank", "time", "interrupt", "error"]
REASONS: dict[Reason, str] = {
    "rank": "reached its goal",
    "time": "reached its time limit",
    "interrupt": "was interrupted",
    "error": "failed",
}


@dataclass(frozen=True)
class SearchResult:
    """What `search` returns."""

    best: Scheme
    """The lowest-rank verified scheme."""
    directory: Path
    summary: dict[str, Any]
    """The content of summary.json."""


def live_fields(run: RunState) -> dict[str, str]:
    """The columns of the progress line."""
    forms = {"time": "{seconds:.0f} s", "best rank": "{best_rank}"}
    if run.config.objective == "additions":
        forms["additions"] = "{additions}"
    for engine in run.engines:
        forms |= engine.display.live
    return {name: _filled(form, run.log.rows[-1]) for name, form in forms.items()}


def write_results(run: RunState, reason: Reason) -> SearchResult:
    """Write summary.json and report.html."""
    best, last, displays = run.best, run.log.rows[-1], [engine.display for engine in run.engines]
    record = best_known(best.target, best.ring)
    summary = {
        "format": 1,
        "target": best.target.name,
        "ring": best.ring,
        "best_rank": best.rank,
        "best_known_rank": record.rank if record else None,
        "naive_rank": naive_rank(best.target, best.ring),
        "additions": best.additions,
        "lower_ranks_in_other_rings": run.store.lower_elsewhere,
        "rank_below_aim": run.store.rank_below_aim,
        "engine": run.config.engine,
        "found_by": best.found_by,
        "seconds": last["seconds"],
        "seconds_to_best": best.seconds,
        "stopped_by": reason,
        **{name: last.get(name) for name in (*IN_SUMMARY, *totals(displays))},
    }
    write_summary(run.directory, summary)
    write_file(run.directory / "report.html", _report(run, reason))
    return SearchResult(best, run.directory, summary)


def _filled(form: str, row: Row) -> str:
    try:
        return form.format_map(row)
    except KeyError:  # it has not been measured yet
        return "-"


def _report(run: RunState, reason: Reason) -> str:
    from rankwalk.report import draw_plots, render_report  # matplotlib is slow to import

    best, last = run.best, run.log.rows[-1]
    table = {
        **facts(best),
        "Found after": f"{best.seconds or 0:.0f} s",
        "Run": f"{REASONS[reason]} after {last['seconds']:.0f} s",
    }
    for ring, rank in run.store.lower_elsewhere.items():
        table[f"Only {RING_NAMES[ring]}"] = f"rank {rank}"
    if rank_below := run.store.rank_below_aim:
        table["Below the aim"] = f"rank {rank_below}, in schemes/rank-{rank_below}.json"
    record = best_known(best.target, best.ring)
    level = ("best known", record.rank) if record else None
    plots = [Plot("Best rank", {"best_rank": ""}, stepped=True, level=level)]
    if run.config.objective == "additions":
        plots.append(Plot("Additions", {"additions": ""}, stepped=True))
    for engine in run.engines:
        table |= {name: _filled(form, last) for name, form in engine.display.facts.items()}
        plots += engine.display.plots
    title = f"{best.target.name} in {best.rank} multiplications"
    listings = {"Scheme": equations(best), "Settings": to_yaml(run.config)}
    return render_report(title, table, draw_plots(plots, run.log.rows), listings)
