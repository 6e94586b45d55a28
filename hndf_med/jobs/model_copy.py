"""The copy of the model by which a folder of results stands alone."""

import shutil
from pathlib import Path

from hndf_med.api.model import Model
from hndf_med.model.weights import read_anatomy, save_anatomy
from hndf_med.registration.fit_files import MODEL_COPY


def write_model_copy(model: Model, staged: Path, out: Path) -> None:
    """If the folder's own copy was given as the model, it is an input, and keeps its bytes whatever its format is."""
    own = out / MODEL_COPY
    is_input = own.is_file() and any(file.is_file() and own.samefile(file) for file in model.files)
    if is_input and read_anatomy(own).hash == model.hash:
        shutil.copyfile(own, staged / MODEL_COPY)
    else:
        save_anatomy(model.anatomy, staged / MODEL_COPY)
