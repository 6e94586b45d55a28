"""The figures of an atlas: where each label lies across a cohort."""

from collections.abc import Sequence
from pathlib import Path

from hndf_med.propagation.joint_atlas import JointAtlas
from hndf_med.report.figures.scales import ColourScale
from hndf_med.report.figures.surfaces import write_map_figure


def write_frequency_figures(folder: Path, atlas: JointAtlas, labels: Sequence[int]) -> None:
    scale = ColourScale("Cases with the label under or against this point (%)")
    organs = {name: organ.surface for name, organ in atlas.template.organs.items()}
    for value in labels:
        counts = atlas.labels[value]
        organ = max(counts, key=lambda name: int(counts[name].at_sites.sum()))
        cases = f"{len(counts[organ].volumes_ml)} of {atlas.parts[organ].cases} cases"
        where = f" at {organ}, where it lies most. The organs are drawn apart" if organ else ""
        write_map_figure(
            folder / f"frequency_label_{value}.png",
            organs,
            100 * atlas.projected_frequency(value).astype(float).round(6),
            scale,
            title=f"Label {atlas.description(value)}, in {cases}{where}",
        )
