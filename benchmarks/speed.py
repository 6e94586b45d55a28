"""The times of everyday work, and those of Greedy and ANTs SyN. Run it on an idle machine.

    python benchmarks/speed.py DATA [--only PART...] [--peers greedy syn]

DATA holds pancreas_ct, liver_lits and abdomen, each with its train and test folders. A command's time includes
start-up, reading and writing. All but SyN takes about four minutes on two cores, and SyN five more. `peers.py` says
what the peers need, and how they are run.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from timing import Call, Cost, cost

import hndf_med

Rows = Iterator[tuple[str, *tuple[float, ...]]]

ABDOMEN = ["spleen=1", "kidney_right=2", "kidney_left=3", "gallbladder=4", "liver=5", "stomach=6", "pancreas=7"]
OPTIONS = {
    "pancreas_ct": {"model": "pancreas"},
    "liver_lits": {"model": "liver", "label": ["all"]},
    "abdomen": {"model": "abdomen", "label": ABDOMEN},
}
PEERS = {"greedy": "Greedy", "syn": "ANTs SyN"}
_PEER_CASES = 3
_SCORE_POINTS = 10_000


class Bench:
    """Each public method gives some rows. Those that load torch come last, since a child's peak counts its parent's."""

    def __init__(self, data: Path, scratch: Path, peers: list[str]) -> None:
        self._data = data
        self._scratch = scratch
        self._peers = peers

    def start(self) -> Rows:
        one = self._masks("pancreas_ct")[:1]
        cache = {"NUMBA_CACHE_DIR": str(self._scratch / "kernels")}
        yield "The first run after installing, on one pancreas, s", self._register(one, environment=cache).seconds
        yield "Later runs, s", median(self._register(one, environment=cache).seconds for _ in range(3))

    def batches(self) -> Rows:
        for folder, title in zip(OPTIONS, ("pancreases", "livers", "abdomens of seven organs"), strict=True):
            masks = self._masks(folder)
            self._register(masks[:1])  # which compiles
            yield f"`register`, {len(masks)} {title}, s a case", self._register(masks).seconds / len(masks)

    def fields(self) -> Rows:
        for folder, title in (("pancreas_ct", "pancreas"), ("liver_lits", "liver")):
            masks = self._masks(folder)[::3]
            self._register(masks[:1], fields=True)
            added = self._register(masks, fields=True).seconds - self._register(masks).seconds
            yield f"`--fields`, added to each {title} of {len(masks)}, s", added / len(masks)

    def transfer(self) -> Rows:
        masks = self._masks("liver_lits")[::3]
        registered, atlas = self._scratch / "livers", self._scratch / "atlas"
        self._register(masks, out=registered)
        cost(Call("atlas", registered).command(atlas))

        call = Call("transfer", atlas / "atlas.nii.gz", {"registered": registered})
        spent = sorted(cost(call.command(self._scratch / f"carried{run}")) for run in range(3))[1]
        yield f"`transfer` of an atlas to {len(masks)} livers, s", spent.seconds
        yield "The same, peak GB", spent.peak_gb

    def memory(self) -> Rows:
        import nibabel
        import numpy as np

        model = hndf_med.load_model("pancreas")
        seconds = []
        for stored in map(nibabel.load, self._masks("pancreas_ct")):
            image = nibabel.Nifti1Image(np.asanyarray(stored.dataobj), stored.affine, stored.header)
            began = time.perf_counter()
            model.register(image)
            seconds.append(time.perf_counter() - began)
        yield "`model.register` on a pancreas in memory, median s", median(seconds)

    def peers(self) -> Rows:
        """Processor seconds a case, those over ours, Dice, and the mean surface distance."""
        import peers

        masks = self._masks("pancreas_ct", "*")
        ours = self._register(masks, environment={"OMP_NUM_THREADS": "1"}).processor_seconds / len(masks)

        model = hndf_med.load_model("pancreas")
        results = [model.register(mask) for mask in self._masks("pancreas_ct")[:_PEER_CASES]]
        yield "hndf-med", ours, 1, *_scores([result.surface for result in results], results)

        for name in self._peers:
            peer = getattr(peers, name)()
            fits = [peers.fitted(peer, model.template, result.shape.mask) for result in results]
            surfaces, seconds = zip(*fits, strict=True)
            yield PEERS[name], mean(seconds), mean(seconds) / ours, *_scores(surfaces, results)

    def _masks(self, folder: str, split: str = "test") -> list[Path]:
        return sorted((self._data / folder).glob(f"{split}/*.nii.gz"))

    def _register(self, masks: list[Path], out: Path | None = None, environment=None, **options: object) -> Cost:
        call = Call("register", masks, OPTIONS[masks[0].parents[1].name] | options)
        with TemporaryDirectory(dir=self._scratch) as folder:
            return cost(call.command(out or Path(folder)), environment)


def _scores(surfaces: list, results: list) -> tuple[float, float]:
    import numpy as np

    from hndf_med.geometry.distance import distance_to
    from hndf_med.geometry.voxelise import dice

    def distance_mm(one, other) -> float:
        return distance_to(other, one.sample(_SCORE_POINTS, np.random.default_rng(1))[0]).mean()

    pairs = [(surface, result.shape) for surface, result in zip(surfaces, results, strict=True)]
    both_ways = [(distance_mm(mesh, shape.surface) + distance_mm(shape.surface, mesh)) / 2 for mesh, shape in pairs]
    return mean(dice(mesh, shape.mask) for mesh, shape in pairs), mean(both_ways)


def main() -> None:
    parts = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["greedy"])
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        bench = Bench(args.data, Path(scratch), args.peers)
        for part in (part for part in parts if part in args.only):
            for title, *values in getattr(bench, part)():
                print("|", " | ".join([title, *(f"{value:.3g}" for value in values)]), "|", flush=True)


if __name__ == "__main__":
    main()
