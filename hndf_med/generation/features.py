"""What the denoiser is told of each vertex of a noisy shape, and where the vertices lie in its triplanes.

Vertices and shapes are the last two axes here, which is quickest for a single shape.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from hndf_med.flow.planes import Layout
from hndf_med.generation.measures import across, smoothing, spacing_of
from hndf_med.generation.operators import SparseMap, derivatives, signed_sums, single, tangents, triplane_lookup
from hndf_med.generation.shell import Shell, cross
from hndf_med.geometry.surface import Surface

FEATURES = 71
DIRECTIONS = 11
STRESSES = 3

_TEXEL = 3.0  # in the vertices' spacing
_TEXELS_ALONG = 32  # at most, along the organ's longest side
_EMPTY_WEIGHT = 0.5  # in vertices: a texel that few of them touch gets small values
_SMOOTHING_ROUNDS = (1, 2, 6)  # from one scale to the next
_LIMIT = 6.0  # on a feature, whose usual size is one

# Usual sizes, of the shape's relief and of the noise's grain between two scales, and so on.
# Lengths are in the vertices' spacing.
_RELIEFS = (0.06, 0.07, 0.14)
_GRAINS = (0.55, 0.25, 0.2)
_CHORD = 10.0
_DISPLACEMENT = 5.0


@dataclass(frozen=True, eq=False)
class Description:
    """Of a batch of shapes.

    Attributes:
        features: (FEATURES, vertices, shapes).
        normals: (3, vertices, shapes).
        directions: (DIRECTIONS, 3, vertices, shapes) vectors that turn with the surface.
        forms: (3 bands, 3, vertices, shapes) of the white field.
        stresses: (STRESSES, 2, 3, vertices, shapes) ways in which the surface may pull along its two tangents.
        curvatures: (2, vertices, shapes), at the two finest scales.
        bends: (BENDS, vertices, shapes) how hard a shell that resists bending would push each vertex.
        chords: (3, vertices, shapes) unit vectors from the other side of the organ.
    """

    features: Tensor
    normals: Tensor
    directions: Tensor
    forms: Tensor
    stresses: Tensor
    curvatures: Tensor
    bends: Tensor
    chords: Tensor


class Describer:
    """For one template, on one device. The planes' sides are multiples of `multiple`.

    Attributes:
        to_planes: Averages (vertices, ...) values into (rows x columns x 2 sides, ...).
        to_vertices: Looks them up again.
        smooth: A round of the mesh's smoothing.
    """

    def __init__(self, template: Surface, gains: Tensor, multiple: int, device: torch.device) -> None:
        template = template.with_vertices((template.vertices - template.box_centre) / spacing_of(template))
        vertices = template.vertices
        normals = template.vertex_normals

        half_box = np.abs(vertices).max(0)
        layout = Layout.covering(half_box, max(_TEXEL, 2 * half_box.max() / _TEXELS_ALONG))
        rows, columns = (side + -side % multiple for side in layout.shape)
        self.planes_shape = rows, columns
        lookup = triplane_lookup(template, layout, self.planes_shape)
        self.to_vertices = SparseMap(lookup, device)
        self.to_planes = SparseMap(sparse.diags_array(1 / (lookup.sum(0) + _EMPTY_WEIGHT)) @ lookup.T, device)

        self.smooth = SparseMap(smoothing(template), device)
        self._derivatives = SparseMap(derivatives(template), device)

        met = across(template, vertices, normals)[0]
        opposite = np.where(met < 0, np.arange(len(vertices)), template.faces[met, 0])
        chords = signed_sums(np.c_[np.arange(len(vertices)), opposite], [1, -1], len(vertices))
        self._chords = SparseMap(chords, device)
        self._shell = Shell(template, device)

        roughness = gains.log().numpy()
        places = np.c_[vertices / vertices.std(0) / 2, normals, 3 * (roughness - roughness.mean())]
        self._places = single(places.T[..., None], device)
        self._tangents = single(tangents(template).transpose(0, 2, 1)[..., None], device)

    def describe(self, centre: Tensor, displacement: Tensor, texture: Tensor, forms: Tensor) -> Description:
        """From fields: the Gaussian's best guess in two parts, and the white texture. And the white form's bands."""
        scales = self._scales(torch.cat([centre + displacement, texture], dim=1))
        guess = scales[0][:, :3]
        smooth_guess = scales[2][:, :3]

        stacked = torch.stack([scale.transpose(0, 1) for scale in scales])
        bands = stacked[:-1] - stacked[1:]
        reliefs = [band[:3] / usual for band, usual in zip(bands, _RELIEFS, strict=True)]
        grains = [band[3:] / usual for band, usual in zip(bands, _GRAINS, strict=True)]
        vectors = torch.stack([*reliefs, *grains, *forms])

        normals, fine_strain, _ = self._strain(self._slopes(guess))
        slopes = self._slopes(smooth_guess)
        _, strain, shear = self._strain(slopes)
        chords, thickness = self._thickness(smooth_guess, normals)
        bends, roughness = self._shell.describe(guess)
        heights = (vectors * normals).sum(1)

        jacobian = slopes[0, :, None] * self._tangents[0] + slopes[1, :, None] * self._tangents[1]
        parts = [
            vectors.flatten(0, 1),
            heights,
            normals,
            jacobian.flatten(0, 1),
            *strain,
            *fine_strain,
            *thickness,
            bends,
            roughness,
            displacement.permute(1, 2, 0) / _DISPLACEMENT,
            self._places.expand(-1, -1, len(centre)),
        ]
        features = torch.cat(parts).clamp_(-_LIMIT, _LIMIT)
        directions = torch.cat([vectors[1:6], torch.cat([heights[3:6], bends])[:, None] * normals, normals[None]])
        stresses = torch.stack([slopes, shear, self._tangents.expand_as(slopes)])
        return Description(features, normals, directions, forms, stresses, heights[:2], bends, chords)

    def forces(self, stress: Tensor, moments: Tensor, pressure: Tensor) -> Tensor:
        """The field exerted by a (2, 3, ...) stress in the surface, and (3, ...) bending moments and pressures."""
        within = self._derivatives.transposed(stress.transpose(1, 2).flatten(0, 1))
        bending = moments.transpose(0, 1) - self.smooth.transposed(moments.transpose(0, 1))
        return (within + bending + self._chords.transposed(pressure.transpose(0, 1))).permute(2, 1, 0)

    def _scales(self, fields: Tensor) -> list[Tensor]:
        """(vertices, channels, shapes) as they are, and then smoother and smoother."""
        smoothed = fields.permute(2, 1, 0).contiguous()
        scales = [smoothed]
        for rounds in _SMOOTHING_ROUNDS:
            for _ in range(rounds):
                smoothed = self.smooth(smoothed)
            scales.append(smoothed)
        return scales

    def _slopes(self, vertices: Tensor) -> Tensor:
        """(2, 3, ...): where the shape takes the template's two tangents."""
        return self._derivatives(vertices).unflatten(0, (2, -1)).transpose(1, 2).contiguous()

    def _strain(self, slopes: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
        """The normals, the change of area and how uneven the stretch is, and the stress that opposes the latter."""
        u, v = slopes
        crossed = cross(u, v)
        area = crossed.square().sum(0, keepdim=True).sqrt() + 1e-2

        trace = slopes.square().sum((0, 1)) + 1e-2
        lengthwise = (u.square() - v.square()).sum(0) / trace
        diagonal = 2 * (u * v).sum(0) / trace
        shear = 3 * torch.stack([lengthwise * u + diagonal * v, diagonal * u - lengthwise * v])
        return crossed / area, [3 * area.log(), 6 * lengthwise.hypot(diagonal)[None] - 1.5], shear

    def _thickness(self, vertices: Tensor, normals: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The direction from the vertex that lies opposite on the template, and how far and how deep that one is."""
        chords = self._chords(vertices).transpose(0, 1).contiguous() / _CHORD
        length = chords.square().sum(0, keepdim=True).sqrt() + 0.05
        depth = (chords * normals).sum(0, keepdim=True)
        return chords / length, [chords, 2 * length.log(), 6 * depth / (depth.abs() + 0.5) - 3, 3 * depth / length - 2]
