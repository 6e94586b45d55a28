"""A case's Shape and samples, kept on disk under a key made of its content and of every setting."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from hndf_med import __version__
from hndf_med.errors import InputError
from hndf_med.io.cases import PREPARED_SUFFIX, Case
from hndf_med.io.labels import Label
from hndf_med.settings import Flip, SampleSettings, Side
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.prepared import FORMAT_VERSION, read_prepared, write_prepared
from hndf_med.shapes.samples import SdfSamples, sdf_samples
from hndf_med.shapes.shape import Shape


def prepare(
    case: Case,
    cache_dir: Path | None,
    *,
    labels: Sequence[Label] = (),
    organ: str | None = None,
    side: Side | None = None,
    flip: Flip | None = None,
    sampling: SampleSettings = SampleSettings(),
) -> tuple[Shape, SdfSamples]:
    """`load_shape` and `sdf_samples`, cached unless `cache_dir` is None. A preprocessed case is opened as it is."""
    if case.is_prepared and not (side or flip):
        return _opened(case.path, case)
    entry = None
    if cache_dir is not None:
        reading = [list(map(str, labels or case.labels)), case.label_names, organ, side, flip]
        recipe = json.dumps([case.content_hash(), reading, asdict(sampling), __version__, FORMAT_VERSION])
        entry = Path(cache_dir) / f"{hashlib.sha256(recipe.encode()).hexdigest()[:32]}{PREPARED_SUFFIX}"
        with suppress(InputError):  # missing or damaged: make it again
            return _opened(entry, case)
    shape = load_shape(case, labels=labels, organ=organ, side=side, flip=flip)
    samples = sdf_samples(shape, **asdict(sampling))
    if entry:
        write_prepared(entry, shape, samples)
    return shape, samples


def _opened(path: Path, case: Case) -> tuple[Shape, SdfSamples]:
    shape, samples = read_prepared(path)
    return replace(shape, name=case.name), samples
