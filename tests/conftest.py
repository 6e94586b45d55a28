import logging
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

# Idle threads of torch and BLAS spin by default. Beside a second pytest worker, that makes a fit five times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# Whichever test first needs a kernel would hear that it is being compiled.
logging.getLogger("hndf_med.kernel_cache.jit").disabled = True

# Long files go first, so that the workers end together. The first two compile different kernels.
LONGEST_FIRST = (
    "test_tetrahedra",
    "test_training",
    "test_ranks",
    "test_published_accuracy",
    "test_several_organs_training",
    "test_devices",
    "test_any_anatomy",
    "test_generation",
    "test_registration",
    "test_real_study",
    "test_transforms",
    "test_tutorial",
    "test_several_organs",
    "test_api",
    "test_registration_page",
    "test_page_figures",
)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_configure():
    from hndf_med.process import tune_process

    tune_process()


@pytest.fixture(scope="module", autouse=True)
def one_library_thread(request):
    """The lower layers are tested as the product calls them. Its entry points must set that limit themselves."""
    from hndf_med.threads import one_thread_each

    with nullcontext() if request.node.get_closest_marker("entry_points") else one_thread_each():
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, if they lie beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("needs the public data sets")
    return path


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """A folder of two pancreas masks, bent copies of the template; `oblique` is tilted, with unequal spacing."""
    import numpy as np
    from scipy.spatial.transform import Rotation

    from hndf_med.geometry.spaces import affine_from
    from hndf_med.geometry.volume import Grid, Volume
    from hndf_med.geometry.voxelise import voxelise
    from hndf_med.io.masks import write_volume
    from hndf_med.model.weights import load_organ_model

    folder, template = tmp_path_factory.mktemp("scans"), load_organ_model("pancreas").template_mm
    centred = template.vertices - template.vertices.mean(axis=0)
    for name, angles, bend_mm, place in (
        ("oblique", (20, -15, 30), 4, (30, -60, 45)),
        ("plain", (0, 0, 0), -3, (0, 0, -400)),
    ):
        organ = template.with_vertices(centred + bend_mm * np.sin(centred[:, ::-1] / 30) + place)
        linear, shape = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * (1.2, -1.3, 2), (170, 160, 100)
        grid = Grid(shape, affine_from(linear, place - linear @ shape / 2))
        write_volume(folder / f"{name}.nii.gz", Volume(voxelise(organ, grid).view(np.uint8), grid.affine))
    return folder


@pytest.fixture(scope="session")
def registered(scans, tmp_path_factory):
    """What `register` makes of `scans` by default. Tests must not change it."""
    from hndf_med import register

    return register(scans, model="pancreas", out=tmp_path_factory.mktemp("registered")).folder


@pytest.fixture(scope="session")
def clubs(tmp_path_factory):
    """A new organ to train on: ten masks, of which case9 is mirrored, their landmarks, and an empty mask."""
    import numpy as np
    from made_masks import club, save

    from hndf_med.io.markups import write_landmarks

    folder = tmp_path_factory.mktemp("clubs")
    for seed in range(10):
        mask, tip = club(seed, mirrored=seed == 9)
        save(folder / f"masks/case{seed}.nii.gz", mask.voxels, mask.affine)
        write_landmarks(folder / f"landmarks/case{seed}.mrk.json", {"tip": tip[None]})
    save(folder / "masks/empty.nii.gz", np.zeros((5, 5, 5), np.uint8))
    return folder


@pytest.fixture(scope="module")
def coarse_distances():
    """New templates get an eighth of the distances, which is plenty for a smooth organ."""
    with patch("hndf_med.training.untrained._SDF_RESOLUTION", 48):
        yield 48


@pytest.fixture
def torchrun():
    """Runs its arguments as two gloo ranks on the loopback interface, and gives what they print."""

    def run(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            place = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *place, *arguments]
        loopback = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
        return subprocess.check_output(command, text=True, env=os.environ | loopback)

    return run


@pytest.fixture
def browser_name():
    return "chromium"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Gives the browser of a name, which is started once."""
    from browsers import BROWSERS

    browsers = {}
    with ExitStack() as running:

        def started(name):
            programs, start = BROWSERS[name]
            if name not in browsers:
                executable = next(filter(None, map(shutil.which, programs)), None) or pytest.skip(f"needs {name}")
                browsers[name] = running.enter_context(start(executable, tmp_path_factory.mktemp(name)))
            return browsers[name]

        yield started


@pytest.fixture
def show(started, browser_name):
    """Opens a report offline, and fails the test if the page raises an error or asks for anything."""
    from report_page import ReportPage

    browser = started(browser_name)
    browser.faults.clear()
    yield lambda path, **window: ReportPage(browser, path, **window)
    assert browser.faults == []
