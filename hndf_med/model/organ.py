"""A trained model: the template in its several forms, and the flow that deforms it."""

import hashlib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import torch

from hndf_med.errors import InputError, UsageError
from hndf_med.flow.flow import Flow
from hndf_med.geometry.spaces import Affine, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.geometry.validity import has_genus
from hndf_med.model.guide import Guide
from hndf_med.model.implicit import ImplicitTemplate
from hndf_med.model.inspector import Inspector
from hndf_med.model.packing import under_prefix, with_prefix
from hndf_med.model.prior import Norms, Range, ShapePrior
from hndf_med.settings import Stage

VERTEX_LIMITS = (200, 100_000)

TemplateSide = Literal["", "left", "right", "unknown"]
CaseSide = Literal["", "left", "right", "as template", "mirrored"]

_CASE_SIDES: Mapping[TemplateSide, tuple[CaseSide, CaseSide]] = {
    "": ("", ""),
    "left": ("left", "right"),
    "right": ("right", "left"),
    "unknown": ("as template", "mirrored"),
}


@dataclass(frozen=True, eq=False)
class OrganModel:
    """Geometry is in model space, where the template has radius one and lies along its principal axes.

    Attributes:
        organ: The organ's name, which picks the segment in files that name theirs.
        flow: The decoders.
        implicit: The template as a signed distance field.
        template: The same as a mesh, whose triangles every result has.
        scaffold: The same with few vertices, for coarse work.
        to_mm: From model space to LPS millimetres, at the cohort's mean size and orientation.
        prior: How the scaffold varies over the cohort.
        norms: What is usual in the cohort.
        landmarks: Named points or bands of points on the template.
        guide: A network that recognises those places, if the cohort had landmarks or parts to teach it.
        side: Which of a pair the template is, in a model of both. Empty in a model of one hand.
        even: An even mesh for fits to work on, when `template` has a user's own triangles.
        has_cohort: False when the template is one shape, and the prior and the norms are only assumed.
        stiffness: A factor on the price of stretch, in every level of a fit.
        inspector: A network that finds missing parts and leaks. It changes no sound fit, and is no part of the hash.
    """

    organ: str
    flow: Flow
    implicit: ImplicitTemplate
    template: Surface
    scaffold: Surface
    to_mm: Affine
    prior: ShapePrior
    norms: Norms = field(default_factory=Norms)
    landmarks: Mapping[str, Points] = field(default_factory=dict)
    guide: Guide | None = None
    side: TemplateSide = ""
    even: Surface | None = None
    has_cohort: bool = True
    stiffness: float = 1.0
    inspector: Inspector | None = None

    @cached_property
    def template_mm(self) -> Surface:
        return self.template.transformed(self.to_mm)

    @property
    def even_mesh(self) -> Surface:
        """What a fit moves. The flow then carries `template`, whatever its triangles are like."""
        return self.even or self.template

    def side_of(self, mirrored: bool) -> CaseSide:
        """The side of a case that is fitted by the template as it is, or by its mirror image."""
        return _CASE_SIDES[self.side][mirrored]

    @property
    def edge(self) -> float:
        """The unit of length in `settings`."""
        return self.flow.edge

    @cached_property
    def hash(self) -> str:
        """Generators, studies and registered folders name their model by this, so it must never change."""
        digest = hashlib.sha256()
        for key, value in sorted(replace(self, inspector=None).state().items()):
            digest.update(key.encode() + (value.numpy().tobytes() if torch.is_tensor(value) else repr(value).encode()))
        return digest.hexdigest()

    def with_vertices(self, count: int | None) -> "OrganModel":
        """The same model with another mesh of the same template."""
        if count is None or count == len(self.template.vertices):
            return self
        return replace(self, template=template_mesh(self.even_mesh, count), even=None)

    def on(self, device: torch.device) -> "OrganModel":
        """The same model with its tensors on `device`. Meshes and modes are NumPy's, and stay."""
        if device == self.flow.device:
            return self
        implicit = ImplicitTemplate(self.implicit.distances.to(device), self.implicit.half_box.to(device))
        guide = self.guide and deepcopy(self.guide).to(device)
        inspector = self.inspector and self.inspector.on(device)
        return replace(self, flow=deepcopy(self.flow).to(device), implicit=implicit, guide=guide, inspector=inspector)

    def state(self) -> dict[str, Any]:
        """Everything, as tensors and plain values that load without unpickling code."""
        tensors: dict[str, Any] = {
            "implicit.distances": self.implicit.distances.half(),
            "implicit.half_box": self.implicit.half_box,
            "to_mm": self.to_mm,
            **with_prefix("flow", self.flow.state_dict()),
            **with_prefix("template", asdict(self.template)),
            **with_prefix("scaffold", asdict(self.scaffold)),
            **with_prefix("even", asdict(self.even) if self.even else {}),
            **with_prefix("prior", asdict(self.prior)),
            **with_prefix("landmarks", self.landmarks),
            **with_prefix("guide", self.guide.state_dict() if self.guide else {}),
            **with_prefix("inspector", self.inspector.state() if self.inspector else {}),
        }
        stages = [asdict(decoder.stage) for decoder in self.flow.decoders]
        plain: dict[str, Any] = {"organ": self.organ, "stages": stages, "norms": asdict(self.norms)}
        plain |= {"half_extent": self.flow.half_extent, "edge": self.edge}
        if self.side:  # only what is set is stored, so that a model without it keeps its hash
            plain["side"] = self.side
        if not self.has_cohort:
            plain["has_cohort"] = False
        if self.stiffness != 1:
            plain["stiffness"] = self.stiffness
        return plain | {key: torch.as_tensor(value).cpu().contiguous() for key, value in tensors.items()}

    @staticmethod
    def from_state(state: Mapping[str, Any]) -> "OrganModel":
        def arrays(prefix: str) -> dict[str, Any]:
            return {key: value.numpy() for key, value in under_prefix(prefix, state).items()}

        with torch.random.fork_rng(devices=[]):  # loading a model should not move the caller's random numbers
            flow = Flow([Stage(**stage) for stage in state["stages"]], state["half_extent"], state["edge"])
            guide = Guide() if under_prefix("guide", state) else None
        flow.load_state_dict(under_prefix("flow", state))
        if guide:
            guide.load_state_dict(under_prefix("guide", state))
        return OrganModel(
            organ=state["organ"],
            flow=flow.requires_grad_(False),
            implicit=ImplicitTemplate(state["implicit.distances"].float(), state["implicit.half_box"]),
            template=Surface(**arrays("template")),
            scaffold=Surface(**arrays("scaffold")),
            to_mm=state["to_mm"].numpy(),
            prior=ShapePrior(**arrays("prior")),
            norms=Norms(**{name: Range(**values) for name, values in state["norms"].items()}),
            landmarks=arrays("landmarks"),
            guide=guide.requires_grad_(False) if guide else None,
            side=state.get("side", ""),
            even=Surface(**arrays("even")) if arrays("even") else None,
            has_cohort=state.get("has_cohort", True),
            stiffness=state.get("stiffness", 1.0),
            inspector=Inspector(**inspector) if (inspector := under_prefix("inspector", state)) else None,
        )


def template_mesh(surface: Surface, vertices: int) -> Surface:
    """An even mesh on `surface`, checked to be one closed piece with the same topology and no crossings."""
    from hndf_med.geometry.remesh import remesh, uncrossed

    if not VERTEX_LIMITS[0] <= vertices <= VERTEX_LIMITS[1]:
        raise UsageError("A template has from {} to {} vertices, not {}.".format(*VERTEX_LIMITS, vertices))

    mesh = remesh(surface, vertices)
    if has_genus(mesh, tunnel_count(surface)) and (sound := uncrossed(mesh)):
        return sound
    raise InputError(f"The template is too thin for a mesh of {vertices} vertices. Ask for more.")
