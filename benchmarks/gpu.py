"""Time registration on a GPU against the CPU of the same machine, and compare their meshes.

    python benchmarks/gpu.py MASKS [--model pancreas] [--label 1]

The first table is mesh supervision alone, for shapes that are already posed. The second is `register`, from files to
files, in a new process whose kernels have been compiled before.
"""

import argparse
import csv
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from timing import Call, cost

from hndf_med import RegisteredFolder
from hndf_med.api.precision import fitting_mode
from hndf_med.io.discovery import find_cases
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.batched.fit import BatchFit, Problem
from hndf_med.registration.fit import fit_vertices
from hndf_med.registration.matching import Cloud
from hndf_med.registration.pose import find_pose
from hndf_med.settings import FitSettings
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape
from hndf_med.threads import parallel_map

BATCHES = (1, 4, 16, 64)


def posed(model: OrganModel, shape: Shape) -> Problem:
    cloud = Cloud.on(shape.surface, shape.cuts)
    pose = find_pose(model, cloud)
    code = fit_vertices(model, model.scaffold, model.flow.zero_code(), 0, model.prior.shape(pose.scores), 12)
    return Problem(cloud.transformed(pose.to_model), [planes.cuda() for planes in code], [])


def time_batches(model: OrganModel, shapes: list[Shape]) -> None:
    problems = list(parallel_map(lambda shape: posed(model, shape), shapes))
    fit = BatchFit(model.on(torch.device("cuda", 0)))
    print("| Batch | First call, s | Later calls, s | Fits a second | Peak, GB |")
    for size in BATCHES:
        seconds = []
        for _ in range(4):
            began = time.perf_counter()
            fit(list(islice(cycle(problems), size)), FitSettings().levels)
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - began)

        usual = np.median(seconds[1:])
        peak_gb = torch.cuda.max_memory_reserved() / 1e9
        print(f"| {size} | {seconds[0]:.2f} | {usual:.3f} | {size / usual:.0f} | {peak_gb:.1f} |", flush=True)


def time_commands(masks: Path, options: dict[str, object], scratch: Path) -> None:
    print("| Device | Cases | Seconds | ok | Dice | ASSD, mm | From the CPU's vertices, mm |")
    for device in ("cpu", "cuda"):
        out = scratch / device
        seconds = cost(Call("register", masks, options | {"device": device}).command(out)).seconds
        with (out / "summary.csv").open(encoding="utf-8-sig") as file:
            rows = [row for row in csv.DictReader(file) if row["status"] != "failed"]

        ours, theirs = RegisteredFolder(out), RegisteredFolder(scratch / "cpu")
        gaps = [ours.surface(row["case"]).vertices - theirs.surface(row["case"]).vertices for row in rows]
        dice, assd = (np.mean([float(row[name]) for row in rows]) for name in ("dice", "assd_mm"))
        ok = sum(row["status"] == "ok" for row in rows)
        gap = np.linalg.norm(gaps, axis=-1).mean()
        print(f"| {device} | {len(rows)} | {seconds:.1f} | {ok} | {dice:.4f} | {assd:.3f} | {gap:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--model", default="pancreas")
    parser.add_argument("--label", default="1")
    options = parser.parse_args()

    reading = Reading(labels=(options.label,))
    with fitting_mode():
        shapes = list(parallel_map(lambda case: load_shape(case, reading), find_cases(options.masks)[: BATCHES[-1]]))
        time_batches(load_organ_model(options.model), shapes)
    with tempfile.TemporaryDirectory() as scratch:
        time_commands(options.masks, {"model": options.model, "label": options.label}, Path(scratch))


if __name__ == "__main__":
    main()
