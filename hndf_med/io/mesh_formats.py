"""A triangle mesh as the bytes of a file, tagged with its space in the way that 3D Slicer reads.

These are written out here because VTK's writers tag few of the formats, and importing it takes as long as a fit.
"""

import base64
from collections.abc import Callable, Mapping
from html import escape
from urllib.parse import quote

import numpy as np

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface

NORMALS = "Normals"

_LEGACY_TYPES = {"f4": "float", "f8": "double", "i4": "int", "u1": "unsigned_char"}
_PLY_TYPES = {**_LEGACY_TYPES, "u1": "uchar"}


def _vtp(surface: Surface, arrays: Mapping[str, Array], space: str) -> bytes:
    def element(name: str, values: Array) -> str:
        data = values.astype(values.dtype.newbyteorder("<")).tobytes()
        kind = {"f": "Float", "i": "Int", "u": "UInt"}[values.dtype.kind] + str(8 * values.itemsize)
        return (
            f'<DataArray type="{kind}" Name="{escape(name)}" NumberOfComponents="{values[0].size}" format="binary">'
            f"{base64.b64encode(len(data).to_bytes(4, 'little') + data).decode()}</DataArray>\n"
        )

    faces = surface.faces.astype(np.int32)
    return (
        '<?xml version="1.0"?>\n<VTKFile type="PolyData" version="0.1" byte_order="LittleEndian">\n<PolyData>\n'
        '<FieldData><Array type="String" Name="SPACE" NumberOfTuples="1" format="ascii">'
        f"{' '.join(map(str, space.encode()))} 0</Array></FieldData>\n"
        f'<Piece NumberOfPoints="{len(surface.vertices)}" NumberOfPolys="{len(faces)}">\n'
        f'<PointData Normals="{NORMALS}">\n{"".join(element(*item) for item in arrays.items())}</PointData>\n'
        f"<Points>\n{element('Points', surface.vertices.astype(np.float32))}</Points>\n"
        f"<Polys>\n{element('connectivity', faces.ravel())}"
        f"{element('offsets', np.arange(3, faces.size + 1, 3, dtype=np.int32))}</Polys>\n"
        "</Piece>\n</PolyData>\n</VTKFile>\n"
    ).encode()


def _vtk(surface: Surface, arrays: Mapping[str, Array], space: str) -> bytes:
    def block(title: str, values: Array) -> bytes:
        return f"{title}\n".encode() + values.astype(values.dtype.newbyteorder(">")).tobytes() + b"\n"

    count = len(surface.vertices)
    faces = np.insert(surface.faces, 0, 3, axis=1).astype(np.int32)
    fields = [
        block(f"{quote(name)} {values[0].size} {count} {_LEGACY_TYPES[values.dtype.str[1:]]}", values)
        for name, values in arrays.items()
        if name != NORMALS
    ]
    parts = [
        f"# vtk DataFile Version 4.2\nhndf-med SPACE={space}\nBINARY\nDATASET POLYDATA\n".encode(),
        block(f"POINTS {count} float", surface.vertices.astype(np.float32)),
        block(f"POLYGONS {len(faces)} {faces.size}", faces),
        block(f"POINT_DATA {count}\nNORMALS {NORMALS} float", arrays[NORMALS]),
        f"FIELD FieldData {len(fields)}\n".encode() if fields else b"",
    ]
    return b"".join(parts + fields)


def _ply(surface: Surface, arrays: Mapping[str, Array], space: str) -> bytes:
    columns = dict(zip("xyz", surface.vertices.astype(np.float32).T, strict=True))
    columns |= zip(("nx", "ny", "nz"), arrays[NORMALS].T, strict=True)
    for name, values in arrays.items():
        if values.ndim == 1:
            columns[quote(name)] = values
        elif name != NORMALS:
            columns |= {f"{quote(name)}_{number}": column for number, column in enumerate(values.T)}

    vertices = np.rec.fromarrays(
        list(columns.values()), dtype=[("", v.dtype.newbyteorder("<")) for v in columns.values()]
    )
    faces = np.zeros(len(surface.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"] = 3
    faces["corners"] = surface.faces

    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment SPACE={space}\nelement vertex {len(vertices)}\n"
        + "".join(f"property {_PLY_TYPES[values.dtype.str[1:]]} {name}\n" for name, values in columns.items())
        + f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    return header.encode() + vertices.tobytes() + faces.tobytes()


def _stl(surface: Surface, arrays: Mapping[str, Array], space: str) -> bytes:
    if surface.is_inside_out:  # STL's readers go by the winding, and it has no triangle list to keep
        surface = Surface(surface.vertices, surface.faces[:, ::-1])
    facets = np.zeros(len(surface.faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    facets["normal"] = surface.face_normals
    facets["corners"] = surface.vertices[surface.faces]
    return f"hndf-med SPACE={space}".encode().ljust(80) + len(facets).to_bytes(4, "little") + facets.tobytes()


def _obj(surface: Surface, arrays: Mapping[str, Array], space: str) -> bytes:
    lines = [f"# hndf-med SPACE={space}"]
    lines += [f"v {x:.9g} {y:.9g} {z:.9g}" for x, y, z in surface.vertices.astype(np.float32).tolist()]
    lines += [f"vn {x:.6f} {y:.6f} {z:.6f}" for x, y, z in arrays[NORMALS].tolist()]
    lines += [f"f {a}//{a} {b}//{b} {c}//{c}" for a, b, c in (surface.faces + 1).tolist()]
    return "\n".join([*lines, ""]).encode()


ENCODERS: dict[str, Callable[[Surface, Mapping[str, Array], str], bytes]] = {
    ".vtp": _vtp,
    ".vtk": _vtk,
    ".ply": _ply,
    ".stl": _stl,
    ".obj": _obj,
}
