"""Regions, sampled volumes and formats, through the commands and in a real solver."""

import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import pyvista
from examples import read_page, run_example

import hndf_med
from hndf_med.cli import main
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import affine_from, lattice
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Volume
from hndf_med.io.masks import read_volume, write_volume
from hndf_med.io.meshes import read_mesh
from hndf_med.io.tables import read_table
from hndf_med.jobs import tetrahedra_files
from hndf_med.volumetric.carry import carry
from hndf_med.volumetric.elements import EDGES

needs_calculix = pytest.mark.skipif(not shutil.which("ccx"), reason="needs CalculiX")

PRESSURE_DECK = """*INCLUDE, INPUT=mesh.inp
*MATERIAL, NAME=tissue
*ELASTIC
1000, 0.3
*SOLID SECTION, ELSET=organ, MATERIAL=tissue
*STEP
*STATIC
*BOUNDARY
{0}, 1, 3
{1}, 2, 3
{2}, 3, 3
*DLOAD
boundary, P, 2.0
*EL PRINT, ELSET=organ
S
*END STEP
"""


def run(command):
    assert main(shlex.split(command.removeprefix("hndf-med "))) == 0


def centres(mesh):
    return mesh.nodes[mesh.elements[:, :4]].mean(axis=1)


def volume_round(points, values):
    """An oblique volume of a function of place."""
    affine = affine_from(np.array([[0, -1.5, 0], [1.4, 0, 0.2], [0, 0, 2]]), np.zeros(3))
    voxels = points @ np.linalg.inv(affine[:3, :3]).T
    affine = affine @ affine_from(np.eye(3), voxels.min(axis=0) - 3)
    return Volume(values(lattice(affine, tuple(np.ptp(voxels, axis=0).astype(int) + 7))), affine)


@pytest.fixture(scope="module")
def model():
    return hndf_med.load_model("pancreas").with_vertices(300)


@pytest.fixture(scope="module")
def sample(model):
    return model.sample(seed=0)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def paint_surface():
    """The template at 5,000 vertices, with its left part as point data and two halves as cell data."""
    run("template --model pancreas --out template.vtp")
    painted = pyvista.read("template.vtp")
    painted.point_data["Left part"] = (painted.points[:, 0] > 20).astype(float)
    painted.point_data["thickness"] = painted.points[:, 1]
    painted.cell_data["half"] = 1 + (painted.cell_centers().points[:, 2] > 0)
    painted.save("painted.vtp")
    return "painted.vtp"


@needs_calculix
@pytest.mark.parametrize(("quadratic", "mirror"), [(False, 1), (True, -1)])
def test_calculix_finds_a_uniform_pressure_in_every_element(model, sample, quadratic, mirror):
    warp = replace(sample.warp, pose=np.diag([mirror, 1.0, 1, 1]) @ sample.warp.pose)
    mesh = carry(model.tetrahedra(quadratic=quadratic, regions=[paint_surface()]), warp, warp.surface())
    mesh = mesh.with_image(volume_round(mesh.nodes, lambda places: places[..., 0]))
    mesh.save("mesh.inp")

    x, y, _ = mesh.nodes.T
    Path("deck.inp").write_text(PRESSURE_DECK.format(x.argmin() + 1, x.argmax() + 1, y.argmin() + 1))
    log = subprocess.run(["ccx", "deck"], check=True, capture_output=True, text=True).stdout
    assert not re.search("WARNING|ERROR", log)

    stresses = np.loadtxt("deck.dat", skiprows=3)[:, 2:8]
    assert len(stresses) == len(mesh.elements) * (4 if quadratic else 1)
    assert np.abs(stresses - [-2, -2, -2, 0, 0, 0]).max() < 0.02


@needs_calculix
def test_the_tutorial_goes_from_generate_to_a_plot():
    run_example(read_page("simulation").replace("--count 12 --vertices 500", "--count 2 --vertices 300"))

    forces_mn = [float(row["force_mn"]) for row in read_table(Path("forces.csv"))]
    assert len(forces_mn) == 2
    assert all(0.01 < force < 10 for force in forces_mn)  # a cantilever 25 mm thick and 100 mm long takes 0.2
    assert Path("forces.png").stat().st_size > 5000


