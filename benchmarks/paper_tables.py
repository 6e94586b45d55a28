"""The paper's Tables 1, 2, 4 and 5 on public data, beside its published rows.

    python benchmarks/paper_tables.py TABLE... [--pancreas pancreas_ct] [--liver liver_lits] --out DIR

Each data folder holds train/ and test/. The tables share their models, fits and scores, which are kept in DIR, so an
interrupted run goes on where it stopped. Use a new DIR after a change to the code. docs/paper.md says how the
protocol differs from the paper's.
"""

import argparse
import json
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

from monai.bundle import ConfigParser
from variations import write_smoothed

import hndf_med
from hndf_med.io.tables import read_table
from hndf_med.model.bundles import BUNDLES
from hndf_med.settings import Architecture, FitSettings, Stage

ORGANS = ("pancreas", "liver")

_DIGITS = {"si": 0, "seconds": 1}


@dataclass(frozen=True)
class Method:
    """A way to fit. Without `stages` the model is the shipped one; with them, a model is trained."""

    name: str
    stages: tuple[Stage, ...]
    fit: FitSettings


def as_voxels(stage: Stage) -> Stage:
    """With about as many features as the triplanes, which are optimised in steps as smooth."""
    side = 2.5 * stage.texel ** (2 / 3)
    return replace(stage, decoder="voxel", texel=side, upsampling=1, smoothing=stage.smoothing * stage.texel / side)


def as_vector(stage: Stage) -> Stage:
    return replace(stage, decoder="vector", texel=5, upsampling=1, smoothing=12)


_recipe = ConfigParser()
_recipe.read_config(BUNDLES / "representation/configs/paper.yaml")
_STAGES = tuple(_recipe.get_parsed_content("architecture").stages)
_FIT = _recipe.get_parsed_content("fit")

DEFAULT = Method("default", (), FitSettings())
RECIPE = Method("recipe", _STAGES, _FIT)
LOCAL = Method("local", _STAGES, replace(_FIT, hybrid=replace(_FIT.hybrid, grid=False)))
WITH_MESH = Method("with_mesh", _STAGES, replace(_FIT, levels=FitSettings().levels[-1:]))
VOXEL = Method("voxel", tuple(map(as_voxels, _STAGES)), _FIT)
VECTOR = Method("vector", tuple(map(as_vector, _STAGES)), _FIT)


@dataclass(frozen=True)
class Table:
    """Some `measures` of one `output` of `register`. A published row gives each for the pancreas and then the liver."""

    title: str
    output: str
    measures: tuple[str, ...]
    published: dict[str, str]
    measured: dict[str, Method]


_OURS = {"Here, the paper's recipe": RECIPE, "Here, by default": DEFAULT}
TABLES = {
    "1": Table(
        "Reconstruction of unseen shapes",
        "implicit",
        ("cd", "nc"),
        {
            "DeepSDF": "0.711 0.539 0.898 0.866",
            "NFD": "0.080 0.118 0.982 0.898",
            "AtlasNet": "8.08 3.46 0.703 0.823",
            "DIT": "0.63 0.509 0.903 0.87",
            "DIF-Net": "4.18 1.58 0.756 0.832",
            "NDF": "0.512 0.476 0.917 0.873",
            "HNDF": "0.082 0.116 0.961 0.885",
        },
        _OURS,
    ),
    "2": Table(
        "Registration of unseen shapes",
        "meshes",
        ("cd", "nc", "si"),
        {
            "AtlasNet": "8.08 3.46 0.703 0.823 5860 29.5",
            "DIT": "0.677 0.528 0.893 0.868 346 11.8",
            "DIF-Net": "10.5 2.06 0.694 0.832 2560 4.61",
            "NDF": "0.518 0.49 0.916 0.873 0 2",
            "HNDF": "0.099 0.125 0.946 0.882 15 8",
        },
        _OURS,
    ),
    "4": Table(
        "Reconstruction by kind of supervision",
        "implicit",
        ("cd", "nc"),
        {
            "no global supervision": "0.264 0.368 0.932 0.877",
            "hybrid": "0.082 0.116 0.961 0.885",
            "with mesh supervision": "0.082 0.112 0.960 0.886",
        },
        {
            "Here, no global supervision": LOCAL,
            "Here, hybrid": RECIPE,
            "Here, with mesh supervision": WITH_MESH,
            "Here, by default": DEFAULT,
        },
    ),
    "5": Table(
        "Reconstruction by kind of features",
        "implicit",
        ("cd", "nc"),
        {
            "vector": "0.512 0.476 0.917 0.873",
            "triplane": "0.082 0.116 0.961 0.885",
            "voxel": "0.146 0.112 0.957 0.885",
        },
        {"Here, vector": VECTOR, "Here, triplane": RECIPE, "Here, voxel": VOXEL},
    ),
}


