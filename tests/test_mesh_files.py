import nibabel as nib
import numpy as np
import pytest
import pyvista
from made_masks import load, sphere, together, torus

from hndf_med.errors import InputError
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import is_sphere
from hndf_med.io.datasets import has_volume_cells, read_dataset, write_dataset
from hndf_med.io.mesh_formats import ENCODERS
from hndf_med.io.meshes import mesh_from_pyvista, read_mesh, read_point_data, write_mesh
from hndf_med.shapes.from_mesh import shape_from_mesh

BALL = sphere(20, (31.7, -12.3, 104.9), levels=2)
INWARD = Surface(BALL.vertices, BALL.faces[:, ::-1])


@pytest.mark.parametrize("space", ["LPS", "RAS"])
@pytest.mark.parametrize("suffix", ENCODERS)
def test_round_trip_and_the_tag_that_slicer_reads(tmp_path, suffix, space):
    path = tmp_path / f"é 1{suffix}"
    write_mesh(path, BALL, space=space)
    back, theirs = read_mesh(path), pyvista.read(path)
    assert np.array_equal(back.vertices[back.faces].astype("f4"), BALL.vertices[BALL.faces].astype("f4"))
    assert suffix == ".stl" or np.array_equal(back.faces, BALL.faces)
    assert np.sign(theirs.center).tolist() == ([1, -1, 1] if space == "LPS" else [-1, 1, 1])
    data = path.read_bytes()
    if suffix == ".vtp":
        assert theirs.field_data["SPACE"].tolist() == [space]
    else:
        place = data[:80] if suffix == ".stl" else data.split(b"\n")[{".obj": 0, ".vtk": 1, ".ply": 2}[suffix]]
        assert f"SPACE={space}".encode() in place
    assert is_sphere(load(path.rename(path.with_suffix(suffix.upper()))).surface)


@pytest.mark.parametrize("suffix", [".vtp", ".vtk", ".ply"])
def test_point_data_and_outward_normals(tmp_path, suffix):
    count, path = len(BALL.vertices), tmp_path / f"a{suffix}"
    arrays = {'distance <"mm">': np.linspace(0, 1, count), "part": np.arange(count), "seen": np.arange(count) % 2 > 0}
    write_mesh(path, INWARD, point_data=arrays)
    back = read_point_data(path)
    assert back.keys() == arrays.keys() and all(np.array_equal(back[name], arrays[name]) for name in arrays)
    assert np.array_equal(read_mesh(path).faces, INWARD.faces)
    assert np.allclose(pyvista.read(path).point_data["Normals"], BALL.vertex_normals, atol=1e-5)