@pytest.mark.parametrize("quadratic", [False, True])
def test_a_feb_file_holds_what_febio_requires(model, quadratic):
    mesh = model.tetrahedra(quadratic=quadratic, regions=[paint_surface()])
    mesh = mesh.with_image(volume_round(mesh.nodes, lambda places: places[..., 0]))
    root = ElementTree.parse(mesh.save("mesh.feb")).getroot()

    def rows(parent, kind=int):
        assert [int(child.get("id") or child.get("lid")) for child in parent] == list(range(1, len(parent) + 1))
        return np.array([child.text.split(",") for child in parent], kind)

    assert (root.tag, root.attrib) == ("febio_spec", {"version": "4.0"})
    assert [section.tag for section in root] == ["Module", "Material", "Mesh", "MeshDomains", "MeshData"]
    elements, domain = root.find("Mesh/Elements"), root.find("MeshDomains/SolidDomain")
    assert elements.attrib == {"type": "tet10" if quadratic else "tet4", "name": domain.get("name")}
    assert domain.get("mat") == root.find("Material/material").get("name")

    nodes = rows(root.find("Mesh/Nodes"), float)
    np.testing.assert_allclose(nodes, mesh.nodes, atol=1e-9)
    np.testing.assert_array_equal(rows(elements) - 1, mesh.elements)
    np.testing.assert_allclose(rows(root.find("MeshData/ElementData"), float)[:, 0], centres(mesh)[:, 0], atol=1e-3)

    boundary = root.find("Mesh/Surface[@name='boundary']")
    assert {facet.tag for facet in boundary} == {"tri6" if quadratic else "tri3"}
    facets = rows(boundary) - 1
    assert Surface(nodes, facets[:, :3]).signed_volume == pytest.approx(model.template.volume)
    if quadratic:
        np.testing.assert_allclose(nodes[facets[:, 3:]], nodes[facets[:, EDGES[:3]]].mean(axis=2), atol=1e-9)

    for tag, members in (("NodeSet", mesh.regions["half_2"].nodes), ("ElementSet", mesh.regions["half_2"].elements)):
        assert root.find(f"Mesh/{tag}[@name='half_2']").text == ",".join(map(str, members + 1))


def test_paint_on_a_surface_of_another_resolution_gives_the_same_sets_in_every_case(model, sample):
    options = {"regions": [paint_surface()], "quadratic": True}
    template = model.tetrahedra(**options)
    assert set(template.regions) == {"Left_part", "half_1", "half_2"}

    left = template.regions["Left_part"]
    assert set(left.nodes) <= set(template.triangles.ravel())
    assert template.nodes[left.nodes, 0].min() > 18
    assert set(np.flatnonzero(model.template.vertices[:, 0] > 22)) <= set(left.nodes)
    assert left.nodes.max() >= template.elements[:, 4:].min()

    halves = [template.regions[name].triangles for name in ("half_1", "half_2")]
    np.testing.assert_array_equal(np.sort(np.concatenate(halves)), np.arange(template.triangle_count))

    grid = sample.tetrahedra(**options).to_pyvista()
    np.testing.assert_array_equal(np.flatnonzero(grid.point_data["Left_part"]), left.nodes)
    np.testing.assert_array_equal(np.flatnonzero(grid.cell_data["half_2_surface"]), halves[1])


@pytest.mark.parametrize("file", ["parts.seg.nrrd", "parts.vtu"])
def test_paint_in_the_volume_divides_the_elements(model, file):
    run(f"template --model pancreas --vertices 300 --out {file}")
    if file.endswith(".vtu"):
        grid = pyvista.read(file)
        grid.cell_data["part"] = 1 + (grid.cell_centers().points[:, 0] > 10)
        grid.save(file)
    else:
        blank = read_volume(Path(file))
        parts = blank.voxels * (1 + (lattice(blank.affine, blank.voxels.shape)[..., 0] > 10))
        write_volume(Path(file), Volume(parts.astype(np.uint8), blank.affine), names={1: "part 1", 2: "part 2"})

    mesh = model.tetrahedra(regions=[file])
    right, left = mesh.regions["part_1"], mesh.regions["part_2"]
    np.testing.assert_array_equal(np.sort(np.r_[right.elements, left.elements]), np.arange(len(mesh.elements)))
    assert len(right.triangles) + len(left.triangles) == mesh.triangle_count
    assert centres(mesh)[right.elements, 0].max() < 12
    assert centres(mesh)[left.elements, 0].min() > 8
    assert set(mesh.elements[left.elements].ravel()) <= set(left.nodes)


