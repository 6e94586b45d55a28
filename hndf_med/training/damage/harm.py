"""The forms of damage. Each is a solid that is taken from an organ or joined to it, with a seam that may be rounded."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.model.descriptors import Patches, dot, kernel_means, rows
from hndf_med.training.damage.chance import Chance, Field, rotation

_SEEDS = 320  # patches on the solid's surface
_STEP = 1e-3  # of finite differences
_GOLDEN_ANGLE = 2.399963


@dataclass(frozen=True, eq=False)
class Damaged:
    """The organ's patches and then the solid's, with no area where they are gone, and which of them are not its own."""

    surface: Patches
    is_foreign: Tensor
    sound_volume: Tensor


def cut(organ: Patches, from_mm: Tensor, chance: Chance) -> Damaged:
    """Take 8 to 58 % of the surface, beyond a plane, a dome, a bowl or a wedge, which may be rough or leave a stump."""
    length = _length(organ)
    is_by_scanner = chance.happens(0.12)
    axis = torch.where(is_by_scanner, _scanner_axis(from_mm, chance), _lengthwise(organ, chance))
    first = functional.normalize(torch.linalg.cross(axis, chance.direction()), dim=2)
    frame = torch.cat([first, torch.linalg.cross(axis, first), axis], dim=1)

    share = chance.uniform(0.08, 0.58)
    local = organ.points @ frame.mT
    middle = _section(organ, local[..., 2:] - _level(organ, local[..., 2:], share)).mean(local)
    relief = _relief(length, ~is_by_scanner, chance)

    def height(points: Tensor) -> Tensor:
        offsets = points @ frame.mT - middle
        return offsets[..., 2:] - relief(functional.pad(offsets[..., :2], (0, 1)))

    heights = height(organ.points)
    level = _level(organ, heights, share)
    section = _section(organ, heights - level)
    centre = section.mean(local)
    radii = 1.9 * section.mean((local - centre).square()).sqrt() + organ.spacing

    seeds = (centre + radii * _disc(chance.device)) @ frame
    seeds = seeds - (height(seeds) - level) * axis
    slopes = _with_gradient(height, seeds)[2]
    areas = torch.pi * radii[..., :1] * radii[..., 1:2] / _SEEDS * slopes

    is_rounded = chance.happens(0.45) & ~is_by_scanner
    rounding = torch.where(is_rounded, chance.uniform(0.05, 0.35) * length, chance.uniform(0.4, 1.3) * organ.spacing)
    return _combined(organ, lambda points: height(points) - level, seeds, areas, rounding, sign=1)


def lump(organ: Patches, chance: Chance, *, is_leak: Tensor) -> Damaged:
    """Add or take a rough ellipsoid with 7 to 60 % of the organ's volume, and up to three flat sides.

    A cleft may part a leak from the organ but for a neck, as fat parts two neighbours.
    """
    radius = _length(organ) * (0.35 * chance.uniform(0.07, 0.6)) ** (1 / 3) * torch.where(is_leak, 1, 1.3)
    picked = chance.spread(organ.areas)
    root = rows(organ.points, picked)
    outwards = rows(organ.normals, picked)

    stretches = chance.uniform(0.1, 0.5) * chance.normal(1, 3).clamp(-1.5, 1.5)
    axes = torch.exp(stretches - stretches.mean(2, keepdim=True)).mT * rotation(3 * chance.normal(1, 3))
    to_ball = torch.linalg.inv_ex(axes).inverse
    near_side = functional.normalize(chance.direction() - chance.uniform(0, 3) * outwards, dim=2)
    sides = torch.cat([near_side, chance.direction(), chance.direction()], dim=1)
    side_offsets = chance.uniform(0.35, 1.4, columns=3) * radius
    roughness = chance.uniform(0.02, 0.25)
    waves = chance.waves(chance.uniform(0.35, 0.9))

    def reach(directions: Tensor) -> Tensor:
        to_sides = side_offsets / (directions @ (axes @ sides.mT)).clamp(min=0.01)
        return torch.minimum(radius, to_sides.amin(2, keepdim=True)) * (roughness * waves(directions)).exp()

    inwards = -outwards @ to_ball
    standoff = reach(functional.normalize(inwards, dim=2)) / inwards.norm(dim=2, keepdim=True)
    centre = root + torch.where(is_leak, chance.uniform(0.1, 0.9), chance.uniform(-0.2, 0.3)) * standoff * outwards

    def depth(points: Tensor) -> Tensor:
        offsets = (points - centre) @ to_ball
        radii = dot(offsets, offsets).sqrt() + 1e-9
        return reach(offsets / radii) - radii

    directions = _sphere(chance.device).expand(chance.batch, -1, -1)
    seeds = centre + (reach(directions) * directions) @ axes
    areas = 4 * torch.pi / _SEEDS * reach(directions).square() * _with_gradient(depth, seeds)[2]

    width = (is_leak & chance.happens(0.4)) * chance.uniform(0.5, 1.5) * organ.spacing
    neck = chance.uniform(0.3, 0.9) * radius

    def cleft(points: Tensor) -> Tensor:
        return width * ((points - root).norm(dim=2, keepdim=True) > neck)

    rounding = chance.log_uniform(0.3, 2) * organ.spacing
    return _combined(organ, depth, seeds, areas, rounding, sign=torch.where(is_leak, -1, 1), cleft=cleft)


def _combined(
    organ: Patches,
    solid: Field,
    seeds: Tensor,
    areas: Tensor,
    rounding: Tensor,
    *,
    sign: Tensor | int,
    cleft: Field | None = None,
) -> Damaged:
    """The zero level of max(sign d, s): the organ, whose signed distance is d, less the solid s > 0, or else with it.

    The solid's surface is given as `seeds` with `areas`. It keeps `cleft` away from the organ, where that is not zero.
    """
    count = organ.points.shape[1]
    points = torch.cat([organ.points, seeds], dim=1)
    depths, inwards, slopes = _with_gradient(solid, points)
    depths = depths / slopes
    distances, normals = _distances(organ, seeds)
    distances = functional.pad(distances, (0, 0, count, 0))
    normals = torch.cat([organ.normals, normals], dim=1)
    areas = torch.cat([organ.areas, areas], dim=1)
    is_seed = (torch.arange(points.shape[1], device=points.device) >= count)[:, None]

    if cleft:
        widths = cleft(points)
        is_wall = (widths > 0) & (distances - widths < depths)
        shifts = is_wall * is_seed * (widths - distances)
        points = points + shifts * normals
        distances = distances + shifts
        areas = torch.where(is_wall & is_seed, areas * dot(normals, inwards).relu(), areas)
        depths = torch.where(is_wall, distances - widths, depths)
        inwards = torch.where(is_wall, normals, inwards)

    beyond = torch.where(is_seed, sign * distances, depths)
    areas = areas * (0.5 - beyond / (0.5 * organ.spacing)).clamp(0, 1)
    shifts, gradients, residuals = _onto_seam(sign * distances, sign * normals, depths, inwards, rounding)
    lengths = dot(gradients, gradients).sqrt() + 1e-9
    areas = areas * lengths * (residuals < 0.3 * organ.spacing)

    is_foreign = is_seed | (dot(shifts, shifts) > (0.5 * organ.spacing) ** 2)
    return Damaged(Patches(points + shifts, sign * gradients / lengths, areas), is_foreign, organ.volume)


def _onto_seam(
    one: Tensor, one_slope: Tensor, other: Tensor, other_slope: Tensor, radius: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Newton's steps to the zero level of max(a, b) + max(r - |a - b|, 0)^2 / 4 r, for linear a and b.

    Gives the shifts, and the gradients and the residuals where they end.
    """
    shifts = torch.zeros_like(one_slope)
    for step in range(3):
        a = one + dot(shifts, one_slope)
        b = other + dot(shifts, other_slope)
        values = torch.maximum(a, b) + (radius - (a - b).abs()).relu().square() / (4 * radius)
        gradients = torch.lerp(other_slope, one_slope, (0.5 + (a - b) / (2 * radius)).clamp(0, 1))
        if step < 2:
            shifts = shifts - values / dot(gradients, gradients).clamp(min=0.25) * gradients
    return shifts, gradients, values.abs()


