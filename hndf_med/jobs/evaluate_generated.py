"""The `evaluate-generated` command."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hndf_med.errors import InputError
from hndf_med.jobs.options import Inputs, Labels
from hndf_med.settings import as_tuple

if TYPE_CHECKING:
    from hndf_med.evaluation.comparison import Comparison, PictureScorer
    from hndf_med.io.protection import Given

_logger = logging.getLogger(__name__)


def evaluate_generated(
    generated: Inputs,
    *,
    real: str | Path,
    out: str | Path,
    train: str | Path | None = None,
    label: Labels = (),
    organ: str | None = None,
    fid: bool = True,
    network: str | Path = "timm/resnet18.a1_in1k",
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Score sets of generated meshes against real organs, with real against real beside them.

    Args:
        generated: Folders of meshes. Each is one set.
        real: Organs that the generators never saw: a registered folder, masks, meshes, or a manifest's test list.
        out: The folder for scores.csv, nearest.csv and report.html.
        train: The generators' training cases, in any of those forms. With them, copies are looked for.
        label: The organ's labels in the real masks.
        organ: Which one to score, where a set has several.
        fid: Score shaded pictures too, which needs the extra [fid].
        network: An ImageNet ResNet-18: its name on Hugging Face, or a safetensors file.
        seed: For the choice of shapes and of points on them.
        overwrite: Replace files in the output folder that this command did not write.
    """
    from hndf_med.evaluation.comparison import ComparedSets, compare
    from hndf_med.evaluation.shape_sets import find_shapes
    from hndf_med.io.labels import as_labels
    from hndf_med.jobs.runs import one_run
    from hndf_med.report.document import REPORT_FILE
    from hndf_med.report.realism import scores_text
    from hndf_med.threads import one_thread_each

    labels = as_labels(label)
    paths = _named([Path(path) for path in as_tuple(generated)])
    find = partial(find_shapes, labels=labels, organ=organ, out=Path(out))
    sets = ComparedSets(
        generated={name: find(path) for name, path in paths.items()},
        real=find(Path(real), split="test"),
        training=None if train is None else find(Path(train)),
    )
    if sets.training and (both := sorted(sets.real.readers.keys() & sets.training.readers.keys())):
        _logger.warning("%s is in both --real and --train. If it is one patient, copies will be missed.", both[0])

    scorer = _picture_scorer(network) if fid else None
    inputs: list[Given] = [network]
    for source in filter(None, (*sets.generated.values(), sets.real, sets.training)):
        inputs += [source.path, *source.cases]

    settings = {
        "generated": paths,
        "real": real,
        "train": train,
        "label": labels,
        "organ": organ,
        "network": fid and network,
        "seed": seed,
    }
    with one_run("evaluate-generated", Path(out), settings, inputs=inputs, overwrite=overwrite) as staged:
        with one_thread_each():
            comparison = compare(sets, seed=seed, score_pictures=scorer)
        _write(staged, comparison)

    if not comparison.meshed_alike:
        _logger.warning("The sets are meshed differently, which pictures show. To be fair, register the real cases.")
    table = scores_text([scores.row() for scores in comparison.scores])
    _logger.info("%d shapes of each set were compared.\n%s", sets.count, table)
    return Path(out) / REPORT_FILE


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """By the folders' names, or by their whole paths where names would clash."""
    from hndf_med.evaluation.comparison import REAL_AGAINST_REAL

    if not paths:
        raise InputError("no generated set was given. Name a folder of meshes.")
    names = [path.resolve().name for path in paths]
    if len({*names, "real", REAL_AGAINST_REAL}) < len(paths) + 2:
        names = [str(path.resolve()) for path in paths]
    return dict(zip(names, paths, strict=True))


def _picture_scorer(network: str | Path) -> "PictureScorer":
    """Loads the network at once, so that a missing one is found before the long work."""
    from hndf_med.evaluation.pictures import find_weights, load_network, score_pictures

    return partial(score_pictures, load_network(find_weights(network)))


def _write(folder: Path, comparison: "Comparison") -> None:
    from hndf_med.io.tables import write_table
    from hndf_med.report.realism import EXAMPLES, write_realism_report

    scores = [each.row() for each in comparison.scores]
    nearest = [each.row() for each in comparison.nearest]
    write_table(folder / "scores.csv", map(_rounded, scores))
    if nearest:
        write_table(folder / "nearest.csv", map(_rounded, nearest))

    examples = {name: surfaces[:EXAMPLES] for name, surfaces in comparison.surfaces.items()}
    write_realism_report(folder, scores, nearest, examples)


def _rounded(row: Mapping[str, str | float]) -> dict[str, str | float]:
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}
