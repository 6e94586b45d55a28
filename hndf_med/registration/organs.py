"""Register all of one patient's organs."""

from collections.abc import Mapping

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Points
from hndf_med.model.anatomy import Anatomy
from hndf_med.registration.register import Fit, register_shape
from hndf_med.settings import FitSettings
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape
from hndf_med.threads import parallel_map


def register_organs(
    shapes: Mapping[str, Shape],
    anatomy: Anatomy,
    *,
    landmarks: Mapping[str, Mapping[str, Points]],
    samples: Mapping[str, SdfSamples],
    situs_inversus: bool = False,
    settings: FitSettings = FitSettings(),
) -> dict[str, Fit | InputError]:
    """Each organ's fit, or why it has none. `shapes`, `landmarks` and `samples` go by organ, and may lack some."""

    def fit(organ: str) -> Fit | InputError:
        try:
            return register_shape(
                shapes[organ],
                anatomy.organs[organ],
                landmarks=landmarks.get(organ),
                situs_inversus=situs_inversus,
                settings=settings,
                samples=samples.get(organ),
            )
        except InputError as error:
            return error

    return dict(zip(shapes, parallel_map(fit, shapes), strict=True))
