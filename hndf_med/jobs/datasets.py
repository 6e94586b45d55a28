"""A MONAI data set as a job's cases."""

from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.data import Dataset
from monai.transforms import Randomizable, Transform

from hndf_med.errors import InputError
from hndf_med.io.cases import Case
from hndf_med.jobs.options import naming_once
from hndf_med.shapes.load import as_case
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape
from hndf_med.transforms import shape_and_samples

KEY = "label"
ORGAN = "organ"

_NOT_OPTIONS = ("R", "_tracing")  # a transform's random numbers, and MONAI's own switch for inverses


class DatasetCases:
    """The cases of a data set, and what its transforms make of each.

    Args:
        dataset: Its items are {"label": case or path}, and its transforms must leave a Shape there. For several
            organs, each case has an item for each, whose "organ" names it.
        seed: Seeds the transforms afresh for each item.
    """

    def __init__(self, dataset: Dataset, seed: int = 0) -> None:
        self._dataset = dataset
        self._seed = seed
        self._index: dict[tuple[Path, str | None], int] = {}
        cases: dict[Path, Case] = {}
        for index, item in enumerate(dataset.data):
            case = as_case(item[KEY])
            cases.setdefault(case.path, replace(case, labels=()) if ORGAN in item else case)
            self._index[case.path, item.get(ORGAN)] = index
        self.cases = list(cases.values())

    @property
    def description(self) -> Any:
        """The transforms' names and options as JSON values, so that a change to them redoes the cases."""
        return {"transforms": _described(self._dataset.transform), "seed": self._seed}

    def load(self, case: Case, organ: str | None = None) -> tuple[Shape, SdfSamples | None]:
        index = self._index.get((case.path, organ), self._index.get((case.path, None)))
        if index is None:
            raise InputError(f"{case.path}: the data set has no item for its {organ}.")

        dataset = copy(self._dataset)
        dataset.transform = deepcopy(dataset.transform)  # cases run in threads, and must not share a random state
        if isinstance(dataset.transform, Randomizable):
            dataset.transform.set_random_state(self._seed)

        try:
            item: Any = dataset[index]
        except RuntimeError as error:  # Compose hides the reason behind an error of its own
            raise _cause(error, case) from None
        shape, samples = shape_and_samples(item, KEY)
        return replace(shape, name=case.name), samples

    def load_with_samples(self, case: Case, organ: str | None = None) -> tuple[Shape, SdfSamples]:
        shape, samples = self.load(case, organ)
        if samples is None:
            raise InputError("the transforms give no SDF samples. Add SampleNearSurfaced and SampleGridd to them.")
        return shape, samples


def _cause(error: BaseException, case: Case) -> BaseException:
    while isinstance(error, RuntimeError) and error.__cause__:
        error = error.__cause__
    return InputError(naming_once(case.path, error)) if isinstance(error, InputError) else error


def _described(value: Any) -> Any:
    if isinstance(value, Transform):
        options = {name: _described(option) for name, option in vars(value).items() if name not in _NOT_OPTIONS}
        return {type(value).__name__: options}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    return str(value)
