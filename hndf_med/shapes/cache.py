"""A case's Shape and samples, kept on disk under a key made of its content and of every setting."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from hndf_med import __version__
from hndf_med.errors import InputError
from hndf_med.io.cases import PREPARED_SUFFIX, Case
from hndf_med.settings import SampleSettings
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.prepared import FORMAT_VERSION, read_prepared, write_prepared
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.samples import SdfSamples, sdf_samples
from hndf_med.shapes.shape import Shape

_CLEANING_VERSION = 3  # raise it when the same input comes to give another Shape, so that old entries miss


def prepare(
    case: Case,
    cache_dir: Path | None,
    reading: Reading = Reading(),
    sampling: SampleSettings = SampleSettings(),
) -> tuple[Shape, SdfSamples]:
    """`load_shape` and `sdf_samples`, cached unless `cache_dir` is None. A preprocessed case is opened as it is."""
    if case.is_prepared and not (reading.side or reading.flip):
        return _opened(case.path, case)

    entry = None if cache_dir is None else Path(cache_dir) / f"{_key(case, reading, sampling)}{PREPARED_SUFFIX}"
    if entry:
        with suppress(InputError):  # missing or damaged: make it again
            return _opened(entry, case)

    shape = load_shape(case, reading)
    samples = sdf_samples(shape, **asdict(sampling))
    if entry:
        write_prepared(entry, shape, samples)
    return shape, samples


def _key(case: Case, reading: Reading, sampling: SampleSettings) -> str:
    options = [asdict(reading), case.labels, case.label_names, asdict(sampling)]
    recipe = json.dumps([case.content_hash(), options, __version__, FORMAT_VERSION, _CLEANING_VERSION])
    return hashlib.sha256(recipe.encode()).hexdigest()[:32]


def _opened(path: Path, case: Case) -> tuple[Shape, SdfSamples]:
    shape, samples = read_prepared(path)
    return replace(shape, name=case.name), samples
