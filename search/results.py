"""What a search shows while it runs, and what it leaves at its end."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rankwalk.config import to_yaml
from rankwalk.metrics import Row
from rankwalk.rundir import write_file, write_summary
from search.config import SearchConfig
from search.schemes.describe import facts
from search.schemes.equations import equations
from search.schemes.known import best_known
from search.schemes.scheme import Scheme, naive_rank
from search.tally import TOTALS

Reason = Literal["rank", "time", "interrupt", "error"]
REASONS: dict[Reason, str] = {
    "rank": "reached its goal",
    "time": "reached its time limit",
    "interrupt": "was interrupted",
    "error": "failed",
}
_LIVE = {
    "seconds": ("time", "{:.0f} s"),
    "best_rank": ("best rank", "{}"),
    "games": ("games", "{:,}"),
    "solved_games": ("solved", "{:,}"),
    "simulations_per_second": ("simulations/s", "{:,}"),
    "policy_loss": ("policy loss", "{:.3f}"),
    "value_loss": ("value loss", "{:.3f}"),
}


@dataclass(frozen=True)
class SearchResult:
    best: Scheme
    """The lowest-rank verified scheme."""
    directory: Path
    summary: dict[str, Any]
    """The content of summary.json."""


def live_fields(row: Row) -> dict[str, str]:
    return {
        name: form.format(row[key]) if key in row else "-" for key, (name, form) in _LIVE.items()
    }


def write_results(
    run: Path, config: SearchConfig, best: Scheme, rows: Sequence[Row], reason: Reason
) -> SearchResult:
    """Write summary.json and report.html."""
    record = best_known(best.target, best.ring)
    summary = {
        "format": 1,
        "target": best.target.name,
        "ring": best.ring,
        "best_rank": best.rank,
        "best_known_rank": record.rank if record else None,
        "naive_rank": naive_rank(best.target, best.ring),
        "found_by": best.found_by,
        "seconds": rows[-1]["seconds"],
        "seconds_to_best": best.seconds,
        "stopped_by": reason,
        **{name: rows[-1][name] for name in TOTALS},
    }
    write_summary(run, summary)
    write_file(run / "report.html", _report(config, best, rows, reason))
    return SearchResult(best, run, summary)


def _report(config: SearchConfig, best: Scheme, rows: Sequence[Row], reason: Reason) -> str:
    from rankwalk.report import Plot, draw_plots, render_report  # matplotlib is slow to import

    last = rows[-1]
    table = {
        **facts(best),
        "Found after": f"{best.seconds or 0:.0f} s",
        "Run": f"{REASONS[reason]} after {last['seconds']:.0f} s",
        "Self-play": f"{last['games']:,} games, {last['simulations']:,} simulations",
        "Training": f"{last['steps']:,} steps, {last['examples']:,} examples",
    }
    speeds = {"simulations_per_second": "simulations", "examples_per_second": "training examples"}
    plots = [
        Plot("Best rank", {"best_rank": ""}, stepped=True),
        Plot("Mean cost of a game", {"mean_cost": ""}),
        Plot("Share of games that reach zero", {"solved_share": ""}),
        Plot("Speed, per second", speeds),
        Plot("Policy loss", {"policy_loss": ""}),
        Plot("Value loss", {"value_loss": ""}),
    ]
    listings = {"Scheme": equations(best), "Settings": to_yaml(config)}
    return render_report(
        f"{best.target.name} in {best.rank} multiplications",
        table,
        draw_plots(plots, rows),
        listings,
    )
