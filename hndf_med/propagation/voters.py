"""Which cases of a registered folder count towards an atlas, and with which labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import OrganLabels
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.cases import Case
from hndf_med.progress import progress
from hndf_med.propagation.atlas import Atlas, Ballot, Tally, cast_ballot
from hndf_med.propagation.belonging import Owner, check_labels_around, check_labels_within, owners
from hndf_med.propagation.label_maps import read_label_map
from hndf_med.propagation.mirrored import Coordinates
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.sites import Sites
from hndf_med.registration.exclusions import LeftOut, set_aside
from hndf_med.registration.folder import RegisteredFolder
from hndf_med.threads import parallel_map

_REMEDY = "Check that it is that case's file."


@dataclass(frozen=True)
class Poll:
    """An atlas, the label map of each case that counted, and the other cases. Those `unusable` have a faulty map."""

    atlas: Atlas
    voters: Mapping[str, Case]
    left_out: list[LeftOut]
    unusable: list[LeftOut]


def take_poll(
    folder: RegisteredFolder,
    label_maps: Mapping[str, Case] | None = None,
    *,
    include_warned: bool = False,
    coordinates: Coordinates | None = None,
) -> Poll:
    """Count each patient once, with the label map of the case's name, or else with the file that was registered."""
    candidates, left_out = _candidates(folder, label_maps, include_warned=include_warned)
    sites = Sites.of(MappedOrgan.of(folder, None))
    owner_of = owners(folder, "original" if label_maps is None else coordinates)

    def ask(case: str) -> tuple[Case, Ballot] | LeftOut:
        try:
            file = folder.source(case) if label_maps is None else label_maps[case]
            ballot, doubts = read_ballot(
                file, replace(owner_of(case), remedy=_REMEDY), sites, is_source=label_maps is None
            )
        except InputError as error:
            return LeftOut(case, str(error))
        return LeftOut(case, f"{file.path}: {doubts[0]}") if doubts and not include_warned else (file, ballot)

    tally = Tally(sites)
    voters = {}
    unusable = []
    voter_of_patient: dict[str, str] = {}
    answers = progress(parallel_map(ask, candidates), "atlas", len(candidates))
    for case, answer in zip(candidates, answers, strict=True):
        if isinstance(answer, LeftOut):
            unusable.append(answer)
        elif (voter := voter_of_patient.setdefault(folder.copies.get(case, case), case)) != case:
            left_out.append(LeftOut(case, f"a copy of {voter}, which counts once"))
        else:
            voters[case], ballot = answer
            tally.add(ballot)
    return Poll(tally.atlas(), voters, [*left_out, *unusable], unusable)


def read_ballot(file: Case, owner: Owner, sites: Sites, *, is_source: bool = False) -> tuple[Ballot, list[str]]:
    """Also gives reasons to doubt that the file is the owner's, unless it `is_source` of the owner's own mask."""
    stored = read_label_map(file)
    labels = stored.labels
    grid = stored.grid
    if labels.voxels.any():
        mend = owner.mending.of_volume(file.path, labels, grid, is_labels=True)
        labels = Volume(labels.voxels, mend @ labels.affine)
        grid = Grid(grid.shape, mend @ grid.affine)

    within = OrganLabels.of(labels, owner.organ.mask)
    if is_source or not labels.voxels.any():
        doubts = []
    elif within.values:
        doubts = check_labels_within(file.path, labels, grid, within, owner, keeps_outside=True)
    else:
        doubts = check_labels_around(file.path, labels, grid, owner)
    return cast_ballot(sites, owner.organ, labels, within, stored.names), doubts


def _candidates(
    folder: RegisteredFolder, label_maps: Mapping[str, Case] | None, *, include_warned: bool
) -> tuple[list[str], list[LeftOut]]:
    """The cases to read, with copies last, and those that are left out unread."""
    warned = {} if include_warned else folder.warnings
    labelled = [case for case in folder.cases if label_maps is None or case in label_maps]
    known = {row["case"] for row in folder.summary}
    left_out = [
        *folder.without_mesh,
        *set_aside(warned),
        *(LeftOut(case, "has no label map in `labels_from=`") for case in folder.cases if case not in labelled),
        *(
            LeftOut(case, "has a label map, but is not a registered case")
            for case in label_maps or ()
            if case not in known
        ),
    ]
    return sorted((case for case in labelled if case not in warned), key=folder.copies.__contains__), left_out
