"""The paper's Tables 1, 2, 4 and 5 on public data, beside its published rows.

    python benchmarks/paper_tables.py TABLE... --pancreas pancreas_ct --liver liver_lits --out DIR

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
    """A way to fit. Without a `stage` the model is the shipped one; with it, a model of that one stage is trained."""

    name: str
    stage: Stage | None
    fit: FitSettings


_recipe = ConfigParser()
_recipe.read_config(BUNDLES / "representation/configs/paper.yaml")
[_STAGE], _FIT = _recipe.get_parsed_content("architecture").stages, _recipe.get_parsed_content("fit")

DEFAULT = Method("default", None, FitSettings())
RECIPE = Method("recipe", _STAGE, _FIT)
LOCAL = Method("local", _STAGE, replace(_FIT, hybrid=replace(_FIT.hybrid, grid=False)))
WITH_MESH = Method("with_mesh", _STAGE, replace(_FIT, levels=FitSettings().levels[-1:]))
# Voxels of this size give a shape about as many features as its triplanes have.
VOXEL = Method("voxel", replace(_STAGE, decoder="voxel", texel=3, smoothing=4.8), _FIT)
VECTOR = Method("vector", replace(_STAGE, decoder="vector", texel=5), _FIT)


@dataclass(frozen=True)
class Table:
    """Each column, a measure of one output on one split, is given for the pancreas and then for the liver."""

    title: str
    columns: dict[str, tuple[str, str, str]]
    published: dict[str, str]
    measured: dict[str, Method]


_UNSEEN = {"CD": ("test", "implicit", "cd"), "NC": ("test", "implicit", "nc")}
_OURS = {"Here, the paper's recipe": RECIPE, "Here, by default": DEFAULT}
TABLES = {
    "1": Table(
        "Representation of training shapes, and reconstruction of unseen ones",
        {"Training CD": ("train", "implicit", "cd"), "Training NC": ("train", "implicit", "nc"), **_UNSEEN},
        {
            "DeepSDF": "0.342 0.232 0.927 0.876 0.711 0.539 0.898 0.866",
            "NFD": "0.200 0.168 0.969 0.884 0.080 0.118 0.982 0.898",
            "AtlasNet": "4.5 1.76 0.733 0.836 8.08 3.46 0.703 0.823",
            "DIT": "0.349 0.303 0.929 0.878 0.63 0.509 0.903 0.87",
            "DIF-Net": "0.568 0.122 0.979 0.894 4.18 1.58 0.756 0.832",
            "NDF": "0.315 0.291 0.933 0.883 0.512 0.476 0.917 0.873",
            "HNDF": "0.133 0.266 0.965 0.889 0.082 0.116 0.961 0.885",
        },
        _OURS,
    ),
    "2": Table(
        "Registration of unseen shapes",
        {name: ("test", "meshes", name.lower()) for name in ("CD", "NC", "SI")},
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
        _UNSEEN,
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
        _UNSEEN,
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

    def model(self, stage: Stage | None) -> str | Path:
        if stage is None:
            return self.name
        folder, architecture = self.out / "models" / stage.decoder, Architecture(stages=(stage,))
        return hndf_med.train(
            self.shapes("train"), out=folder, organ=self.name, architecture=architecture, generator=False
        )

    def scores(self, method: Method, split: str, output: str) -> dict[str, float]:
        """The means over the cases, how many cases `failed`, and the processor's `seconds` for each."""
        folder = self.out / method.name / split
        if not (folder / "cost.json").exists():
            shutil.rmtree(folder, ignore_errors=True)  # cases that were skipped would not be timed
            shapes, model, began = self.shapes(split), self.model(method.stage), time.process_time()
            result = hndf_med.register(shapes, model=model, out=folder / "fits", implicit=True, fit=method.fit)
            cost = {"failed": len(result.failed), "seconds": (time.process_time() - began) / len(result.cases)}
            (folder / "cost.json").write_text(json.dumps(cost))
        if not (folder / output / "cohort.csv").exists():
            hndf_med.evaluate(
                folder / "fits" / output, masks=self.data / split, label="all", paper=True, out=folder / output
            )
        means = {row["measure"]: float(row["value"]) for row in read_table(folder / output / "cohort.csv")}
        return means | json.loads((folder / "cost.json").read_text())


def markdown(table: Table, organs: list[Organ]) -> str:
    def measured(method: Method, split: str, output: str, measure: str) -> str:
        scores = [organ.scores(method, split, output) for organ in organs]
        values = [f"{each[measure]:.{_DIGITS.get(measure, 3)}f}" for each in scores]
        failures = [f" ({each['failed']} failed)" if each["failed"] else "" for each in scores]
        return "; ".join(map(str.__add__, values, failures))

    columns = {**table.columns, "Seconds": (*list(table.columns.values())[-1][:2], "seconds")}
    rows = [["Pancreas; liver", *columns], ["---"] * (1 + len(columns))]
    for name, text in table.published.items():
        figures = text.split()
        rows.append([f"Published, {name}", *map("{}; {}".format, figures[::2], figures[1::2]), ""])
    for name, method in table.measured.items():
        rows.append([name, *(measured(method, *column) for column in columns.values())])
    floors = (measured(RECIPE, *of[:2], "cd_floor") if of[2] == "cd" else "" for of in columns.values())
    return "\n".join(f"| {' | '.join(row)} |" for row in [*rows, ["Here, the floor of CD", *floors]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    for name in (*ORGANS, "out"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    args = parser.parse_args()
    organs = [Organ(name, getattr(args, name), args.out / name) for name in ORGANS]
    for number in args.tables:
        print(f"\nTable {number}: {TABLES[number].title}\n\n{markdown(TABLES[number], organs)}", flush=True)


if __name__ == "__main__":
    main()
