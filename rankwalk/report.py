"""A run's report: one HTML file that needs no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from rankwalk.display import Plot
from rankwalk.metrics import Row

MAX_POINTS = 1000


def render_report(
    title: str, facts: Mapping[str, str], figures: Mapping[str, Figure], listings: Mapping[str, str]
) -> str:
    """The page: a table of `facts`, the `figures`, then preformatted `listings`."""
    images = {name: _svg(figure) for name, figure in figures.items()}
    page = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    return page.get_template("report.html.j2").render(
        title=title, facts=facts, images=images, listings=listings
    )


def new_figure(title: str) -> tuple[Figure, Axes]:
    """An empty plot in the reports' style."""
    figure = Figure(figsize=(4.6, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def draw_plots(plots: Sequence[Plot], rows: Sequence[Row]) -> dict[str, Figure]:
    """The plots that have data, by title."""
    drawn = (plot for plot in plots if any(key in row for row in rows for key in plot.series))
    return {plot.title: _draw(plot, rows) for plot in drawn}


def _draw(plot: Plot, rows: Sequence[Row]) -> Figure:
    figure, axes = new_figure(plot.title)
    figure.set_layout_engine(None)  # fixed margins take half the time
    figure.subplots_adjust(left=0.15, right=0.96, bottom=0.17, top=0.89)
    for key, label in plot.series.items():
        points = [(row[plot.x], row[key]) for row in rows if key in row]
        points = points[: -1 : 1 + len(points) // MAX_POINTS] + points[-1:]
        style = "steps-post" if plot.stepped else "default"
        axes.plot([x for x, _ in points], [y for _, y in points], label=label, drawstyle=style)
    axes.set(xlabel=plot.x.replace("_", " "))
    if plot.log and axes.dataLim.ymin > 0:
        axes.set(yscale="log")
        axes.yaxis.set_major_formatter("{x:.3g}")
        axes.yaxis.set_minor_formatter(LogFormatter())
    if plot.level:
        axes.axhline(plot.level[1], color="0.5", linestyle="--", label=plot.level[0])
    if plot.stepped:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(plot.series) > 1 or plot.level:
        axes.legend(frameon=False)
    return figure


def _svg(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg")
    return base64.b64encode(image.getvalue()).decode()
