"""Whether the cases that were lost on the way to a test come mostly from one group."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import scipy  # which imports scipy.stats only for a study that tests something

from hndf_med.analysis.findings import SIGNIFICANCE, Attrition
from hndf_med.analysis.subjects import Subjects
from hndf_med.analysis.variables import StudySample

_UNEVEN_SHARE = 0.1  # a small study can be biased by a gap that no test would find


def attrition_in(
    samples: Iterable[StudySample], subjects: Subjects, *, ignored: Collection[str]
) -> tuple[Attrition, ...]:
    """For each column of groups that lost a case. The `ignored` cases, which repeat others, are no loss."""
    found = []
    for sample in samples:
        for variable in sample.asked:
            column = variable.column
            known = [case for case, row in subjects.rows.items() if row[column] and case not in ignored]
            if variable.groups:
                found.append(count_attrition(column, variable.groups, subjects.categories(known, column), sample.cases))
    return tuple(attrition for attrition in dict.fromkeys(found) if any(attrition.excluded))


def count_attrition(
    column: str, groups: Sequence[str], group_of: Mapping[str, str], tested: Collection[str]
) -> Attrition:
    """`group_of` holds every case whose group is known, tested or not."""
    all_counts = Counter(group_of.values())
    lost_counts = Counter(group for case, group in group_of.items() if case not in tested)
    cases = tuple(all_counts[group] for group in groups)
    excluded = tuple(lost_counts[group] for group in groups)

    def against_the_others(lost: int, total: int) -> float:
        others_lost = sum(excluded) - lost
        others_kept = sum(cases) - total - others_lost
        return float(scipy.stats.fisher_exact([[lost, total - lost], [others_lost, others_kept]]).pvalue)

    comparisons = len(groups) if len(groups) > 2 else 1
    p = min(1.0, comparisons * min(map(against_the_others, excluded, cases)))
    shares = [lost / total for lost, total in zip(excluded, cases, strict=True)]
    is_uneven = p <= SIGNIFICANCE or round(max(shares) - min(shares), 9) >= _UNEVEN_SHARE
    return Attrition(column, tuple(groups), cases, excluded, p, is_uneven)