@pytest.mark.parametrize("suffix", ENCODERS)
def test_a_mesh_that_is_cut_short_is_refused(tmp_path, capfd, suffix):
    path = tmp_path / f"a{suffix}"
    write_mesh(path, BALL)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(InputError, match="cut short"):
        load(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("suffix", ENCODERS)
def test_an_untagged_mesh_of_quads_from_another_tool(tmp_path, suffix, binary):
    pyvista.Cube(center=(50, 0, 0), x_length=10, y_length=20, z_length=30).save(tmp_path / f"a{suffix}", binary=binary)
    surface = load(tmp_path / f"a{suffix}").surface
    assert surface.volume == pytest.approx(6000) and surface.vertices[:, 0].min() == 45


def test_untidy_meshes_are_mended():
    mixed = BALL.faces.copy()
    mixed[::3] = mixed[::3, ::-1]
    for mesh in (
        INWARD,
        Surface(BALL.vertices, mixed),
        Surface(BALL.vertices[BALL.faces].reshape(-1, 3), np.arange(BALL.faces.size).reshape(-1, 3)),
        Surface(BALL.vertices, np.r_[BALL.faces, BALL.faces[:2], [[0, 0, 1]]]),
        Surface(BALL.vertices, np.r_[BALL.faces, BALL.faces]),
        Surface(np.r_[BALL.vertices, [[1e4, 0, 0]]], BALL.faces),
        together(BALL, sphere(15, BALL.vertices.mean(0))),
        together(sphere(1), BALL),
    ):
        shape = shape_from_mesh("a", mesh)
        assert is_sphere(shape.surface) and shape.warnings == ()
        assert shape.surface.volume == pytest.approx(BALL.volume)


def test_tunnels_and_crossings_are_accepted():
    assert shape_from_mesh("a", torus(30, 10, 24)).notes == ("its surface has 1 tunnel",)
    crossed = BALL.vertices.copy()
    crossed[0] += 2.2 * (BALL.vertices.mean(0) - crossed[0])
    assert np.array_equal(shape_from_mesh("a", BALL.with_vertices(crossed)).surface.vertices, crossed)


def test_two_pieces_and_metres_are_flagged():
    pair = together(BALL, sphere(18, (-40, 0, 100)))
    assert "two large pieces" in shape_from_mesh("a", pair).warnings[0]
    assert shape_from_mesh("a", pair, side="right").surface.vertices[:, 0].max() < 0
    assert "millimetres" in shape_from_mesh("a", BALL.with_vertices(BALL.vertices / 1000)).warnings[0]


def test_an_open_mesh_is_refused(tmp_path):
    write_mesh(tmp_path / "a.vtp", Surface(BALL.vertices, BALL.faces[(BALL.faces != 0).all(1)]))
    with pytest.raises(InputError, match=r"a\.vtp: the mesh is open: 5 edges"):
        load(tmp_path / "a.vtp")


def test_a_pinhole_is_closed_and_noted():
    shape = shape_from_mesh("a", Surface(BALL.vertices, BALL.faces[1:]))
    assert is_sphere(shape.surface) and shape.surface.volume == pytest.approx(BALL.volume)
    assert shape.warnings == () and "closed 1 small hole" in shape.notes[0]
    assert np.array_equal(shape.surface.vertices[: len(BALL.vertices)], BALL.vertices)


def test_a_doubled_fin_is_dropped_whole():
    fin = [*BALL.faces[0, :2], len(BALL.vertices)]
    shape = shape_from_mesh("a", Surface(np.r_[BALL.vertices, [[0, 0, 0]]], np.r_[BALL.faces, [fin, fin]]))
    assert np.array_equal(shape.surface.faces, BALL.faces) and shape.notes == ()


@pytest.mark.parametrize("binary", [True, False])
def test_a_ply_of_triangles_and_quads_is_read_only_if_whole(tmp_path, binary):
    path = tmp_path / "a.ply"
    pyramid = pyvista.Pyramid().extract_surface(algorithm="geometry")
    pyramid.save(path, binary=binary)
    assert read_mesh(path).volume == pytest.approx(pyramid.volume)

    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(InputError, match="cut short"):
        read_mesh(path)


def test_an_obj_with_a_normal_for_each_face_keeps_its_vertices(tmp_path):
    lines = [f"v {x} {y} {z}" for x, y, z in BALL.vertices] + [f"vn {x} {y} {z}" for x, y, z in BALL.face_normals]
    lines += [f"f {a}//{n} {b}//{n} {c}//{n}" for n, (a, b, c) in enumerate(BALL.faces + 1, 1)]
    (tmp_path / "a.obj").write_text("\n".join(lines))
    back = read_mesh(tmp_path / "a.obj")
    assert np.array_equal(back.faces, BALL.faces) and np.allclose(back.vertices, BALL.vertices)


@pytest.mark.parametrize(("space", "signs"), [("scanner", (-1, -1, 1)), ("unknown", (1, 1, 1))])
def test_gifti_is_ras_if_it_names_a_space(tmp_path, space, signs):
    code = nib.nifti1.xform_codes.code[space]
    system = nib.gifti.GiftiCoordSystem(code, code)
    points = nib.gifti.GiftiDataArray((BALL.vertices * signs).astype("f4"), "pointset", coordsys=system)
    triangles = nib.gifti.GiftiDataArray(BALL.faces.astype("i4"), "triangle")
    nib.GiftiImage(darrays=[points, triangles]).to_filename(tmp_path / "a.surf.gii")

    shape = load(tmp_path / "a.surf.gii")
    assert shape.name == "a" and np.allclose(shape.surface.vertices, BALL.vertices, atol=1e-4)


def test_an_untagged_mesh_names_the_option_that_states_ras():
    dataset = pyvista.PolyData.from_regular_faces(BALL.vertices * (-1, -1, 1), BALL.faces)
    assumed = mesh_from_pyvista(dataset, "a")
    assert "`input_space='RAS'`" in shape_from_mesh("a", assumed.surface, space_assumed=assumed.space_assumed).notes[0]

    stated = mesh_from_pyvista(dataset, "a", untagged="RAS")
    assert np.allclose(stated.surface.vertices, BALL.vertices) and not stated.space_assumed
    dataset.field_data["SPACE"] = ["RAS"]
    assert np.allclose(mesh_from_pyvista(dataset, "a", untagged="LPS").surface.vertices, BALL.vertices)


@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_a_volume_mesh_comes_back_whole_and_its_skin_is_a_case(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    block = pyvista.ImageData(dimensions=(4, 4, 4), spacing=(5, 5, 5)).cast_to_unstructured_grid()
    block.cell_data["stiffness"] = np.arange(27.0)
    write_dataset(path, block)

    back = read_dataset(path, untagged="RAS")
    assert has_volume_cells(back) and not has_volume_cells(pyvista.Sphere())
    assert np.array_equal(back.points, block.points) and np.array_equal(back["stiffness"], np.arange(27))
    assert load(path).surface.volume == pytest.approx(15**3)
