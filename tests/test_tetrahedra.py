"""The mesher, and carrying its mesh to a case."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pytest
import trimesh

import hndf_med
from hndf_med.errors import InputError
from hndf_med.geometry.surface import Surface
from hndf_med.volumetric.carry import carry
from hndf_med.volumetric.elements import EDGES, distinct, faces_of, is_valid, jacobians, quadratic, with_middles
from hndf_med.volumetric.meshing import tetrahedralise
from hndf_med.volumetric.tetrahedra import write_tetrahedra
from hndf_med.volumetric.untangling import untangle


def surface_of(mesh):
    return Surface(np.array(mesh.vertices, float), np.array(mesh.faces, np.int64))


def twisted_prism():
    """Schönhardt's polyhedron, which no tetrahedra between its own vertices fill."""
    angles = np.r_[np.arange(3), np.arange(3) + 0.25] * 2 * np.pi / 3
    sides = [face for i in range(3) for face in ([i, (i + 1) % 3, 3 + (i + 1) % 3], [i, 3 + (i + 1) % 3, 3 + i])]
    return Surface(np.c_[np.cos(angles), np.sin(angles), [0, 0, 0, 1, 1, 1]], np.array([[0, 2, 1], [3, 4, 5], *sides]))


SURFACES = {
    "ball": lambda: surface_of(trimesh.creation.icosphere(2)),
    "ring": lambda: surface_of(trimesh.creation.torus(2, 0.6, 24, 10)),
    "thin tube": lambda: surface_of(trimesh.creation.annulus(1, 1.1, 2)),
    "plate with needle triangles": lambda: surface_of(trimesh.creation.box((10, 10, 0.1)).subdivide().subdivide()),
    "twisted prism": twisted_prism,
}


def assert_fills(nodes, elements, surface):
    """Positive elements that meet face to face, with the surface as their only boundary."""
    np.testing.assert_array_equal(nodes[: len(surface.vertices)], surface.vertices)
    corners = nodes[elements[:, :4]]
    volumes = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 6
    assert volumes.min() > 0
    assert volumes.sum() == pytest.approx(surface.volume, rel=1e-9)

    faces, places = distinct(faces_of(elements), len(nodes))
    counts = np.bincount(places)
    assert counts.max() == 2
    np.testing.assert_array_equal(faces[counts == 1], distinct(surface.faces, len(nodes))[0])
    np.testing.assert_array_equal(np.sort(elements[: len(surface.faces), :3]), np.sort(surface.faces))
    assert len(np.unique(elements)) == len(nodes)


@pytest.fixture(scope="module")
def model():
    return hndf_med.load_model("pancreas")


@pytest.fixture(scope="module")
def sample(model):
    return model.sample(seed=0)


@dataclass
class Map:
    to_patient: object


@pytest.mark.parametrize("name", SURFACES)
def test_a_surface_is_filled_exactly_and_without_chords(name):
    surface = SURFACES[name]()
    inner, elements = tetrahedralise(surface)
    assert_fills(np.r_[surface.vertices, inner], elements, surface)

    edges = distinct(elements[:, EDGES].reshape(-1, 2), elements.max() + 1)[0]
    assert np.count_nonzero(edges.max(axis=1) < len(surface.vertices)) == len(surface.edges)


def test_the_last_bits_of_a_surface_do_not_change_its_elements():
    surface = SURFACES["ring"]()
    noise = 1e-15 * np.random.default_rng(0).standard_normal(surface.vertices.shape)
    elements = tetrahedralise(surface.with_vertices(surface.vertices + noise))[1]
    np.testing.assert_array_equal(elements, tetrahedralise(surface)[1])


def test_the_numbering_is_the_same_on_every_machine():
    """Users' decks name these numbers, so a change to the mesher that alters them belongs in the changelog."""
    box = surface_of(trimesh.creation.box((4, 2, 1)).subdivide().subdivide())
    order = np.lexsort(box.vertices.T)
    faces = np.argsort(order)[box.faces]
    faces = np.array(sorted(np.roll(face, -face.argmin()).tolist() for face in faces))
    elements = tetrahedralise(Surface(box.vertices[order], faces), 0.4)[1]
    assert hashlib.sha256(elements.astype("<i8").tobytes()).hexdigest()[:16] == "b0d51aebc80ca4aa"


