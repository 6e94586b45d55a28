"""What the transforms that use a trained model share."""

from pathlib import Path
from typing import Any

from monai.transforms import Transform

from hndf_med.api.loading import load_model
from hndf_med.api.model import Model


class ModelTransform(Transform):
    """Opens a model by name or path, or takes an open one.

    A named model is pickled as its name and hash. A spawned worker opens it again, and the `hash_transform` of a
    `PersistentDataset` is the same in every run until the model changes.
    """

    def __init__(self, model: Model | str | Path, device: str) -> None:
        self.model = model if isinstance(model, Model) else load_model(model, device)
        self.model_name = None if isinstance(model, Model) else str(model)
        self.device = device

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"model": self.model.hash} if self.model_name else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.model_name:
            self.model = load_model(self.model_name, self.device)
