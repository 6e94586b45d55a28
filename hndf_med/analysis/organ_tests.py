"""A design put to each of a study's organs, on the patients who have it, and the answers as one map."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from hndf_med.analysis.design import Design
from hndf_med.analysis.effects import estimate_effects
from hndf_med.analysis.findings import SIGNIFICANCE, Effect, Omnibus
from hndf_med.analysis.organs import Organs, organ_column
from hndf_med.analysis.study import CaseScore, ShapeModel
from hndf_med.geometry.spaces import Array

Test = TypeVar("Test", bound=Omnibus | Effect)

# What each map holds on an organ that too few patients have for a test.
_UNTESTED = {"p_uncorrected": 1, "p_corrected": 1, "f": 0, "outward_mm": 0, "t": 0, "margin_mm": 0, "effect_size": 0}


def estimate_by_organ(
    whole: Design,
    designs: Mapping[str, Design],
    cases: Sequence[CaseScore],
    model: ShapeModel,
    *,
    permutations: int,
    seed: int,
) -> tuple[Omnibus | Effect, ...]:
    """`estimate_effects` for each organ in `designs`, which have the contrasts of the `whole` sample's design.

    Organs differ in their patients, so they share no shuffles, and p-values are corrected for them by Bonferroni.
    """
    organs = model.organs
    means = organs.split(model.mean)
    permutations = max(permutations, round(len(designs) / SIGNIFICANCE) - 1)  # or no p-value could be significant

    families = []
    for organ, design in designs.items():
        own = [_of_organ(case, organ, organs) for case in cases]
        tests = estimate_effects(design, own, means[organ], permutations=permutations, rng=np.random.default_rng(seed))
        families.append([_corrected(test, organ, len(designs), means[organ].vertex_areas) for test in tests])

    if not organs.are_several:
        return tuple(families[0])
    return tuple(_joined(parts, whole, model) for parts in zip(*families, strict=True))


def _of_organ(case: CaseScore, organ: str, organs: Organs) -> CaseScore:
    prefix = organ_column(organ, "")
    measures = {key.removeprefix(prefix): value for key, value in case.measures.items() if organs.owner(key) == organ}
    own = organs.vertices[organ]
    seen = None if case.seen is None else case.seen[own]
    return replace(case, vertices=case.vertices[own], measures=measures, seen=seen)


def _corrected(test: Test, organ: str, count: int, areas: Array) -> Test:
    p_corrected = np.minimum(count * test.p_corrected, 1)
    return replace(
        test,
        organ=organ,
        p_corrected=p_corrected,
        significant_area=float(np.average(p_corrected <= SIGNIFICANCE, weights=areas)),
        measures=tuple(replace(measure, p=min(count * measure.p, 1.0)) for measure in test.measures),
    )


def _joined(parts: Sequence[Test], whole: Design, model: ShapeModel) -> Test:
    """One test on the mean of all organs."""
    mean = model.mean
    places = [model.organs.vertices[part.organ] for part in parts]

    def spread(background: Array, pieces: Sequence[Array]) -> Array:
        values = np.array(background, float)
        for place, piece in zip(places, pieces, strict=True):
            values[place] = piece
        return values

    fields: dict[str, Any] = {
        name: spread(np.full(len(mean.vertices), untested), [getattr(part, name) for part in parts])
        for name, untested in _UNTESTED.items()
        if hasattr(parts[0], name)
    }
    if ends := [part.ends for part in parts if isinstance(part, Effect) and part.ends]:
        shapes = (spread(mean.vertices, [shape.vertices for shape in end]) for end in zip(*ends, strict=True))
        fields["ends"] = tuple(map(mean.with_vertices, shapes))

    fields["parts"] = tuple(parts)
    return replace(
        parts[0],
        **fields,
        organ="",
        values=whole.sample.values,
        patients=whole.sample.patients.count,
        covariates=whole.covariates,
        significant_area=float(np.average(fields["p_corrected"] <= SIGNIFICANCE, weights=mean.vertex_areas)),
        measures=tuple(
            replace(measure, measure=organ_column(part.organ, measure.measure))
            for part in parts
            for measure in part.measures
        ),
    )
