"""Time `hndf-med analyze` on 500 cases, and measure its false findings in each design and its power on real shapes.

    python benchmarks/analysis.py REGISTERED [--only time false_findings power] [--trials 1000]

The 500 cases are drawn from the shape model of the registered ones, with a little noise so that all modes are in play.

For false findings, each trial deals the real organs out to the patients of a made-up table. Whatever is not tested,
such as a confounder or an interaction's main effects, swells the organs by millimetres. A further scan of a patient
differs from the first as a third of the way to another real organ does. The meshes are thinned to a few hundred
vertices, which a permutation test's level does not depend on.
"""

import argparse
import json
import resource
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import igl
import numpy as np

from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.design import make_design
from hndf_med.analysis.findings import SIGNIFICANCE
from hndf_med.analysis.linear_model import LinearModel
from hndf_med.analysis.loading import load_cohort
from hndf_med.analysis.modes import fit_shape_model
from hndf_med.analysis.patients import Patients
from hndf_med.analysis.prediction import Fold, area_under_curve, cross_validate, mode_scores
from hndf_med.analysis.subjects import Subjects
from hndf_med.analysis.variables import Question
from hndf_med.analysis.vertex_tests import vertex_test
from hndf_med.geometry.procrustes import procrustes
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import write_table

CASES = 500
BUMP_WIDTH_MM = 8
THINNED_TRIANGLES = 400
PERMUTATIONS = 99
RESCAN_SHARE = 1 / 3
SWELLING_MM = 2  # for each unit of a column that is not tested


@dataclass(frozen=True)
class NullDesign:
    """Each of the `patients` has from `scans[0]` to `scans[1]` scans."""

    columns: tuple[str, ...]
    patients: int
    scans: tuple[int, int] = (1, 1)
    covariates: tuple[str, ...] = ()


DESIGNS = {
    "two_groups": NullDesign(("group",), 40),
    "two_groups_with_confounder": NullDesign(("group",), 40, covariates=("age",)),
    "slope": NullDesign(("age",), 40, covariates=("group",)),
    "three_groups": NullDesign(("stage",), 40),
    "interaction": NullDesign(("age", "group"), 40),
    "pairs_or_sides": NullDesign(("visit",), 20, (2, 2)),
    "three_visits": NullDesign(("visit",), 16, (2, 3)),
    "groups_with_repeats": NullDesign(("group",), 18, (1, 3), ("age",)),
    "group_by_visit": NullDesign(("visit", "group"), 20, (2, 2)),
}


def time_analyze(cohort: Cohort, work: Path, rng: np.random.Generator) -> dict[str, float]:
    model = fit_shape_model(procrustes(cohort.vertices, remove_size=False)[0], cohort.faces, size_removed=False)
    rows = []
    for name in (f"{number:03}" for number in range(CASES)):
        vertices = model.mesh(rng.standard_normal(len(model.modes))).vertices
        write_mesh(work / "meshes" / f"{name}.vtp", Surface(rng.normal(vertices, 0.1), cohort.faces))
        rows.append({"case": name, "dx": rng.integers(2), "age": rng.integers(20, 90), "sex": rng.choice(["f", "m"])})
    write_table(work / "subjects.csv", rows)

    options = shlex.split("analyze meshes --out study --subjects subjects.csv --group dx --covariates age sex")
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hndf_med", *options], cwd=work, check=True, stdout=sys.stderr)
    seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_mb": usage.ru_maxrss / 1024}


def model_of(table: dict[str, Array], question: Question) -> LinearModel:
    cells = zip(*table.values(), strict=True)
    rows = {str(number): dict(zip(table, map(str, row), strict=True)) for number, row in enumerate(cells)}
    subjects = Subjects(Path("made up"), rows, "patient" if "patient" in table else None)
    return make_design(subjects, list(rows), question).model


def thinned(cohort: Cohort) -> tuple[Points, Surface]:
    """The aligned shapes at a few of their vertices, and their mean."""
    aligned = procrustes(cohort.vertices, remove_size=False)[0]
    _, faces, _, kept = igl.decimate(aligned.mean(0), cohort.faces.astype(np.int32), THINNED_TRIANGLES)
    return aligned[:, kept], Surface(aligned[:, kept].mean(0), faces.astype(np.int64))


def made_up_table(design: NullDesign, rng: np.random.Generator) -> dict[str, Array]:
    """The group goes with age, and the three stages are of unequal size."""
    scans = rng.integers(design.scans[0], design.scans[1] + 1, design.patients)
    patient = np.repeat(np.arange(design.patients), scans)
    age = rng.normal(size=design.patients)
    liability = age + rng.normal(size=design.patients)
    return {
        "patient": patient,
        "visit": np.concatenate([np.arange(count) for count in scans]),
        "age": age[patient],
        "group": (liability > np.median(liability)).astype(int)[patient],
        "stage": np.digitize(patient / design.patients, [0.2, 0.5]),
    }


