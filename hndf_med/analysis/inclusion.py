"""Which of a cohort's cases shape a study."""

from collections.abc import Collection
from dataclasses import dataclass

from hndf_med.analysis.cohort import FEWEST_CASES, Cohort
from hndf_med.analysis.duplicates import find_duplicates
from hndf_med.analysis.table_cells import some
from hndf_med.errors import InputError
from hndf_med.registration.exclusions import LeftOut, set_aside


@dataclass(frozen=True)
class Inclusion:
    """The cases that are `used`, and those `left_out` wholly or in part.

    Attributes:
        duplicates: For each case that repeats another, the one that counts.
        by_organ: The used cases that have each organ.
    """

    used: tuple[str, ...]
    duplicates: dict[str, str]
    left_out: tuple[LeftOut, ...]
    by_organ: dict[str, tuple[str, ...]]


def select_cases(cohort: Cohort, *, included: Collection[str], listed: Collection[str]) -> Inclusion:
    """The cases without a warning and those `included`, each mesh once.

    Of equal meshes, one that is `listed` in the subjects table counts before one that is not.
    """
    if unknown := [case for case in included if case not in cohort.names]:
        raise InputError(
            f"no case named '{unknown[0]}' has a mesh. Choose `include=` among those with a warning: "
            f"{some(cohort.warnings, 8) or 'there are none'}."
        )

    warned = {case: text for case, text in cohort.warnings.items() if case not in included}

    # Registration warns of whichever copy came second, which may be the one that the table names.
    copies = dict(cohort.copies)
    for copy, first in cohort.copies.items():
        if copy in listed and first not in listed and first not in copies and first not in warned:
            del copies[copy]
            copies[first] = copy
            warned.pop(copy, None)

    originals = [case for case in cohort.names if case not in copies]
    originals.sort(key=lambda case: (case in warned, case not in listed))
    duplicates = copies | find_duplicates(cohort, originals)
    warned = {case: text for case, text in warned.items() if case not in duplicates}

    used = tuple(case for case in cohort.names if case not in warned and case not in duplicates)
    if len(used) < FEWEST_CASES:
        repeats = f", apart from {len(duplicates)} with the same shape as another" if duplicates else ""
        remedy = f", or use the {len(warned)} with warnings through `include_warned=True`" if warned else ""
        raise InputError(
            f"there are {len(used)} sound case(s){repeats}, and a study needs {FEWEST_CASES}. Register more{remedy}."
        )

    repeated = [LeftOut(case, f"has the same content as {first}, so counts once") for case, first in duplicates.items()]
    by_organ = {
        organ: tuple(case for case in used if organ not in cohort.gaps.get(case, ())) for organ in cohort.organs.names
    }
    left_out = (*cohort.without_mesh, *set_aside(warned), *repeated, *organs_left_out(cohort))
    return Inclusion(used, duplicates, left_out, by_organ)


def organs_left_out(cohort: Cohort) -> tuple[LeftOut, ...]:
    gaps = cohort.gaps.items()
    return tuple(LeftOut(f"{case} ({organ})", reason) for case, own in gaps for organ, reason in own.items())
