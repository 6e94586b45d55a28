"""How thin the thinnest parts of organs are, and how smooth their surfaces.

    python benchmarks/thickness.py GENERATED REGISTERED_REAL

For each folder of meshes, this prints the mean over its organs of the first percentile of the thickness, and of the
median angle between a triangle and the smooth surface at its corners.
"""

import argparse
from pathlib import Path

import numpy as np

from hndf_med.generation.measures import across
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import read_mesh


def thinnest_mm(surface: Surface) -> float:
    centres = surface.vertices[surface.faces].mean(1)
    return float(np.nanquantile(across(surface, centres, surface.face_normals)[1], 0.01))


def roughness_degrees(surface: Surface) -> float:
    cosines = np.einsum("fi,fci->fc", surface.face_normals, surface.vertex_normals[surface.faces])
    return float(np.degrees(np.arccos(np.median(cosines))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    for folder in parser.parse_args().folders:
        surfaces = map(read_mesh, sorted(folder.glob("meshes/*.vtp")))
        thinnest, roughness = np.mean([(thinnest_mm(each), roughness_degrees(each)) for each in surfaces], axis=0)
        print(f"{folder}: thinnest {thinnest:.2f} mm, roughness {roughness:.2f} degrees")


if __name__ == "__main__":
    main()
