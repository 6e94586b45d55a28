"""Charts, each written as a PNG and as an SVG whose text can be edited."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import cycle
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from hndf_med.report.figures.paper import COLUMN_MM, FAINT, INK, PAGE_MM, saved_figure, wrapped

# Okabe and Ito's colours, which colour-blind readers can tell apart. The markers do the same in grey print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<>P"
_HEIGHT_MM = 66
_MOST_MARKED = 30  # points on a line. More would run together.
_LETTERS_PER_MM = 0.5  # of a title or an axis's label


@dataclass(frozen=True, kw_only=True)
class Plot:
    """One panel of a chart."""

    title: str = ""
    x_label: str = ""
    y_label: str = ""

    def draw(self, axes: Axes) -> Mapping[str, Artist]:
        """Returns what the legend should name."""
        raise NotImplementedError


@dataclass(frozen=True)
class ScatterPlot(Plot):
    """The x and y of each named set of points, with each set's least-squares `line` or the line y = x."""

    points: Mapping[str, tuple[ArrayLike, ArrayLike]]
    _: KW_ONLY
    line: Literal["fit", "identity"] | None = None

    def draw(self, axes: Axes) -> Mapping[str, Artist]:
        named = {}
        for (name, pair), colour, marker in zip(self.points.items(), cycle(_COLOURS), cycle(_MARKERS)):
            x, y = np.asarray(pair, float)
            named[name] = axes.scatter(x, y, s=11, color=colour, marker=marker, alpha=0.7, linewidths=0)

            known = np.isfinite(x + y)
            if self.line == "fit" and len(np.unique(x[known])) > 1:
                fit = np.polynomial.Polynomial.fit(x[known], y[known], 1)
                axes.plot(*fit.linspace(2), color=colour, linewidth=1.2)

        if self.line == "identity":
            _draw_diagonal(axes)
        return named


@dataclass(frozen=True)
class LinePlot(Plot):
    """The x and y of each named line. `diagonal` adds y = x, which is chance in a ROC curve."""

    lines: Mapping[str, tuple[ArrayLike, ArrayLike]]
    _: KW_ONLY
    diagonal: bool = False

    def draw(self, axes: Axes) -> Mapping[str, Artist]:
        named = {}
        for (name, (x, y)), colour, marker in zip(self.lines.items(), cycle(_COLOURS), cycle(_MARKERS)):
            marked = np.size(x) <= _MOST_MARKED and not self.diagonal
            [named[name]] = axes.plot(
                x, y, color=colour, linewidth=1.2, marker=marker if marked else "", markersize=2.5
            )

        if all(np.asarray(x).dtype.kind in "iu" for x, _ in self.lines.values()):
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        if self.diagonal:
            _draw_diagonal(axes)
        return named


@dataclass(frozen=True)
class GroupPlot(Plot):
    """Every value of each named group, over a box from its lower to its upper quartile, with the median."""

    groups: Mapping[str, ArrayLike]

    def draw(self, axes: Axes) -> Mapping[str, Artist]:
        rng = np.random.default_rng(0)
        crowded = len(self.groups) > 5
        labels = []
        for place, ((name, given), colour) in enumerate(zip(self.groups.items(), cycle(_COLOURS))):
            values = np.asarray(given, float)
            values = values[np.isfinite(values)]
            short = wrapped(name, 24, lines=1) if crowded else wrapped(name, 48 // len(self.groups))
            labels.append(f"{short}{' ' if crowded else chr(10)}(n = {len(values)})")
            if not len(values):
                continue

            axes.scatter(place + rng.uniform(-0.18, 0.18, len(values)), values, 8, colour, alpha=0.55, linewidths=0)
            lower, median, upper = np.percentile(values, [25, 50, 75])
            axes.bar(place, upper - lower, 0.56, lower, fill=False, edgecolor=INK, linewidth=0.7)
            axes.hlines(median, place - 0.28, place + 0.28, INK, linewidth=1.5)

        axes.use_sticky_edges = False  # or the axis would end at the bottom of a box
        axes.set_xticks(range(len(labels)), labels, rotation=90 * crowded)
        axes.set_xlim(-0.6, len(labels) - 0.4)
        return {}


@dataclass(frozen=True)
class IntervalPlot(Plot):
    """A forest plot: each named (estimate, lower end, upper end), and a line at zero."""

    intervals: Mapping[str, tuple[float, float, float]]

    def draw(self, axes: Axes) -> Mapping[str, Artist]:
        estimates, lower, upper = np.array(list(self.intervals.values()), float).T
        rows = np.arange(len(estimates))

        axes.axvline(0, color=FAINT, linewidth=0.6, linestyle="--")
        axes.hlines(rows, lower, upper, _COLOURS[0], linewidth=1.2)
        axes.scatter(estimates, rows, s=16, color=_COLOURS[0], marker="s")
        axes.set_yticks(rows, [wrapped(name, 22, lines=2) for name in self.intervals])
        axes.set_ylim(len(rows) - 0.4, -0.6)
        return {}


def write_chart(path: Path, *plots: Plot) -> None:
    """Write `path`, a PNG, and the SVG of the same name. One plot fills a column; more fill a page, three in a row."""
    columns = 2 if len(plots) == 4 else min(len(plots), 3)
    rows = -(-len(plots) // columns)
    width_mm = COLUMN_MM if columns == 1 else PAGE_MM
    letters = int(_LETTERS_PER_MM * (width_mm / columns - 10))

    paths: Sequence[Path] = [Path(path), Path(path).with_suffix(".svg")]
    with saved_figure(paths, width_mm, rows * _HEIGHT_MM) as figure:
        for number, plot in enumerate(plots, start=1):
            axes = figure.add_subplot(rows, columns, number)
            named = plot.draw(axes)
            axes.set_title(wrapped(plot.title, letters), loc="left")
            axes.set_xlabel(wrapped(plot.x_label, letters + 6))
            axes.set_ylabel(wrapped(plot.y_label, 34))
            if len(named) > 1:
                _draw_legend(axes, named, letters)
        figure.tight_layout(pad=0.8)


def _draw_legend(axes: Axes, named: Mapping[str, Artist], letters: int) -> None:
    """Under the axis's label, where it hides no point."""
    labels = [wrapped(name, letters, lines=1) for name in named]
    columns = max(1, (letters + 10) // (max(map(len, labels)) + 6))
    axes.legend(
        named.values(),
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.2,
        ncols=columns,
        handletextpad=0.3,
        columnspacing=1,
    )


def _draw_diagonal(axes: Axes) -> None:
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    span = (min(ends), max(ends))
    axes.plot(span, span, color=FAINT, linewidth=0.6, linestyle="--", zorder=0)
    axes.set(xlim=span, ylim=span)
