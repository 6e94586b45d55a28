"""The options of `analyze` that name columns, and the questions that they amount to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from hndf_med.errors import refuse
from hndf_med.settings import as_tuple

if TYPE_CHECKING:
    from hndf_med.analysis.cohort import Cohort
    from hndf_med.analysis.inclusion import Inclusion
    from hndf_med.analysis.plan import StudyPlan
    from hndf_med.analysis.subjects import Subjects

_SIDE = "side"  # the column that --left adds, and that a paired model's cases have
_NO_SIDES = "these cases have no side. Register them with a paired model, or give --left or --subjects."


def listed(names: Sequence[str] | str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(as_tuple(names)))


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """As `analyze` documents them."""

    subjects: Path | None
    case_column: str | None
    sheet: str | None
    patient_column: str | None
    group: str | None
    levels: tuple[str, str] | None
    contrasts: tuple[str, ...]
    regress: str | None
    interaction: tuple[str, str] | None
    covariates: tuple[str, ...]
    categorical: tuple[str, ...]
    predict: tuple[str, ...]
    left: Path | None

    @property
    def tested(self) -> list[tuple[str, ...]]:
        """The columns of each test."""
        single = [(column,) for column in (self.group, self.regress) if column]
        return [*single, tuple(self.interaction)] if self.interaction else list(single)

    @property
    def table_columns(self) -> list[str]:
        """Those that only a table can give."""
        tested = [column for columns in self.tested for column in columns]
        named = dict.fromkeys([*tested, *self.covariates, *self.predict])
        return [column for column in named if column != _SIDE]

    @property
    def names_side(self) -> bool:
        return _SIDE in (*chain(*self.tested), *self.covariates, *self.predict)

    def checked(self) -> "StudyOptions":
        """With what some options imply for others. Options that do not add up are refused."""
        codes = [column for column in self.categorical if column not in self.predict]
        group = self.group or (_SIDE if self.left else None)
        options = replace(self, group=group, covariates=listed([*self.covariates, *codes]))

        about_table = options.table_columns or self.case_column or self.sheet or self.patient_column
        nothing_asked = not options.tested and (options.covariates or (self.subjects and not self.predict))
        refuse(
            (nothing_asked, "there is nothing to test. Name a column with --group, --regress or --interaction."),
            (about_table and not self.subjects, "these options name parts of a table. Give it with --subjects."),
            (self.levels and not group, "--levels chooses among a column's groups. Name the column with --group."),
            (self.contrasts and not group, "--contrasts compares a column's groups. Name the column with --group."),
            (self.levels and self.contrasts, "--levels and --contrasts both choose groups. Give one of them."),
            (self.interaction and len(set(self.interaction)) != 2, "--interaction takes two different columns."),
        )
        return options

    def read_subjects(self, cohort: "Cohort") -> "Subjects | None":
        from hndf_med.analysis.sides import pair_up
        from hndf_med.analysis.subject_table import TableLayout, read_subjects
        from hndf_med.analysis.subjects import Subjects

        scans = dict.fromkeys(origin.case for origin in cohort.origins.values())
        sides = {name: origin.side for name, origin in cohort.origins.items()}
        has_sides = any(sides.values())
        side = [_SIDE] if self.names_side and not self.left else []
        refuse((side and not has_sides and not self.subjects, _NO_SIDES))

        if self.subjects:
            layout = TableLayout(self.sheet, self.case_column, self.patient_column)
            columns = self.table_columns if has_sides else self.table_columns + side
            subjects = read_subjects(self.subjects, columns, scans, layout, optional=side if has_sides else ())
        elif self.names_side:
            subjects = Subjects(self.left or cohort.inputs[0], {scan: {} for scan in scans})
        else:
            return None

        patients = {name: origin.case for name, origin in cohort.origins.items()} if self.left else pair_up(sides)
        return subjects.with_sides(cohort.origins, _SIDE, patients) if has_sides else subjects

    def plan(self, subjects: "Subjects | None", inclusion: "Inclusion") -> "StudyPlan":
        from hndf_med.analysis.plan import StudyPlan
        from hndf_med.analysis.variables import Question

        if subjects is None:
            return StudyPlan()
        pairs = [(self.levels[0], self.levels[1])] if self.levels else self.contrasts
        contrasts = {self.group: pairs} if self.group else {}
        as_groups = {*self.categorical, *contrasts}

        tested = []
        if self.group:
            tested.append(Question((self.group,), self.covariates, as_groups, contrasts=contrasts))
        if self.regress:
            tested.append(Question((self.regress,), self.covariates, self.categorical, as_numbers=[self.regress]))
        if self.interaction:
            tested.append(Question(tuple(self.interaction), self.covariates, as_groups, contrasts=contrasts))

        as_groups = as_groups | set(filter(subjects.has_two_values, self.predict))
        predicted = [Question((column,), (), as_groups, contrasts=contrasts) for column in self.predict]
        return StudyPlan.of(subjects, inclusion, tested=tested, predicted=predicted)
