"""Colour scales for values on a surface."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from hndf_med.geometry.spaces import Array
from hndf_med.report.figures.paper import wrapped

# The ramps of the HTML reports. Both are palest where nothing happens, so that shading shows the form there.
_RISING = LinearSegmentedColormap.from_list("rising", ["#ecf0f2", "#fee082", "#fa9637", "#d72d28", "#7d0a46"])
_SIGNED = LinearSegmentedColormap.from_list("signed", ["#1e55b4", "#73afe1", "#f2f2f0", "#f59169", "#be1928"])
_UNKNOWN = "#8c96a3"
_P_TICKS = (1, 0.05, 0.01, 0.001)


@dataclass(frozen=True)
class ColourScale:
    """How values become colours. NaN is slate grey.

    Attributes:
        label: What the values are, with their unit, such as "Outward displacement (mm)".
        signed: Blue below zero and red above it. Otherwise colours deepen from zero.
        limit: The value with the deepest colour. By default, a round number that no value exceeds.
        p_value: The values are p-values, and are coloured by their logarithm from 1 down to 0.001.
    """

    label: str
    signed: bool = False
    limit: float | None = None
    p_value: bool = False

    def plotted(self, values: Array) -> Array:
        """The numbers that the colours are proportional to."""
        values = np.asarray(values, float)
        return -np.log10(np.maximum(values, np.finfo(float).tiny)) if self.p_value else values

    def colours_for(self, plotted: Array) -> ScalarMappable:
        limit = -np.log10(_P_TICKS[-1]) if self.p_value else self.limit or _round_limit(plotted)
        ramp = (_SIGNED if self.signed else _RISING).with_extremes(bad=_UNKNOWN)
        return ScalarMappable(Normalize(-limit if self.signed else 0, limit), ramp)

    def draw_bar(self, axes: Axes, plotted: Array) -> None:
        """A pointed end says that some values lie beyond it."""
        colours = self.colours_for(plotted)
        low, high = colours.get_clim()
        beyond = (bool(np.any(plotted < low)), bool(np.any(plotted > high)))
        ends = {(False, False): "neither", (True, False): "min", (False, True): "max", (True, True): "both"}

        bar = Colorbar(axes, colours, orientation="horizontal", extend=ends[beyond])  # type: ignore[arg-type]
        bar.set_label(wrapped(self.label, 70, lines=2))
        if self.p_value:
            bar.set_ticks([-np.log10(p) for p in _P_TICKS], labels=[f"{p:g}" for p in _P_TICKS])
        else:
            bar.set_ticks(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], symmetric=self.signed))


@dataclass(frozen=True)
class CategoryScale:
    """A colour from 0 to 255 for each whole number from zero, in the order of `colours`, which holds them by name."""

    label: str
    colours: Mapping[str, tuple[int, int, int]]

    def plotted(self, values: Array) -> Array:
        return np.asarray(values, int)

    def colours_for(self, plotted: Array) -> ScalarMappable:
        ramp = ListedColormap(np.array(list(self.colours.values())) / 255)
        return ScalarMappable(Normalize(-0.5, len(self.colours) - 0.5), ramp)

    def draw_bar(self, axes: Axes, plotted: Array) -> None:
        swatches = [
            Patch(color=(r / 255, g / 255, b / 255), label=wrapped(name, 18))
            for name, (r, g, b) in self.colours.items()
        ]
        columns = max(4, -(-len(swatches) // 3))
        axes.set_axis_off()
        axes.legend(handles=swatches, title=self.label, loc="upper center", ncols=columns, borderaxespad=-1)


FigureScale = ColourScale | CategoryScale


def _round_limit(values: Array) -> float:
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return float(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(0, largest or 1)[-1])
