"""The left and right organs of one patient, found by their names."""

import re
from collections import defaultdict
from collections.abc import Mapping

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_SIDE_WORDS = {"left", "right", "l", "r", "lt", "rt", "lh", "rh"}


def pair_up(sides: Mapping[str, str]) -> dict[str, str]:
    """For each case, its patient: the first of two cases of opposite `sides` that differ only in a word for the side.

    So z009_left goes with z009_right, and HipL07 with HipR07. Any other case is its own patient.
    """
    alike = defaultdict(list)
    for case in sides:
        words = [word.casefold() for word in _WORDS.findall(case)]
        alike[tuple("" if word in _SIDE_WORDS else word for word in words)].append(case)

    patients = {case: case for case in sides}
    for pattern, cases in alike.items():
        if "" in pattern and len(cases) == 2 and sides[cases[0]] != sides[cases[1]]:
            patients[cases[1]] = cases[0]
    return patients
