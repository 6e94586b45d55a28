"""All that is asked of a cohort: checked before any work is done, and then answered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hndf_med.analysis.attrition import attrition_in
from hndf_med.analysis.design import Design, make_design
from hndf_med.analysis.effects import estimate_effects
from hndf_med.analysis.findings import Attrition
from hndf_med.analysis.prediction import check_predictable, predict_column
from hndf_med.analysis.selection import Selection
from hndf_med.analysis.study import Study
from hndf_med.analysis.subjects import Subjects
from hndf_med.analysis.variables import Question, Sample, select_sample
from hndf_med.registration.exclusions import LeftOut


@dataclass(frozen=True)
class Plan:
    """The `designs` to test, the samples whose column is to be `predicted`, and the cases that those lose."""

    designs: tuple[Design, ...] = ()
    predicted: tuple[Sample, ...] = ()
    attrition: tuple[Attrition, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, subjects: Subjects, selection: Selection, *, tested: Sequence[Question], predicted: Sequence[Question]
    ) -> "Plan":
        designs = tuple(make_design(subjects, selection.used, question) for question in tested)
        to_predict = tuple(select_sample(subjects, selection.used, question) for question in predicted)
        for sample in to_predict:
            check_predictable(sample)

        samples = [*(design.sample for design in designs), *to_predict]
        left_out = dict.fromkeys([*subjects.unmatched, *(case for sample in samples for case in sample.left_out)])
        attrition = attrition_in(samples, subjects, ignored=selection.duplicates)
        too_small = dict.fromkeys(group for sample in samples for group in sample.too_small)
        notes = (f"Too small to test, and left out: {', '.join(too_small)}.",) if too_small else ()
        return cls(designs, to_predict, attrition, tuple(left_out), notes)

    def answer(self, study: Study, *, permutations: int, seed: int) -> Study:
        """Each question starts from the same seed, so that asking another does not change its answer."""
        model = study.shape_model
        tests = [
            estimate_effects(
                design, study.cases, model.mean, permutations=permutations, rng=np.random.default_rng(seed)
            )
            for design in self.designs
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
