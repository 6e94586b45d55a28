"""The cohort in a folder that `register` or `generate` wrote, with each patient's organs as one mesh."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hndf_med.analysis.cohort import FEWEST_CASES, Cohort, Origin, check_triangles, stacked
from hndf_med.analysis.organs import Organs, organ_views
from hndf_med.analysis.stand_ins import filled
from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import joined
from hndf_med.registration.exclusions import LeftOut

_FEWEST_WITH_ORGAN = 1 / 3  # of the patients. With fewer, an organ's part of the modes would be mostly stand-ins.


@dataclass(frozen=True, eq=False)
class Choice:
    """Which of a folder's meshes a cohort is made of.

    Attributes:
        organs: By default, all that enough patients have.
        trusted: The cases whose organs count although registration warned of them.
        trust_all: The same for every case.
        donors: The patients that missing organs are predicted from, with NaN at their own gaps. By default, its own.
    """

    organs: Collection[str] = ()
    trusted: Container[str] = ()
    trust_all: bool = False
    donors: Points | None = None

    def trusts(self, case: str) -> bool:
        return self.trust_all or case in self.trusted


def registered_cohort(folder: RegisteredFolder, choice: Choice) -> Cohort:
    if not folder.cases:
        raise InputError(f"{folder.path}: holds no registered case. See its summary.csv for why they failed.")

    views = organ_views(folder, choice.organs)
    rare = {} if choice.organs else _rare_organs(views, choice)
    if rare:
        views = organ_views(folder, [organ for organ in views if organ not in rare])

    parts = {organ: _one_organ(view) for organ, view in views.items()}
    cohort = parts[""] if "" in parts else _together(folder, parts, choice)
    notes = (
        f"{organ} is left out, since only {count} of the {len(folder.cases)} cases have a sound one. To study it, "
        "name it in `organs=`, with `include_warned=True` if its warnings do no harm."
        for organ, count in rare.items()
    )
    return replace(cohort, copies=_copies(folder, cohort.names), notes=tuple(notes))


def _copies(folder: RegisteredFolder, names: Collection[str]) -> dict[str, str]:
    return {copy: first for copy, first in folder.copies.items() if copy in names and first in names}


def _rare_organs(views: Mapping[str, RegisteredFolder], choice: Choice) -> dict[str, int]:
    """With how many cases have a sound one. The commonest organ is never among them."""
    counts = {
        organ: sum(case not in view.warnings or choice.trusts(case) for case in view.cases)
        for organ, view in views.items()
    }
    most = max(counts.values())
    fewest = min(max(_FEWEST_WITH_ORGAN * most, FEWEST_CASES), most)
    return {organ: count for organ, count in counts.items() if count < fewest}


def _one_organ(folder: RegisteredFolder) -> Cohort:
    if not folder.cases:
        raise InputError(f"{folder.path}: no case has a mesh of {folder.organ}. Leave it out of `organs=`.")
    surfaces = {case: folder.surface(case) for case in folder.cases}
    check_triangles(folder.path, surfaces)
    return replace(
        stacked(surfaces, surfaces[folder.cases[0]].faces),
        warnings=folder.warnings,
        without_mesh=folder.without_mesh,
        organ=folder.organ,
        model_hash=folder.model_hash,
        origins={row["case"]: Origin(row["case"], folder, row.get("side", "")) for row in folder.summary},
        inputs=(folder.path,),
        seen_parts=seen_parts(folder),
    )


def seen_parts(folder: RegisteredFolder) -> dict[str, dict[str, SeenPart]]:
    """For the cases of one organ that were not seen whole. A folder may have been passed on without its fits."""
    with_fit = (case for case in folder.cases if folder.fit_file(case).is_file())
    return {case: {"": part} for case in with_fit if (part := folder.seen_part(case))}


def _together(folder: RegisteredFolder, parts: Mapping[str, Cohort], choice: Choice) -> Cohort:
    """An organ with a warning is a gap. A case with too many gaps is warned of as a whole, and keeps all its meshes."""
    names = [case for case in folder.cases if any(case in part.names for part in parts.values())]
    mirrored = frozenset(case for case in names if _is_mirrored(case, parts))
    warnings = {}
    gaps = {}
    for case in names:
        missing = _missing(case, parts, mirrored=case in mirrored)
        warned = {organ: part.warnings[case] for organ, part in parts.items() if case in part.warnings}
        doubts = [f"{organ}: {warning}" for organ, warning in warned.items()]
        if 2 * (sound := len(parts.keys() - missing - warned.keys())) < len(parts):
            doubts.insert(0, f"only {sound} of its {len(parts)} organs are sound")
        elif not choice.trusts(case):
            missing = {organ: f"registration warned: {warning}" for organ, warning in warned.items()} | missing
            doubts = []

        if doubts:
            warnings[case] = "; ".join(doubts)
        if missing:
            gaps[case] = {organ: missing[organ] for organ in parts if organ in missing}

    meshes = {organ: part.surfaces[0] for organ, part in parts.items()}
    organs = Organs.of(meshes)
    vertices = np.stack([_vertices(case, parts, gaps.get(case, ())) for case in names])
    donors = choice.donors
    if donors is None:
        donors = vertices[[case not in warnings or choice.trusts(case) for case in names]]
        _check_donors(folder, donors, organs)

    listed = dict.fromkeys(row["case"] for row in folder.summary)
    reasons = {lost.name: lost.reason for part in reversed(list(parts.values())) for lost in part.without_mesh}
    return Cohort(
        tuple(names),
        filled(vertices, donors, organs),
        joined(list(meshes.values())).faces,
        warnings=warnings,
        without_mesh=tuple(LeftOut(case, reasons.get(case, "has no mesh")) for case in listed if case not in names),
        organ=", ".join(parts),
        model_hash=folder.model_hash,
        mirrored=mirrored,
        origins={case: Origin(case, folder) for case in listed},
        inputs=(folder.path,),
        organs=organs,
        gaps=gaps,
        seen_parts={
            case: own
            for case in names
            if (own := {organ: part.seen_parts[case][""] for organ, part in parts.items() if case in part.seen_parts})
        },
    )


def _is_mirrored(case: str, parts: Mapping[str, Cohort]) -> bool:
    """By most of its organs."""
    return bool(np.mean([case in part.mirrored for part in parts.values() if case in part.names]) > 0.5)


def _missing(case: str, parts: Mapping[str, Cohort], *, mirrored: bool) -> dict[str, str]:
    """Why each of these organs of the case cannot be used at all."""
    missing = {}
    for organ, part in parts.items():
        if case not in part.names:
            missing[organ] = next((lost.reason for lost in part.without_mesh if lost.name == case), "has no mesh")
        elif (case in part.mirrored) != mirrored:
            missing[organ] = "was fitted with the other handedness than the case's other organs"
    return missing


def _vertices(case: str, parts: Mapping[str, Cohort], gaps: Container[str]) -> Points:
    pieces: Sequence[Points] = [
        np.full_like(part.vertices[0], np.nan) if organ in gaps else part.vertices[part.names.index(case)]
        for organ, part in parts.items()
    ]
    return np.concatenate(pieces)


def _check_donors(folder: RegisteredFolder, donors: Points, organs: Organs) -> None:
    counts = np.isfinite(donors[:, organs.starts, 0]).sum(axis=0)
    if counts.min() < FEWEST_CASES:
        raise InputError(
            f"{folder.path}: {counts.min()} usable case(s) have a sound {organs.names[counts.argmin()]}, and a study "
            f"needs {FEWEST_CASES}. Register more, choose other `organs=`, or use `include_warned=True`."
        )
