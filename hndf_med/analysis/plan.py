"""All that is asked of a cohort: checked before any work is done, and then answered."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hndf_med.analysis.attrition import attrition_in
from hndf_med.analysis.design import Design, make_design
from hndf_med.analysis.findings import Attrition
from hndf_med.analysis.inclusion import Inclusion
from hndf_med.analysis.organ_tests import estimate_by_organ
from hndf_med.analysis.prediction import check_predictable, predict_column
from hndf_med.analysis.study import Study
from hndf_med.analysis.subjects import Subjects
from hndf_med.analysis.variables import Question, StudySample, select_sample
from hndf_med.errors import InputError
from hndf_med.registration.exclusions import LeftOut


@dataclass(frozen=True)
class StudyPlan:
    """The `designs` to test, the samples whose column is to be `predicted`, and the cases that those lose.

    Each design comes with its like for each organ, on the cases that have that organ.
    """

    designs: tuple[tuple[Design, Mapping[str, Design]], ...] = ()
    predicted: tuple[StudySample, ...] = ()
    attrition: tuple[Attrition, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, subjects: Subjects, inclusion: Inclusion, *, tested: Sequence[Question], predicted: Sequence[Question]
    ) -> "StudyPlan":
        designs = tuple(make_design(subjects, inclusion.used, question) for question in tested)
        to_predict = tuple(select_sample(subjects, inclusion.used, question) for question in predicted)
        for sample in to_predict:
            check_predictable(sample)

        samples = [*(design.sample for design in designs), *to_predict]
        left_out = dict.fromkeys([*subjects.unmatched, *(case for sample in samples for case in sample.left_out)])
        attrition = attrition_in(samples, subjects, ignored=inclusion.duplicates)
        too_small = dict.fromkeys(group for sample in samples for group in sample.too_small)
        notes = [f"Too small to test, and left out: {', '.join(too_small)}."] if too_small else []

        by_organ = [_by_organ(subjects, inclusion, *asked) for asked in zip(tested, designs, strict=True)]
        for question, own in zip(tested, by_organ, strict=True):
            topic = " by ".join(question.columns)
            if not own:
                raise InputError(f"no organ is sound in enough cases to test {topic}. Add cases.")
            if untested := [organ for organ in inclusion.by_organ if organ not in own]:
                notes.append(f"Too few cases have these organs to test {topic} on them: {', '.join(untested)}.")
        return cls(tuple(zip(designs, by_organ, strict=True)), to_predict, attrition, tuple(left_out), tuple(notes))

    def answer(self, study: Study, *, permutations: int, seed: int) -> Study:
        """Each question starts from the same seed, so that asking another does not change its answer."""
        model = study.shape_model
        tests = [
            estimate_by_organ(whole, by_organ, study.cases, model, permutations=permutations, seed=seed)
            for whole, by_organ in self.designs
        ]
        predictions = [
            predict_column(sample, study.cases, model, permutations=permutations, rng=np.random.default_rng(seed))
            for sample in self.predicted
        ]
        return replace(
            study,
            tests=tuple(test for family in tests for test in family),
            predictions=tuple(predictions),
            attrition=self.attrition,
            left_out=study.left_out + self.left_out,
            notes=study.notes + self.notes,
        )


def _by_organ(subjects: Subjects, inclusion: Inclusion, question: Question, whole: Design) -> dict[str, Design]:
    """For the organs whose cases can answer the same question as the `whole` sample does."""

    def asks(design: Design) -> object:
        return design.sample.within, [contrast.steps for contrast in design.contrasts]

    designs = {}
    for organ, cases in inclusion.by_organ.items():
        with suppress(InputError):
            designs[organ] = whole if cases == inclusion.used else make_design(subjects, cases, question)
    return {organ: design for organ, design in designs.items() if asks(design) == asks(whole)}
