"""The quality of the tetrahedra of folders that `register` or `generate` wrote.

    python benchmarks/tetrahedra.py FOLDER...

Each mesh is written as VTU, read back, and judged by VTK. Seconds are the processor's, for carrying and writing one
case. Every figure but the counts is a mean over the cases.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyvista

from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.threads import one_thread_each
from hndf_med.volumetric.carry import carry
from hndf_med.volumetric.template import volume_template


def measure(folder: RegisteredFolder, file: Path) -> None:
    start = time.process_time()
    template = volume_template(folder.organ_model)
    print(f"{folder.path}: {len(template.elements)} elements, made in {time.process_time() - start:.1f} s")

    rows = []
    inverted = 0
    for case in folder.cases:
        warp = folder.warp(case)
        surface = folder.surface(case)
        start = time.process_time()
        try:
            mesh = carry(template, warp, surface)
            mesh.save(file)
        except InputError as error:
            print(f"  {case} {error}")
            continue
        seconds = time.process_time() - start

        quality = pyvista.read(file).cell_quality("scaled_jacobian")["scaled_jacobian"]
        inverted += np.count_nonzero(quality <= 0)
        moved_mm = mesh.moved_mm[len(surface.vertices) :]
        rows.append([*np.percentile(quality, [1, 50]), *np.percentile(moved_mm, [50, 99, 100]), seconds])

    print(f"  {len(rows)} of {len(folder.cases)} cases have a mesh, with {inverted} inverted elements")
    means = np.mean(rows, axis=0)
    print("  scaled Jacobian: first percentile {:.2f}, median {:.3f}".format(*means[:2]))
    print("  inner nodes from the flow, mm: median {:.2f}, 99th percentile {:.1f}, largest {:.1f}".format(*means[2:5]))
    print(f"  seconds a case: {means[5]:.2f}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, one_thread_each():
        for path in sys.argv[1:]:
            measure(RegisteredFolder(path), Path(scratch, "case.vtu"))
