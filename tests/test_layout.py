"""The layout settles which way a patient lies, and finds swapped labels."""

import ast
import re
from dataclasses import asdict, replace

import nibabel
import numpy as np
import pytest
from made_organs import ORGANS, ellipsoid, made_anatomy, made_cohort, moved
from scipy.spatial.transform import Rotation

from hndf_med.api.model import Model
from hndf_med.geometry.spaces import LPS_TO_RAS, affine_from
from hndf_med.geometry.volume import Grid
from hndf_med.geometry.voxelise import label_map
from hndf_med.model.layout import Layout, centre_of
from hndf_med.registration.orientation import AXES, ORIENTATIONS, UPRIGHT, Orientation
from hndf_med.registration.patient import Placement, placements
from hndf_med.shapes.shape import Shape

BEANS = {"bean_left": "bean_right", "bean_right": "bean_left"}
LABELS = {organ: (str(number),) for number, organ in enumerate(ORGANS, 1)}
LEFT_RIGHT = Orientation.flipping("left-right")


def patient(linear=UPRIGHT.matrix, *, named=None, only=ORGANS, flip=None):
    affine = affine_from(linear, np.array([300, -200, 900]))
    surfaces = {(named or {}).get(organ, organ): ellipsoid(*ORGANS[organ]).transformed(affine) for organ in only}
    return {organ: Shape("", surface, flip=flip) for organ, surface in surfaces.items()}


def judged(shapes, **options):
    return placements(shapes, made_anatomy(), labels=LABELS, **options)


def messages(placed):
    return {
        organ: " ".join(each.message for each in found.findings) for organ, found in placed.items() if found.findings
    }


def test_a_layout_is_learned_past_missing_organs_and_a_mirrored_patient():
    centres, volumes = made_cohort()
    centres[:8, 1] = volumes[:8, 1] = centres[8:14, 3] = volumes[8:14, 3] = np.nan
    centres[0] *= (-1, 1, 1)
    layout = Layout.of(centres, volumes)

    true = np.array([centre for centre, _ in ORGANS.values()])
    assert abs(layout.centres - (true - true.mean(0))).max() < 3
    assert layout.offset_spreads[0, 2] == pytest.approx(4 * np.sqrt(2), rel=0.4)
    assert {k: v.shape for k, v in asdict(layout).items()} == {k: v.shape for k, v in asdict(Layout.blank(5)).items()}


def test_organs_that_no_patient_had_together_do_not_spoil_a_layout():
    centres, volumes = made_cohort()
    centres[:10, 1] = volumes[:10, 1] = centres[10:, 2] = volumes[10:, 2] = np.nan
    anatomy = replace(made_anatomy(), layout=Layout.of(centres, volumes))
    assert set(placements(patient(), anatomy).values()) == {Placement(UPRIGHT)}


@pytest.mark.parametrize("linear", [np.eye(3), 0.6 * np.eye(3), Rotation.from_euler("z", 0.5).as_matrix()])
def test_a_sound_patient_is_upright_even_if_small_or_rolled(linear):
    assert set(judged(patient(linear)).values()) == {Placement(UPRIGHT)}


@pytest.mark.parametrize("orientation", ORIENTATIONS[1::5])
def test_every_organ_gets_the_patients_orientation(orientation):
    for placed in judged(patient(orientation.matrix.T)).values():
        assert placed.orientation == orientation
        assert [each.kind for each in placed.findings] == ["mirrored" if orientation.mirrors else "turned"]


@pytest.mark.parametrize("axis", AXES)
def test_the_right_flip_is_advised_and_a_needless_one_is_taken_back(axis):
    mirror = Orientation.flipping(axis).matrix
    assert f"`flip='{axis}'`" in messages(judged(patient(mirror)))["pouch"]
    assert "Drop that option" in messages(judged(patient(mirror, flip=axis)))["pouch"]
    assert not messages(judged(patient(flip=axis)))


def test_situs_inversus_is_accepted_whichever_way_the_sides_are_named():
    by_origin = judged(patient(LEFT_RIGHT.matrix), situs_inversus=True)
    assert set(by_origin.values()) == {Placement(LEFT_RIGHT)}

    by_side = judged(patient(LEFT_RIGHT.matrix, named=BEANS), situs_inversus=True)
    assert by_side == {organ: Placement(UPRIGHT if organ in BEANS else LEFT_RIGHT) for organ in ORGANS}
    assert set(messages(judged(patient(named=BEANS), situs_inversus=True))) == set(BEANS)


@pytest.mark.parametrize(
    "named",
    [BEANS, {"body": "lump", "lump": "body"}, {"body": "pouch", "pouch": "lump", "lump": "body"}],
    ids=["sides", "two organs", "three organs"],
)
def test_wrong_labels_are_refused_with_the_labels_that_mend_them(named):
    placed = judged(patient(named=named))
    assert {organ for organ, each in placed.items() if any(found.refuses for found in each.findings)} == set(named)
    mended = [f"{organ}={LABELS[named.get(organ, organ)][0]}" for organ in ORGANS]
    assert all(f"`label={mended}`" in message for message in messages(placed).values())


def test_a_lone_one_of_a_pair_can_have_the_wrong_side():
    placed = judged(patient(named=BEANS, only=list(ORGANS)[:-1]))
    assert messages(placed).keys() == {"bean_right"}
    assert "'bean_left=5']`" in messages(placed)["bean_right"]


def test_too_few_organs_leave_the_orientation_to_each_one():
    assert set(judged(patient(only=BEANS)).values()) == {Placement()}
    assert set(judged(patient(only=["body"])).values()) == {Placement()}
    assert "swapped, unless the header" in messages(judged(patient(only=BEANS, named=BEANS)))["bean_left"]


def test_an_organ_that_is_out_of_place_is_named_alone():
    shapes = patient()
    shapes["lump"] = Shape("", shapes["lump"].surface.transformed(moved((0, 0, 150))))
    placed = judged(shapes)
    assert messages(placed).keys() == {"lump"}
    assert placed["body"].orientation == UPRIGHT


def test_a_swap_fails_two_organs_and_its_advice_gives_the_right_meshes():
    grid = Grid((100, 80, 90), affine_from(1.5 * np.eye(3), np.array([-70, -65, -70])))
    surfaces = {number: ellipsoid(*organ) for number, organ in enumerate(ORGANS.values(), 1)}
    image = nibabel.Nifti1Image(label_map(surfaces, grid).voxels, LPS_TO_RAS @ grid.affine)
    model = Model.of(made_anatomy())

    swapped = model.register(image, label={"body": 1, "pouch": 2, "lump": 3, "bean_left": 5, "bean_right": 4})
    assert swapped.failures.keys() == BEANS.keys()
    assert [result.status for result in swapped.values()] == ["ok"] * 3

    advice = re.search(r"`label=(.*)`", str(swapped.failures["bean_left"]))[1]
    mended = model.register(image, label=ast.literal_eval(advice))
    assert mended.status == "ok"
    for organ, (centre, _) in ORGANS.items():
        assert np.linalg.norm(centre_of(mended[organ].surface) - centre) < 0.5
