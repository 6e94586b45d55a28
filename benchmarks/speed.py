"""Time `hndf-med register` from file to file, beside ANTs SyN on the same cores. Run it on an idle machine.

    python benchmarks/speed.py MASKS [--model pancreas] [--label L...] [--ants PYTHON]

PYTHON is an interpreter that has antspyx. SyN gets the template and the first three masks, blurred, on one 1 mm grid
and already posed, and only its own call is timed. Our time includes start-up, reading and writing.
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.ndimage import gaussian_filter
from timing import Call, cost

import hndf_med
from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.volume import Grid
from hndf_med.geometry.voxelise import voxelise
from hndf_med.io.discovery import find_cases

SYN = """
import sys, time, ants, numpy
template, patient = (ants.from_numpy(image) for image in numpy.load(sys.argv[1]))
began = time.perf_counter()
ants.registration(template, patient, "SyNOnly", initial_transform="identity", syn_metric="meansquares",
                  reg_iterations=(100, 100, 70, 20), outprefix=sys.argv[1])
print(time.perf_counter() - began)
"""


def syn_seconds(python: str, folder: hndf_med.RegisteredFolder, case: str, scratch: Path) -> float:
    template = folder.template
    extent = np.ptp(template.vertices, axis=0)
    margin = 0.15 * extent.max()
    grid = Grid(tuple((extent + 2 * margin).astype(int)), affine_from(np.eye(3), template.vertices.min(0) - margin))
    patient = folder.shape(case).surface.transformed(np.linalg.inv(folder.warp(case).pose))
    np.save(
        scratch / "pair.npy", [gaussian_filter(voxelise(s, grid).astype(np.float32), 1) for s in (template, patient)]
    )
    return float(subprocess.run([python, "-c", SYN, scratch / "pair.npy"], check=True, capture_output=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--model", default="pancreas")
    parser.add_argument("--label", nargs="+", default=[])
    parser.add_argument("--ants")
    args = parser.parse_args()
    cases = find_cases([args.masks], labels=args.label)
    options = {"model": args.model} | ({"label": args.label} if args.label else {})
    with TemporaryDirectory() as name:
        scratch = Path(name)

        def register(inputs: Path, out: str) -> float:
            return cost(Call("register", inputs, options).command(scratch / out))[0]

        register(cases[0].path, "compile")
        one = np.median([register(case.path, f"one{k}") for k, case in enumerate(cases[:5])])
        monai = np.median([cost(["-c", "import monai"])[0] for _ in range(3)])
        each = np.median([register(args.masks, f"all{k}") for k in range(3)]) / len(cases)
        print(f"one mask {one:.2f} s, {one / monai:.2f} times importing MONAI; {len(cases)} masks, {each:.3f} s each")
        if args.ants:
            folder = hndf_med.RegisteredFolder(scratch / "all0")
            syn = np.mean([syn_seconds(args.ants, folder, case.name, scratch) for case in cases[:3]])
            print(f"SyN {syn:.1f} s each, {syn / each:.0f} times as long")


if __name__ == "__main__":
    main()
