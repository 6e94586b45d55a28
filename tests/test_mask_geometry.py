import igl
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from igl.predicates import find_self_intersections
from made_masks import AFFINE, ball, organ, sphere, together, torus
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from hndf_med.geometry.distance import closest_points, contains, signed_distance
from hndf_med.geometry.meshing import march, mask_surface
from hndf_med.geometry.nearest import neighbourhoods
from hndf_med.geometry.spaces import affine_from, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.suspects import suspect_faces
from hndf_med.geometry.tunnels import _closing, tunnel_count, without_narrow_tunnels
from hndf_med.geometry.validity import crossing_pairs, is_sphere
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import dice, voxelise
from hndf_med.geometry.voxels import Pieces, without_cavities

seeds = st.integers(0, 2**32 - 1)


def noise(seed):
    rng = np.random.default_rng(seed)
    mask = np.pad(rng.random(rng.integers(2, 12, 3)) < rng.uniform(0.2, 0.9), 1)
    mask[1, 1, 1] = True
    return mask


@given(seeds)
@settings(max_examples=60)
def test_marching_any_mask_gives_a_closed_surface_that_gives_the_mask_back(seed):
    mask = noise(seed)
    surface = Surface(*march(mask))
    edges = sparse.csr_matrix(
        (np.ones(surface.faces.size), (surface.faces.ravel(), np.roll(surface.faces, 1, 1).ravel()))
    )
    assert edges.max() == 1 and (edges != edges.T).nnz == 0
    assert surface.volume > 0
    # Every row of voxels runs exactly through vertices, the worst case for counting crossings.
    assert np.array_equal(voxelise(surface, Grid(mask.shape, np.eye(4))), mask)
    assert np.array_equal(contains(surface, np.moveaxis(np.indices(mask.shape), 0, -1)), mask)


@given(seeds)
@settings(max_examples=40)
def test_pieces_and_cavities_agree_with_scipy(seed):
    mask = noise(seed)
    labels, count = ndimage.label(mask)
    pieces = Pieces.of(mask)
    assert sorted(pieces.sizes[pieces.sizes > 0]) == sorted(np.bincount(labels.ravel())[1:])
    largest = pieces.sizes.argmax()
    assert np.allclose(pieces.centres[largest], np.argwhere(pieces.mask(pieces.piece == largest)).mean(0))
    assert np.array_equal(without_cavities(mask), ndimage.binary_fill_holes(mask))
    assert count == np.count_nonzero(pieces.sizes)


def test_smoothing_is_taubins_filter():
    mask = organ() > 0
    vertices, faces = march(mask)
    links = sparse.csr_matrix((np.ones(faces.size), (faces.ravel(), np.roll(faces, -1, 1).ravel())))
    for _ in range(25):
        for weight in (0.6, -0.62):
            vertices = vertices + weight * (links @ vertices / np.asarray(links.sum(1)) - vertices)
    assert np.abs(mask_surface(Volume(mask, np.eye(4))).vertices - vertices).max() < 0.01


def test_a_ball_keeps_its_radius_and_volume():
    surface = mask_surface(Volume(ball((20.3, 17.1, 14.6), 12), np.eye(4)))
    assert is_sphere(surface)
    assert np.abs(np.linalg.norm(surface.vertices - (20.3, 17.1, 14.6), axis=1) - 12).mean() < 0.08
    assert surface.volume == pytest.approx(4 / 3 * np.pi * 12**3, rel=0.01)


def test_a_fin_one_voxel_thick_survives():
    mask = ball((12, 17, 14), 8)
    mask[12:40, 10:25, 14] = True
    assert voxelise(mask_surface(Volume(mask, np.eye(4))), Grid(mask.shape, np.eye(4)))[24:38, 12:23, 14].all()


def test_thick_slices_leave_no_terraces():
    centre, affine = np.array([62.0, 62.0, 66.0]), np.diag([1.0, 1.0, 8.0, 1.0])
    mask = Volume(ball(centre / (1, 1, 8), (58, 58, 58 / 8), (125, 125, 18)), affine)
    surface = mask_surface(mask)
    radial = surface.vertices[surface.faces].mean(1) - centre
    cosines = np.einsum("ij,ij->i", surface.face_normals, radial) / np.linalg.norm(radial, axis=1)
    assert np.average(np.degrees(np.arccos(cosines.clip(-1, 1))), weights=surface.face_areas) < 5
    assert dice(surface, mask) > 0.99


