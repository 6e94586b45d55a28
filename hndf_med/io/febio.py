"""A tetrahedral mesh in FEBio's format 4.0. A model takes its sections with `<Mesh from="CASE.feb"/>`.

It is written out here because the libraries for this format build an object for each node and element.
"""

from collections.abc import Iterator

from hndf_med.geometry.spaces import Array
from hndf_med.io.volume_meshes import COORDINATE, ORGAN, Region, VolumeMesh, formatted, numbered

# A domain must name a material. The file has no Control section, so nothing can be simulated with this one by mistake.
_MATERIAL = '<material id="1" name="tissue" type="neo-Hookean"><E>1</E><v>0.3</v></material>'


def febio_text(mesh: VolumeMesh, space: str) -> str:
    parts = [
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n',
        '<febio_spec version="4.0">\n',
        '<Module type="solid"/>\n',
        f"<!-- hndf-med SPACE={space}, in millimetres. The material is a placeholder. -->\n",
        f"<Material>\n{_MATERIAL}\n</Material>\n",
        *_mesh(mesh),
        f'<MeshDomains>\n<SolidDomain name="{ORGAN}" mat="tissue"/>\n</MeshDomains>\n',
        *(_mesh_data(mesh) if mesh.element_data else ()),
        "</febio_spec>\n",
    ]
    return "".join(parts)


def _mesh(mesh: VolumeMesh) -> Iterator[str]:
    yield f'<Mesh>\n<Nodes name="{ORGAN}">\n'
    yield formatted(f'<node id="%d">{COORDINATE},{COORDINATE},{COORDINATE}</node>\n', numbered(mesh.nodes))
    yield f'</Nodes>\n<Elements type="tet{mesh.elements.shape[1]}" name="{ORGAN}">\n'
    yield _cells("elem", mesh.elements)
    yield "</Elements>\n"
    for name, region in mesh.sets.items():
        yield from _sets(name, region, mesh.triangles)
    yield "</Mesh>\n"


def _sets(name: str, region: Region, triangles: Array) -> Iterator[str]:
    if len(region.nodes):
        yield f'<NodeSet name="{name}">{_listed(region.nodes)}</NodeSet>\n'
    if len(region.triangles):
        facets = _cells(f"tri{triangles.shape[1]}", triangles[region.triangles])
        yield f'<Surface name="{name}">\n{facets}</Surface>\n'
    if len(region.elements):
        yield f'<ElementSet name="{name}">{_listed(region.elements)}</ElementSet>\n'


def _mesh_data(mesh: VolumeMesh) -> Iterator[str]:
    yield "<MeshData>\n"
    for name, values in mesh.element_data.items():
        yield f'<ElementData name="{name}" elem_set="{ORGAN}">\n'
        yield formatted('<e lid="%d">%.7g</e>\n', numbered(values))
        yield "</ElementData>\n"
    yield "</MeshData>\n"


def _cells(tag: str, cells: Array) -> str:
    nodes = ",".join(["%d"] * cells.shape[1])
    return formatted(f'<{tag} id="%d">{nodes}</{tag}>\n', numbered(cells + 1))


def _listed(numbers: Array) -> str:
    return ",".join(map(str, (numbers + 1).tolist()))