def test_paint_that_cannot_be_used_is_refused(model):
    painted = pyvista.read(paint_surface())
    painted.translate((30, 0, 0)).decimate(0.5).save("elsewhere.vtp")
    for files, message in [
        (["template.vtp"], "has no label"),
        (["elsewhere.vtp"], "is not this model's whole template"),
        (["painted.vtp", "painted.vtp"], "already"),
        (["notes.txt"], "a mesh or a label map"),
    ]:
        with pytest.raises(InputError, match=message):
            model.tetrahedra(regions=files)


def test_elements_past_the_end_of_an_image_are_marked_and_another_patients_is_refused(sample):
    mesh = sample.tetrahedra()
    end_mm = np.percentile(mesh.nodes[:, 0], 80)
    image = volume_round(mesh.nodes[mesh.nodes[:, 0] < end_mm], lambda places: np.full(places.shape[:3], 40, np.int16))

    sampled = mesh.with_image(image, "ct")
    np.testing.assert_allclose(sampled.element_data["ct"], 40)
    assert centres(mesh)[sampled.regions["ct_missing"].elements, 0].min() > end_mm

    elsewhere = Volume(image.voxels, affine_from(np.eye(3), np.array([0, 0, 500])) @ image.affine)
    for sampler in (mesh.with_image, mesh.with_labels):
        with pytest.raises(InputError, match="lies outside it"):
            sampler(elsewhere)


def test_register_samples_each_cases_own_volumes_and_drops_tetrahedra_that_turn_invalid(scans, monkeypatch):
    mask = read_volume(scans / "oblique.nii.gz")
    x = lattice(mask.affine, mask.voxels.shape)[..., 0]
    parts = np.where(mask.voxels, 1 + (x > 30), 9).astype(np.uint8)  # 9 is a neighbour, all round the organ
    write_volume(Path("labels/oblique.seg.nrrd"), Volume(parts, mask.affine), names={1: "head", 2: "tail"})
    write_volume(Path("images/oblique_0000.nii.gz"), Volume(x.astype(np.float32), mask.affine))

    command = f"register {scans / 'oblique.nii.gz'} --model pancreas --vertices 1000 --space RAS --out out"
    run(f"{command} --tetrahedra vtu inp feb --labels-from labels --images-from images")
    assert sorted(file.suffix for file in Path("out/tetrahedra").iterdir()) == [".feb", ".inp", ".vtu"]

    grid = pyvista.read("out/tetrahedra/oblique.vtu")
    np.testing.assert_array_equal(grid.points[:1000] * [-1, -1, 1], read_mesh(Path("out/meshes/oblique.vtp")).vertices)
    x = -grid.cell_centers().points[:, 0]
    np.testing.assert_allclose(grid["image"], x, atol=0.01)
    clear = np.abs(x - 30) > 3
    np.testing.assert_array_equal(grid["label"][clear], 1 + (x[clear] > 30))
    np.testing.assert_array_equal(grid.cell_data["label_tail"], grid["label"] == 2)

    def refuse(*_):
        raise InputError("has no tetrahedra")

    monkeypatch.setattr(tetrahedra_files, "carry", refuse)
    run(f"{command} --tetrahedra vtu inp")
    (row,) = read_table(Path("out/summary.csv"))
    assert (row["status"], row["message"]) == ("warning", "has no tetrahedra")
    assert not list(Path("out").glob("tetrahedra/*"))


def test_transfer_carries_a_users_volume_mesh_to_a_generated_organ(model):
    run("generate --model pancreas --count 4 --out cohort")
    own = model.tetrahedra()
    run(f"transfer {own.save('own.vtu')} --registered cohort --out moved")

    corners = np.array([pyvista.read(file).points[own.elements] for file in sorted(Path("moved").glob("*.vtu"))])
    inverted = np.count_nonzero(np.linalg.det(corners[:, :, 1:] - corners[:, :, :1]) <= 0, axis=1)
    assert [int(row["inverted_elements"]) for row in read_table(Path("moved/summary.csv"))] == inverted.tolist()
    assert inverted.any()
