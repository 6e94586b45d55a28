"""The `atlas` command."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hndf_med.errors import InputError
from hndf_med.jobs.options import Labels, as_flags

if TYPE_CHECKING:
    from hndf_med.io.protection import Given
    from hndf_med.propagation.voters import Poll

_logger = logging.getLogger(__name__)


def atlas(
    registered: str | Path,
    *,
    out: str | Path,
    labels_from: str | Path | None = None,
    label: Labels = (),
    organs: Sequence[str] | str = (),
    include_warned: bool = False,
    coordinates: Literal["original", "mended"] | None = None,
    figures: bool = True,
    overwrite: bool = False,
) -> Path:
    """Map where each label, such as a tumour, lies across a cohort, and label the template by a vote.

    Writes each label's share of cases to OUT/frequency, OUT/frequency.csv and OUT/figures. The vote is
    OUT/atlas.nii.gz, with which transfer can split any registered mask. OUT/atlas.vtp has both on the template's mesh.

    Args:
        registered: The folder that register wrote.
        out: The output folder.
        labels_from: A folder of label maps named as the cases are. By default, the files that were registered.
        label: The numbers or names of the labels to map. By default, all that lie in or against the organ.
        organs: Of a folder with several, map only these.
        include_warned: Also count the cases that register warned of, and label maps that seem not to fit.
        coordinates: For cases registered with --flip: whether their label maps lie on the original masks, or on the
            mended meshes. By default this is judged from their content.
        figures: Draw a figure of each label's frequency.
        overwrite: Replace files that atlas did not write.
    """
    from hndf_med.analysis.organs import organ_views
    from hndf_med.api.folder import RegisteredFolder
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.labels import as_labels
    from hndf_med.jobs.runs import check_folder, occupying, one_run
    from hndf_med.propagation.atlas_files import write_atlas
    from hndf_med.propagation.voters import take_poll
    from hndf_med.threads import one_thread_each

    out = Path(out)
    folder = RegisteredFolder(registered)
    views = organ_views(folder, as_labels(organs))
    label_maps = {case.name: case for case in find_cases(labels_from, out=out)} if labels_from else None
    inputs: list[Given] = [folder.path, *(label_maps or {}).values()]
    check_folder("atlas", out, inputs=inputs, overwrite=overwrite)

    with occupying("atlas", out), one_thread_each():
        poll = take_poll(folder, views, label_maps, include_warned=include_warned, coordinates=coordinates)
        _account_for_cases(poll, folder.path)
        mapped = poll.atlas.chosen(as_labels(label))

        settings = {
            "model": folder.anatomy.hash,
            "voters": {name: case.path for name, case in poll.voters.items()},
            "left_out": poll.left_out,
            "organs": as_labels(organs),
            "label": as_labels(label),
        }
        with one_run("atlas", out, settings, inputs=[*inputs, *poll.voters.values()], overwrite=overwrite) as staged:
            written = write_atlas(staged, poll.atlas, mapped)
            if figures:
                from hndf_med.report.figures.frequency import write_frequency_figures

                write_frequency_figures(staged / "figures", poll.atlas, mapped)

    _logger.info("%d cases voted.", len(poll.voters))
    return out / written.name


def _account_for_cases(poll: "Poll", registered: Path) -> None:
    for case in poll.left_out:
        _logger.warning("left out: %s: %s", case.name, as_flags(case.reason))

    if poll.unusable and not poll.voters:
        raise InputError(poll.unusable[0].reason)
    if not poll.voters:
        raise InputError(f"{registered}: no sound case has a label map. Check --labels-from, or use --include-warned.")
    if not poll.atlas.labels:
        raise InputError(f"{registered}: no case has a label in or against the organ. Check --labels-from.")
