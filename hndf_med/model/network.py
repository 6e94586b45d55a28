"""One organ's model as a torch module, whose state is all that training learned of that organ."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from hndf_med.errors import InputError
from hndf_med.flow.flow import Code, Flow
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.model.guide import Guide
from hndf_med.model.implicit import ImplicitTemplate
from hndf_med.model.inspector import Inspector
from hndf_med.model.layout import Layout
from hndf_med.model.organ import OrganModel
from hndf_med.model.packing import HEADER, add_buffer, pack_header, under_prefix, unpack_header, with_prefix
from hndf_med.model.prior import ShapePrior
from hndf_med.settings import Architecture


class OrganNetwork(nn.Module):
    """The decoders and the guide are its submodules. The template, the modes and the landmarks are its buffers."""

    def __init__(self, organ: OrganModel) -> None:
        super().__init__()
        self.flow = organ.flow
        self.guide = organ.guide
        for key, value in organ_state(organ).items():
            if not key.startswith(("flow.", "guide.")):
                add_buffer(self, key, value.to(organ.flow.device, copy=True))

        self._organ: OrganModel | None = organ
        self.register_load_state_dict_post_hook(OrganNetwork._forget_organ)

    @property
    def organ(self) -> OrganModel:
        """The form that fitting works on. It runs this module's own flow and guide."""
        if self._organ is None:
            stored = organ_from_state({key: value.cpu() for key, value in self.state_dict().items()})
            if (stored.flow.half_extent, stored.edge) != (self.flow.half_extent, self.flow.edge):
                raise InputError("the weights are for another template than the network's. Use hndf_med.load_model.")
            self._organ = replace(stored.on(self.flow.device), flow=self.flow, guide=self.guide)
        return self._organ

    def forward(self, points: Tensor, code: Code = ()) -> Tensor:
        """T(phi(p)): the signed distance at (points, 3) of model space, for the shape whose triplanes are `code`.

        With no triplanes, the shape is the template.
        """
        return self.organ.implicit(self.flow.to_template(code, points))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Every move to another device passes here."""
        device = self.flow.device
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.flow.device != device:
            self._forget_organ()
        return self

    def _forget_organ(self, _: object = None) -> None:
        self._organ = None


def untrained_organ(
    *,
    architecture: Architecture,
    half_extent: Sequence[float],
    edge: float,
    scaffold_vertices: int,
    genus: int,
    sdf_resolution: int,
    modes: int,
    landmark_points: Sequence[int],
    guide: bool,
    inspector: bool = False,
    even_vertices: int = 0,
    even_genus: int = 0,
) -> OrganNetwork:
    """A network of the stated sizes, for weights to be loaded into. This is what a bundle's config declares.

    Args:
        architecture: The flow's stages, and the size of the template's mesh.
        half_extent: Half the template's box, in model space, which the planes are cut to.
        edge: The unit of the stages' texels, in model space.
        scaffold_vertices: The size of the coarse mesh.
        genus: How many holes the template has.
        sdf_resolution: The implicit template's nodes along each axis.
        modes: How many modes the shape prior has.
        landmark_points: How many points each landmark has.
        guide: Whether there is a network that finds the landmarks.
        inspector: Whether there is one that finds damage.
        even_vertices: The size of the even mesh that stands in for a user's triangles, if there is one.
        even_genus: How many holes that mesh has, and with it the scaffold.
    """

    def mesh(vertices: int, genus: int) -> Surface:
        triangles = 2 * vertices + 4 * (genus - 1)  # by Euler's formula
        return Surface(np.zeros((vertices, 3)), np.zeros((triangles, 3), np.int64))

    with torch.random.fork_rng(devices=[]):
        flow = Flow(architecture.stages, half_extent, edge).requires_grad_(False)
        guide_network = Guide().requires_grad_(False) if guide else None

    organ = OrganModel(
        organ="organ",
        flow=flow,
        implicit=ImplicitTemplate(torch.zeros((sdf_resolution,) * 3), torch.ones(3)),
        template=mesh(architecture.vertices, genus),
        scaffold=mesh(scaffold_vertices, even_genus if even_vertices else genus),
        to_mm=np.eye(4),
        prior=ShapePrior(np.zeros((scaffold_vertices, 3)), np.zeros((scaffold_vertices, 3, modes))),
        landmarks={str(number): np.zeros((count, 3)) for number, count in enumerate(landmark_points)},
        guide=guide_network,
        inspector=Inspector.blank() if inspector else None,
        even=mesh(even_vertices, even_genus) if even_vertices else None,
    )
    return OrganNetwork(organ)


def organ_architecture(organ: OrganModel) -> Architecture:
    stages = tuple(decoder.stage for decoder in organ.flow.decoders)
    return Architecture(stages=stages, vertices=len(organ.template.vertices))


def organ_sizes(organ: OrganModel) -> dict[str, Any]:
    """The arguments of `untrained_organ` that follow from the cohort."""
    even = {"even_vertices": len(organ.even.vertices), "even_genus": tunnel_count(organ.even)} if organ.even else {}
    return {
        "half_extent": list(organ.flow.half_extent),
        "edge": organ.edge,
        "scaffold_vertices": len(organ.scaffold.vertices),
        "genus": tunnel_count(organ.template),
        "sdf_resolution": len(organ.implicit.distances),
        "modes": organ.prior.size,
        "landmark_points": [len(points) for points in organ.landmarks.values()],
        "guide": organ.guide is not None,
        "inspector": organ.inspector is not None,
        **even,
    }


def organ_state(organ: OrganModel) -> dict[str, Tensor]:
    """The state of the organ's network. Landmarks go by number, since a key cannot hold every name."""
    state = organ.state()
    landmarks = under_prefix("landmarks", state)
    plain = {key: value for key, value in state.items() if not torch.is_tensor(value)}
    tensors = {key: value for key, value in state.items() if key not in plain and not key.startswith("landmarks.")}
    numbered = {str(number): points for number, points in enumerate(landmarks.values())}
    return {HEADER: pack_header(plain | {"landmarks": list(landmarks)})} | tensors | with_prefix("landmarks", numbered)


def organ_from_state(state: Mapping[str, Tensor]) -> OrganModel:
    """The reverse of `organ_state`."""
    plain = unpack_header(state[HEADER])
    tensors = {key: value for key, value in state.items() if not key.startswith("landmarks.")}
    landmarks = {name: state[f"landmarks.{number}"] for number, name in enumerate(plain.pop("landmarks"))}
    return OrganModel.from_state(plain | tensors | with_prefix("landmarks", landmarks))


def layout_state(layout: Layout | None) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in asdict(layout).items()} if layout else {}


def layout_from_state(state: Mapping[str, Tensor]) -> Layout | None:
    return Layout(**{name: value.cpu().numpy() for name, value in state.items()}) if state else None
