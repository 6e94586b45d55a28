"""The figures of an atlas: where each label lies across a cohort."""

from collections.abc import Sequence
from pathlib import Path

from hndf_med.propagation.atlas import Atlas, LabelCount
from hndf_med.report.figures.scales import ColourScale
from hndf_med.report.figures.surfaces import write_map_figure


def write_frequency_figures(folder: Path, atlas: Atlas, labels: Sequence[LabelCount]) -> None:
    scale = ColourScale("Cases with the label under or against this point (%)")
    for label in labels:
        write_map_figure(
            folder / f"frequency_label_{label.value}.png",
            atlas.sites.template.surface,
            100 * atlas.projected_frequency(label).astype(float).round(6),
            scale,
            title=f"Label {label.description}, in {len(label.volumes_ml)} of {atlas.cases} cases",
        )