def _distances(organ: Patches, points: Tensor) -> tuple[Tensor, Tensor]:
    """Signed distances to the organ and their gradients, from the planes of the closest patches."""
    moments = [organ.normals, organ.points, dot(organ.points, organ.normals), dot(organ.points, organ.points)]
    means = kernel_means(points / (0.7 * organ.spacing), organ.points / (0.7 * organ.spacing), torch.cat(moments, 2))
    normals, centres, levels, squares = means.split([3, 3, 1, 1], dim=2)
    distances = dot(points, normals) - levels

    # Far off a sharp edge, the planes say nothing.
    ranges = (squares + dot(points, points - 2 * centres)).relu().sqrt()
    is_outside = distances > organ.spacing - ranges / 2
    distances = torch.where(is_outside, torch.maximum(distances, ranges - 2 * organ.spacing), distances)
    return distances, functional.normalize(normals, dim=2)


def _with_gradient(field: Field, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The values, the gradients' directions, and their lengths."""
    values = field(points)
    gradients = torch.cat([field(points + step) - values for step in _STEP * torch.eye(3, device=points.device)], 2)
    lengths = dot(gradients, gradients).sqrt() + 1e-12
    return values, gradients / lengths, lengths / _STEP


def _relief(length: Tensor, is_free: Tensor, chance: Chance) -> Field:
    """The height of a cut's face over its plane."""
    curvature = (is_free & chance.happens(0.4)) * 0.8 * (chance.normal() - 0.4) / length
    fold = (is_free & chance.happens(0.2)) * chance.uniform(-1, 1)
    roughness = (is_free & chance.happens(0.5)) * chance.uniform(0, 0.045) * length
    waves = chance.waves(chance.log_uniform(0.1, 0.4) * length)
    stump = (is_free & chance.happens(0.2)) * chance.uniform(0.1, 0.35) * length
    stump_centre = functional.pad(0.3 * length * chance.normal(1, 2), (0, 1))

    def relief(points: Tensor) -> Tensor:
        across = dot(points, points)
        to_stump = dot(points - stump_centre, points - stump_centre) / (0.15 * length) ** 2
        heights = curvature * across / (1 + 2 * across / length**2) + fold * points[..., :1].abs()
        return heights + roughness * waves(points) + stump / (1 + to_stump.square())

    return relief


def _lengthwise(organ: Patches, chance: Chance) -> Tensor:
    """Any direction, but more often one along which the organ is long."""
    offsets = organ.points - organ.centre
    lengthwise = functional.normalize(chance.direction() @ (offsets.mT @ (organ.areas * offsets)), dim=2)
    return functional.normalize(lengthwise + chance.log_uniform(0.05, 2) * chance.direction(), dim=2)


def _scanner_axis(from_mm: Tensor, chance: Chance) -> Tensor:
    drawn = chance.normal(1, 3)
    return functional.normalize(drawn * (drawn.abs() == drawn.abs().amax(2, keepdim=True)) @ from_mm.T, dim=2)


def _level(organ: Patches, heights: Tensor, share: Tensor) -> Tensor:
    """The height above which that `share` of the surface lies."""
    ordered, order = heights[:, ::3].sort(1, descending=True)
    totals = organ.areas[:, ::3].gather(1, order).cumsum(1)
    return ordered.gather(1, (totals < share * totals[:, -1:]).sum(1, keepdim=True))


def _section(organ: Patches, heights: Tensor) -> Patches:
    """The patches beside the level where `heights` are zero."""
    return Patches(organ.points, organ.normals, organ.areas * (heights.abs() < 1.5 * organ.spacing) + 1e-12)


def _length(organ: Patches) -> Tensor:
    """The cube root of the volume."""
    return organ.volume.clamp(min=1e-4) ** (1 / 3)


def _disc(device: torch.device) -> Tensor:
    """Even points in the unit disc, as a sunflower's seeds lie."""
    numbers = torch.arange(_SEEDS, device=device) + 0.5
    angles = _GOLDEN_ANGLE * numbers
    return (numbers / _SEEDS).sqrt()[:, None] * torch.stack([angles.cos(), angles.sin(), 0 * angles], dim=1)


def _sphere(device: torch.device) -> Tensor:
    """The same on the unit sphere, by Lambert's projection, which keeps areas."""
    disc = _disc(device)
    squares = dot(disc, disc)
    return torch.cat([2 * (1 - squares).sqrt() * disc[:, :2], 1 - 2 * squares], dim=1)
