"""The `atlas` command."""

import logging
from functools import partial
from pathlib import Path

from hndf_med.errors import InputError

_logger = logging.getLogger(__name__)


def atlas(
    registered: str | Path,
    *,
    out: str | Path,
    labels_from: str | Path | None = None,
    include_warned: bool = False,
    overwrite: bool = False,
) -> Path:
    """Label the template by a vote among labelled cases. Then transfer can split any registered mask.

    Writes OUT/atlas.nii.gz, the share of cases that agree as OUT/agreement.nii.gz, and both on OUT/atlas.vtp.

    Args:
        registered: The folder that register wrote.
        out: The output folder.
        labels_from: A folder of label maps named as the cases are. By default, the files that were registered.
        include_warned: Also let the cases vote that register warned of.
        overwrite: Replace files that atlas did not write.
    """
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.masks import write_volume
    from hndf_med.io.meshes import write_mesh
    from hndf_med.jobs.runs import one_run
    from hndf_med.propagation.atlas import build_atlas
    from hndf_med.propagation.places import Place
    from hndf_med.registration.exclusions import LeftOut, set_aside
    from hndf_med.registration.folder import RegisteredFolder
    from hndf_med.threads import one_thread_each

    folder = RegisteredFolder(registered)
    sources = {row["case"]: Path(row["source"]) for row in folder.summary}
    files = {case.name: case.path for case in find_cases(labels_from)} if labels_from else sources
    warned = {} if include_warned else folder.warnings
    voters = {case: files[case] for case in folder.cases if case in files and case not in warned}
    left_out = [
        *folder.without_mesh,
        *set_aside(warned),
        *(LeftOut(case, f"has no label map in {labels_from}") for case in folder.cases if case not in files),
        *(LeftOut(case, "has a label map, but is not a registered case") for case in files if case not in sources),
    ]
    for case in left_out:
        _logger.warning("left out: %s: %s", case.name, case.reason)
    if not voters:
        raise InputError(f"{registered}: no sound case has a label map. Check --labels-from, or use --include-warned.")

    settings = {"model": folder.organ_model.hash, "voters": voters, "left_out": left_out}
    with one_run("atlas", Path(out), settings, overwrite=overwrite) as staged, one_thread_each():
        built = build_atlas(Place.of(folder, None), voters, partial(Place.of, folder))
        write_volume(staged / "atlas.nii.gz", built.labels)
        write_volume(staged / "agreement.nii.gz", built.agreement)
        values = {"label": built.vertex_labels, "agreement": built.vertex_agreement}
        write_mesh(staged / "atlas.vtp", built.surface, point_data=values)
    _logger.info("%d cases voted.", len(voters))
    return Path(out) / "atlas.nii.gz"