def dealt(shapes: Points, mean: Surface, patient: Array, rng: np.random.Generator) -> Points:
    """A shape for each scan, none of which has anything to do with the table."""
    deck = rng.permutation(shapes)
    if len(patient) == patient.max() + 1:
        return deck[: len(patient)]
    return deck[patient] + RESCAN_SHARE * (deck[::-1][: len(patient)] - mean.vertices)


def false_findings(
    shapes: Points, mean: Surface, design: NullDesign, trials: int, rng: np.random.Generator
) -> dict[str, float]:
    """The share of trials with any significant vertex. Every fiftieth trial makes up a new table."""
    untested = design.covariates + (design.columns if len(design.columns) > 1 else ())
    question = Question(design.columns, design.covariates, as_groups=("visit", "group", "stage"))
    findings = []
    for trial in range(trials):
        if trial % 50 == 0:
            table = made_up_table(design, rng)
            model = model_of(table, question)
            swelling = np.multiply.outer(SWELLING_MM * sum(table[column] for column in untested), mean.vertex_normals)
        scans = dealt(shapes, mean, table["patient"], rng) + swelling
        found = vertex_test(scans, mean, model, permutations=PERMUTATIONS, rng=rng)
        findings.append([found.p.corrected.min() <= SIGNIFICANCE, found.omnibus_p.corrected.min() <= SIGNIFICANCE])
    contrasts, omnibus = np.mean(findings, axis=0).tolist()
    return {"contrasts": contrasts, "omnibus": omnibus} if len(model.contrasts) > 1 else {"effect": contrasts}


def false_predictions(shapes: Points, mean: Surface, trials: int, rng: np.random.Generator) -> float:
    """How often random groups of patients with two scans each are predicted significantly."""
    patients = Patients(np.repeat(np.arange(24), 2))
    like = fit_shape_model(shapes, mean.faces, size_removed=False)
    findings = []
    for trial in range(trials):
        if trial % 50 == 0:
            scans = dealt(shapes, mean, patients.of_scan, rng)
            folds = [Fold(held, mode_scores(scans, held, like)) for held in patients.of_scan % 5 == np.c_[:5]]
        members = np.eye(2)[rng.permutation(patients.count) % 2][patients.of_scan]
        targets = np.concatenate([members[None], members[patients.shuffles_between(PERMUTATIONS, rng)]])
        scores = area_under_curve(targets, cross_validate(folds, targets, centred=True))
        findings.append(np.mean(scores >= scores[0]) <= SIGNIFICANCE)
    return float(np.mean(findings))


def power(cohort: Cohort, height_mm: float, trials: int, rng: np.random.Generator) -> float:
    """How often a Gaussian bump, put at a random place on a random half of the cases, is found within its width."""
    normals = np.stack([surface.vertex_normals for surface in cohort.surfaces])
    found = []
    for vertex in rng.choice(cohort.vertices.shape[1], trials):
        group = rng.permutation(len(cohort.names)) % 2
        distances = np.linalg.norm(cohort.vertices - cohort.vertices[:, [vertex]], axis=2) / BUMP_WIDTH_MM
        rise = height_mm * group[:, None] * np.exp(-(distances**2) / 2)
        aligned = procrustes(cohort.vertices + rise[..., None] * normals, remove_size=False)[0]

        model = model_of({"group": group}, Question(("group",)))
        test = vertex_test(aligned, Surface(aligned.mean(0), cohort.faces), model, permutations=PERMUTATIONS, rng=rng)
        found.append(np.any(test.p.corrected[0, distances.mean(0) < 1] <= SIGNIFICANCE))
    return float(np.mean(found))


def main() -> None:
    parts = ["time", "false_findings", "power"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("registered", type=Path, help="a folder of at least 72 registered cases")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--trials", type=int, default=1000, help="of each design under the null hypothesis")
    options = parser.parse_args()

    cohort = load_cohort(options.registered)
    figures: dict[str, float] = {"real_cases": len(cohort.names)}
    if "time" in options.only:
        with TemporaryDirectory() as work:
            figures |= time_analyze(cohort, Path(work), np.random.default_rng(0))
    if "false_findings" in options.only:
        rng = np.random.default_rng(0)
        shapes, mean = thinned(cohort)
        for name, design in DESIGNS.items():
            rates = false_findings(shapes, mean, design, options.trials, rng)
            figures |= {f"false_{name}_{test}": rate for test, rate in rates.items()}
        figures["false_prediction"] = false_predictions(shapes, mean, options.trials, rng)
    if "power" in options.only:
        rng = np.random.default_rng(0)
        figures |= {f"found_{height}_mm": power(cohort, height, 40, rng) for height in (3, 5, 8, 12)}
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
