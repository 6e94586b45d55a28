"""Register all of one patient's organs: judge them together, fit each by itself, and part those that overlap."""

from collections.abc import Mapping, Sequence

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Points
from hndf_med.model.anatomy import Anatomy
from hndf_med.registration.contact import separate
from hndf_med.registration.overlaps import overlap_findings
from hndf_med.registration.patient import placements
from hndf_med.registration.register import Draft, Fit, fit_shape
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
    labels: Mapping[str, Sequence[str]] | None = None,
    situs_inversus: bool = False,
    settings: FitSettings = FitSettings(),
) -> dict[str, Fit | InputError]:
    """Each organ's fit, or why it has none. No two of the meshes cross, and none lies inside another.

    `shapes`, `landmarks` and `samples` go by organ, and may lack some. If one input held all the organs, `labels` are
    what picked each, so that the advice on a swap can spell out the right ones.
    """
    placed = placements(shapes, anatomy, situs_inversus=situs_inversus, labels=labels)
    overlaps = overlap_findings(shapes)

    def draft(organ: str) -> Draft | InputError:
        try:
            return fit_shape(
                shapes[organ],
                anatomy.organs[organ],
                landmarks=landmarks.get(organ),
                situs_inversus=situs_inversus,
                settings=settings,
                samples=samples.get(organ),
                orientation=placed[organ].orientation,
                findings=[*placed[organ].findings, *overlaps[organ]],
            )
        except InputError as error:
            return error

    drafts = dict(zip(shapes, parallel_map(draft, shapes), strict=True))
    parted = separate({organ: each.warp for organ, each in drafts.items() if isinstance(each, Draft)}, shapes)

    def result(organ: str) -> Fit | InputError:
        if isinstance(fitted := drafts[organ], InputError):
            return fitted
        if isinstance(final := parted[organ], InputError):
            return final
        warp, surface, _ = final
        return fitted.scored(warp, surface)

    return dict(zip(shapes, parallel_map(result, shapes), strict=True))
