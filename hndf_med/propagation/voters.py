"""Which cases of a registered folder count towards an atlas, and with which labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.cases import Case
from hndf_med.progress import progress
from hndf_med.propagation.atlas import Ballot, Numbering, Tally, cast_ballot
from hndf_med.propagation.belonging import Owner, check_labels_among, check_labels_around, labels_by_organ, owners
from hndf_med.propagation.joint_atlas import JointAtlas
from hndf_med.propagation.label_maps import read_label_map
from hndf_med.propagation.mirrored import Coordinates
from hndf_med.propagation.organs import mapped
from hndf_med.propagation.sites import Sites, sites_by_organ
from hndf_med.registration.exclusions import LeftOut, set_aside
from hndf_med.threads import parallel_map

_REMEDY = "Check that it is that case's file."


@dataclass(frozen=True)
class Poll:
    """An atlas, the label map of each case that counted, and the other cases. Those `unusable` have a faulty map."""

    atlas: JointAtlas
    voters: Mapping[str, Case]
    left_out: list[LeftOut]
    unusable: list[LeftOut]


def take_poll(
    folder: RegisteredFolder,
    organs: Mapping[str, RegisteredFolder],
    label_maps: Mapping[str, Case] | None = None,
    *,
    include_warned: bool = False,
    coordinates: Coordinates | None = None,
) -> Poll:
    """Count each patient once, with the label map of the case's name, or else with the file that was registered.

    `organs` are the results of each organ to map. A case votes on those of them that it has sound.
    """
    candidates, left_out = _candidates(folder, organs, label_maps, include_warned=include_warned)
    template = mapped(organs, None)
    sites = sites_by_organ(template)
    owner_of = owners(organs, "original" if label_maps is None else coordinates)

    def ask(case: str) -> tuple[Case, dict[str, Ballot]] | LeftOut:
        try:
            file = folder.source(case) if label_maps is None else label_maps[case]
            owner = replace(owner_of(case), remedy=_REMEDY)
            own_sites = {organ: sites[organ] for organ in candidates[case]}
            ballots, doubts = read_ballots(file, owner, own_sites, is_source=label_maps is None)
        except InputError as error:
            return LeftOut(case, str(error))
        return LeftOut(case, f"{file.path}: {doubts[0]}") if doubts and not include_warned else (file, ballots)

    numbering = Numbering()
    tallies = {organ: Tally(own, numbering) for organ, own in sites.items()}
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
            voters[case], ballots = answer
            for organ, ballot in ballots.items():
                tallies[organ].add(ballot)

    atlas = JointAtlas(template, {organ: tally.atlas() for organ, tally in tallies.items() if tally.cases})
    return Poll(atlas, voters, [*left_out, *unusable], unusable)


def read_ballots(
    file: Case, owner: Owner, sites: Mapping[str, Sites], *, is_source: bool = False
) -> tuple[dict[str, Ballot], list[str]]:
    """One for each organ in `sites`, and reasons to doubt that the file is the owner's, unless it `is_source` of it."""
    stored = read_label_map(file)
    labels = stored.labels
    grid = stored.grid
    if labels.voxels.any():
        mend = owner.mending.of_volume(file.path, labels, grid, is_labels=True)
        labels = Volume(labels.voxels, mend @ labels.affine)
        grid = Grid(grid.shape, mend @ grid.affine)

    within = labels_by_organ(labels, owner)
    if is_source or not labels.voxels.any():
        doubts = []
    elif any(own.values for own in within.values()):
        doubts = check_labels_among(file.path, labels, grid, within, owner, keeps_outside=True)
    else:
        doubts = check_labels_around(file.path, labels, grid, owner)

    organs = owner.organ.organs
    ballots = {name: cast_ballot(own, organs[name], labels, within[name], stored.names) for name, own in sites.items()}
    return ballots, doubts


def _candidates(
    folder: RegisteredFolder,
    organs: Mapping[str, RegisteredFolder],
    label_maps: Mapping[str, Case] | None,
    *,
    include_warned: bool,
) -> tuple[dict[str, list[str]], list[LeftOut]]:
    """The cases to read, with copies last, each with its usable organs. Then what is left out unread."""
    usable: dict[str, list[str]] = {case: [] for case in sorted(folder.cases, key=folder.copies.__contains__)}
    left_out = []
    for organ, own in organs.items():
        warned = {} if include_warned else own.warnings
        for lost in (*own.without_mesh, *set_aside(warned)):
            left_out.append(replace(lost, name=f"{lost.name} ({organ})") if organ else lost)
        for case in own.cases:
            if case not in warned:
                usable[case].append(organ)

    if label_maps is not None:
        known = {row["case"] for row in folder.summary}
        unlabelled = [case for case in folder.cases if case not in label_maps]
        unknown = [case for case in label_maps if case not in known]
        left_out += (LeftOut(case, "has no label map in `labels_from=`") for case in unlabelled)
        left_out += (LeftOut(case, "has a label map, but is not a registered case") for case in unknown)
    return {case: own for case, own in usable.items() if own and (label_maps is None or case in label_maps)}, left_out
