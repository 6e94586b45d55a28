"""Shaded orthographic pictures of a surface, from a z-buffer that needs no GL and no display."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points, unit
from hndf_med.geometry.surface import Surface
from hndf_med.kernel_cache.jit import njit

# Where the viewer stands. The view from below is that of an axial slice: the front up, the patient's right on the left.
SIDES = {
    "front": (0, -1, 0),
    "back": (0, 1, 0),
    "left": (1, 0, 0),
    "right": (-1, 0, 0),
    "above": (0, 0, 1),
    "below": (0, 0, -1),
}
ORGAN_COLOUR = (0.93, 0.70, 0.58)
LIGHT = unit(np.array([-0.3, 0.35, 1.0]))  # over the viewer's left shoulder

_HALFWAY = unit(LIGHT + np.array([0, 0, 1.0]))


def camera(viewer: Sequence[float] | Array) -> Array:
    """Rows: the picture's right, its up, and towards the viewer. The head is up, or the front when seen along it."""
    towards = unit(np.asarray(viewer, dtype=float))
    right = unit(np.cross((0, 0, 1) if abs(towards[2]) < 0.999 else (0, -1, 0), towards))
    return np.stack([right, np.cross(towards, right), towards])


@dataclass(frozen=True, eq=False)
class Projection:
    """The point of a surface that each pixel of a picture shows.

    Attributes:
        covered: (height, width), true where the surface is seen.
        corners: (covered pixels, 3) vertex numbers of the triangle that each shows.
        barycentric: (covered pixels, 3) weights of those vertices.
    """

    covered: Array
    corners: Array
    barycentric: Array

    def interpolate(self, at_vertices: Array) -> Array:
        """Values at the vertices, as values at the covered pixels."""
        return np.einsum("nk,nk...->n...", self.barycentric, at_vertices.take(self.corners, axis=0))


def project(surface: Surface, axes: Array, *, height: int, width: int, pixel_mm: float) -> Projection:
    """`surface` as the `camera` with these axes sees it, centred on its bounding box."""
    pixels = (surface.vertices - surface.box_centre) @ axes.T * (1, -1, 1) / pixel_mm
    pixels += ((width - 1) / 2, (height - 1) / 2, 0)
    faces = np.ascontiguousarray(surface.faces, dtype=np.int64)

    nearest, barycentric = _rasterise(pixels, faces, height, width)
    covered = nearest >= 0
    return Projection(covered, faces[nearest[covered]], barycentric[covered])


def render(
    surface: Surface,
    viewers: Sequence[Sequence[float]] | Array,
    *,
    size: int,
    span_mm: float,
    colours: Array | None = None,
) -> Array:
    """(viewers, size, size, 3) 8-bit pictures on white, centred on the surface's bounding box.

    Args:
        surface: Wound either way.
        viewers: Directions from the surface to the viewer, such as the values of `SIDES`.
        size: A picture's side in pixels.
        span_mm: A picture's side in millimetres.
        colours: (vertices, 3) red, green and blue from 0 to 1.
    """
    points = (surface.vertices - surface.box_centre) * (size / span_mm)
    normals = surface.outward_normals.astype(float)
    paint = np.array(np.broadcast_to(ORGAN_COLOUR if colours is None else colours, points.shape), float, order="C")
    faces = np.ascontiguousarray(surface.faces, dtype=np.int64)

    pictures = np.full((len(viewers), size, size, 3), 255, np.uint8)
    for picture, viewer in zip(pictures, viewers, strict=True):
        axes = camera(viewer).T
        pixels = points @ axes * (1, -1, 1) + (size - 1) / 2
        _shade(picture, *_rasterise(pixels, faces, size, size), faces, normals @ axes, paint)
    return pictures


@njit(cache=True, nogil=True)
def _rasterise(pixels: Points, faces: Faces, height: int, width: int) -> tuple[Array, Array]:
    """The nearest triangle at each pixel's centre (-1 for none), and the centre's barycentric coordinates in it.

    A corner's coordinate is the signed area that the pixel spans with the other two corners, over the triangle's own.
    """
    depth = np.full((height, width), -np.inf)
    nearest = np.full((height, width), -1)
    barycentric = np.empty((height, width, 3))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay = pixels[a, 0], pixels[a, 1]
        bx, by = pixels[b, 0], pixels[b, 1]
        cx, cy = pixels[c, 0], pixels[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if area == 0:
            continue

        for y in range(max(int(np.ceil(min(ay, by, cy))), 0), min(int(max(ay, by, cy)) + 1, height)):
            for x in range(max(int(np.ceil(min(ax, bx, cx))), 0), min(int(max(ax, bx, cx)) + 1, width)):
                u = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area
                v = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area
                w = 1 - u - v
                z = u * pixels[a, 2] + v * pixels[b, 2] + w * pixels[c, 2]
                if min(u, v, w) >= -1e-9 and z > depth[y, x]:
                    depth[y, x] = z
                    nearest[y, x] = face
                    barycentric[y, x, 0], barycentric[y, x, 1], barycentric[y, x, 2] = u, v, w
    return nearest, barycentric


@njit(cache=True, nogil=True)
def _shade(picture: Array, nearest: Array, barycentric: Array, faces: Faces, normals: Points, colours: Array) -> None:
    """Blinn-Phong shading, with a highlight because creases show best in it."""
    normal = np.empty(3)
    colour = np.empty(3)
    for y, x in np.ndindex(nearest.shape):
        if nearest[y, x] < 0:
            continue

        normal[:] = 0
        colour[:] = 0
        for corner, axis in np.ndindex(3, 3):
            vertex = faces[nearest[y, x], corner]
            normal[axis] += barycentric[y, x, corner] * normals[vertex, axis]
            colour[axis] += barycentric[y, x, corner] * colours[vertex, axis]

        length = np.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2) + 1e-12
        diffuse = max(normal[0] * LIGHT[0] + normal[1] * LIGHT[1] + normal[2] * LIGHT[2], 0) / length
        specular = max(normal[0] * _HALFWAY[0] + normal[1] * _HALFWAY[1] + normal[2] * _HALFWAY[2], 0) / length
        for axis in range(3):
            picture[y, x, axis] = 255 * min(colour[axis] * (0.25 + 0.72 * diffuse) + 0.16 * specular**32, 1)
