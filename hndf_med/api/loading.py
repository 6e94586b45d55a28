"""Opening a model by its name or its path."""

from pathlib import Path

from hndf_med.api.model import Model
from hndf_med.api.precision import fitting_mode
from hndf_med.model.weights import load_anatomy, weight_files


def load_model(model: str | Path, device: str = "cpu") -> Model:
    """Open a model.

    Args:
        model: A shipped model's name, such as pancreas or liver, a trained model's folder, or a file of weights.
        device: Where torch works, such as cuda. The fused kernels are for the CPU, which may well be quicker.
    """
    with fitting_mode():
        return Model.of(load_anatomy(model, device), weight_files(model))


def open_model(model: str | Path | Model, device: str = "cpu") -> Model:
    """`load_model`, unless the model is open already."""
    return model if isinstance(model, Model) else load_model(model, device)
