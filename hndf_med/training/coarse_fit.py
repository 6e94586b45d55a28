"""The quick registration that training repeats: all but the last and finest level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hndf_med.flow.flow import Code
from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.model.organ import OrganModel
from hndf_med.registration.pose import Pose, find_pose, free_pose, settled
from hndf_med.registration.pulls import attach, thin_band
from hndf_med.registration.register import fit_posed
from hndf_med.settings import FitSettings
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import shared_map

_SETTINGS = replace(FitSettings(), levels=FitSettings().levels[:-1])


@dataclass(frozen=True, eq=False)
class CoarseFit:
    """A patient's fit without its finest stage.

    Attributes:
        pose: How the patient lies in model space.
        code: The triplanes of the stages that were fitted.
        vertices: The fitted template's, in model space.
        scaffold: The fitted scaffold's.
        landmarks: The patient's, as triangles of the template and barycentric coordinates in them.
    """

    pose: Pose
    code: Code
    vertices: Points
    scaffold: Points
    landmarks: Mapping[str, tuple[Array, Array]]


def coarse_fit(model: OrganModel, patient: Patient) -> CoarseFit:
    """Guided by the patient's own landmarks, as far as the model has places for them."""
    observed = observe(patient)
    search = find_pose if model.has_cohort else free_pose  # a user's template may lie any way round
    pose = settled(model, observed.cloud, search(model, observed.cloud))
    known = {name: points for name, points in observed.landmarks.items() if name in model.landmarks}
    code = fit_posed(model, observed.cloud, pose, known, _SETTINGS)

    def carried(points: Points) -> Points:
        return model.flow.to_patient(code, model.flow.tensor(points)).cpu().numpy()

    vertices = carried(model.template.vertices)
    fitted = model.template.with_vertices(vertices.astype(float))
    landmarks = {
        name: attach(fitted, apply_affine(pose.to_model, thin_band(points)))
        for name, points in observed.landmarks.items()
    }

    fitted_stages = [planes.cpu() for planes in code[: _SETTINGS.levels[-1].stage + 1]]
    return CoarseFit(pose, fitted_stages, vertices, carried(model.scaffold.vertices), landmarks)


def coarse_fits(model: OrganModel, patients: Sequence[Patient], description: str) -> list[CoarseFit]:
    return shared_map(partial(coarse_fit, model), patients, description)
