"""What a part of a run asks to have shown. Nothing here is slow to import."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Say = Callable[[str], None]
"""Prints a line for the user."""


class Plot(NamedTuple):
    """A picture in a report."""

    title: str
    series: Mapping[str, str]
    """The label of each metric that is drawn."""
    x: str = "seconds"
    log: bool = False
    """Whether to use a logarithmic axis, if every value is positive."""
    stepped: bool = False
    """Whether the values are whole numbers that hold until the next row."""
    level: tuple[str, float] | None = None
    """The label and the height of a dashed line across it."""


@dataclass(frozen=True)
class Display:
    """Which counts become metrics, and where those appear."""

    totals: Sequence[str] = ()
    """Counts that add up over a run. They are in every row of metrics, and in the summary."""
    rates: Sequence[str] = ()
    """Totals that also give a metric `NAME_per_second`."""
    means: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Metrics that are one count divided by another, since the row before."""
    live: Mapping[str, str] = field(default_factory=dict)
    """The columns of the progress line. Each is a format over metrics, such as `{games:,}`."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Lines of the report, as such formats."""
    plots: Sequence[Plot] = ()


def roughly(**counts: float) -> str:
    """For an actor's status line. Ray makes each line a metric's label, so digits are few."""
    shown = (f"{name.replace('_', ' ')} ~{float(f'{n:.0e}'):,.15g}" for name, n in counts.items())
    return ", ".join(shown)


def aligned(table: Mapping[str, str]) -> str:
    """One line for each name and its value."""
    width = max(14, *(len(name) + 2 for name in table))
    return "\n".join(f"{name + ':':<{width}}{value}" for name, value in table.items())
