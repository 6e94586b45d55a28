"""One organ's part of a training."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from hndf_med.errors import InputError
from hndf_med.generation.anatomy_generator import AnatomyGenerator
from hndf_med.generation.generator import Generator
from hndf_med.generation.training import GeneratorFactory, joined_generator, train_generator
from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.organ import OrganModel
from hndf_med.registration.register import Fit
from hndf_med.settings import Architecture, DiffusionSettings, Side, Stage, TrainSettings
from hndf_med.shapes.shape import Shape
from hndf_med.training.anatomy import assembled, require_seen_together
from hndf_med.training.case_list import Outcome
from hndf_med.training.cohort import Cohort, register_cohort
from hndf_med.training.damage.variation import Specimen
from hndf_med.training.inspector import with_inspector
from hndf_med.training.pairs import in_model_hand
from hndf_med.training.representation import train_representation
from hndf_med.training.run import Run, State

_NO_GENERATOR = (
    "No generator was trained: the mean of these {} cases lies so close to one of them that it would give that "
    "patient's shape away. Train on more cases."
)

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What is trained for every organ.

    Attributes:
        base: A model that is kept, so that only a generator is trained.
        architecture: What a new model is made of.
        representation: How it is learned.
        diffusion: How the generator is made and trained. None for no generator.
        make_generator: Gives an untrained generator, in place of the one that `diffusion` describes.
        paired: Pool left and right.
        side: The side that the cases were read from, if one was chosen. It tells a paired model its template's.
        template: The shape that a new model starts from.
    """

    base: Anatomy | None = None
    architecture: Architecture = Architecture()
    representation: TrainSettings = TrainSettings()
    diffusion: DiffusionSettings | None = None
    make_generator: GeneratorFactory | None = None
    paired: bool = False
    side: Side | None = None
    template: Shape | None = None

    @property
    def stages(self) -> Sequence[Stage]:
        """Those of the model that will result."""
        if self.base is None:
            return self.architecture.stages
        return [decoder.stage for part in self.base.parts for decoder in part.flow.decoders]


@dataclass(frozen=True, eq=False)
class TrainedOrgan:
    """An organ's model and generator, and what became of its cases. `vertices` go by the sound ones."""

    model: OrganModel
    generator: Generator | None
    vertices: Mapping[str, Points]
    outcomes: Sequence[Outcome]


def train_organ(organ: str, cohort: Cohort, plan: Plan, run: Run) -> TrainedOrgan:
    if plan.base:
        model = plan.base.organs[organ].on(run.device)
        cohort = in_model_hand(model, cohort)
    else:
        model, cohort = train_representation(
            organ,
            cohort,
            plan.architecture,
            plan.representation,
            run,
            paired=plan.paired,
            side=plan.side,
            template=plan.template,
        )

    def keep(shape: Shape, fit: Fit) -> State:
        specimen = {} if plan.base else {"specimen": tuple(Specimen.of(model, shape.surface, fit.warp.scaffold()))}
        return {"vertices": torch.tensor(fit.surface.vertices).float(), **specimen}

    kept, outcomes = register_cohort(model, cohort, keep, run)
    fits = dict(zip((outcome.case for outcome in outcomes if outcome.status == "ok"), kept, strict=True))
    vertices = {case: fit["vertices"].numpy() for case, fit in fits.items()}
    if not plan.base:
        specimens = [Specimen(*fit["specimen"]) for fit in kept[: plan.representation.most_cases]]
        model = with_inspector(model, specimens, plan.representation.inspector_epochs, run)
    if not plan.diffusion:
        return TrainedOrgan(model, None, vertices, outcomes)

    generator = train_generator(model, list(vertices.values()), plan.diffusion, run, plan.make_generator)
    if generator is None and plan.base:
        raise InputError(_NO_GENERATOR.format(len(vertices)))
    if generator is None:
        _logger.warning("%s: %s", organ, _NO_GENERATOR.format(len(vertices)))
    return TrainedOrgan(model, generator, vertices, outcomes)


def joined_organs(organs: Sequence[TrainedOrgan], plan: Plan) -> tuple[Anatomy, Generator | AnatomyGenerator | None]:
    """One model of them all, with a generator if each of them has one."""
    require_seen_together({organ.model.organ: list(organ.vertices) for organ in organs})
    cases = sorted({case for organ in organs for case in organ.vertices})
    anatomy = plan.base or assembled([organ.model for organ in organs], _patients(organs, cases))

    generators = [organ.generator for organ in organs if organ.generator]
    if len(generators) < len(organs):
        return anatomy, None
    return anatomy, joined_generator(anatomy, generators, _patients(organs, cases))


def _patients(organs: Sequence[TrainedOrgan], cases: Sequence[str]) -> Iterator[dict[str, Surface]]:
    """Each case's fitted meshes. They are made as they are needed, since a mesh holds much beside its vertices."""
    for case in cases:
        yield {
            organ.model.organ: organ.model.template.with_vertices(organ.vertices[case].astype(float))
            for organ in organs
            if case in organ.vertices
        }
