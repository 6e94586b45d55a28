"""Which way round a shape lies, and the advice that follows from it."""

from dataclasses import replace

import numpy as np
import pytest
from made_masks import sphere

from hndf_med.geometry.spaces import affine_from
from hndf_med.model.prior import Norms, Range, ShapePrior
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.checks import examine
from hndf_med.registration.matching import Cloud
from hndf_med.registration.orientation import ORIENTATIONS, RAS, UPRIGHT, Orientation, symmetry

LEFT_RIGHT = Orientation.flipping("left-right")
UP_DOWN = Orientation.flipping("up-down")
NO_CUTS = np.zeros((0, 4))


@pytest.fixture(scope="module")
def liver():
    return load_organ_model("liver")


def examined(model, linear, **options):
    """The findings on a bent copy of the template, after the map `linear`."""
    points = model.template_mm.vertices
    bent = model.template_mm.with_vertices(points + 6 * np.sin(points[:, ::-1] / 40))
    surface = bent.transformed(affine_from(linear, np.zeros(3)))
    return examine(model, Cloud.on(surface, NO_CUTS), surface.volume / 1000, **options).findings


def test_orientations_compose_as_their_matrices_do():
    for first, second in zip(ORIENTATIONS, ORIENTATIONS[7:] + ORIENTATIONS[:7], strict=True):
        assert np.array_equal(second.after(first).matrix, second.matrix @ first.matrix)
    assert sum(each.mirrors for each in ORIENTATIONS) == 24
    assert sum(bool(each.flip) for each in ORIENTATIONS) == 3
    assert sum(bool(each.turn_axis) for each in ORIENTATIONS) == 9


@pytest.mark.parametrize("turn", [Orientation((0, 2, 1), (1, 1, -1)), Orientation((1, 2, 0))])
def test_a_turned_organ_is_not_called_mirrored(liver, turn):
    [finding] = examined(liver, turn.matrix)
    assert finding.kind == "turned" and "mirror" not in finding.message and "flip" not in finding.message


def test_the_right_flip_is_ok_and_a_wrong_one_is_corrected(liver):
    assert not examined(liver, UPRIGHT.matrix, flip="left-right")
    [finding] = examined(liver, UP_DOWN.after(LEFT_RIGHT).matrix, flip="up-down")
    assert "`flip='left-right'` in place of `flip='up-down'`" in finding.message


def test_a_needless_flip_is_never_ok(liver):
    [refusal] = examined(liver, UP_DOWN.matrix, flip="up-down")
    assert refusal.kind == "mirrored" and "Drop that option" in refusal.message
    [finding] = examined(liver, UP_DOWN.matrix, flip="up-down", situs_inversus=True)
    assert finding.kind == "needless flip"


def test_no_flip_is_advised_for_swapped_axes(liver):
    [refusal] = examined(liver, Orientation((2, 1, 0)).matrix)
    assert refusal.kind == "mirrored" and "does not tell which" in refusal.message


def test_ras_is_named_for_an_untagged_mesh(liver):
    [finding] = examined(liver, RAS.matrix, space_assumed=True)
    assert "`input_space='RAS'`" in finding.message


@pytest.mark.parametrize(("linear", "kind"), [(0.68 * np.eye(3), "size"), (np.diag([1, 1, 2]), "proportions")])
def test_a_childs_organ_and_a_doubled_spacing_get_one_remark_each(liver, linear, kind):
    assert [finding.kind for finding in examined(liver, linear)] == [kind]


def test_a_symmetric_organ_is_not_called_mirrored_and_cannot_confirm_a_flip(liver):
    ball = sphere(levels=3)
    egg = ball.with_vertices(ball.vertices * (1, 0.6, 0.5))
    norms = Norms(misfit=Range(0.05, 0.2))
    model = replace(liver, template=egg, scaffold=egg, prior=ShapePrior.rigid(egg), norms=norms)
    assert symmetry(model) > 0.3 and symmetry(liver) == 0
    assert not examined(model, LEFT_RIGHT.matrix)
    assert [finding.kind for finding in examined(model, LEFT_RIGHT.matrix, flip="left-right")] == ["needless flip"]
