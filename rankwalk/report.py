"""A run's report: one HTML file that needs no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rankwalk.metrics import Row

MAX_POINTS = 1000


class Plot(NamedTuple):
    title: str
    series: Mapping[str, str]
    """The label of each metric that is drawn against time."""
    stepped: bool = False
    """Whether the values are whole numbers that hold until the next row."""


def render_report(
    title: str,
    facts: Mapping[str, str],
    plots: Sequence[Plot],
    rows: Sequence[Row],
    listings: Mapping[str, str],
) -> str:
    """The page: a table of `facts`, the `plots` that have data, then preformatted `listings`."""
    drawn = (plot for plot in plots if any(key in row for row in rows for key in plot.series))
    images = {plot.title: _svg(plot, rows) for plot in drawn}
    page = Environment(loader=PackageLoader("rankwalk", "."), autoescape=True)
    return page.get_template("report.html.j2").render(
        title=title, facts=facts, images=images, listings=listings
    )


def _svg(plot: Plot, rows: Sequence[Row]) -> str:
    figure = Figure(figsize=(4.6, 2.8), layout="constrained")
    axes = figure.subplots()
    for key, label in plot.series.items():
        points = [(row["seconds"], row[key]) for row in rows if key in row]
        points = points[: -1 : 1 + len(points) // MAX_POINTS] + points[-1:]
        style = "steps-post" if plot.stepped else "default"
        axes.plot([x for x, _ in points], [y for _, y in points], label=label, drawstyle=style)
    axes.set(title=plot.title, xlabel="seconds")
    axes.spines[["top", "right"]].set_visible(False)
    if plot.stepped:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(plot.series) > 1:
        axes.legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="svg")
    return base64.b64encode(image.getvalue()).decode()
