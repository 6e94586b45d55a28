"""Time `hndf-med analyze` on 500 cases, and measure its false findings and its power on real shapes.

    python benchmarks/analysis.py REGISTERED

The 500 cases are drawn from the shape model of the registered ones, with a little noise so that all modes are in play.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hndf_med.analysis.cohort import Cohort, load_cohort
from hndf_med.analysis.modes import fit_shape_model
from hndf_med.analysis.study import SIGNIFICANCE
from hndf_med.analysis.vertex_tests import vertex_test
from hndf_med.geometry.procrustes import procrustes
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import write_table
from hndf_med.registration.folder import RegisteredFolder

CASES = 500
BUMP_WIDTH_MM = 8


def time_analyze(cohort: Cohort, work: Path, rng: np.random.Generator) -> dict[str, float]:
    model = fit_shape_model(procrustes(cohort.vertices, remove_size=False)[0], cohort.faces, size_removed=False)
    names = [f"{number:03}" for number in range(CASES)]
    for name in names:
        vertices = model.mesh(rng.standard_normal(len(model.modes))).vertices
        write_mesh(work / "meshes" / f"{name}.vtp", Surface(rng.normal(vertices, 0.1), cohort.faces))
    write_table(work / "summary.csv", [{"case": name, "status": "ok"} for name in names])
    rows = [
        {"case": n, "dx": rng.integers(2), "age": rng.integers(20, 90), "sex": rng.choice(["f", "m"])} for n in names
    ]
    write_table(work / "subjects.csv", rows)
    options = [
        "--out",
        work / "study",
        "--subjects",
        work / "subjects.csv",
        "--group",
        "dx",
        "--covariates",
        "age",
        "sex",
    ]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hndf_med", "analyze", work, *map(str, options)], check=True)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_mb": usage.ru_maxrss / 1024}


def significant(aligned: Points, cohort: Cohort, group: Array, rng: np.random.Generator) -> Array:
    mean = Surface(aligned.mean(0), cohort.faces)
    tested = vertex_test(aligned, mean, group, np.ones((len(group), 1)), permutations=99, rng=rng)
    return tested.p_corrected <= SIGNIFICANCE


def random_halves(cohort: Cohort, rng: np.random.Generator) -> Array:
    return rng.permutation(np.arange(len(cohort.names)) % 2).astype(float)


def false_findings(cohort: Cohort, trials: int, rng: np.random.Generator) -> float:
    aligned = procrustes(cohort.vertices, remove_size=False)[0]
    return float(np.mean([significant(aligned, cohort, random_halves(cohort, rng), rng).any() for _ in range(trials)]))


def power(cohort: Cohort, height_mm: float, trials: int, rng: np.random.Generator) -> float:
    """How often a Gaussian bump, put at a random place on a random half of the cases, is found within its width."""
    normals = np.stack([Surface(vertices, cohort.faces).vertex_normals for vertices in cohort.vertices])
    found = []
    for vertex in rng.choice(cohort.vertices.shape[1], trials):
        group = random_halves(cohort, rng)
        distances = np.linalg.norm(cohort.vertices - cohort.vertices[:, [vertex]], axis=2) / BUMP_WIDTH_MM
        rise = height_mm * group[:, None] * np.exp(-(distances**2) / 2)
        aligned = procrustes(cohort.vertices + rise[..., None] * normals, remove_size=False)[0]
        found.append(significant(aligned, cohort, group, rng)[distances.mean(0) < 1].any())
    return float(np.mean(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("registered", type=Path)
    cohort, rng = load_cohort(RegisteredFolder(parser.parse_args().registered)), np.random.default_rng(0)
    with TemporaryDirectory() as work:
        figures = time_analyze(cohort, Path(work), rng)
    figures |= {"real_cases": len(cohort.names), "false_findings": false_findings(cohort, 1000, rng)}
    figures |= {f"found_{height}_mm": power(cohort, height, 40, rng) for height in (3, 5, 8, 12)}
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
