"""The settings that a user may change, with their defaults, for the command line, the bundles and Python alike.

Tuning constants, such as the limits of the checks, are not settings. Each stands in the module that uses it.

Lengths are relative, so that one set of defaults serves a hippocampus and a liver. In *model space* the template
has radius one. An *edge* is the side of a square that has a 5,000th of the template's area.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar, Literal

from hndf_med.errors import UsageError

Side = Literal["left", "right"]
Flip = Literal["left-right", "front-back", "up-down"]
Space = Literal["LPS", "RAS"]


def as_tuple(given: Any) -> tuple[Any, ...]:
    """The values of an option that takes one, such as a name or a path, or several."""
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


class _Checked:
    """No number may be negative, and those that are `_needed` may not be zero, nor such a tuple empty."""

    _needed: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            needed = name in self._needed.split()
            values = as_tuple(value)
            negative = any(isinstance(each, int | float) and not 0 <= each < inf for each in values)
            if negative or (needed and not (values and all(values))):
                raise UsageError(f"{name} is {value}, and must be {'above zero' if needed else 'zero or more'}.")


@dataclass(frozen=True, kw_only=True)
class SampleSettings:
    """How the signed distance is sampled.

    Attributes:
        near: The number of points near the surface.
        grid: The number of regular points along each axis.
        seed: Seeds the points near the surface.
    """

    near: int = 20_000
    grid: int = 32
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Stage(_Checked):
    """One leg of the flow, with its own triplanes and decoder.

    Attributes:
        decoder: Over triplanes, the paper's MLP or the one for detail (`flow.decoder`). Or an MLP over voxels, or
            over one vector (`flow.gridded`), for which no generator can be trained.
        texel: The side of a texel, in edges.
        upsampling: Planes are read as splines at this many times their resolution, so that they leave no creases.
        margin: How far the planes reach beyond the template, in model space.
        steps: Midpoint steps while fitting. A result takes as many as it needs to be exact.
        smoothing: Planes are optimised in steps that are smooth over this many texels.
    """

    _needed = "texel upsampling steps"

    decoder: Literal["mlp", "facing", "voxel", "vector"]
    texel: float
    upsampling: int = 1
    margin: float
    steps: int
    smoothing: float


@dataclass(frozen=True, kw_only=True)
class Architecture(_Checked):
    """What a model is made of.

    Attributes:
        stages: The flow, coarsest first. The paper has a single stage.
        vertices: The size of the template's mesh.
    """

    _needed = "stages"

    stages: tuple[Stage, ...] = (
        Stage(decoder="mlp", texel=6, upsampling=2, margin=0.35, steps=3, smoothing=1.5),
        Stage(decoder="facing", texel=2.5, margin=0.12, steps=2, smoothing=1),
        Stage(decoder="facing", texel=0.9, margin=0.05, steps=2, smoothing=0),
    )
    vertices: int = 5000


@dataclass(frozen=True, kw_only=True)
class Level(_Checked):
    """One pass of mesh supervision, which optimises one stage's planes. Lengths are in edges.

    Attributes:
        stage: Which stage; a model with fewer takes its last.
        rounds: How often points are matched afresh.
        evaluations: Evaluations of the energy by L-BFGS in each round.
        normal: The distance that a unit change of normal counts as, when matching.
        slide: The share of point-to-point distance in the point-to-plane distance.
        knee: The Huber threshold: distances count quadratically below it and linearly above it.
        stretch: The weight on changes of edge length.
        bend: The weight on the displacement's Laplacian.
        tilt: The weight on normal alignment: the angle between the triangles and the patient's surface, and slivers.
        coarse: Use the 1,000-vertex scaffold in place of the template's mesh.
    """

    _needed = "rounds evaluations knee"

    stage: int
    rounds: int
    evaluations: int = 7
    normal: float
    slide: float
    knee: float
    stretch: float
    bend: float
    tilt: float = 0.0
    coarse: bool = False


@dataclass(frozen=True, kw_only=True)
class Regularisation(_Checked):
    """The weights on the terms of eq. 8."""

    pointwise: float = 0.005
    l2: float = 0.01
    total_variation: float = 0.01


@dataclass(frozen=True, kw_only=True)
class HybridSettings(_Checked):
    """Fitting by SDF samples (section 4.2.2), which comes before any mesh supervision.

    Attributes:
        steps: Adam steps; none by default, because the shape prior gives a better start sooner.
        points: Near-surface samples in each step.
        extra_samples: Drawn besides the shape's own, and closer to its surface.
        near_weight: The weight that the near-surface samples rise to (eq. 9).
        last_clamp: Their distances are clamped at 0.1 of the template's radius at first, and at this in the end.
        grid: Use the regular grid's samples. Without them supervision is local only.
        learning_rate: Adam's, at the start, in each stage's texels.
        jacobian: The weight of eq. 10.
        deformation: The weight of eq. 12.
        regularisation: The weights of eq. 8.
    """

    _needed = "points last_clamp"

    steps: int = 0
    points: int = 4096
    extra_samples: int = 0
    near_weight: float = 1.0
    last_clamp: float = 0.1
    grid: bool = True
    learning_rate: float = 0.03
    jacobian: float = 0.1
    deformation: float = 0.001
    regularisation: Regularisation = Regularisation()


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """How one shape is fitted.

    Attributes:
        hybrid: Supervision by SDF samples.
        levels: Mesh supervision, coarse to fine.
        repair: Follow the model's best guess at the true organ where the input is suspect, and not the input.
    """

    hybrid: HybridSettings = HybridSettings()
    levels: tuple[Level, ...] = (
        Level(stage=0, coarse=True, rounds=4, evaluations=5, normal=4, slide=0.3, knee=2, stretch=14, bend=5),
        Level(stage=0, coarse=True, rounds=5, normal=2, slide=0.05, knee=1, stretch=7, bend=2.5),
        Level(stage=1, rounds=3, evaluations=9, normal=1.3, slide=0.04, knee=0.5, stretch=1.2, bend=0.1, tilt=0.4),
        Level(stage=2, rounds=6, normal=0.2, slide=0.01, knee=0.12, stretch=0.46, bend=0.002, tilt=1),
    )
    repair: bool = False


@dataclass(frozen=True, kw_only=True)
class TrainSettings(_Checked):
    """How a template and its decoders are learned.

    Attributes:
        averaging_rounds: How often the cohort is registered and averaged, to start the template.
        epochs: Passes of joint training (eq. 6) over the cohort.
        most_cases: Joint training and the inspector's hold this many cases at most, which bounds their memory.
        points: SDF samples of each case in a step.
        learning_rate: Adam's, at the start of joint training, before a factor for each thing that is learned.
        regularisation: The weights of eq. 8.
        guide_epochs: Passes over the cohort that train the guide, when there are landmarks or parts.
        inspector_epochs: Varied and damaged copies of each case that teach the inspector. With none, the model has no
            inspector, and does not look for missing parts or leaks.
    """

    _needed = "most_cases points"

    averaging_rounds: int = 3
    epochs: int = 60
    most_cases: int = 128
    points: int = 1024
    learning_rate: float = 0.002
    regularisation: Regularisation = Regularisation()
    guide_epochs: int = 400
    inspector_epochs: int = 40


@dataclass(frozen=True, kw_only=True)
class DiffusionSettings(_Checked):
    """How a generator is made and trained.

    Attributes:
        channels: The widths of the levels of MONAI's DiffusionModelUNet.
        timesteps: The length of the chain. The Gaussian does the rest, so a few are enough.
        most_modes: The Gaussian's modes. Never more than half the cohort, or they would span its patients.
        epochs: Passes over the cohort.
        batch: The shapes in one step of the optimiser.
        most_steps: An upper bound on those steps, whatever the cohort's size.
        learning_rate: The optimiser's, at the start.
    """

    _needed = "channels timesteps most_modes batch"

    channels: tuple[int, ...] = (32, 32, 32)
    timesteps: int = 8
    most_modes: int = 128
    epochs: int = 60
    batch: int = 8
    most_steps: int = 25_000
    learning_rate: float = 0.007
