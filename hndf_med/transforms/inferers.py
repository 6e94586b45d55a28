"""Registration as a MONAI inferer."""

from typing import Any

from monai.inferers import Inferer

from hndf_med.api.groups import Registrations
from hndf_med.api.results import Registration
from hndf_med.settings import FitSettings


class RegistrationInferer(Inferer):
    """Runs a model on one patient, by fitting that patient's triplanes under the model's fixed decoders.

    Args:
        fit: How the shape is fitted.
        situs_inversus: Accept anatomy that truly is mirrored.
    """

    def __init__(self, fit: FitSettings = FitSettings(), situs_inversus: bool = False) -> None:
        self.fit = fit
        self.situs_inversus = situs_inversus

    def __call__(self, inputs: Any, network: Any, *args: Any, **kwargs: Any) -> Registration | Registrations:
        """`inputs` and `kwargs` are what `Model.register` takes, and `network` is the model."""
        result: Registration | Registrations = network.register(
            inputs, fit=self.fit, situs_inversus=self.situs_inversus, **kwargs
        )
        return result