def test_narrow_tunnels_are_filled_but_wide_ones_and_clefts_are_not():
    def after(mask):
        return without_narrow_tunnels(mask, most_voxels=500)

    narrow, wide, cleft = (ball((20, 17, 14), 12) for _ in range(3))
    narrow[:, 17, 14], wide[:, 15:20, 12:17], cleft[26:, 17] = False, False, False
    assert [tunnel_count(Surface(*march(mask))) for mask in (narrow, after(narrow), after(wide))] == [1, 0, 1]
    assert np.array_equal(after(cleft), cleft)


@given(seeds)
@settings(max_examples=15)
def test_closest_points_agree_with_libigl(seed):
    rng = np.random.default_rng(seed)
    vertices, faces = rng.normal(size=(60, 3)), rng.integers(0, 60, (200, 3))  # some of these have no area
    points = 2 * rng.normal(size=(300, 3))
    distance, face, foot = closest_points(Surface(vertices, faces), points)
    assert np.allclose(distance**2, igl.point_mesh_squared_distance(points, vertices, faces)[0])
    assert np.allclose(np.linalg.norm(foot - points, axis=1), distance)
    assert igl.point_mesh_squared_distance(foot[:1], vertices, faces[face[:1]])[0] < 1e-20


def test_slack_bounds_the_error():
    surface, points = torus(3, 1, 48), np.random.default_rng(0).uniform(-8, 8, (2000, 3))
    ratio = closest_points(surface, points, slack=0.05)[0] / closest_points(surface, points)[0]
    assert ratio.min() >= 1 - 1e-12 and ratio.max() <= 1.05


def test_the_sign_holds_for_inward_winding_and_where_a_mesh_crosses_itself():
    crossed = together(sphere(2), sphere(2, (1, 0, 0)))
    points = np.array([[0.5, 0, 0], [-1.5, 0, 0], [2.5, 0, 0], [-3, 0, 0], [0, 3, 0]])
    for surface in (crossed, Surface(crossed.vertices, crossed.faces[:, ::-1])):
        assert np.sign(signed_distance(surface, points)).tolist() == [-1, -1, -1, 1, 1]


def test_voxelising_on_an_oblique_grid_that_holds_part_of_the_surface():
    affine = affine_from(np.array([[0.8, 0.3, 0], [-0.3, 0.9, 0.2], [0.1, 0, -1.4]]), np.array([-9.0, -6.0, 8.0]))
    radii = np.linalg.norm(apply_affine(affine, np.moveaxis(np.indices((14, 25, 12)), 0, -1)), axis=-1)
    inside = voxelise(sphere(10, levels=4), Grid(radii.shape, affine))
    assert inside[radii < 9.95].all() and not inside[radii > 10].any()


def test_dice_counts_what_lies_beyond_a_cropped_mask():
    small = Volume(np.ones((4, 4, 4), bool), AFFINE)
    large = Surface(*march(np.pad(np.ones((8, 8, 8), bool), 1))).transformed(
        AFFINE @ affine_from(np.eye(3), -3 * np.ones(3))
    )
    assert dice(large, small) == pytest.approx(2 * 64 / (64 + 512))


@pytest.mark.parametrize("width", [5, 6, 14, 15])
@pytest.mark.parametrize("order", ["C", "F"])
def test_closing_on_bits_is_scipys_wherever_a_row_ends_in_its_byte(width, order):
    mask = np.asarray(np.pad(np.random.default_rng(width).random((width, 7, 9)) < 0.1, 1), order=order)
    expected = ndimage.binary_closing(np.pad(mask, 1), np.ones((3, 3, 3)))[1:-1, 1:-1, 1:-1]
    assert np.array_equal(_closing(mask), expected) and expected.sum() > mask.sum()


@pytest.mark.parametrize(("roughness", "step"), [(0, 0), (0.05, 0), (0.15, 0), (0.05, 0.125)])
def test_sifting_the_triangles_first_loses_no_crossing(roughness, step):
    ball = sphere(levels=3)
    vertices = ball.vertices / ball.radius + np.random.default_rng(0).normal(0, roughness, ball.vertices.shape)
    if step:  # on a lattice, many triangles are coplanar, touch or have collapsed
        vertices = np.rint(vertices / step) * step
    mesh = ball.with_vertices(vertices)

    expected = np.reshape(find_self_intersections(vertices, mesh.faces)[1], (-1, 2))
    assert set(map(frozenset, crossing_pairs(mesh).tolist())) == set(map(frozenset, expected.tolist()))
    assert bool(len(expected)) == bool(roughness) == bool(len(suspect_faces(mesh)))


@pytest.mark.parametrize("size", [10, 37, 256])
def test_neighbourhoods_are_the_nearest_points_in_order(size):
    points = np.random.default_rng(size).random((size, 3), np.float32)
    assert np.array_equal(neighbourhoods(points, 10), KDTree(points).query(points, 10)[1])