@pytest.mark.parametrize("size", [0.15, 0.3])
def test_deep_edges_have_the_size_that_was_asked_for(size):
    surface = SURFACES["ball"]()
    inner, elements = tetrahedralise(surface, size)
    ends = np.r_[surface.vertices, inner][elements[:, EDGES].reshape(-1, 2)]
    deep = ends[np.linalg.norm(ends, axis=2).max(axis=1) < 0.55]
    assert np.linalg.norm(deep[:, 0] - deep[:, 1], axis=1).mean() == pytest.approx(size, rel=0.15)


def test_a_size_that_would_exhaust_memory_is_refused(model):
    with pytest.raises(InputError, match="would give over"):
        model.tetrahedra(element_mm=0.05)


def test_a_generated_organ_gets_the_templates_elements_in_good_shape(model, sample):
    template, mesh = model.tetrahedra(), sample.tetrahedra()
    np.testing.assert_array_equal(mesh.elements, template.elements)
    assert_fills(mesh.nodes, mesh.elements, sample.surface)

    quality = mesh.to_pyvista().cell_quality("scaled_jacobian")["scaled_jacobian"]
    np.testing.assert_allclose(mesh.scaled_jacobians, quality, atol=1e-9)
    assert np.percentile(quality, 1) > 0.12
    assert np.median(quality) > 0.45

    inner = slice(len(sample.surface.vertices), None)
    from_flow_mm = np.linalg.norm(mesh.nodes[inner] - sample.warp.to_patient(template.nodes[inner]), axis=1)
    np.testing.assert_allclose(mesh.moved_mm[inner], from_flow_mm, atol=1e-3)
    assert np.median(from_flow_mm) < 1


def test_a_mirrored_case_has_positive_elements_and_outward_triangles(model, sample):
    warp = replace(sample.warp, pose=np.diag([-1.0, 1, 1, 1]) @ sample.warp.pose)
    template = model.tetrahedra(quadratic=True)
    mesh = carry(template, warp, warp.surface())

    assert_fills(mesh.nodes, mesh.elements, warp.surface())
    np.testing.assert_array_equal(np.sort(mesh.elements), np.sort(template.elements))
    np.testing.assert_array_equal(mesh.nodes[mesh.elements[:, 4:]], mesh.nodes[mesh.elements[:, EDGES]].mean(axis=2))
    assert not Surface(mesh.nodes, mesh.triangles[:, :3]).is_inside_out


def test_scrambled_nodes_are_untangled():
    surface = SURFACES["ball"]()
    inner, elements = tetrahedralise(surface)
    nodes = np.r_[surface.vertices, inner + np.random.default_rng(0).normal(0, 0.3, inner.shape)]
    assert np.mean(jacobians(nodes, elements) <= 0) > 0.2

    untangle(nodes, elements, len(surface.vertices))
    assert_fills(nodes, elements, surface)


def test_a_surface_that_passes_through_itself_gets_no_mesh(model):
    vertices = model.template.vertices.copy()
    vertices[0] -= 100 * model.template.vertex_normals[0]
    with pytest.raises(InputError, match="has no tetrahedra"):
        carry(model.tetrahedra(), Map(lambda points: points), model.template.with_vertices(vertices))


def test_a_middle_node_can_make_a_quadratic_element_invalid():
    elements = quadratic(np.array([[0, 1, 2, 3]]), 4)
    nodes = with_middles(np.r_[np.zeros((1, 3)), np.eye(3)], elements)
    assert is_valid(nodes, elements).all()
    nodes[elements[0, 4]] = 0.2, 0, 0  # past the quarter point, where the Jacobian at the corner changes its sign
    assert not is_valid(nodes, elements).any()


def test_no_format_is_written_if_the_digits_of_one_would_invert_an_element(model, tmp_path):
    template = model.tetrahedra()
    far_away = replace(template, nodes=template.nodes + 1e12)
    with pytest.raises(InputError, match="inverted"):
        write_tetrahedra(tmp_path / "case", far_away, ["vtu", "inp"])
    assert not list(tmp_path.iterdir())
    assert write_tetrahedra(tmp_path / "case.1", far_away, ["vtu"]) == [tmp_path / "case.1.vtu"]
