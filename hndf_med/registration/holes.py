"""A flow can neither open a hole nor close one, so a shape must have those of the template."""

from hndf_med.geometry.holes import HOLE, PINHOLE, evident_holes, hole_count
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.model.organ import OrganModel
from hndf_med.registration.findings import Finding, Wording
from hndf_med.shapes.shape import Shape


def hole_findings(model: OrganModel, shape: Shape) -> list[Finding]:
    """A tunnel of middling width may pass as one of the template's holes, or as a flaw that the template spans."""
    expected = tunnel_count(model.even_mesh)
    wording = Wording(organ=model.organ)
    if not expected:
        found = evident_holes(shape.surface)
        return [wording.holes(found, expected)] if found else []

    if tunnel_count(shape.surface) > expected and (found := hole_count(shape.surface, HOLE)) > expected:
        return [wording.holes(found, expected)]

    # The end of a scan may open a ring, and such a case has its own warning.
    if not len(shape.cuts) and (found := hole_count(shape.surface, PINHOLE)) < expected:
        return [wording.holes(found, expected)]
    return []
