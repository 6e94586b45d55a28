"""Sets of generated shapes against real ones, with real against real beside them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeAlias

from hndf_med.errors import InputError
from hndf_med.evaluation.classifier import Accuracies, accuracies
from hndf_med.evaluation.fid import PictureScores
from hndf_med.evaluation.realism import (
    Likeness,
    SizeRatios,
    are_copies,
    likeness,
    meshed_alike,
    nearest_known,
    novelty,
    size_ratios,
)
from hndf_med.evaluation.shape_sets import ShapeSet, ShapeSource, read_shapes
from hndf_med.geometry.surface import Surface

REAL_AGAINST_REAL = "real against real"

PictureScorer: TypeAlias = Callable[[Sequence[Surface], Sequence[Sequence[Surface]]], list[PictureScores]]

_FEWEST = 5  # shapes in a set. The k-NN scores need more than their three neighbours.


@dataclass(frozen=True)
class SetScores:
    """One set against the real shapes. What was not measured is None.

    Attributes:
        name: The set's.
        compared: Shapes on each side, for `pictures`, `likeness` and `accuracies`.
        pictures: FID, precision and recall.
        likeness: The same questions, asked of the shapes themselves.
        accuracies: How often a classifier tells the two apart.
        sizes: Ratios to all the real shapes.
        novelty: See `realism.novelty`.
        copies: Shapes that repeat a training shape.
        crossed: Meshes whose triangles cross.
        meshes: All the meshes in the set.
    """

    name: str
    compared: int
    pictures: PictureScores | None
    likeness: Likeness
    accuracies: Accuracies
    sizes: SizeRatios
    novelty: float | None = None
    copies: int | None = None
    crossed: int | None = None
    meshes: int | None = None

    def row(self) -> dict[str, str | float]:
        """The set's line in scores.csv."""
        counts = {"novelty": self.novelty, "copies": self.copies, "crossed": self.crossed, "meshes": self.meshes}
        return {
            "set": self.name,
            "compared": self.compared,
            **(asdict(self.pictures) if self.pictures else {}),
            **asdict(self.likeness),
            **asdict(self.sizes),
            **{key: value for key, value in counts.items() if value is not None},
            **asdict(self.accuracies),
        }


@dataclass(frozen=True)
class NearestCase:
    """The training case that one generated shape is most like."""

    set_name: str
    case: str
    nearest: str
    distance_mm: float
    is_copy: bool

    def row(self) -> dict[str, str | float]:
        """The shape's line in nearest.csv."""
        return {
            "set": self.set_name,
            "case": self.case,
            "nearest": self.nearest,
            "distance_mm": self.distance_mm,
            "copy": "yes" if self.is_copy else "no",
        }


@dataclass(frozen=True)
class Comparison:
    """The scores, with real against real first; the nearest cases, closest first; and the shapes that were compared."""

    scores: list[SetScores]
    nearest: list[NearestCase]
    surfaces: Mapping[str, Sequence[Surface]]
    meshed_alike: bool


@dataclass(frozen=True)
class ComparedSets:
    """What is to be compared.

    Attributes:
        generated: Each set, by name.
        real: Organs that the generators never saw.
        training: Those that they did see, if they are at hand.
    """

    generated: Mapping[str, ShapeSource]
    real: ShapeSource
    training: ShapeSource | None = None

    def __post_init__(self) -> None:
        source, count = min(self._limits(), key=lambda limit: limit[1])
        if count < _FEWEST:
            raise InputError(
                f"{source.path}: has too few shapes. "
                f"Give at least {_FEWEST} in each set, and {2 * _FEWEST} real ones if there is no `train=`."
            )

    @property
    def count(self) -> int:
        """The scores depend on the number of shapes, so all sets give equally many."""
        return min(count for _, count in self._limits())

    @property
    def halves_real(self) -> bool:
        """Real against real needs a second real sample: training cases, or else the other half of the unseen ones."""
        return len(self.training.readers if self.training else ()) < len(self.real.readers) // 2

    def _limits(self) -> list[tuple[ShapeSource, int]]:
        limits = [(source, len(source.readers)) for source in self.generated.values()]
        limits.append((self.real, len(self.real.readers) // (2 if self.halves_real else 1)))
        if self.training and not self.halves_real:
            limits.append((self.training, len(self.training.readers)))
        return limits


def compare(given: ComparedSets, *, seed: int, score_pictures: PictureScorer | None = None) -> Comparison:
    count = given.count
    real = read_shapes(given.real, "real", keep=2 * count if given.halves_real else count, seed=seed)
    training = read_shapes(given.training, "training", keep=count, seed=seed) if given.training else None
    generated = {
        name: read_shapes(source, "generated", keep=count, seed=seed, count_crossed=True)
        for name, source in given.generated.items()
    }

    reference = real.part(0, count)
    second = training.part(0, count) if training and not given.halves_real else real.part(count, 2 * count)
    sets = {REAL_AGAINST_REAL: second, **generated}
    all_real = real.profiles + (training.profiles if training else [])

    pictures: Sequence[PictureScores | None] = [None] * len(sets)
    if score_pictures:
        pictures = score_pictures(reference.surfaces, [shapes.surfaces for shapes in sets.values()])

    scores = {
        name: SetScores(
            name,
            count,
            picture_scores,
            likeness(shapes.profiles[:count], reference.profiles),
            accuracies(shapes.profiles[:count], reference.profiles),
            size_ratios(shapes.profiles, all_real),
            crossed=shapes.crossed,
            meshes=len(shapes.profiles) if name in generated else None,
        )
        for (name, shapes), picture_scores in zip(sets.items(), pictures, strict=True)
    }

    nearest = []
    for name, novel, cases in _nearest_training_cases(generated, real, training) if training else ():
        scores[name] = replace(scores[name], novelty=novel, copies=sum(case.is_copy for case in cases))
        nearest += cases

    return Comparison(
        list(scores.values()),
        sorted(nearest, key=lambda case: case.distance_mm),
        {name: shapes.surfaces for name, shapes in {"real": reference, **generated}.items()},
        meshed_alike=meshed_alike(shape for shapes in sets.values() for shape in shapes.profiles),
    )


def _nearest_training_cases(
    generated: Mapping[str, ShapeSet], unseen: ShapeSet, training: ShapeSet
) -> list[tuple[str, float, list[NearestCase]]]:
    """Each set's name and novelty, and its shapes' nearest training cases."""
    usual = nearest_known(unseen.profiles, training.profiles)
    results = []
    for name, shapes in generated.items():
        found = nearest_known(shapes.profiles, training.profiles)
        matches = zip(shapes.names, found.index, found.distance_mm, are_copies(found, usual), strict=True)
        cases = [
            NearestCase(name, case, training.names[index], float(distance_mm), bool(is_copy))
            for case, index, distance_mm, is_copy in matches
        ]
        results.append((name, novelty(found, usual), cases))
    return results