@dataclass(frozen=True)
class Organ:
    name: str
    data: Path
    out: Path

    def shapes(self, split: str) -> Path:
        write_smoothed(self.data / split, ["all"], self.out / "smoothed" / split)
        return self.out / "smoothed" / split

    def model(self, stages: tuple[Stage, ...]) -> str | Path:
        if not stages:
            return self.name
        return hndf_med.train(
            self.shapes("train"),
            out=self.out / "models" / stages[0].decoder,
            organ=self.name,
            architecture=Architecture(stages=stages),
            generator=False,
        )

    def scores(self, method: Method, output: str) -> dict[str, float]:
        """The means over the test cases, how many cases `failed`, and the processor's `seconds` for each."""
        folder = self.out / method.name
        if not (folder / "cost.json").exists():
            shutil.rmtree(folder, ignore_errors=True)  # cases that were skipped would not be timed
            cost = self._register(method, folder / "fits")
            (folder / "cost.json").write_text(json.dumps(cost))

        if not (folder / output / "cohort.csv").exists():
            masks = self.data / "test"
            hndf_med.evaluate(folder / "fits" / output, masks=masks, label="all", paper=True, out=folder / output)
        means = {row["measure"]: float(row["value"]) for row in read_table(folder / output / "cohort.csv")}
        return means | json.loads((folder / "cost.json").read_text())

    def _register(self, method: Method, out: Path) -> dict[str, float]:
        shapes = self.shapes("test")
        model = self.model(method.stages)

        began = time.process_time()
        result = hndf_med.register(shapes, model=model, out=out, implicit=True, fit=method.fit)
        return {"failed": len(result.failed), "seconds": (time.process_time() - began) / len(result.cases)}


def markdown(table: Table, organs: list[Organ]) -> str:
    def published(figures: str, column: int) -> str:
        return "; ".join(figures.split()[len(ORGANS) * column + ORGANS.index(organ.name)] for organ in organs)

    def measured(method: Method, measure: str) -> str:
        return "; ".join(_cell(organ.scores(method, table.output), measure) for organ in organs)

    header = ["; ".join(organ.name for organ in organs).capitalize(), *map(str.upper, table.measures), "Seconds"]
    rows = [header, ["---"] * len(header)]
    for name, figures in table.published.items():
        rows.append([f"Published, {name}", *(published(figures, column) for column in range(len(table.measures))), ""])
    for name, method in table.measured.items():
        rows.append([name, *(measured(method, measure) for measure in (*table.measures, "seconds"))])
    rows.append(["Here, the floor of CD", measured(RECIPE, "cd_floor"), *[""] * len(table.measures)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(scores: dict[str, float], measure: str) -> str:
    failures = f" ({scores['failed']} failed)" if scores["failed"] else ""
    return f"{scores[measure]:.{_DIGITS.get(measure, 3)}f}{failures}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    for name in ORGANS:
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    organs = [Organ(name, data, args.out / name) for name in ORGANS if (data := getattr(args, name))]
    if not organs:
        parser.error("give --pancreas, --liver or both")
    for number in args.tables:
        print(f"\nTable {number}: {TABLES[number].title}\n\n{markdown(TABLES[number], organs)}", flush=True)


if __name__ == "__main__":
    main()
