"""The `evaluate-generated` command."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hndf_med.errors import InputError
from hndf_med.jobs.options import Inputs, Labels

if TYPE_CHECKING:
    from hndf_med.evaluation.shape_sets import Sample
    from hndf_med.geometry.surface import Surface

_logger = logging.getLogger(__name__)
_FEWEST = 5
_REAL = "real against real"


def evaluate_generated(
    generated: Inputs,
    *,
    real: str | Path,
    out: str | Path,
    train: str | Path | None = None,
    label: Labels = (),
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
        fid: Score shaded pictures too, which needs the extra [fid].
        network: An ImageNet ResNet-18: its name on Hugging Face, or a safetensors file.
        seed: For the choice of shapes and of points on them.
        overwrite: Replace files in the output folder that this command did not write.
    """
    from hndf_med.evaluation.realism import likeness, size_ratios
    from hndf_med.evaluation.shape_sets import find_shapes, read_sample
    from hndf_med.io.labels import as_labels
    from hndf_med.io.tables import write_table
    from hndf_med.jobs.runs import one_run
    from hndf_med.report.document import REPORT_FILE
    from hndf_med.report.realism import EXAMPLES, scores_text, write_realism_report
    from hndf_med.threads import one_thread_each

    labels = as_labels(label)
    paths = _named([Path(path) for path in ([generated] if isinstance(generated, str | Path) else generated)])
    sets = {name: find_shapes(path, labels=labels) for name, path in paths.items()}
    unseen = find_shapes(Path(real), labels=labels, split="test")
    known = {} if train is None else find_shapes(Path(train), labels=labels)
    if both := sorted(unseen.keys() & known.keys()):
        _logger.warning("%s is in both --real and --train. If it is one patient, copies will be missed.", both[0])
    # Real against real needs a second real sample: training cases, or else the other half of the unseen ones.
    halved = len(known) < len(unseen) // 2
    limits = {paths[name]: len(readers) for name, readers in sets.items()} | {Path(real): len(unseen) // (1 + halved)}
    limits |= {Path(train): len(known)} if train and not halved else {}
    count = min(limits.values())
    if count < _FEWEST:
        raise InputError(
            f"{min(limits, key=limits.__getitem__)}: has too few shapes. "
            f"Give at least {_FEWEST} in each set, and {2 * _FEWEST} real ones if there is no --train."
        )

    settings = {"generated": paths, "real": real, "train": train, "label": labels, "network": fid and network}
    scorer = _picture_scorer(network) if fid else None
    with one_run("evaluate-generated", Path(out), settings | {"seed": seed}, overwrite=overwrite) as staged:
        with one_thread_each():
            reference = read_sample(unseen, "real", keep=count * (1 + halved), seed=seed)
            training = read_sample(known, "training", keep=count, seed=seed)
            samples = {n: read_sample(r, "generated", keep=count, seed=seed, check=True) for n, r in sets.items()}
            second, start = (reference, count) if halved else (training, 0)
            compared = {_REAL: (second.profiles[start : start + count], second.surfaces[start:])}
            compared |= {name: (sample.profiles, sample.surfaces) for name, sample in samples.items()}
            pictures = scorer(reference.surfaces[:count], {n: s for n, (_, s) in compared.items()}) if scorer else {}
            copies, nearest = _copies(samples, reference, training) if known else ({}, [])
            scores: list[dict[str, Any]] = [
                {"set": name, "compared": count, **pictures.get(name, {})}
                | likeness(profiles[:count], reference.profiles[:count])
                | size_ratios(profiles, reference.profiles + training.profiles)
                | copies.get(name, {})
                | ({"crossed": samples[name].crossed, "meshes": len(profiles)} if name in samples else {})
                for name, (profiles, _) in compared.items()
            ]
        write_table(staged / "scores.csv", map(_rounded, scores))
        if nearest:
            write_table(staged / "nearest.csv", map(_rounded, nearest))
        examples = {
            name: sample.surfaces[: min(count, EXAMPLES)] for name, sample in {"real": reference, **samples}.items()
        }
        write_realism_report(staged, scores, nearest, examples)
    if len({shape.triangles for profiles, _ in compared.values() for shape in profiles}) > 1:
        _logger.warning("The sets are meshed differently, which pictures show. To be fair, register the real cases.")
    _logger.info("%d shapes of each set were compared.\n%s", count, scores_text(scores))
    return Path(out) / REPORT_FILE


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """By the folders' names, or by their whole paths where names would clash."""
    if not paths:
        raise InputError("no generated set was given. Name a folder of meshes.")
    names = [path.resolve().name for path in paths]
    distinct = len({*names, "real", _REAL}) == len(paths) + 2
    return dict(zip(names if distinct else [str(path.resolve()) for path in paths], paths, strict=True))


def _picture_scorer(
    network: str | Path,
) -> Callable[[Sequence["Surface"], Mapping[str, Sequence["Surface"]]], dict[str, dict[str, float]]]:
    """Loads the network at once, so that a missing one is found before the long work."""
    import numpy as np

    from hndf_med.evaluation.fid import picture_scores
    from hndf_med.evaluation.pictures import find_weights, load_network, span_for, view_features
    from hndf_med.progress import progress
    from hndf_med.threads import parallel_map

    loaded = load_network(find_weights(network))

    def score(real: Sequence["Surface"], sets: Mapping[str, Sequence["Surface"]]) -> dict[str, dict[str, float]]:
        span_mm, surfaces = span_for(real), [surface for group in (real, *sets.values()) for surface in group]
        seen = parallel_map(lambda surface: view_features(surface, loaded, span_mm), surfaces)
        reference, *others = np.split(np.stack(list(progress(seen, "views", len(surfaces)))), len(sets) + 1)
        return dict(zip(sets, parallel_map(lambda other: picture_scores(other, reference), others), strict=True))

    return score


def _copies(
    samples: Mapping[str, "Sample"], unseen: "Sample", training: "Sample"
) -> tuple[dict[str, dict[str, float]], list[dict[str, Any]]]:
    """Each set's novelty and count of copies, and each generated shape's nearest training case, closest first."""
    from hndf_med.evaluation.realism import are_copies, nearest_known, novelty

    usual = nearest_known(unseen.profiles, training.profiles)
    scores, rows = {}, list[dict[str, Any]]()
    for name, sample in samples.items():
        found = nearest_known(sample.profiles, training.profiles)
        copied = are_copies(found, usual)
        scores[name] = {"novelty": novelty(found, usual), "copies": int(copied.sum())}
        for case, index, distance_mm, copy in zip(sample.names, found.index, found.distance_mm, copied, strict=True):
            nearest = {"nearest": training.names[index], "distance_mm": float(distance_mm)}
            rows.append({"set": name, "case": case, **nearest, "copy": "yes" if copy else "no"})
    return scores, sorted(rows, key=lambda row: row["distance_mm"])


def _rounded(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}
